"""What `paddlejax` uses of this package beyond its public names."""

from kernels_pallas._attention.api import Attention
from kernels_pallas._average_pool.api import average_pool
from kernels_pallas._batch_norm.activations import ACTIVATIONS, hardswish, relu
from kernels_pallas._batch_norm.api import batch_norm
from kernels_pallas._batch_norm.xla import Norm
from kernels_pallas._convolution.adjoint import transposed_convolution
from kernels_pallas._convolution.api import Convolution
from kernels_pallas._layer_norm.api import layer_norm
from kernels_pallas._layer_norm.xla import standardized
from kernels_pallas._max_pool.api import max_pool
from kernels_pallas._max_pool.xla import lowest
from kernels_pallas._recurrence.api import recur
from kernels_pallas._recurrence.xla import GRU_CELL, LSTM_CELL, Cell, State, Weights
from kernels_pallas._resize.api import resize
from kernels_pallas._resize.taps import Taps
from kernels_pallas._sparse_matmul.packing import is_2_4
from kernels_pallas._windows import Windows

__all__ = [
    "ACTIVATIONS",
    "GRU_CELL",
    "LSTM_CELL",
    "Attention",
    "Cell",
    "Convolution",
    "Norm",
    "State",
    "Taps",
    "Weights",
    "Windows",
    "average_pool",
    "batch_norm",
    "hardswish",
    "is_2_4",
    "layer_norm",
    "lowest",
    "max_pool",
    "recur",
    "relu",
    "resize",
    "standardized",
    "transposed_convolution",
]
