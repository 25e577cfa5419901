"""Multi-task fuzzy rules."""
