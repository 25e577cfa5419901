"""From tables to calls and context, by a schema.

Read it in this order:

1. `infer`: all guessing. It completes a `Schema` from a table's names and cells.
2. `apply`: a table becomes `Calls` by its schema, with no guessing. It uses `ids`, `times` and `outcomes`.
3. `context` and `fields`: what tables say about the users and the services.
4. `conform`: a later table's calls take the attributes and units of the first.
5. `notes`: what the user is told about all this.

`schema_file` is the schema as TOML, and `pairs` reads a table of pairs to predict for.
"""
