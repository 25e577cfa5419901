"""Scoring a model, and the benchmark.

metrics, statistics   the measures, and the paired tests
scoring               `evaluate`: one fitted model on one test table
benchmark             `benchmark`: fills the grid (see `grid`) and gathers it into `Results`
stored                `report`: the `Results` of a folder as it is
results, published    the figures as DataFrames: ours, and those in print
sections, markup      what each table of the report shows, and its Markdown and LaTeX
plots, report         the figures, and the report's files
ledger, adoption      which files of a folder the benchmark wrote, and so may replace
"""
