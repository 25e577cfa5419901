"""The package two_tower."""
