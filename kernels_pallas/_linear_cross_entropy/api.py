"""The public function: checks, dtypes, placement and the size of a chunk."""

import functools
import numbers

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import PartitionSpec
from jax.typing import ArrayLike

from kernels_pallas._cross_entropy import fused, labelling
from kernels_pallas._linear_cross_entropy import derivative, summed
from kernels_pallas._linear_cross_entropy.chunks import Chunks, Projection
from kernels_pallas._rows import serving
from kernels_pallas._runtime import dispatch, sharding
from kernels_pallas._runtime.dispatch import Implementation

_REDUCTIONS = ("none", "mean", "sum")
_MIN_CHUNKS = 32
_LANES = 128
_MAX_CHUNK = 1024


def linear_cross_entropy(
    x: ArrayLike,
    weight: ArrayLike,
    labels: ArrayLike,
    *,
    bias: ArrayLike | None = None,
    ignore_index: int = -100,
    label_smoothing: ArrayLike = 0.0,
    reduction: str = "none",
    chunk_size: int | None = None,
    implementation: Implementation | None = None,
    interpret: bool = False,
) -> jax.Array:
    """`softmax_cross_entropy(x @ weight + bias, labels)`, without ever holding all the logits.

    They are made a chunk of classes at a time, in at least float32, and made again for the
    gradient: four matmuls instead of three. With a `reduction`, on one device, they are made once,
    a block of rows at a time.

    Args:
        x: `[..., features]`.
        weight: `[features, classes]`.
        labels: Integers, `[...]`.
        bias: `[classes]`. A class may be masked with `-inf`.
        ignore_index, label_smoothing: As for `softmax_cross_entropy`.
        reduction: `"none"`, `"sum"`, or `"mean"` over the rows that are not ignored, which is 0 if
            there are none.
        chunk_size: Classes in a chunk. By default about a 32nd of them, from 128 to 1024. Giving
            one asks for chunks, also with a `reduction`.
        implementation, interpret: A named cross-entropy kernel runs on each chunk. The default
            is `"cpu"` on a CPU with a `reduction`, and else `"xla"`.

    Returns:
        The loss of each row, `[...]`, or their `reduction`, in at least float32.

    >>> loss = linear_cross_entropy(jnp.ones((2, 8)), jnp.ones((8, 1000)), jnp.array([7, -100]))
    >>> [round(value, 4) for value in loss.tolist()]
    [6.9078, 0.0]
    """
    x, labels = jnp.asarray(x), jnp.asarray(labels)
    projection = Projection(jnp.asarray(weight), None if bias is None else jnp.asarray(bias))
    _check(x, *projection)
    labelling.check(labels, x.shape[:-1], label_smoothing)
    classes = projection.weight.shape[1]
    size = _chunk_size(chunk_size, classes)
    like_logits = jax.ShapeDtypeStruct(x.shape, jnp.result_type(x, projection.weight, jnp.float32))
    refusal = functools.partial(serving.refusal, x=like_logits)
    if reduction not in _REDUCTIONS:
        raise ValueError(f"reduction must be one of {_REDUCTIONS}, got {reduction!r}.")
    at_once = (
        reduction != "none"
        and implementation in (None, "xla", "cpu")
        and chunk_size is None
        and not isinstance(label_smoothing, jax.core.Tracer)
        and all(map(_is_whole, jax.tree.leaves((x, projection, labels))))
    )
    # A chunk's rows are short, and XLA reads those once.
    back_end = dispatch.choose(
        implementation, interpret, refusal=refusal, pays=lambda name: at_once and name == "cpu"
    )
    targets, is_valid = labelling.targets_of(labels, classes, ignore_index)
    count = jnp.maximum((targets >= 0).sum(), 1) if reduction == "mean" else 1
    if at_once:
        shares = (jnp.where(is_valid, 1, jnp.nan) / count).astype(like_logits.dtype)
        rows = x.astype(jnp.result_type(x, projection.weight)).reshape(-1, x.shape[-1])
        operands = rows, projection, targets.ravel(), shares.ravel()
        smoothing = np.asarray(label_smoothing).item()
        return summed.loss(back_end, smoothing, *sharding.varying_like(operands, operands))

    def terms_of(targets: jax.Array, smooth: bool) -> tuple[jax.Array, jax.Array]:
        kernels = fused.Passes(back_end, smooth) if back_end and labels.size else None
        return _loss_terms(Chunks(size, smooth, kernels), x, projection, targets)

    losses = labelling.loss(terms_of, labels, classes, ignore_index, label_smoothing)
    return losses if reduction == "none" else losses.sum() / count


def _is_whole(array: jax.Array) -> bool:
    return (
        not jax.export.is_symbolic_dim(array.size) and array.size > 0 and sharding.is_local(array)
    )


@functools.partial(jax.jit, static_argnums=0)
def _loss_terms(
    chunks: Chunks, x: jax.Array, projection: Projection, targets: jax.Array
) -> tuple[jax.Array, jax.Array]:
    if x.ndim == 1:
        loss, spread = _loss_terms(chunks, x[None], projection, targets[None])
        return loss[0], spread[0]
    x = x.astype(jnp.result_type(x, projection.weight))
    placement = jax.typeof(x).sharding
    if placement.mesh.explicit_axes:  # Each device takes whole rows through the whole projection.
        rows = placement.update(spec=PartitionSpec(*placement.spec[:-1]))
        x, targets = jax.sharding.reshard((x, targets), rows)
        projection = jax.sharding.reshard(projection, placement.update(spec=PartitionSpec()))
    operands = x, projection, targets
    return derivative.loss_terms(chunks, *sharding.varying_like(operands, operands))


def _check(x: jax.Array, weight: jax.Array, bias: jax.Array | None) -> None:
    for name, array in (("x", x), ("weight", weight), ("bias", bias)):
        if array is not None and not jnp.issubdtype(array.dtype, jnp.floating):
            raise TypeError(f"{name} must be floating point, got {array.dtype}.")
    if weight.ndim != 2 or x.shape[-1:] != weight.shape[:1] or weight.shape[1] == 0:
        raise ValueError(
            "x must be [..., features] and weight [features, classes], with at least one class;"
            f" got {x.shape} and {weight.shape}."
        )
    if bias is not None and bias.shape != weight.shape[1:]:
        raise ValueError(f"bias must have shape {weight.shape[1:]}, got {bias.shape}.")


def _chunk_size(requested: int | None, classes: int) -> int:
    if requested is None:
        return min(classes, _MAX_CHUNK, max(1, classes // (_MIN_CHUNKS * _LANES)) * _LANES)
    if not isinstance(requested, numbers.Integral) or requested < 1:
        raise ValueError(f"chunk_size must be a positive integer, got {requested!r}.")
    return min(classes, int(requested))
