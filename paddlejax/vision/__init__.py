"""Paddle's `vision` package, as far as models are made of it.

>>> from paddlejax.vision import ops
"""

from paddlejax.vision import ops

__all__ = ["ops"]
