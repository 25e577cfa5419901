"""From tables to calls and context, by a schema.

Read it in this order:

1. `opening`: a log's files become one table, by a `presets` file if one recognises them.
2. `reshape`: that table gets a row per call, by the schema's layout and with no guessing.
3. `infer`: all guessing. It completes a `Schema` from a table's names and cells.
4. `apply`: a table becomes `Calls` by its schema, with no guessing. It uses `ids`, `times` and `outcomes`.
5. `context` and `fields`: what tables say about the users and the services.
6. `conform`: a later table's calls take the attributes and units of the first.
7. `notes`: what the user is told about all this.

`schema_file` is the schema as TOML, and `pairs` reads a table of pairs to predict for.
"""
