"""What the other packages use of `nn` beyond its public names."""

from paddlejax.nn._parameters import normal

__all__ = ["normal"]
