"""Attention, fused softmaxes and 2:4 products in C++ for CPUs, Mosaic GPU, Mosaic TPU and XLA.

>>> import jax.numpy as jnp
>>> from kernels_pallas import Implementation, causal_softmax
>>> back_end: Implementation = "xla"
>>> causal_softmax(jnp.zeros((2, 4)), implementation=back_end)[-1].tolist()
[0.25, 0.25, 0.25, 0.25]
"""

from kernels_pallas._attention.api import attention
from kernels_pallas._cross_entropy.api import softmax_cross_entropy
from kernels_pallas._linear_cross_entropy.api import linear_cross_entropy
from kernels_pallas._runtime.dispatch import Implementation, implementations
from kernels_pallas._softmax.api import causal_softmax, masked_softmax
from kernels_pallas._sparse_matmul.api import sparse_matmul
from kernels_pallas._sparse_matmul.packing import Packed24, pack_2_4, unpack_2_4

__all__ = [
    "Implementation",
    "Packed24",
    "attention",
    "causal_softmax",
    "implementations",
    "linear_cross_entropy",
    "masked_softmax",
    "pack_2_4",
    "softmax_cross_entropy",
    "sparse_matmul",
    "unpack_2_4",
]
