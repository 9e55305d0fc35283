"""Entropy and KL divergence from a log-normaliser, by automatic differentiation."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from paddlejax._core.checks import is_inexact, working_dtype
from paddlejax.distribution._distribution import (
    Distribution,
    joint_batch_shape,
    register_kl,
    unknown_pair,
)
from paddlejax.distribution._pytree import default
from paddlejax.distribution._sharding import varying_alike
from paddlejax.distribution._special.compensated import compensated
from paddlejax.distribution._special.exact import Point, by_precision, finite_or_zero, not_negative


class ExponentialFamily(Distribution):
    """Densities of the form `exp(<η, t(x)> - A(η) + k(x))`.

    `η` is the natural parameter, `t` the sufficient statistic, `A` the log-normaliser
    (log-partition function) and `k` the log of the carrier measure. A subclass gives
    `log_normalizer`, `natural_parameters`, `batch_shape`, `event_shape` and, if it is not zero,
    `mean_carrier_measure`. It gets `entropy` and `kl_divergence` in return, from `bregman_entropy`
    and `bregman_kl`.

    >>> class Waiting(ExponentialFamily):  # The density rate * exp(-rate * x).
    ...     def __init__(self, rate):
    ...         self.rate = rate
    ...
    ...     @property
    ...     def natural_parameters(self):
    ...         return (-self.rate,)
    ...
    ...     def log_normalizer(self, eta):
    ...         return -jnp.log(-eta)
    >>> print(f"{Waiting(2.0).entropy():.4f}")  # 1 - ln 2
    0.3069
    """

    @default
    def natural_parameters(self) -> Point:
        """`η`, as a tuple of arrays."""
        raise self._lacks("natural_parameters")

    def log_normalizer(self, *natural: Array) -> Array:
        """`A(η)`, with one value for each member of the batch."""
        raise self._lacks("log_normalizer")

    @default
    def mean_carrier_measure(self) -> Array | float:
        """The expectation of `k(x)`."""
        return 0.0

    def entropy(self) -> Array:
        return bregman_entropy(self)


def bregman_entropy(p: ExponentialFamily) -> Array:
    """The entropy from the log-normaliser `A`, whether or not the family has a closed form.

        H = A(η) - <η, ∇A(η)> - E[k(x)]

    Nielsen and Nock (2010), "Entropies and cross-entropies of exponential families".

    Args:
        p: A distribution with natural parameter `η` and log carrier measure `k`.

    Returns:
        The entropy in nats, of shape `p.batch_shape`.

    >>> from paddlejax.distribution import Exponential
    >>> print(f"{bregman_entropy(Exponential(2.0)):.4f}")  # 1 - ln 2
    0.3069
    """
    (natural,), (errors,) = _natural_parameters(p)
    _check_shape(p, jax.eval_shape(p.log_normalizer, *natural))
    carrier, carrier_error = _precisely(p, "mean_carrier_measure")

    def entropy() -> Array:
        point = _sum(tuple(map(_below_infinity, natural)), errors)
        level, slope = jax.jvp(p.log_normalizer, point, tuple(map(finite_or_zero, point)))
        return level - slope - carrier - carrier_error

    result = jnp.where(p._is_valid(), compensated(entropy)[0], jnp.nan)
    return jnp.broadcast_to(result, p.batch_shape)


@register_kl(ExponentialFamily, ExponentialFamily)
def bregman_kl(p: ExponentialFamily, q: ExponentialFamily) -> Array:
    """`KL(p || q)` as the Bregman divergence of the log-normaliser `A`, ignoring any closed form.

        KL = A(η_q) - A(η_p) - <η_q - η_p, ∇A(η_p)>

    It is never negative. In float32 its terms can cancel entirely, so `natural_parameters` and
    `log_normalizer` are traced, and evaluated with their rounding errors carried along.
    Nielsen and Nock (2010), "Entropies and cross-entropies of exponential families".

    Args:
        p: The distribution that the expectation is over.
        q: One with the same `t`, `k` and `A`. If `A` reads an attribute, and the two are seen to
            disagree at either's parameters, the result is NaN.

    Returns:
        The divergence in nats, with the two batch shapes broadcast.

    >>> from paddlejax.distribution import Exponential
    >>> print(f"{jax.jit(bregman_kl)(Exponential(1.0), Exponential(2.0)):.4f}")  # 1 - ln 2
    0.3069
    """
    given, errors = _natural_parameters(p, q)
    if type(p).log_normalizer is not type(q).log_normalizer:
        raise unknown_pair(p, q, ", which are different families")
    shape = joint_batch_shape(p, q)
    for family, point in zip((p, q), given, strict=True):
        _check_shape(family, jax.eval_shape(family.log_normalizer, *point))
    start, end = zip(*map(jnp.broadcast_arrays, *given), strict=True)

    # A natural parameter of -inf rules outcomes out. No path leads from there, so the mass that q
    # gives to what p rules out is counted apart.
    origin, target = jax.tree.map(_below_infinity, (start, end))
    reached = jax.tree.map(lambda a, b: jnp.where(a == -jnp.inf, a, b), origin, target)
    at_origin, at_target = p.log_normalizer(*origin), p.log_normalizer(*target)
    kl = _divergence(p.log_normalizer, (origin, reached), errors)

    def has_mass(point: Point, chosen: Callable[[Array, Array], Array]) -> Array:
        step = jax.tree.map(lambda a, b: (chosen(a, b) & (a != b)).astype(a.dtype), start, end)
        return abs(jax.jvp(p.log_normalizer, point, step)[1]) > 0

    # Not by comparing the two levels, which the compiler may round differently at one point.
    beyond = has_mass(target, lambda a, b: a == -jnp.inf)
    kl += jnp.where(beyond, at_target - p.log_normalizer(*reached), 0)
    kl = jnp.where(has_mass(origin, lambda a, b: jnp.isinf(b)), jnp.inf, kl)
    valid = p._is_valid() & q._is_valid()
    for point, ours in [(origin, at_origin), (target, at_target)]:
        theirs = q.log_normalizer(*point)
        valid &= ~(abs(ours - theirs) > _tolerance(ours) * (0.01 + abs(ours)))
    return jnp.broadcast_to(jnp.where(valid, not_negative(kl), jnp.nan), shape)


def _divergence(
    convex: Callable[..., Array], ends: Sequence[Point], errors: Sequence[Point]
) -> Array:
    """The Bregman divergence of the convex function `f`, between two points with rounding errors.

    By Taylor's theorem with the integral remainder, for `g(t) = f(start + t step)`:

        f(end) - f(start) - <step, ∇f(start)> = ∫ (1 - t) g''(t) dt,  t from 0 to 1

    For a short step the left side cancels, while the integrand is positive and smooth, and
    Gauss-Legendre quadrature converges.
    """
    one = jnp.ones((), ends[0][0].dtype)
    nodes, weights = np.polynomial.legendre.leggauss(by_precision(one, 6, 10))

    def both_sides() -> tuple[Array, Array]:
        start, end = map(_sum, ends, errors)
        # In this order, since the gradient takes the same steps without compensation.
        step = tuple(
            finite_or_zero((b - a) + (b_error - a_error))
            for a, b, a_error, b_error in zip(*ends, *errors, strict=True)
        )

        def along(t: Array) -> Array:
            return convex(*(x + t * dx for x, dx in zip(start, step, strict=True)))

        def slope(t: Array) -> Array:
            return jax.jvp(along, (t,), (one,))[1]

        (first, tangent), last = jax.jvp(convex, start, step), convex(*end)
        curvatures = jax.vmap(lambda t: jax.jvp(slope, (t,), (one,))[1])(places)
        return last - first - tangent, curvatures

    places = jnp.asarray((nodes + 1) / 2, one.dtype)
    (direct, curvatures), _ = compensated(both_sides)
    degrees = np.arange(len(nodes) - 2, len(nodes))
    top = np.polynomial.legendre.legvander(nodes, degrees[-1])[:, degrees] * (degrees + 0.5)
    integral, *coefficients = (
        sum(float(weight) * value for weight, value in zip(rule, curvatures, strict=True))
        for rule in weights * np.stack([(1 - nodes) / 4, *top.T])
    )
    # A Gauss rule's error is about the square of the integrand's last Legendre coefficients.
    roughness = (abs(coefficients[0]) + abs(coefficients[1])) / (2 * integral)
    eps, gap = jnp.finfo(one.dtype).eps, abs(integral - direct)
    # What that error cannot explain is the direct form's.
    better = (roughness**2 < 8 * eps) | ((roughness < 0.3) & (gap > roughness**2 * integral))
    # A narrow peak could hide between the nodes, but not from the direct form.
    agree = gap <= 64 * eps * (abs(convex(*ends[0])) + abs(convex(*ends[1])) + abs(direct) + 1)
    return jnp.where(better & agree, integral, direct)


def _sum(point: Point, errors: Point) -> Point:
    return tuple(x + error for x, error in zip(point, errors, strict=True))


def _precisely(family: ExponentialFamily, member: str) -> tuple[Any, Any]:
    """The pytree that a property gives, and its rounding errors."""
    on_device = jax.tree.map(lambda x: jnp.asarray(x) if _is_float(x) else x, family)
    try:
        return compensated(lambda: getattr(on_device, member))
    except jax.errors.JAXTypeError:  # It is written in NumPy, or branches on values.
        value = getattr(family, member)
        return value, jax.tree.map(jnp.zeros_like, value)


def _is_float(leaf: Any) -> bool:
    return isinstance(leaf, float) or (
        isinstance(leaf, np.ndarray | np.generic) and is_inexact(leaf)
    )


def _natural_parameters(*families: ExponentialFamily) -> tuple[list[Point], list[Point]]:
    """Those of each family, and their rounding errors."""
    for family in families:
        if not isinstance(family, ExponentialFamily):
            raise TypeError(f"{type(family).__name__} is not an ExponentialFamily.")
    pairs = [_precisely(family, "natural_parameters") for family in families]
    for family, (point, _) in zip(families, pairs, strict=True):
        if not isinstance(point, tuple | list):
            raise TypeError(
                f"{type(family).__name__}.natural_parameters must be a tuple of arrays."
            )
    arrays = [[tuple(map(jnp.asarray, x)) for x in kind] for kind in zip(*pairs, strict=True)]
    dtype = working_dtype(jnp.result_type(*jax.tree.leaves(arrays), float))
    points, errors = varying_alike(jax.tree.map(lambda x: x.astype(dtype), arrays))
    return points, errors


def _check_shape(family: ExponentialFamily, level: Array | jax.ShapeDtypeStruct) -> None:
    batch = tuple(family.batch_shape)
    sizes = zip(level.shape[::-1], batch[::-1], strict=False)
    if level.ndim > len(batch) or any(size not in (1, wanted) for size, wanted in sizes):
        raise ValueError(
            f"{type(family).__name__}.log_normalizer must give one value for each member of the "
            f"batch {batch}, got shape {level.shape}. Sum it over the event axes."
        )


def _below_infinity(natural: Array) -> Array:
    """`+inf`, where the log-normaliser is infinite, as a number that leaves no mass elsewhere."""
    return jnp.where(natural == jnp.inf, -1.5 * math.log(jnp.finfo(natural.dtype).eps), natural)


def _tolerance(x: Array) -> float:
    return math.sqrt(jnp.finfo(x.dtype).eps)
