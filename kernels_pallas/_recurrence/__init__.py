"""An LSTM's or a GRU's pass over time: one API, the XLA form, and the CPU's kernels."""
