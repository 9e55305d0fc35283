"""What the other packages use of `nn` beyond its public names."""

from paddlejax.nn._fusion import conv_norm
from paddlejax.nn._parameters import normal

__all__ = ["conv_norm", "normal"]
