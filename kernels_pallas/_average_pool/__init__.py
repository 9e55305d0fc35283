"""Average pooling: one API, XLA's own form, and the resizing kernel on a CPU."""
