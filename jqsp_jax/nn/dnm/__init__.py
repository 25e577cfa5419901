"""The package dnm."""
