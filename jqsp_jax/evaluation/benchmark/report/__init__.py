"""The tables and plots of a benchmark.

Read the modules in this order:

- `tables`: what each table shows.
- `typesetting`: a table as text, Markdown and LaTeX.
- `plots`: the figures.
- `writing`: the report's files.
- `from_folder`: `report`, which gives the results of a folder without fitting anything.
- `format_1`: recognising a report that an earlier release wrote.
"""
