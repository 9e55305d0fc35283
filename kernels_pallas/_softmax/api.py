"""The public functions: checks, and the choice of back end."""

import functools

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from kernels_pallas._rows import serving
from kernels_pallas._runtime import dispatch
from kernels_pallas._runtime.dispatch import Implementation
from kernels_pallas._softmax import fused, xla

_LONGEST_FUSED_GPU_ROW = 16384
_GPU_CAUSAL_KEYS = range(1024, 8192 + 1)  # The kernel holds these in registers.


def masked_softmax(
    x: ArrayLike,
    mask: ArrayLike | None,
    *,
    scale: ArrayLike = 1.0,
    implementation: Implementation | None = None,
    interpret: bool = False,
) -> jax.Array:
    """`softmax(scale * x + mask)` over the last axis, computed in at least float32.

    A fully masked row gives zeros, with zero gradient.

    Args:
        x: Floating-point scores, `[..., keys]`.
        mask: Broadcasts to the shape of `x`. A float mask is added, and has a gradient. In a
            boolean or integer mask, True or nonzero means attend, and the other scores do not
            matter even if they are NaN. None masks nothing.
        scale: A number, which may be traced and has a gradient.
        implementation: `"xla"`, `"cpu"`, `"mosaic_gpu"` or `"mosaic_tpu"`. None picks by device
            and shape.
        interpret: Run a kernel in its back end's interpreter, on the CPU, with race checks.

    Returns:
        Weights with the shape and dtype of `x`.

    >>> masked_softmax(jnp.zeros((2, 3)), jnp.array([[True, False, True], [False] * 3])).tolist()
    [[0.5, 0.0, 0.5], [0.0, 0.0, 0.0]]
    """
    x = _checked_scores(x, "[..., keys]", 1)
    if mask is not None:
        mask = checked_mask(mask, x.shape, "the shape of x")
    if x.ndim == 1:
        return _softmax(x[None], scale, mask, None, implementation, interpret)[0]
    return _softmax(x, scale, mask, None, implementation, interpret)


def causal_softmax(
    x: ArrayLike,
    *,
    scale: ArrayLike = 1.0,
    implementation: Implementation | None = None,
    interpret: bool = False,
) -> jax.Array:
    """`masked_softmax` of `x [..., queries, keys]` where no query attends to a later key.

    The diagonal ends in the bottom right corner: the last query sees every key, as when decoding
    with a cache. With more queries than keys, the first see nothing and give zeros.

    Args:
        x: Floating-point scores, `[..., queries, keys]`.
        scale, implementation, interpret: As for `masked_softmax`.

    Returns:
        Weights with the shape and dtype of `x`, zero where `key > query + keys - queries`.

    >>> causal_softmax(jnp.zeros((2, 4))).tolist()
    [[0.333..., 0.333..., 0.333..., 0.0], [0.25, 0.25, 0.25, 0.25]]
    """
    x = _checked_scores(x, "[..., queries, keys]", 2)
    queries, keys = x.shape[-2:]
    last_key = jnp.arange(queries, dtype=jnp.int32)[:, None] + (keys - queries)
    return _softmax(x, scale, None, last_key, implementation, interpret)


def _softmax(
    x: jax.Array,
    scale: ArrayLike,
    mask: jax.Array | None,
    last_key: jax.Array | None,
    implementation: Implementation | None,
    interpret: bool,
) -> jax.Array:
    if scale is None or jnp.ndim(scale) or jnp.iscomplexobj(scale):
        raise ValueError(f"scale must be one real number, got {scale!r}.")
    scale = jnp.asarray(scale, jnp.promote_types(x.dtype, jnp.float32))

    def pays(back_end: Implementation) -> bool:
        causal = last_key is not None
        moves_less = back_end == "cpu" or _moves_fewer_bytes(back_end, x, causal)
        return moves_less and serving.suits(back_end, x, mask)

    refusal = functools.partial(serving.refusal, x=x)
    back_end = dispatch.choose(implementation, interpret, refusal=refusal, pays=pays)
    if x.size == 0:
        return x
    if back_end is None:
        return xla.softmax(x, scale, mask, last_key)
    return fused.softmax(x, scale, mask, last_key, back_end=back_end)


def _moves_fewer_bytes(back_end: Implementation, x: jax.Array, causal: bool) -> bool:
    """Than XLA does. `docs/kernels.md` has the counts."""
    queries, keys = x.shape[-2:]
    if back_end == "mosaic_tpu":
        return keys > xla.LONGEST_FUSED_TPU_ROW
    skips_much = causal and queries >= keys and keys in _GPU_CAUSAL_KEYS
    return keys > _LONGEST_FUSED_GPU_ROW or skips_much


def _checked_scores(x: ArrayLike, layout: str, rank: int) -> jax.Array:
    x = jnp.asarray(x)
    if not jnp.issubdtype(x.dtype, jnp.floating):
        raise TypeError(f"x must be floating point, got {x.dtype}.")
    if x.ndim < rank:
        raise ValueError(f"x must have shape {layout}, got {x.shape}.")
    return x


def checked_mask(mask: ArrayLike, shape: tuple[int, ...], layout: str) -> jax.Array:
    mask = jnp.asarray(mask)
    if jnp.iscomplexobj(mask):
        raise TypeError(f"mask must be floating point, boolean or integer, got {mask.dtype}.")
    pairs = zip(reversed(mask.shape), reversed(shape), strict=False)
    if mask.ndim > len(shape) or any(size not in (1, wanted) for size, wanted in pairs):
        raise ValueError(f"mask must broadcast to {layout}, {shape}; got {mask.shape}.")
    return mask
