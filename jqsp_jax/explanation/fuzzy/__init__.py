"""The package fuzzy."""
