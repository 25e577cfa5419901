"""The `jqsp` command: it parses, calls the API and prints."""
