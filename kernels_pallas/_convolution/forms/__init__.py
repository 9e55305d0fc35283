"""Forms of an ungrouped two-dimensional convolution that beat XLA's own on a CPU."""
