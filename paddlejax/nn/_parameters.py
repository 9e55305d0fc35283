"""Creating a layer's parameters from Paddle's `weight_attr` and `bias_attr`."""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import jax
from flax import nnx
from jax.typing import DTypeLike

from paddlejax._core.checks import working_dtype

Initializer: TypeAlias = Callable[..., jax.Array]
Attr: TypeAlias = Initializer | bool | None


def parameter(
    name: str,
    attr: Attr,
    default: Initializer,
    shape: tuple[int, ...],
    dtype: DTypeLike,
    rngs: nnx.Rngs | None,
    **metadata: Any,
) -> Any:
    """A parameter from `attr`, which is a JAX initializer, None for `default` or False for none."""
    if attr is False:
        return nnx.data(None)
    if attr is None or attr is True:
        attr = default
    elif not callable(attr):
        raise TypeError(
            f"{name}_attr must be None, False or an initializer (key, shape, dtype) -> array, such"
            f" as those of jax.nn.initializers; got {attr!r}."
        )
    if attr in (jax.nn.initializers.zeros, jax.nn.initializers.ones):
        return nnx.Param(attr(None, shape, dtype), **metadata)
    if rngs is None:
        raise ValueError(f"This initializer for {name} needs rngs=, such as nnx.Rngs(0).")
    return nnx.Param(attr(rngs.params(), shape, dtype), **metadata)


def normal(std: float) -> Initializer:
    """Like `jax.nn.initializers.normal`, but drawn flat, which compiles five times faster."""

    def initialize(key: jax.Array, shape: tuple[int, ...], dtype: DTypeLike) -> jax.Array:
        values = std * jax.random.normal(key, (math.prod(shape),), working_dtype(dtype))
        return values.reshape(shape).astype(dtype)

    return initialize


def uniform(bound: float) -> Initializer:
    """Uniform between `-bound` and `bound`, drawn flat like `normal`."""

    def initialize(key: jax.Array, shape: tuple[int, ...], dtype: DTypeLike) -> jax.Array:
        values = jax.random.uniform(key, (math.prod(shape),), working_dtype(dtype), -bound, bound)
        return values.reshape(shape).astype(dtype)

    return initialize


def required_weight(attr: Attr) -> Attr:
    if attr is False:
        raise ValueError("This layer needs its weight, so weight_attr cannot be False.")
    return attr


def value_of(variable: nnx.Variable | None) -> jax.Array | None:
    return None if variable is None else variable[...]
