"""Errors in units of a tolerance, so that up to 1 passes and NaN does not."""

from typing import Any

import jax
import numpy as np

# The largest relative error of one rounding. Tensor cores may truncate to TF32's ten bits.
BFLOAT16, TF32 = 2.0**-8, 2.0**-10
# 512 roundings of float32. `exp(x)` alone is off by some `3 * abs(x)` of them, and x reaches 40.
FLOAT32 = 2.0**-15
_FLUSHED = 1e-37  # Accelerators flush subnormal numbers to zero.


def of_storage(dtype: str) -> float:
    """The relative error of a value that is computed in float32 and stored as `dtype`."""
    return FLOAT32 + BFLOAT16 * (dtype == "bfloat16")


def of_matmul(dtype: str = "float32", precision: str = "default") -> float:
    """That of a matmul's operand. By default, a GPU multiplies float32 in TF32.

    In full float32 it stands for the sums, and for cuDNN's Winograd and FFT convolutions.
    """
    if dtype == "bfloat16":
        return BFLOAT16
    return TF32 if precision == "default" and jax.default_backend() == "gpu" else FLOAT32


def elementwise(found: Any, expected: Any, bound: Any) -> float:
    """The largest `abs(found - expected) / bound`."""
    return float(np.max(abs(_difference(found, expected)) / (bound + _FLUSHED)))


def normwise(found: Any, expected: Any, tolerance: float) -> float:
    """The larger of the relative errors in the 2-norm and in the maximum norm."""
    difference, expected = _difference(found, expected).ravel(), np.ravel(expected)
    ratios = [np.linalg.norm(difference, p) / np.linalg.norm(expected, p) for p in (2, np.inf)]
    return float(np.max(ratios) / tolerance)


def _difference(found: Any, expected: Any) -> np.ndarray:
    if np.shape(found) != np.shape(expected):
        raise ValueError(f"The result has shape {np.shape(found)}, not {np.shape(expected)}.")
    return np.asarray(np.asarray(found).astype(np.float64) - expected)
