"""The public function: checks, and the choice of back end."""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from kernels_pallas._cross_entropy import fused, labelling, xla
from kernels_pallas._runtime import dispatch
from kernels_pallas._runtime.dispatch import Implementation

_MIN_KERNEL_CLASSES = 16384  # XLA reads rows this long twice. `docs/kernels.md` has the counts.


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
    if not jnp.issubdtype(logits.dtype, jnp.floating):
        raise TypeError(f"logits must be floating point, got {logits.dtype}.")
    if logits.ndim == 0 or logits.shape[-1] == 0:
        raise ValueError(f"logits need a last axis of at least one class, got {logits.shape}.")
    labelling.check(labels, logits.shape[:-1], label_smoothing)

    def terms_of(targets: jax.Array, smooth: bool) -> tuple[jax.Array, jax.Array]:
        def by(back_end: Implementation, *operands: jax.Array) -> tuple[jax.Array, jax.Array]:
            if back_end == "xla":
                return xla.loss_terms(*operands, smooth=smooth)
            return fused.loss_terms(fused.Passes(back_end, smooth, interpret), *operands)

        def pays(kernel: Implementation) -> bool:
            # On a TPU, callers may rely on the default for `jvp` and higher derivatives.
            return kernel == "mosaic_gpu" and logits.shape[-1] >= _MIN_KERNEL_CLASSES

        return dispatch.run(by, logits, targets, implementation=implementation, pays=pays)

    return labelling.loss(terms_of, labels, logits.shape[-1], ignore_index, label_smoothing)
