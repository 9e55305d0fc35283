"""Losses on the difference between a prediction and its target."""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from paddlejax._core.checks import check_number
from paddlejax.nn.functional._reduction import magnitude, paired, reduced


def square_error_cost(input: ArrayLike, label: ArrayLike) -> jax.Array:
    """`(input - label) ** 2` for each element, in at least float32. The two broadcast.

    >>> square_error_cost([1.0, 3.0], [1.0, 1.0]).tolist()
    [0.0, 4.0]
    """
    x, y = paired(input, label, broadcast=True)
    return jnp.square(x - y)


def mse_loss(
    input: ArrayLike, label: ArrayLike, reduction: str = "mean", name: str | None = None
) -> jax.Array:
    """`(input - label) ** 2`, in at least float32. It is twice optax's `l2_loss`.

    Args:
        input, label: Arrays that broadcast together.
        reduction: `"mean"`, `"sum"` or `"none"`.

    Returns:
        A scalar, or with `reduction="none"` each element's loss.

    >>> float(mse_loss([1.0, 3.0], [1.0, 1.0]))
    2.0
    """
    return reduced(square_error_cost(input, label), reduction)


def l1_loss(
    input: ArrayLike, label: ArrayLike, reduction: str = "mean", name: str | None = None
) -> jax.Array:
    """`abs(input - label)`, in at least float32. Where the two are equal the gradient is 0.

    Args:
        input, label: Arrays that broadcast together.
        reduction: `"mean"`, `"sum"` or `"none"`.

    Returns:
        A scalar, or with `reduction="none"` each element's loss.

    >>> float(l1_loss([1.0, 3.0], [1.0, 1.0]))
    1.0
    """
    x, y = paired(input, label, broadcast=True)
    return reduced(magnitude(x - y), reduction)


def smooth_l1_loss(
    input: ArrayLike,
    label: ArrayLike,
    reduction: str = "mean",
    delta: float = 1.0,
    is_huber: bool = True,
    name: str | None = None,
) -> jax.Array:
    """Huber's loss (1964), in at least float32. With `d = abs(input - label)`:

        loss = d ** 2 / 2 if d <= delta else delta * (d - delta / 2)

    Args:
        input, label: Arrays of one shape.
        reduction: `"mean"`, `"sum"` or `"none"`.
        delta: Where the square gives way to a line.
        is_huber: False divides by `delta`, so that the line has slope 1, as in torch's function of
            this name. With a `delta` of 0 that is `l1_loss`.

    Returns:
        A scalar, or with `reduction="none"` each element's loss.

    >>> smooth_l1_loss([1.0, 5.0], [0.0, 0.0], "none", delta=2.0).tolist()
    [0.5, 8.0]
    """
    x, y = paired(input, label)
    delta, distance = check_number("delta", delta, 0), magnitude(x - y)
    is_near = distance < delta
    half_square, line = jnp.square(jnp.where(is_near, x - y, 0)) / 2, distance - delta / 2
    if is_huber:
        return reduced(jnp.where(is_near, half_square, delta * line), reduction)
    return reduced(
        jnp.where(is_near, half_square / jnp.where(delta > 0, delta, 1), line), reduction
    )
