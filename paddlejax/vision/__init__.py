"""Paddle's `vision` package, as far as models are made of it.

>>> from paddlejax import vision
>>> vision.ops.RoIAlign(7).output_size
(7, 7)
"""

from paddlejax.vision import ops

__all__ = ["ops"]
