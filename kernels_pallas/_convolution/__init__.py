"""Convolution and its two gradients: one API, the plain XLA form, and faster forms for a CPU."""
