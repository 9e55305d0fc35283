"""Matrices that keep two weights in each run of four, and products with them."""
