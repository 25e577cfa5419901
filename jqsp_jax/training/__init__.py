"""The one jitted training loop: optimiser, validation, stopping and devices."""
