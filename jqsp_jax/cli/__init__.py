"""The `jqsp` command: it parses, calls the API and prints. Only this package names options.

`start` is the entry point, and `main` lists the commands, each of which has a file named after its job.
`options` and `reading` hold the options that commands share, `output` prints, and `interrupt` handles Ctrl-C.
"""
