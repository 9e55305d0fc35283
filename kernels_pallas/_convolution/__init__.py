"""Convolution: one API, the CPU's kernels, and XLA's forms for wherever those do not run."""
