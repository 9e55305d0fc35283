"""The public function: checks, the choice of back end, ignored rows and smoothing."""

import functools
import math

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from kernels_pallas import _dispatch, _sharding
from kernels_pallas._cross_entropy import fused, xla
from kernels_pallas._dispatch import Implementation

# The default takes the GPU kernel for rows too long for XLA to read once, if they fill a card.
_MIN_GPU_CLASSES = 16384
_MIN_GPU_ROWS = 1024
_HOPPER = 9.0


def softmax_cross_entropy(
    logits: ArrayLike,
    labels: ArrayLike,
    *,
    ignore_index: int = -100,
    label_smoothing: ArrayLike = 0.0,
    implementation: Implementation | None = None,
    interpret: bool = False,
) -> jax.Array:
    """The loss of each row, `logsumexp(logits) - logits[label]`, in at least float32.

    Args:
        logits: `[..., classes]`. A class may be masked with `-inf`.
        labels: Integers, `[...]`. One outside `[0, classes)` gives a NaN loss and gradient.
        ignore_index: Rows with this label have zero loss and gradient, whatever their logits.
        label_smoothing: The share of the target that is spread evenly over all classes.
        implementation: `"xla"`, `"mosaic_gpu"` or `"mosaic_tpu"`; None picks by device and shape.
            The kernels have a first derivative in reverse mode. For `jvp` and higher derivatives
            pass `"xla"`, which is the default on a CPU.
        interpret: Run a kernel in its back end's interpreter, on the CPU, with race checks.

    >>> loss = softmax_cross_entropy(jnp.array([[0.0, 200.0], [1.0, 2.0]]), jnp.array([0, -100]))
    >>> loss.tolist()
    [200.0, 0.0]
    """
    logits, labels = jnp.asarray(logits), jnp.asarray(labels)
    _check(logits, labels, label_smoothing)
    smooth = isinstance(label_smoothing, jax.core.Tracer) or bool(label_smoothing != 0)

    if labels.dtype.itemsize < 4:  # Neither ignore_index nor the class count may fit.
        labels = labels.astype(jnp.int32)
    ignored = labels.astype(f"int{8 * labels.dtype.itemsize}") == ignore_index
    in_range = (labels >= 0) & (labels < logits.shape[-1])
    targets = jnp.where(ignored, -1, jnp.where(in_range, labels, 0).astype(jnp.int32))

    plain = functools.partial(xla.loss_terms, smooth=smooth)
    kernel = functools.partial(fused.loss_terms, smooth=smooth, interpret=interpret)
    choice = _dispatch.requested(implementation)
    if choice is None and _gpu_kernel_pays(logits):
        on_gpu = functools.partial(kernel, implementation="mosaic_gpu")
        terms = jax.lax.platform_dependent(logits, targets, cuda=on_gpu, default=plain)
    elif choice is None or choice == "xla":
        terms = plain(logits, targets)
    else:
        terms = kernel(logits, targets, implementation=choice)

    loss, spread = terms
    if smooth:
        in_range &= jnp.clip(label_smoothing, 0, 1) == label_smoothing
        loss -= jnp.where(label_smoothing == 0, 0, label_smoothing * spread).astype(loss.dtype)
    return loss * jnp.where(in_range | ignored, 1, jnp.nan).astype(loss.dtype)


def _check(logits: jax.Array, labels: jax.Array, label_smoothing: ArrayLike) -> None:
    if not jnp.issubdtype(logits.dtype, jnp.floating):
        raise TypeError(f"logits must be floating point, got {logits.dtype}.")
    if not jnp.issubdtype(labels.dtype, jnp.integer):
        raise TypeError(f"labels must be integer class indices, got {labels.dtype}.")
    if logits.ndim == 0 or logits.shape[-1] == 0:
        raise ValueError(f"logits need a last axis of at least one class, got {logits.shape}.")
    if labels.shape != logits.shape[:-1]:
        raise ValueError(
            f"labels must have shape {logits.shape[:-1]}, one for each row of logits"
            f" {logits.shape}; got {labels.shape}."
        )
    if jnp.ndim(label_smoothing) or (
        not isinstance(label_smoothing, jax.core.Tracer) and not 0 <= label_smoothing <= 1  # type: ignore[operator]
    ):
        raise ValueError(f"label_smoothing must be a number from 0 to 1, got {label_smoothing}.")


def _gpu_kernel_pays(logits: jax.Array) -> bool:
    rows, classes = math.prod(logits.shape[:-1]), logits.shape[-1]
    return (
        not jax.export.is_symbolic_dim(logits.size)
        and rows >= _MIN_GPU_ROWS
        and classes >= _MIN_GPU_CLASSES
        and classes * logits.dtype.itemsize % 16 == 0  # Else the kernel's loads are narrow.
        and fused.refusal("mosaic_gpu", logits.dtype) is None
        and _dispatch.compute_capability() >= _HOPPER
        and _sharding.rows_are_local(logits)
    )
