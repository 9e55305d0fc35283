"""Batch norm with a residual and an activation: one API, the XLA form, and the CPU's kernels."""
