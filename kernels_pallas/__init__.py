"""Fused softmax operations in Mosaic GPU, Mosaic TPU and plain XLA."""

from kernels_pallas._cross_entropy.api import softmax_cross_entropy
from kernels_pallas._dispatch import Implementation

__all__ = ["Implementation", "softmax_cross_entropy"]
