"""What the built-in families share: compiling, dtypes, the support, and NaN for bad parameters.

A family states its mathematics in private methods, which see only values of its own dtype that lie
in its support. The public members are compiled, so that they are fast outside `jit` too.
"""

import functools
import math
from collections.abc import Callable, Iterator
from typing import ClassVar, Self, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from paddlejax._core.checks import is_inexact
from paddlejax.distribution._arguments import (
    Constraint,
    Numbers,
    SampleShape,
    Shape,
    as_numbers,
    as_shape,
    check_key,
    parameters,
)
from paddlejax.distribution._distribution import (
    BUILT_IN_KL,
    Distribution,
    Rule,
    at_values,
    expanded,
    joint_batch_shape,
)
from paddlejax.distribution._ends import inner_ends
from paddlejax.distribution._quantiles import cdf_from
from paddlejax.distribution._sharding import on_any_mesh
from paddlejax.distribution._special.split import Split

F = TypeVar("F", bound="Family")


class Family(Distribution):
    _constraints: ClassVar[dict[str, Constraint]]
    _reparameterized: ClassVar[bool] = True

    def sample(self, key: Array, shape: SampleShape = ()) -> Array:
        check_key(key)
        return _sample(self._packed(), key, as_shape("shape", shape), False)

    def rsample(self, key: Array, shape: SampleShape = ()) -> Array:
        if not self._reparameterized:
            raise self._lacks("rsample, because its draws are discrete. Use sample")
        check_key(key)
        return _sample(self._packed(), key, as_shape("shape", shape), True)

    def rsample_and_log_prob(self, key: Array, shape: SampleShape = ()) -> tuple[Array, Array]:
        if self._discrete or not self._reparameterized or not _keeps_members(type(self)):
            return super().rsample_and_log_prob(key, shape)
        check_key(key)
        return _scored_sample(self._packed(), key, as_shape("shape", shape))

    def log_prob(self, value: Numbers) -> Array:
        return _log_prob(self._packed(), as_numbers("value", value))

    def _draw(self, key: Array, shape: Shape) -> Array:
        """Draws for `shape`, which ends in the batch shape."""
        raise NotImplementedError

    def _scored_draw(self, key: Array, shape: Shape) -> tuple[Array, Array]:
        """`_draw`, and its log density. Where rounding would change that, score the noise."""
        x = self._draw(key, shape)
        return x, jnp.broadcast_to(self._log_prob(x), shape)

    def _packed(self) -> Self:
        """What the compiled members get. Its leaves need only broadcast against the batch."""
        return self

    def _log_prob(self, x: Array) -> Array:
        raise NotImplementedError

    def _supports(self, x: Array) -> Array:
        """For each event of `x`, whether it lies in the support."""
        raise NotImplementedError

    def _stand_in(self) -> Array | float:
        """A harmless value to compute with, in place of one that is off the support."""
        raise NotImplementedError

    def _widened(self, x: Array, rounding: float) -> Array:
        """A 16-bit value, put back on the support if only its rounding took it off."""
        return x

    def _read(self, **given: Numbers) -> list[Array]:
        return parameters(type(self).__name__, self._constraints, **given)

    def _constrained(self) -> Iterator[tuple[Array, Constraint]]:
        for name, value in vars(self).items():
            if value is not None and (constraint := self._constraints.get(name.lstrip("_"))):
                yield value, constraint

    def _is_valid(self) -> Array:
        valid = jnp.ones(self.batch_shape, bool)
        for value, constraint in self._constrained():
            holds = constraint.holds(value)
            valid &= holds.all(tuple(range(valid.ndim, holds.ndim)))
        return valid


