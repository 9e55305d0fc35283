"""Max pooling: one API, the plain XLA form, and a form with a faster gradient for a CPU."""
