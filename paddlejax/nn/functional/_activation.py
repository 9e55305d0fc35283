"""Activations, with Paddle's arguments and defaults."""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from paddlejax._core.checks import as_floating, widen


def relu(x: ArrayLike) -> jax.Array:
    """`max(x, 0)`.

    >>> relu(jnp.array([-2.0, 3.0])).tolist()
    [0.0, 3.0]
    """
    return _relu(jnp.asarray(x))


@jax.custom_jvp
def _relu(x: jax.Array) -> jax.Array:
    return jnp.maximum(x, 0)


@_relu.defjvp
def _relu_jvp(primals: tuple[jax.Array], tangents: tuple[jax.Array]) -> tuple[jax.Array, jax.Array]:
    # From the output, which the next layer keeps anyway, so that the input need not be kept.
    y = _relu(*primals)
    return y, jnp.where(y > 0, tangents[0], 0)


def relu6(x: ArrayLike) -> jax.Array:
    """`min(max(x, 0), 6)`.

    >>> relu6(jnp.array([-2.0, 8.0])).tolist()
    [0.0, 6.0]
    """
    return jax.nn.relu6(x)


def leaky_relu(x: ArrayLike, negative_slope: float = 0.01) -> jax.Array:
    """`negative_slope * x` below zero, `x` elsewhere.

    >>> leaky_relu(jnp.array([-2.0, 3.0]), negative_slope=0.25).tolist()
    [-0.5, 3.0]
    """
    return jax.nn.leaky_relu(x, negative_slope)


def elu(x: ArrayLike, alpha: float = 1.0) -> jax.Array:
    """`x` above zero, `alpha * (exp(x) - 1)` elsewhere.

    >>> elu(jnp.array([-1.0, 3.0])).tolist()
    [-0.6321..., 3.0]
    """
    return jax.nn.elu(x, alpha)


def selu(
    x: ArrayLike, scale: float = 1.0507009873554805, alpha: float = 1.6732632423543772
) -> jax.Array:
    """`scale * elu(x, alpha)`.

    >>> selu(jnp.array([-100.0, 1.0])).tolist()
    [-1.758..., 1.0507...]
    """
    return scale * elu(x, alpha)


def gelu(x: ArrayLike, approximate: bool = False) -> jax.Array:
    """`x` times the normal distribution function, or its tanh approximation.

    >>> gelu(jnp.array([-1.0, 1.0])).tolist()
    [-0.1586..., 0.8413...]
    """
    return jax.nn.gelu(x, approximate)


def silu(x: ArrayLike) -> jax.Array:
    """`x * sigmoid(x)`.

    >>> silu(jnp.array([0.0, 1.0])).tolist()
    [0.0, 0.7310...]
    """
    return jax.nn.silu(as_floating(x))


def swish(x: ArrayLike) -> jax.Array:
    """Another name for `silu`.

    >>> swish(jnp.array([0.0, 1.0])).tolist()
    [0.0, 0.7310...]
    """
    return silu(x)


def mish(x: ArrayLike) -> jax.Array:
    """`x * tanh(softplus(x))`.

    >>> mish(jnp.array([0.0, 1.0])).tolist()
    [0.0, 0.865...]
    """
    return jax.nn.mish(as_floating(x))


def sigmoid(x: ArrayLike) -> jax.Array:
    """`1 / (1 + exp(-x))`.

    >>> sigmoid(jnp.array([0.0, 1.0])).tolist()
    [0.5, 0.7310...]
    """
    return jax.nn.sigmoid(as_floating(x))


def log_sigmoid(x: ArrayLike) -> jax.Array:
    """`log(sigmoid(x))`.

    >>> log_sigmoid(jnp.array([-200.0, 0.0])).tolist()
    [-200.0, -0.6931...]
    """
    return jax.nn.log_sigmoid(x)


def tanh(x: ArrayLike) -> jax.Array:
    """The hyperbolic tangent.

    >>> tanh(jnp.array([0.0, 1.0])).tolist()
    [0.0, 0.7615...]
    """
    return jnp.tanh(x)


def softplus(x: ArrayLike, beta: float = 1.0, threshold: float = 20.0) -> jax.Array:
    """`log(1 + exp(beta * x)) / beta`, and `x` itself where `beta * x` exceeds `threshold`.

    >>> softplus(jnp.array([0.0, 30.0])).tolist()
    [0.6931..., 30.0]
    """
    x = jnp.asarray(x)
    return jnp.where(beta * x > threshold, x, jax.nn.softplus(beta * x) / beta)


def hardtanh(x: ArrayLike, min: float = -1.0, max: float = 1.0) -> jax.Array:
    """`x` clipped to `[min, max]`, with no gradient at either end.

    >>> hardtanh(jnp.array([-2.0, 0.5])).tolist()
    [-1.0, 0.5]
    """
    x = jnp.asarray(x)
    return jnp.where(x <= min, min, jnp.where(x >= max, max, x))


def hardsigmoid(x: ArrayLike, slope: float = 1 / 6, offset: float = 0.5) -> jax.Array:
    """`slope * x + offset` clipped to `[0, 1]`.

    >>> hardsigmoid(jnp.array([0.0, 4.0])).tolist()
    [0.5, 1.0]
    """
    return hardtanh(slope * jnp.asarray(x) + offset, 0.0, 1.0)


def hardswish(x: ArrayLike) -> jax.Array:
    """`x * relu6(x + 3) / 6`.

    >>> hardswish(jnp.array([0.0, 1.0])).tolist()
    [0.0, 0.6666...]
    """
    x = jnp.asarray(x)
    return x * (relu6(x + 3) / 6)


def softmax(x: ArrayLike, axis: int = -1) -> jax.Array:
    """`exp(x)` normalised along `axis`, computed in at least float32.

    >>> softmax(jnp.array([7.0, 7.0])).tolist()
    [0.5, 0.5]
    """
    x = as_floating(x)
    return jax.nn.softmax(widen(x), axis).astype(x.dtype)


def log_softmax(x: ArrayLike, axis: int = -1) -> jax.Array:
    """`x - logsumexp(x)` along `axis`, computed in at least float32.

    >>> log_softmax(jnp.array([-200.0, 0.0])).tolist()
    [-200.0, 0.0]
    """
    x = as_floating(x)
    return jax.nn.log_softmax(widen(x), axis).astype(x.dtype)