class ScalarFamily(Family):
    """A family on the reals, or on the integers, between two bounds."""

    @property
    def batch_shape(self) -> Shape:
        return jnp.broadcast_shapes(*(np.shape(value) for value, _ in self._constrained()))

    def cdf(self, value: Numbers) -> Array:
        return _cdf(self, as_numbers("value", value))

    def log_cdf(self, value: Numbers) -> Array:
        return _log_cdf(self, as_numbers("value", value))

    def survival(self, value: Numbers) -> Array:
        return _survival(self, as_numbers("value", value))

    def log_survival(self, value: Numbers) -> Array:
        return _log_survival(self, as_numbers("value", value))

    def icdf(self, value: Numbers) -> Array:
        return _icdf(self, as_numbers("value", value))

    def _tails(self, x: Array) -> Split:
        """`P(X <= x)`, `P(X > x)` and their logarithms, which the next four methods read."""
        raise NotImplementedError

    def _cdf(self, x: Array) -> Array:
        return cdf_from(self._tails(x))

    def _survival(self, x: Array) -> Array:
        return cdf_from(self._tails(x).complement())

    def _log_cdf(self, x: Array) -> Array:
        return self._tails(x).log_p

    def _log_survival(self, x: Array) -> Array:
        return self._tails(x).log_q

    def _icdf(self, level: Array) -> Array:
        raise NotImplementedError

    def _bounds(self) -> tuple[Array | float, Array | float]:
        return -math.inf, math.inf

    def _inner_ends(self) -> Array:
        return inner_ends(*self._bounds(), self.batch_shape, self.dtype)

    def _supports(self, x: Array) -> Array:
        low, high = self._bounds()
        inside = (x >= low) & (x <= high) & jnp.isfinite(x)
        return inside & (x == jnp.floor(x)) if self._discrete else inside

    def _stand_in(self) -> Array | float:
        return 0.0 if self._discrete else 0.5


def statistic(formula: Callable[[F], Array]) -> Callable[[F], Array]:
    """Compile a moment or an entropy, and give NaN where the parameters are invalid."""

    def checked(family: F) -> Array:
        (family,) = _promoted(family)
        result, valid = formula(family), family._is_valid()
        return _nan_unless(result, valid, result.ndim - valid.ndim)

    @jax.jit
    @functools.wraps(formula)
    def compiled(family: F) -> Array:
        return on_any_mesh(checked, (family, 0))

    return functools.wraps(formula)(lambda family: compiled(family._packed()))


def closed_kl(*classes: type[F]) -> Callable[[Callable[[F, F], Array]], Callable[[F, F], Array]]:
    """Compile and register the KL divergence within a family. It gets equal shapes and dtypes."""

    def register(formula: Callable[[F, F], Array]) -> Callable[[F, F], Array]:
        BUILT_IN_KL.update(dict.fromkeys(((cls, cls) for cls in classes), _compiled_kl(formula)))
        return formula

    return register


def cross_kl(first: type[Family], second: type[Family]) -> Callable[[Rule], Rule]:
    """The same, from one family to another."""

    def register(formula: Rule) -> Rule:
        BUILT_IN_KL[first, second] = _compiled_kl(formula)
        return formula

    return register


def _compiled_kl(formula: Callable[[F, F], Array]) -> Callable[[F, F], Array]:
    def checked(p: F, q: F) -> Array:
        shape = joint_batch_shape(p, q)
        p, q = (expanded(family, shape) for family in _promoted(p, q))
        return _nan_unless(formula(p, q), p._is_valid() & q._is_valid())

    @jax.jit
    @functools.wraps(formula)
    def compiled(p: F, q: F) -> Array:
        rank = len(joint_batch_shape(p, q))
        return on_any_mesh(checked, *((r, rank - len(r.batch_shape)) for r in (p, q)))

    return lambda p, q: compiled(p._packed(), q._packed())


@functools.partial(jax.jit, static_argnums=(2, 3))
def _sample(family: Family, key: Array, shape: Shape, differentiable: bool) -> Array:
    def draw(family: Family, key: Array) -> Array:
        draws = family._draw(key, shape + family.batch_shape)
        return _nan_unless(draws, family._is_valid(), len(family.event_shape))

    (family,) = _promoted(family if differentiable else jax.lax.stop_gradient(family))
    return on_any_mesh(draw, (family, len(shape)), (key, 0))


