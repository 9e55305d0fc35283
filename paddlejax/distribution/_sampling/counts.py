"""Poisson, binomial and multinomial variates."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax

from paddlejax.distribution._arguments import Shape
from paddlejax.distribution._sampling import noise
from paddlejax.distribution._sampling.rejection import rejection_sample
from paddlejax.distribution._special.exact import Point, by_precision, divide_or_zero, product_minus
from paddlejax.distribution._special.masses import binomial_log_mass, poisson_log_mass
from paddlejax.distribution._special.split import Split

_LEAST_MEAN_FOR_REJECTION = 10


def poisson(key: Array, shape: Shape, rate: Array) -> Array:
    """Poisson variates, by the binomial's methods in the limit `p = 0` at a fixed mean."""
    return _count(key, shape, rate, jnp.zeros_like(rate), -rate, _propose_poisson, rate)


def binomial(key: Array, shape: Shape, n: Array, p: Array, q: Array) -> Array:
    """Successes in `n` trials of chance `p = 1 - q`. It draws the count of the rarer outcome."""
    lesser = jnp.minimum(p, q)
    log_none = n * jnp.log1p(-lesser)
    count = jnp.minimum(_count(key, shape, n * lesser, lesser, log_none, _propose_binomial, n), n)
    return jnp.where(p > q, n - count, count)


def multinomial(key: Array, shape: Shape, n: Array, weights: Array) -> Array:
    """Counts for each class, by the conditional binomial method, on a binary tree of the classes.

        left ~ Binomial(count, w_left / (w_left + w_right)),  right = count - left

    The tree takes `log2(classes)` vectorised steps where the sequential form takes one a class.
    Davis (1993), "The computer generation of multinomial random variates".
    """
    classes = weights.shape[-1]
    depth = max((classes - 1).bit_length(), 1)
    pairs = 2 ** (depth - 1)

    def padded(x: Array, size: int) -> Array:
        return jnp.pad(x, [(0, 0)] * (x.ndim - 1) + [(0, size - x.shape[-1])])

    levels, masses = [], padded(weights, 2 * pairs)
    for _ in range(depth):
        left, right = masses[..., 0::2], masses[..., 1::2]
        masses = left + right
        levels.append([padded(divide_or_zero(side, masses), pairs) for side in (left, right)])

    def descend(counts: Array, level: tuple[Array, Array]) -> tuple[Array, None]:
        key, (p, q) = level
        parents = counts[..., :pairs]
        left = binomial(key, parents.shape, parents, p, q)
        return jnp.stack([left, parents - left], -1).reshape(counts.shape), None

    root = padded(jnp.broadcast_to(n, shape)[..., None], 2 * pairs)
    steps = jax.random.split(key, depth), jnp.array(levels[::-1])
    return lax.scan(descend, root, steps)[0][..., :classes]


def _count(
    key: Array,
    shape: Shape,
    mean: Array,
    p: Array,
    log_none: Array,
    propose: Callable[[Split, Split, Array, Array], tuple[Point, Array]],
    size: Array,
) -> Array:
    """A binomial or, at `p = 0`, a Poisson count: by inversion below a mean of 10, else by BTRS.

    `log_none` is `ln P(0)`, and `size` is what `propose` takes: the trials, or the rate.
    """
    large = mean >= _LEAST_MEAN_FOR_REJECTION
    inversion_key, rejection_key = jax.random.split(key)
    nothing = functools.partial(jnp.zeros_like, mean, shape=shape)

    def invert() -> Array:
        return _invert(inversion_key, shape, jnp.where(large, 0, mean), p, log_none)

    def reject() -> Array:
        # A NaN is accepted at once.
        return rejection_sample(
            propose, 1, rejection_key, shape, jnp.where(large, size, jnp.nan), p
        )[0]

    few = lax.cond(large.all(), nothing, invert)
    return jnp.where(large, lax.cond(large.any(), reject, nothing), few)


def _invert(key: Array, shape: Shape, mean: Array, p: Array, log_none: Array) -> Array:
    """Inversion by sequential search, over a fixed number of terms.

        P(k + 1) = P(k) (mean - k p) / ((1 - p) (k + 1))
        X = the number of k >= 1 with U < P(X >= k)

    The survival function is summed from its small end, so rare large counts keep their rates.
    Devroye (1986), "Non-Uniform Random Variate Generation".
    """
    masses = [jnp.exp(log_none)]
    for k in range(by_precision(mean, 38, 56)):
        masses.append(masses[-1] * (jnp.maximum(mean - k * p, 0) / (1 - p)) * (1 / (k + 1)))
    level = noise.uniform(key, shape, mean.dtype).p
    tail, count = jnp.zeros_like(mean), jnp.zeros_like(level)
    for mass in masses[:0:-1]:
        tail += mass
        count += level < tail
    return count


def _propose_poisson(u: Split, v: Split, rate: Array, p: Array) -> tuple[Point, Array]:
    base = jnp.floor(rate)
    return _propose(u, v, base, rate - base, p, lambda k, excess: poisson_log_mass(k, rate, excess))


def _propose_binomial(u: Split, v: Split, n: Array, p: Array) -> tuple[Point, Array]:
    def log_mass(k: Array, excess: Array) -> Array:
        return jnp.where(k > n, -jnp.inf, binomial_log_mass(k, n, p, excess))

    base = jnp.floor(n * p)
    return _propose(u, v, base, product_minus(n, p, base), p, log_mass)


def _propose(
    u: Split,
    v: Split,
    base: Array,
    fraction: Array,
    p: Array,
    log_mass: Callable[[Array, Array], Array],
) -> tuple[Point, Array]:
    """One trial of transformed rejection (BTRS, less its squeeze), at a mean of `base + fraction`.

    For uniforms `u` and `v`, with `e = min(u, 1 - u)` and `s` the standard deviation:

        k = floor((2 a / e + b) (u - 1/2) + mean + 1/2)
        accept if v (2.83 + 5.1 / b) s / (a / e² + b) <= P(k) / P(mode)

    It works with offsets from the integer `base`, which are exact where the counts are too large to
    be. The method and its constants are from Hörmann (1993), "The generation of binomial random
    variates".
    """
    deviation = jnp.sqrt((base + fraction) * (1 - p))
    b = 1.15 + 2.53 * deviation
    a = -0.0873 + 0.0248 * b + 0.01 * p
    edge = jnp.minimum(u.p, u.q)
    offset = jnp.floor((2 * a / edge + b) * (u.p - 0.5) + fraction + 0.5)
    peak = jnp.floor(fraction + p)
    log_hat = jnp.log((2.83 + 5.1 / b) * deviation / (a / edge / edge + b))
    log_odds = log_mass(base + offset, fraction - offset) - log_mass(base + peak, fraction - peak)
    too_high = log_hat + v.log_p > log_odds
    return (base + offset,), (base + offset < 0) | too_high
