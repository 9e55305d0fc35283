"""The base of losses and distances."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx

from paddlejax.nn._stateless import Stateless


class Criterion(Stateless):
    """Calls `function(*inputs, **options)`. Weights are held as arrays, which are no parameters."""

    def __init__(self, function: Callable[..., Any], **options: Any) -> None:
        for name in options.keys() & {"weight", "pos_weight"}:
            given = options[name]
            options[name] = nnx.data(None if given is None else jnp.asarray(given))
        super().__init__(function, **options)

    def forward(self, *inputs: Any, **named: Any) -> jax.Array:
        """The function of these arrays, with the layer's options."""
        options = {name: getattr(self, name) for name in self._option_names}
        return self._function(*inputs, **named, **options)
