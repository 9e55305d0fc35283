"""Fused attention and softmax operations in C++ for CPUs, Mosaic GPU, Mosaic TPU and plain XLA.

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

__all__ = [
    "Implementation",
    "attention",
    "causal_softmax",
    "implementations",
    "linear_cross_entropy",
    "masked_softmax",
    "softmax_cross_entropy",
]
