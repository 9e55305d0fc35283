"""What the back ends share. Each takes the safe softmax of `s = scores(x, scale, mask)`:

y = exp(s - max(s)) / sum(exp(s - max(s)))
"""

import jax
import jax.numpy as jnp

# A row's sum of exponentials is at least 1, or 0 if the row is fully masked.
_BELOW_ANY_SUM = 1e-30


def is_additive(mask: jax.Array | None) -> bool:
    return mask is not None and jnp.issubdtype(mask.dtype, jnp.floating)


def scores(x: jax.Array, scale: jax.Array, mask: jax.Array | None) -> jax.Array:
    """`scale * x`, plus a float mask, or `-inf` where any other mask is zero."""
    scaled = x.astype(scale.dtype) * scale
    if mask is None:
        return scaled
    if is_additive(mask):
        return scaled + mask.astype(scaled.dtype)
    return only(mask if mask.dtype == bool else mask != 0, scaled, -jnp.inf)


def only(visible: jax.Array | None, values: jax.Array, elsewhere: float) -> jax.Array:
    return values if visible is None else jnp.where(visible, values, elsewhere)


def floor(maximum: jax.Array) -> jax.Array:
    """A fully masked row's maximum must be finite, so that `scores - maximum` is not NaN."""
    return jnp.maximum(maximum, float(jnp.finfo(maximum.dtype).min))


def reciprocal(sum_exp: jax.Array) -> jax.Array:
    return 1 / (sum_exp + _BELOW_ANY_SUM)


def softmax(scores: jax.Array) -> jax.Array:
    weights = jnp.exp(scores - floor(scores.max(-1, keepdims=True)))
    return weights * reciprocal(weights.sum(-1, keepdims=True))


def where_attended(y: jax.Array, values: jax.Array) -> jax.Array:
    """Zeros where the softmax `y` is zero, so that a masked score cannot spoil a gradient."""
    return jnp.where(y == 0, 0.0, values)
