"""What Paddle's files mean by their special keys, and by uint16."""

import jax.numpy as jnp
import numpy as np

from paddlejax.nn._internal import NAME_TABLE as NAME_TABLE

SPLIT_TABLE = "UnpackBigParamInfor@@"


def from_stored(array: np.ndarray) -> np.ndarray:
    """Paddle stores bfloat16 as uint16, with no marker."""
    return array.view(jnp.bfloat16) if array.dtype == np.uint16 else array


def to_stored(name: str, array: np.ndarray) -> np.ndarray:
    """The inverse of `from_stored`."""
    if array.dtype == np.uint16:
        raise ValueError(
            f"{name} is uint16, which would be read back as bfloat16. Cast it to int32, or if it"
            " holds bfloat16 bits, view it as bfloat16."
        )
    return array.view(np.uint16) if array.dtype == jnp.bfloat16 else array
