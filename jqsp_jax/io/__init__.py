"""From bytes to a `Table`, and back. Only this package knows of encodings, separators and file formats.

`formats.read_table` opens any table from `sources`. It calls `csv`, `json`, `workbook` or `parquet`, which
use `encoding` and `header`; `csv` also uses `lines` and `annotated`. `table` is the result, `numbers` reads
its numbers, and `joining` makes one table of several. `writing` writes tables.
"""
