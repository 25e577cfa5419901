"""A Gaussian process over pairs: `kernel` says which pairs are alike, and `inference` predicts with it."""
