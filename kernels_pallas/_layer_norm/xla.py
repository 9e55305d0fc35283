"""Layer norm in plain XLA."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from kernels_pallas._dtypes import widened


def layer_norm(x: jax.Array, weight: jax.Array, bias: jax.Array, epsilon: ArrayLike) -> jax.Array:
    normal = standardized(widened(x), lambda values: values.mean(-1, keepdims=True), epsilon)
    return normal * weight + bias


def standardized(
    x: jax.Array, mean: Callable[[jax.Array], jax.Array], epsilon: ArrayLike
) -> jax.Array:
    """`(x - mean) / sqrt(variance + epsilon)`, centred twice.

    A large mean is rounded coarsely. The mean of what it leaves is that rounding error, so a second
    centring removes it. This applies to the values the correction that the corrected two-pass
    algorithm applies to the variance: Chan, Golub and LeVeque (1983), "Algorithms for Computing the
    Sample Variance: Analysis and Recommendations".
    """
    centred = x - jax.lax.stop_gradient(mean(x))
    centred -= mean(centred)
    return centred * jax.lax.rsqrt(mean(jnp.square(centred)) + epsilon)
