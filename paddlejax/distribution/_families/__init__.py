"""One family a file, with its KL divergence beside it."""
