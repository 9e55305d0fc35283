"""What the other packages use of `nn` beyond its public names."""

from kernels_pallas import attention, linear_cross_entropy
from kernels_pallas._internal import Convolution, Norm
from paddlejax.nn._dropout import on_attention
from paddlejax.nn._fusion import conv_norm
from paddlejax.nn._parameters import Attr, normal, value_of
from paddlejax.nn._sparse import unpack_sparse
from paddlejax.nn._state_dict import NAME_TABLE, STORED, set_state_dict, state_dict
from paddlejax.nn.functional._conv import convolution
from paddlejax.nn.functional._grid import sample_linearly
from paddlejax.nn.functional._norm import moved
from paddlejax.nn.functional._rotary import rotary_frequencies
from paddlejax.nn.functional._spatial import static
from paddlejax.nn.functional._windows import Layout, Size

__all__ = [
    "NAME_TABLE",
    "STORED",
    "Attr",
    "Convolution",
    "Layout",
    "Norm",
    "Size",
    "attention",
    "conv_norm",
    "convolution",
    "linear_cross_entropy",
    "moved",
    "normal",
    "on_attention",
    "rotary_frequencies",
    "sample_linearly",
    "set_state_dict",
    "state_dict",
    "static",
    "unpack_sparse",
    "value_of",
]
