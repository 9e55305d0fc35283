"""Activations, with Paddle's arguments and defaults."""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike, DTypeLike

from kernels_pallas import _internal as kernels
from paddlejax._core.checks import as_floating, widen


def relu(x: ArrayLike, name: str | None = None) -> jax.Array:
    """The rectified linear unit, `max(x, 0)`, with a gradient of 0 at 0.

    Nair and Hinton (2010), "Rectified Linear Units Improve Restricted Boltzmann Machines".

    >>> relu(jnp.array([-2.0, 3.0])).tolist()
    [0.0, 3.0]
    """
    return kernels.relu(jnp.asarray(x))


def relu6(x: ArrayLike, name: str | None = None) -> jax.Array:
    """`min(max(x, 0), 6)`.

    Krizhevsky (2010), "Convolutional Deep Belief Networks on CIFAR-10".

    >>> relu6(jnp.array([-2.0, 8.0])).tolist()
    [0.0, 6.0]
    """
    return jax.nn.relu6(x)


def leaky_relu(x: ArrayLike, negative_slope: float = 0.01, name: str | None = None) -> jax.Array:
    """`negative_slope * x` below zero, `x` elsewhere.

    Maas, Hannun and Ng (2013), "Rectifier Nonlinearities Improve Neural Network Acoustic Models".

    >>> leaky_relu(jnp.array([-2.0, 3.0]), negative_slope=0.25).tolist()
    [-0.5, 3.0]
    """
    return jax.nn.leaky_relu(x, negative_slope)


def elu(x: ArrayLike, alpha: float = 1.0, name: str | None = None) -> jax.Array:
    """The exponential linear unit: `x` above zero, `alpha * (exp(x) - 1)` elsewhere.

    Clevert, Unterthiner and Hochreiter (2016), "Fast and Accurate Deep Network Learning by
    Exponential Linear Units (ELUs)".

    >>> elu(jnp.array([-1.0, 3.0])).tolist()
    [-0.6321..., 3.0]
    """
    return jax.nn.elu(x, alpha)


def celu(x: ArrayLike, alpha: float = 1.0, name: str | None = None) -> jax.Array:
    """`elu` with a continuous slope: `alpha * (exp(x / alpha) - 1)` below zero.

    Barron (2017), "Continuously Differentiable Exponential Linear Units".

    >>> celu(jnp.array([-100.0, 3.0]), 2.0).tolist()
    [-2.0, 3.0]
    """
    if alpha == 0:
        raise ValueError("alpha must not be 0.")
    x = as_floating(x)
    return jnp.where(x > 0, x, alpha * jnp.expm1(jnp.where(x > 0, 0, x) / alpha))


def selu(
    x: ArrayLike,
    scale: float = 1.0507009873554805,
    alpha: float = 1.6732632423543772,
    name: str | None = None,
) -> jax.Array:
    """The scaled exponential linear unit, `scale * elu(x, alpha)`.

    With the defaults, a standard normal input gives an output of mean 0 and variance 1. Klambauer
    et al. (2017), "Self-Normalizing Neural Networks".

    Args:
        x: Any shape.
        scale: The slope above zero.
        alpha: Far below zero the output nears `-scale * alpha`.

    Returns:
        An array shaped like `x`.

    >>> selu(jnp.array([-100.0, 1.0])).tolist()
    [-1.758..., 1.0507...]
    """
    return scale * elu(x, alpha)


def gelu(x: ArrayLike, approximate: bool = False, name: str | None = None) -> jax.Array:
    """The Gaussian error linear unit, `x * Phi(x)` for the standard normal distribution `Phi`.

    `approximate` takes `Phi(x)` as `(1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x**3))) / 2`.
    Hendrycks and Gimpel (2016), "Gaussian Error Linear Units (GELUs)".

    >>> gelu(jnp.array([-1.0, 1.0])).tolist()
    [-0.1586..., 0.8413...]
    """
    return jax.nn.gelu(x, approximate)


def silu(x: ArrayLike, name: str | None = None) -> jax.Array:
    """The sigmoid-weighted linear unit, `x * sigmoid(x)`.

    Elfwing, Uchibe and Doya (2018), "Sigmoid-Weighted Linear Units for Neural Network Function
    Approximation in Reinforcement Learning".

    >>> silu(jnp.array([0.0, 1.0])).tolist()
    [0.0, 0.7310...]
    """
    return jax.nn.silu(as_floating(x))


def swish(x: ArrayLike, name: str | None = None) -> jax.Array:
    """`silu`, as named by Ramachandran, Zoph and Le (2017), "Searching for Activation Functions".

    >>> swish(jnp.array([0.0, 1.0])).tolist()
    [0.0, 0.7310...]
    """
    return silu(x)


