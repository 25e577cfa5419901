"""From JSON or JSON Lines to a `Table`.

`main` reads a file block by block. `values` decodes a block, `layouts` finds the records in a file that is
one value, `flattening` makes rows of them, and `columns` gathers those. Once the fields are known, Arrow
reads the blocks that hold nothing new, which is several times as fast. `limits` bounds the work.
"""
