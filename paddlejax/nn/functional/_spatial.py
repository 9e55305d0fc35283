"""Reading the arguments of functions whose rank is that of their input."""

from typing import Any

import jax
import numpy as np

from paddlejax.nn.functional._windows import Layout

_CHANNELS_FIRST = {3: "NCL", 4: "NCHW", 5: "NCDHW"}
_SYNONYMS = {"NCW": "NCL", "NWC": "NLC"}


def layout_of(x: jax.Array, data_format: str | None) -> Layout:
    """That of a batch of sequences, images or volumes. By default the channels come first."""
    if x.ndim not in _CHANNELS_FIRST:
        raise ValueError(
            "Expected a batch and a channel axis, and one to three spatial axes, but got shape"
            f" {x.shape}."
        )
    letters = _CHANNELS_FIRST[x.ndim] if data_format is None else str(data_format).upper()
    return Layout(x.ndim - 2, _SYNONYMS.get(letters, letters))


def static(name: str, value: Any) -> Any:
    """An option that sets a shape, with its arrays as Python's numbers and its lists as tuples."""
    if isinstance(value, jax.core.Tracer):
        raise TypeError(
            f"{name} sets the result's shape, so under jit it cannot be an array. Give Python"
            " numbers, such as those of x.shape."
        )
    if isinstance(value, jax.Array | np.ndarray | np.generic):
        value = value.tolist()
    return tuple(static(name, v) for v in value) if isinstance(value, list | tuple) else value
