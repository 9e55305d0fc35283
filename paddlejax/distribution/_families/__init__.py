"""One family a file, with its KL divergence. `_special` defines the symbols in the equations."""