@functools.partial(jax.jit, static_argnums=2)
def _scored_sample(family: Family, key: Array, shape: Shape) -> tuple[Array, Array]:
    def draw(family: Family, key: Array) -> tuple[Array, Array]:
        x, log_prob = family._scored_draw(key, shape + family.batch_shape)
        valid = family._is_valid()
        return _nan_unless(x, valid, len(family.event_shape)), _nan_unless(log_prob, valid)

    return on_any_mesh(draw, (_promoted(family)[0], len(shape)), (key, 0))


def _keeps_members(cls: type[Family]) -> bool:
    """Whether a subclass leaves its draws and its density as they are."""
    return cls.rsample is Family.rsample and cls.log_prob is Family.log_prob


def _at_values(formula: Callable[[F, Array], Array]) -> Callable[[F, Array], Array]:
    """Compile a function of a family and its values, which it gets in one dtype."""

    @jax.jit
    @functools.wraps(formula)
    def compiled(family: F, value: Array) -> Array:
        return at_values(lambda *given: formula(*_with_value(*given)), family, value)

    return compiled


@_at_values
def _log_prob(family: Family, x: Array) -> Array:
    event_axes = tuple(range(-len(family.event_shape), 0))
    inside = family._supports(x)
    result = family._log_prob(jnp.where(jnp.expand_dims(inside, event_axes), x, family._stand_in()))
    known = ~jnp.isnan(x).any(event_axes)
    return _nan_unless(jnp.where(inside, result, -jnp.inf), family._is_valid() & known)


def _tail(method: str, below: float, above: float) -> Callable[[ScalarFamily, Array], Array]:
    """Compile one of the four tail functions, given its values below and above the support."""

    def tail(family: ScalarFamily, x: Array) -> Array:
        x = jnp.floor(x) if family._discrete else x
        inside = family._supports(x)
        result = getattr(family, method)(jnp.where(inside, x, family._stand_in()))
        result = jnp.where(inside, result, jnp.where(x > family._bounds()[0], above, below))
        return _nan_unless(result, family._is_valid() & ~jnp.isnan(x))

    tail.__name__ = method
    return _at_values(tail)


_cdf, _log_cdf = _tail("_cdf", 0, 1), _tail("_log_cdf", -math.inf, 0)
_survival, _log_survival = _tail("_survival", 1, 0), _tail("_log_survival", 0, -math.inf)


@_at_values
def _icdf(family: ScalarFamily, level: Array) -> Array:
    end = jnp.where(level == 0, *family._bounds()).astype(level.dtype)
    at_open_end = ((level == 0) | (level == 1)) & ~family._supports(end)
    valid = (level >= 0) & (level <= 1)
    result = family._icdf(jnp.where(valid & ~at_open_end, level, 0.5))
    result = jnp.where(at_open_end, end.astype(result.dtype), result)
    return _nan_unless(result, family._is_valid() & valid)


def _with_value(family: F, value: Array) -> tuple[F, Array]:
    dtype = jnp.result_type(family.dtype, value)
    x = jnp.broadcast_to(value, value.shape or family.event_shape).astype(dtype)
    if is_inexact(value) and jnp.finfo(value.dtype).bits < 32:
        x = family._widened(x, float(jnp.finfo(value.dtype).eps))
    return _cast(family, dtype), x


def _promoted(*families: F) -> list[F]:
    dtype = jnp.result_type(*(family.dtype for family in families))
    return [_cast(family, dtype) for family in families]


def _cast(family: F, dtype: jnp.dtype) -> F:
    return jax.tree.map(lambda leaf: leaf.astype(dtype) if is_inexact(leaf) else leaf, family)


def _nan_unless(result: Array, valid: Array, event_rank: int = 0) -> Array:
    """NaN, with a NaN gradient, where not valid. An integer result gets -1."""
    valid = jnp.expand_dims(valid, tuple(range(-event_rank, 0)))
    if not is_inexact(result):
        return jnp.where(valid, result, -1)
    return jnp.where(valid, result * jnp.where(valid, 1, jnp.nan).astype(result.dtype), jnp.nan)