def mish(x: ArrayLike, name: str | None = None) -> jax.Array:
    """`x * tanh(softplus(x))`.

    Misra (2019), "Mish: A Self Regularized Non-Monotonic Activation Function".

    >>> mish(jnp.array([0.0, 1.0])).tolist()
    [0.0, 0.865...]
    """
    return jax.nn.mish(as_floating(x))


def sigmoid(x: ArrayLike, name: str | None = None) -> jax.Array:
    """The logistic function, `1 / (1 + exp(-x))`.

    >>> sigmoid(jnp.array([0.0, 1.0])).tolist()
    [0.5, 0.7310...]
    """
    return jax.nn.sigmoid(as_floating(x))


def log_sigmoid(x: ArrayLike, name: str | None = None) -> jax.Array:
    """`log(sigmoid(x))`, computed as `-softplus(-x)` so that it does not underflow.

    >>> log_sigmoid(jnp.array([-200.0, 0.0])).tolist()
    [-200.0, -0.6931...]
    """
    return jax.nn.log_sigmoid(x)


def tanh(x: ArrayLike, name: str | None = None) -> jax.Array:
    """The hyperbolic tangent.

    >>> tanh(jnp.array([0.0, 1.0])).tolist()
    [0.0, 0.7615...]
    """
    return jnp.tanh(x)


def softplus(
    x: ArrayLike, beta: float = 1.0, threshold: float = 20.0, name: str | None = None
) -> jax.Array:
    """A smooth `relu`: `log(1 + exp(beta * x)) / beta`.

    Dugas et al. (2001), "Incorporating Second-Order Functional Knowledge for Better Option
    Pricing".

    Args:
        x: Any shape.
        beta: The sharpness of the bend at zero.
        threshold: Where `beta * x` exceeds it, the result is `x` itself.

    Returns:
        An array shaped like `x`.

    >>> softplus(jnp.array([0.0, 30.0])).tolist()
    [0.6931..., 30.0]
    """
    x = jnp.asarray(x)
    return jnp.where(beta * x > threshold, x, jax.nn.softplus(beta * x) / beta)


def hardtanh(
    x: ArrayLike, min: float = -1.0, max: float = 1.0, name: str | None = None
) -> jax.Array:
    """`x` clipped to `[min, max]`.

    Args:
        x: Any shape.
        min, max: The bounds. The gradient is 0 at them as well as beyond them.

    Returns:
        An array shaped like `x`.

    >>> hardtanh(jnp.array([-2.0, 0.5])).tolist()
    [-1.0, 0.5]
    """
    x = jnp.asarray(x)
    return jnp.where(x <= min, min, jnp.where(x >= max, max, x))


def hardsigmoid(
    x: ArrayLike, slope: float = 1 / 6, offset: float = 0.5, name: str | None = None
) -> jax.Array:
    """A piecewise linear sigmoid: `slope * x + offset` clipped to `[0, 1]`.

    Args:
        x: Any shape.
        slope: That of the middle piece. The defaults give the `relu6(x + 3) / 6` of `hardswish`.
        offset: The value at zero.

    Returns:
        An array shaped like `x`.

    >>> hardsigmoid(jnp.array([0.0, 4.0])).tolist()
    [0.5, 1.0]
    """
    return hardtanh(slope * jnp.asarray(x) + offset, 0.0, 1.0)


def hardswish(x: ArrayLike, name: str | None = None) -> jax.Array:
    """`swish` with a piecewise linear sigmoid: `x * relu6(x + 3) / 6`.

    Howard et al. (2019), "Searching for MobileNetV3".

    >>> hardswish(jnp.array([0.0, 1.0])).tolist()
    [0.0, 0.6666...]
    """
    return kernels.hardswish(jnp.asarray(x))


def softmax(
    x: ArrayLike, axis: int = -1, dtype: DTypeLike | None = None, name: str | None = None
) -> jax.Array:
    """`exp(x) / sum(exp(x))` along `axis`, computed without overflow in at least float32.

    Args:
        x: Any shape.
        axis: The one that holds the classes.
        dtype: What to cast `x` to first.

    Returns:
        An array shaped like `x`.

    >>> softmax(jnp.array([7.0, 7.0])).tolist()
    [0.5, 0.5]
    """
    x = as_floating(jnp.asarray(x, dtype))
    return jax.nn.softmax(widen(x), axis).astype(x.dtype)


def log_softmax(
    x: ArrayLike, axis: int = -1, dtype: DTypeLike | None = None, name: str | None = None
) -> jax.Array:
    """`x - logsumexp(x)` along `axis`, computed in at least float32.

    Args:
        x: Any shape.
        axis: The one that holds the classes.
        dtype: What to cast `x` to first.

    Returns:
        An array shaped like `x`.

    >>> log_softmax(jnp.array([-200.0, 0.0])).tolist()
    [-200.0, 0.0]
    """
    x = as_floating(jnp.asarray(x, dtype))
    return jax.nn.log_softmax(widen(x), axis).astype(x.dtype)
