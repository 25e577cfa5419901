"""The status page of a model: one HTML file that needs no network and has no script.

Read the modules in this order:

1. `main`: gathers the sections, and writes the file.
2. `scope`: which users and services the page has room for.
3. `choices`, `heat_map`, `incidents` and `trust`: one section each, as plain values.
4. `charts`: the small chart of an incident. It draws no text of the user's.
5. `rendering`: fills in the `templates`, and escapes every value on its way there.
"""
