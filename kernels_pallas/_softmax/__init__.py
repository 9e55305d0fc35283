"""Masked and causal softmax: one API, a plain XLA form, and one file for each kernel."""
