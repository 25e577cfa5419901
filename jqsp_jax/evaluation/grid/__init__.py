"""Filling the benchmark's grid of models, densities and seeds.

entries        the models, with their settings and sweeps
protocol       the splits, and the scores of predictions on one
trials         one fit on one split
study          one cell: a model's sweep on a split, and then its winner
store          finished trials on disk, named by the digests of `fingerprints`
workers        cells in several processes
outside        splits for a rival that runs elsewhere, and its predictions
"""
