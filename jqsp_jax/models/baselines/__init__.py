"""The package baselines."""
