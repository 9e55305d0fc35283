"""Layer norm: one API, the XLA form, and the CPU's kernels."""
