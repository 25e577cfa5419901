"""From bytes to a `Table`, and back. Only this package knows of encodings, separators and file formats.

`formats.read_table` opens any table. It calls `csv`, `workbook` or `parquet`, which use `encoding` and
`header`. `table` is the result, and `numbers` reads its numbers. `writing` writes tables.
"""
