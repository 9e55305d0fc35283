"""Resizing by a sparse matrix along each axis: one API, the CPU's kernel, and XLA's gathers."""
