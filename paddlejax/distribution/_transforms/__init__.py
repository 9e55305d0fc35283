"""Maps with inverses and log-determinants, and the distributions that they give."""

# Loaded with any transform, since they register what calling one does with what is not an array.
from paddlejax.distribution._transforms import composite, transformed

__all__ = ["composite", "transformed"]
