"""jqsp-plus, the default model."""
