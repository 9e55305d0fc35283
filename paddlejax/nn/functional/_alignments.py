"""The sum over a label's alignments, by the forward algorithm.

An alignment passes through the states blank 0, label 0, blank 1, ..., blank `n`. A frame with
probabilities `p` moves their masses on, as in Graves et al. (2006), "Connectionist Temporal
Classification":

    blank[j] = p(blank) * (blank[j] + label[j - 1])
    label[j] = p(label j) * (label[j] + blank[j] + (label[j - 1], unless the two are equal))

Its transpose, which autodiff makes, is the backward algorithm.

Each mass has its own exponent. One scale for a whole frame would let the states that matter later
underflow, and logarithms would lose digits as they grow and cost an exponential for every term.
"""

import functools
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp

# The exponent of 0. Two of them add up within 32 bits. Any below half of it is read as 0 too.
_NOTHING = -(10**9)


class _Mass(NamedTuple):
    """The number `mantissa * 2 ** exponent`, with a positive mantissa and an integer exponent."""

    mantissa: jax.Array
    exponent: jax.Array

    @classmethod
    def exp(cls, x: jax.Array) -> "_Mass":
        bits = x / math.log(2)
        whole = jnp.round(jax.lax.stop_gradient(jnp.where(bits > _NOTHING, bits, _NOTHING)))
        # Past 1 it is infinite, or the rounding error of a huge `x`.
        fraction = jnp.where(abs(bits - whole) > 1, 0, bits - whole)
        return cls(jnp.exp(fraction * math.log(2)), whole.astype(jnp.int32))

    def log(self) -> jax.Array:
        log = jnp.log(self.mantissa) + self.exponent.astype(self.mantissa.dtype) * math.log(2)
        return jnp.where((self.exponent < _NOTHING // 2) & ~jnp.isnan(log), -jnp.inf, log)

    def times(self, other: "_Mass") -> "_Mass":
        exponent = jnp.maximum(self.exponent + other.exponent, _NOTHING)
        return _Mass(self.mantissa * other.mantissa, exponent)

    def only(self, condition: jax.Array) -> "_Mass":
        return _Mass(self.mantissa, jnp.where(condition, self.exponent, _NOTHING))

    def normalized(self) -> "_Mass":
        """With a mantissa in `[1, 2)`."""
        limits = jnp.finfo(self.mantissa.dtype)
        field = jax.lax.stop_gradient(self.mantissa).view(f"int{limits.bits}") >> limits.nmant
        excess = field.astype(jnp.int32) - (limits.maxexp - 1)
        return _Mass(_ldexp(self.mantissa, -excess), self.exponent + excess)

    def shifted(self) -> "_Mass":
        """Each row moved on by one place, with 0 in the first."""
        edges = (0, 0, 0), (1, -1, 0)
        mantissa = jax.lax.pad(self.mantissa, jnp.ones((), self.mantissa.dtype), edges)
        return _Mass(mantissa, jax.lax.pad(self.exponent, jnp.int32(_NOTHING), edges))


_Pair = tuple[_Mass, _Mass]


def _ldexp(x: jax.Array, exponent: jax.Array) -> jax.Array:
    """`x * 2 ** exponent`, by writing a float's exponent field. `jnp.ldexp` calls `pow`."""
    limits = jnp.finfo(x.dtype)
    field = jnp.maximum(exponent + (limits.maxexp - 1), 0).astype(f"int{limits.bits}")
    return x * (field << limits.nmant).view(x.dtype)


def _sum(*terms: _Mass) -> _Mass:
    peak = functools.reduce(jnp.maximum, [term.exponent for term in terms])
    aligned = [_ldexp(term.mantissa, term.exponent - peak) for term in terms]
    return _Mass(functools.reduce(jnp.add, aligned), peak)


def log_likelihood(
    blanks: jax.Array, labels: jax.Array, repeats: jax.Array, lengths: jax.Array
) -> jax.Array:
    """The logarithm of the summed probabilities of each row's alignments.

    Args:
        blanks: `[time, batch, 1]`, the blank's log-probability, and 0 in padded frames.
        labels: `[time, batch, width]`, those of the labels, and `-inf` in padded frames.
        repeats: `[batch, width]`, whether a label equals the one before.
        lengths: `[batch]`, the number of labels, which is below `width`.
    """

    def step(states: _Pair, p: _Pair) -> tuple[_Pair, None]:
        blank, label = (state.normalized() for state in states)
        before = label.shifted()
        to_blank, to_label = _sum(blank, before), _sum(label, blank, before.only(~repeats))
        return (to_blank.times(p[0]), to_label.times(p[1])), None

    position = jnp.zeros_like(repeats, jnp.int32) + jnp.arange(labels.shape[2])
    one = _Mass.exp(jnp.zeros_like(position, labels.dtype))
    states = one.only(position == 0), one.only(position < 0)
    (blank, label), _ = jax.lax.scan(step, states, (_Mass.exp(blanks), _Mass.exp(labels)))
    ends = _sum(blank, label.shifted()).normalized()
    return jnp.where(position == lengths[:, None], ends.log(), 0).sum(1)
