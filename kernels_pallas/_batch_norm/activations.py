"""The activations that a norm or a convolution can end in."""

from collections.abc import Callable

import jax
import jax.numpy as jnp


@jax.custom_jvp
def relu(x: jax.Array) -> jax.Array:
    return jnp.maximum(x, 0)


@relu.defjvp
def _relu_jvp(primals: tuple[jax.Array], tangents: tuple[jax.Array]) -> tuple[jax.Array, jax.Array]:
    # From the output, which the next layer keeps anyway, so that the input need not be kept.
    y = relu(*primals)
    return y, jnp.where(y > 0, tangents[0], 0)


def hardswish(x: jax.Array) -> jax.Array:
    return x * (jax.nn.relu6(x + 3) / 6)


ACTIVATIONS: dict[str | None, Callable[[jax.Array], jax.Array]] = {
    None: lambda x: x,
    "relu": relu,
    "relu6": jax.nn.relu6,
    "hardswish": hardswish,
    "silu": jax.nn.silu,
}
