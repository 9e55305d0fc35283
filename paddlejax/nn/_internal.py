"""What the other packages use of `nn` beyond its public names."""

from kernels_pallas import attention, linear_cross_entropy
from paddlejax.nn._dropout import on_attention
from paddlejax.nn._fusion import conv_norm
from paddlejax.nn._parameters import normal
from paddlejax.nn._sparse import unpack_sparse
from paddlejax.nn.functional._rotary import rotary_frequencies

__all__ = [
    "attention",
    "conv_norm",
    "linear_cross_entropy",
    "normal",
    "on_attention",
    "rotary_frequencies",
    "unpack_sparse",
]
