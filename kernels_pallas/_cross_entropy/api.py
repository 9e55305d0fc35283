"""The public function: checks, and the choice of back end."""

import functools

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from kernels_pallas._cross_entropy import fused, labelling, xla
from kernels_pallas._rows import serving
from kernels_pallas._runtime import dispatch
from kernels_pallas._runtime.dispatch import Implementation

_MIN_KERNEL_CLASSES = 16384  # XLA reads rows this long twice. `docs/kernels.md` has the counts.
_FEWEST_CPU_CLASSES = 16  # From here the gradient gains more than the sums across lanes lose.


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

    With label smoothing `e` the target is `(1 - e) * one_hot(label) + e / classes` (Szegedy et
    al., 2016, "Rethinking the Inception Architecture for Computer Vision").

    Args:
        logits: `[..., classes]`. A class may be masked with `-inf`.
        labels: Integers, `[...]`. One outside `[0, classes)` gives a NaN loss and gradient.
        ignore_index: Rows with this label have zero loss and gradient, whatever their logits.
        label_smoothing: The share of the target that is spread evenly over all classes.
        implementation: `"xla"`, `"cpu"`, `"mosaic_gpu"` or `"mosaic_tpu"`. None picks by device
            and shape.
        interpret: Run a kernel in its back end's interpreter, on the CPU, with race checks.

    Returns:
        The loss of each row, `[...]`.

    >>> loss = softmax_cross_entropy(jnp.array([[0.0, 200.0], [1.0, 2.0]]), jnp.array([0, -100]))
    >>> loss.tolist()
    [200.0, 0.0]
    """
    logits, labels = jnp.asarray(logits), jnp.asarray(labels)
    if not jnp.issubdtype(logits.dtype, jnp.floating):
        raise TypeError(f"logits must be floating point, got {logits.dtype}.")
    if logits.ndim == 0 or logits.shape[-1] == 0:
        raise ValueError(f"logits need a last axis of at least one class, got {logits.shape}.")
    labelling.check(labels, logits.shape[:-1], label_smoothing)

    def pays(back_end: Implementation) -> bool:
        is_long = back_end == "cpu" or logits.shape[-1] >= _MIN_KERNEL_CLASSES
        return is_long and serving.suits(back_end, logits, shortest_cpu_row=_FEWEST_CPU_CLASSES)

    refusal = functools.partial(serving.refusal, x=logits)
    back_end = dispatch.choose(implementation, interpret, refusal=refusal, pays=pays)

    def terms_of(targets: jax.Array, smooth: bool) -> tuple[jax.Array, jax.Array]:
        if back_end is None or logits.size == 0:
            return xla.loss_terms(logits, targets, smooth=smooth)
        return fused.loss_terms(fused.Passes(back_end, smooth), logits, targets)

    return labelling.loss(terms_of, labels, logits.shape[-1], ignore_index, label_smoothing)
