"""All guessing about what a table's columns mean.

`layout` finds how a table must be rearranged, through `metrics`, `matrix` and `users`.

`schema` then completes a schema, and calls the others: `ids`, `attributes`, `outcomes`, `times`, `context`
and `fields`. Where the table leaves a real doubt, they ask a `Question` and do not guess. `mesh` runs later,
because it needs the values of the pairs.
"""
