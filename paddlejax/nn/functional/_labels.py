"""Labels as distributions over classes, and losses that compare two such."""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from paddlejax._core.checks import (
    as_floating,
    check_choice,
    check_count,
    check_number,
    check_shape,
    concrete,
    widen,
)
from paddlejax.nn.functional._reduction import integers, nan_unless, paired, reduced, times


def one_hot(x: ArrayLike, num_classes: int = -1, name: str | None = None) -> jax.Array:
    """Class indices `[...]` as float32 rows `[..., num_classes]`. One out of range gives NaN.

    `num_classes=-1` means one more than the largest index, which `jit` cannot know.

    >>> one_hot([2, 0], 3).tolist()
    [[0.0, 0.0, 1.0], [1.0, 0.0, 0.0]]
    """
    index = integers("x", x)
    if num_classes == -1:
        if (largest := concrete(index.max())) is None:
            raise ValueError("Give num_classes: a traced array's values cannot choose a shape.")
        num_classes = int(largest) + 1
    check_count("num_classes", num_classes)
    rows = jax.nn.one_hot(index, num_classes, dtype=jnp.float32)
    return jnp.where(((index >= 0) & (index < num_classes))[..., None], rows, jnp.nan)


def label_smooth(
    label: ArrayLike,
    prior_dist: ArrayLike | None = None,
    epsilon: float = 0.1,
    name: str | None = None,
) -> jax.Array:
    """`(1 - epsilon) * label + epsilon * prior_dist`.

    Args:
        label: One-hot or soft labels, `[..., classes]`.
        prior_dist: `[classes]` or `[1, classes]`. Default: `1 / classes` for each.
        epsilon: The prior's share, between 0 and 1.

    Returns:
        An array like `label`.

    >>> label_smooth([[1.0, 0.0]], epsilon=0.5).tolist()
    [[0.75, 0.25]]
    """
    label, epsilon = as_floating(label), check_number("epsilon", epsilon, 0, 1)
    if label.ndim == 0:
        raise ValueError("label needs a last axis of classes. For class indices use one_hot first.")
    prior: ArrayLike = 1 / label.shape[-1]
    if prior_dist is not None:
        prior = widen(
            check_shape("prior_dist", jnp.ravel(as_floating(prior_dist)), label.shape[-1:])
        )
    return ((1 - epsilon) * widen(label) + epsilon * prior).astype(label.dtype)


def kl_div(
    input: ArrayLike,
    label: ArrayLike,
    reduction: str = "mean",
    log_target: bool = False,
    name: str | None = None,
) -> jax.Array:
    """The terms `label * (log(label) - input)` of a Kullback-Leibler divergence.

    Args:
        input: Log-probabilities.
        label: Probabilities of the same shape. One of 0 adds nothing, and one below gives NaN.
        reduction: `"batchmean"` divides the sum by the first axis's size, which gives the mean
            divergence. `"mean"` divides by the number of elements. Or `"sum"` or `"none"`.
        log_target: Whether `label` holds log-probabilities too.

    Returns:
        A scalar, or with `reduction="none"` each element's term, in at least float32.

    >>> float(kl_div([[-2.0, -jnp.inf]], [[1.0, 0.0]], "batchmean"))
    2.0
    """
    check_choice("reduction", reduction, ("mean", "batchmean", "sum", "none"))
    x, y = paired(input, label)
    if log_target:
        loss = times(jnp.exp(y), jnp.where(y == -jnp.inf, 0, y) - x)
    else:
        loss = nan_unless(y >= 0, times(y, jnp.log(jnp.where(y == 0, 1, y)) - x))
    if reduction == "batchmean":
        return loss.sum() / (x.shape[0] if x.ndim else 1)
    return reduced(loss, reduction)


def dice_loss(
    input: ArrayLike, label: ArrayLike, epsilon: float = 1e-5, name: str | None = None
) -> jax.Array:
    """One less the Dice coefficient. With `y = one_hot(label)`, and sums over all of a sample:

        loss = 1 - 2 * sum(input * y) / (sum(input) + sum(y) + epsilon)

    Args:
        input: Probabilities, `[batch, ..., classes]`.
        label: Class indices, `[batch, ..., 1]`. One out of range gives NaN.
        epsilon: Added to the divisor.

    Returns:
        The mean over the batch, in at least float32.

    >>> float(dice_loss([[0.25, 0.75]], [[1]], epsilon=0.0))
    0.25
    """
    x, index = widen(as_floating(input)), integers("label", label)
    if x.ndim < 2 or index.shape != (*x.shape[:-1], 1):
        raise ValueError(
            "dice_loss takes input [batch, ..., classes] and label [batch, ..., 1], got"
            f" {x.shape} and {index.shape}."
        )
    y, axes = one_hot(index[..., 0], x.shape[-1]), tuple(range(1, x.ndim))
    total = (x + y).sum(axes) + check_number("epsilon", epsilon, 0)
    return (1 - 2 * (x * y).sum(axes) / total).mean()
