"""Tracing a model for inference, without touching it."""

from typing import Any

import jax
import numpy as np
from flax import nnx


def inference_copy(model: nnx.Module) -> Any:
    """A copy in eval mode, which shares the arrays."""
    if not (isinstance(model, nnx.Module) and callable(model)):
        raise TypeError(f"model must be a callable NNX module, got a {type(model).__name__}.")
    copy = nnx.clone(model)
    copy.eval()
    return copy


def specs(example_inputs: tuple[Any, ...]) -> Any:
    """The inputs' shapes, and the dtypes that `jit` would give them."""
    if not example_inputs:
        raise TypeError("Give an example of each of the model's inputs, after the other arguments.")

    def spec(example: Any) -> jax.ShapeDtypeStruct:
        array = example if hasattr(example, "dtype") else np.asarray(example)
        return jax.ShapeDtypeStruct(array.shape, jax.dtypes.canonicalize_dtype(array.dtype))

    return jax.tree.map(spec, example_inputs)
