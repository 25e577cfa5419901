"""Filling the benchmark's grid of models, densities and seeds.

entries        the models, with their settings and sweeps
protocol       the splits, and the scores of predictions on one
trials         one fit on one split
cells          one model on one split: its sweep, its winner, and their rows of results
study          planning the cells, and doing their missing runs
store          finished trials on disk, in the format of `records`
fingerprints   what identifies a predictor, from `digests` and from the `sources` of a user's own code
contents       which runs a benchmark consists of; `reconstruction` works that out from the runs alone
workers        cells in several processes
outside        splits for a rival that runs elsewhere, and its predictions
"""
