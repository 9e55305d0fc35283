"""Error-free transformations, clipping, and arithmetic that stays in the floats' range."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

Operand = Array | float
Point = tuple[Array, ...]
_T = TypeVar("_T")


def by_precision(x: Array, single: _T, double: _T) -> _T:
    """The setting, such as a number of terms, for the dtype of `x`."""
    return double if x.dtype == jnp.float64 else single


def polynomial(coefficients: Sequence[float], x: Array) -> Array:
    """Horner's rule, with the constant coefficient first."""
    total = jnp.full_like(x, coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        total = total * x + coefficient
    return total


def gauss_legendre(count: int) -> np.ndarray:
    """The Gauss-Legendre rule on `[0, 1]`: `∫ f ≈ Σ weight f(node)`, a `(node, weight)` a row."""
    nodes, weights = np.polynomial.legendre.leggauss(count)
    return np.stack([nodes + 1, weights], -1) / 2


def flat(elementwise: Callable[..., Array], *arrays: Array) -> Array:
    """`elementwise(*arrays)` in one long loop. XLA does not vectorise a short last axis."""
    arrays = tuple(jnp.broadcast_arrays(*arrays))
    result = elementwise(*lax.optimization_barrier([array.ravel() for array in arrays]))
    return lax.optimization_barrier(result).reshape(arrays[0].shape)


def rounded(x: Array) -> Array:
    """The identity, as a barrier to reassociation that does not split a fused loop.

    XLA rewrites `(x / y) / z` as `x / (y * z)`, which can overflow, and `(x + c) + d` as
    `x + (c + d)` for constants, which undoes compensated arithmetic. It does neither across a
    `reduce_precision`. One to the format of `x` itself is deleted by the GPU pipeline, so this
    asks for one more exponent bit, which changes no value either. Tangents get the same barrier.
    """
    info = jnp.finfo(x.dtype)
    return lax.reduce_precision(x, info.nexp + 1, info.nmant)


@jax.custom_jvp
def divide(x: Operand, y: Array) -> Array:
    """`x / y`. The derivative in `y` is `-(x / y) / y`, since JAX's `-x / y²` overflows sooner."""
    return rounded(x / y)


divide.defjvps(
    lambda dx, out, x, y: dx * divide(1.0, y),
    lambda dy, out, x, y: dy * clip_finite(divide(-out, y)),
)


def divide_or_zero(x: Operand, y: Array) -> Array:
    return jnp.where(y == 0, 0, divide(x, jnp.where(y == 0, 1, y)))


def finite_or_zero(x: Array) -> Array:
    return jnp.where(jnp.isfinite(x), x, 0)


def times(weight: Array, x: Array) -> Array:
    """`weight * x` for a weight that is not negative, where 0 times infinity is 0."""
    return jnp.where(jnp.isinf(x) & (weight > 0), x, weight * finite_or_zero(x))


def clip(x: Array, low: ArrayLike, high: ArrayLike) -> Array:
    """`jnp.clip` by selection, so that a clipped entry's infinite cotangent gives 0, not NaN."""
    return jnp.where(x < low, low, jnp.where(x > high, high, x))


def clip_finite(x: Array) -> Array:
    """`x`, clipped to a sixteenth of the largest float, so that a few such numbers can be added."""
    most = float(jnp.finfo(x.dtype).max) / 16
    return clip(x, -most, most)


def capped(x: Array, most: float) -> Array:
    """`min(x, most)` with a straight-through gradient, for a bound that only rounding can pass."""
    return x - lax.stop_gradient(jnp.maximum(x - most, 0))


def not_negative(x: Array) -> Array:
    """`max(x, 0)` with a straight-through gradient."""
    return x - lax.stop_gradient(jnp.minimum(x, 0))


def two_sum(a: Array, b: Array) -> tuple[Array, Array]:
    """TwoSum: the rounded sum `s` and its rounding error `e`, so that `a + b = s + e` exactly.

        s = a + b,  b' = s - a,  e = (a - (s - b')) + (b - b')

    `e` has no gradient. The algorithm is Knuth's; see Ogita, Rump and Oishi (2005), "Accurate sum
    and dot product".
    """
    total = rounded(a + b)
    b_part = rounded(total - a)
    dropped = rounded(a - rounded(total - b_part)) + rounded(b - b_part)
    return total, lax.stop_gradient(dropped)


@jax.custom_jvp
@jax.jit
def product_minus(a: Array, b: Array, c: Array) -> Array:
    """`a * b - c` nearly as a fused multiply-add gives it, so accurate when the two terms cancel.

    This is Dekker's product. Each factor is split into a high and a low half, whose products are
    exact (in float64, all but the last), and those are added from the largest down:

        a b - c = (((a_high b_high - c) + a_high b_low) + a_low b_high) + a_low b_low

    Dekker (1971), "A floating-point technique for extending the available precision".
    """
    small = float(jnp.finfo(a.dtype).tiny) ** 0.5
    # The low half of a tiny factor would be flushed to zero.
    scale, unscale = (
        jnp.where(abs(a) < small, factor, jnp.where(abs(b) < small, 1 / factor, 1.0))
        for factor in (2.0**30, 2.0**-30)
    )
    return moderate_product_minus(a * scale, b * unscale, c)


@jax.custom_jvp
def moderate_product_minus(a: Array, b: Array, c: Array) -> Array:
    """The same in half the operations, for factors above 1e-31."""
    (a_high, a_low), (b_high, b_low) = _halves(a), _halves(b)
    total = rounded(a_high * b_high - c)
    total = rounded(total + a_high * b_low)
    return rounded(total + a_low * b_high) + a_low * b_low


for _product in (product_minus, moderate_product_minus):
    _product.defjvps(
        lambda da, out, a, b, c: jnp.broadcast_to(da * b, out.shape),
        lambda db, out, a, b, c: jnp.broadcast_to(db * a, out.shape),
        lambda dc, out, a, b, c: jnp.broadcast_to(-dc, out.shape),
    )


def _halves(x: Array) -> tuple[Array, Array]:
    """`x = high + low`, by masking the significand. Unlike Veltkamp's split, it cannot overflow."""
    integer, low_bits = by_precision(x, (jnp.int32, 12), (jnp.int64, 27))
    high = lax.bitcast_convert_type(lax.bitcast_convert_type(x, integer) & -(2**low_bits), x.dtype)
    return high, x - high
