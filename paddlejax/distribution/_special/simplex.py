"""Probability vectors, from logits or from weights, with the classes on the last axis."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from paddlejax.distribution._special.exact import (
    divide,
    finite_or_zero,
    flat,
    product_minus,
    rounded,
    times,
    two_sum,
)
from paddlejax.distribution._special.logs import deviance, deviance_from_log, exp_series, log_ratio
from paddlejax.distribution._special.split import Split


def proportions(weights: Array) -> Split:
    """`p = w / Σ w`. Above 3/4 it is `1 - Σ others / Σ w`, so that `1 - p` keeps its digits."""
    total = weights.sum(-1, keepdims=True)
    dominant = weights > 0.75 * total
    others = jnp.where(dominant, 0, weights).sum(-1, keepdims=True)
    return Split.of(divide(jnp.where(dominant, others, weights), total)).flipped(dominant)


def is_greatest(x: Array, axis: int) -> Array:
    """True at the first greatest entry along an axis, and nowhere else."""
    positions = lax.broadcasted_iota(jnp.int32, x.shape, axis % x.ndim)
    return positions == x.argmax(axis, keepdims=True)


def rescaled(weights: Array, x: Array) -> tuple[Array, Array]:
    """`m = w Σ x / Σ w`, the weights scaled to the sum of `x`, and `m - x` without cancellation."""
    total = weights.sum(-1, keepdims=True)
    scale = divide(x.sum(-1, keepdims=True), total)
    excess = flat(product_minus, weights, scale, x)
    # The excesses must sum to 0. What they do sum to is the rounding of the scale.
    error = lax.stop_gradient(excess.sum(-1, keepdims=True) * divide(weights, total))
    return weights * scale, excess - error


def proportion_deviance(x: Array, weights: Array) -> Array:
    """`Σ x ln(x / m) = Σ D(x, m)`, where `m` is `weights` scaled to the sum of `x`.

    The terms `m - x` of the deviance sum to 0, and make every summand non-negative.
    """
    return flat(deviance, x, *rescaled(weights, x)).sum(-1)


def weights_kl(p: Array, q: Array) -> Array:
    """The KL divergence between the categorical distributions `p / Σ p` and `q / Σ q`."""
    return times(divide(1.0, p.sum(-1)), proportion_deviance(p, q))


@jax.custom_jvp
def log_softmax(logits: Array) -> Array:
    """`z - logsumexp(z)`, accurate for the likeliest class too, however near it is to certain.

        ln p = (z - max z) - log1p(Σ exp(z - max z)),  summed over all classes but the likeliest

    This is the shifted log-sum-exp of Blanchard, Higham and Higham (2021), "Accurately computing
    the log-sum-exp and softmax functions".
    """
    shifted, _, others = _exponentials(logits)
    return shifted - jnp.log1p(others)


@log_softmax.defjvp
def _log_softmax_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    """`d ln p = dz - Σ p dz`, which a common shift of `dz` does not change."""
    result, (change,) = log_softmax(*primals), tangents
    # Measured from the dominant class's own change, no two large terms cancel.
    dominant = result > -0.25
    own = jnp.where(dominant, change, 0).sum(-1, keepdims=True)
    relative = jnp.where(dominant, 0, change - own)
    return result, relative - (jnp.exp(result) * relative).sum(-1, keepdims=True)


@jax.custom_jvp
def softmax_entropy(logits: Array) -> Array:
    """`H = -Σ p ln p = ln Z - Σ p z`, where `z = logits - max(logits)` and `Z = Σ exp(z)`.

    Neither `ln Z` nor `-Σ p z` is negative, so nothing cancels.
    """
    shifted, weights, others = _exponentials(logits)
    depth = (weights * finite_or_zero(shifted)).sum(-1)
    return jnp.log1p(others[..., 0]) - depth / (1 + others[..., 0])


@softmax_entropy.defjvp
def _softmax_entropy_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    """`∂H/∂z = p (Σ p z - z)`."""
    shifted, weights, others = _exponentials(*primals)
    shifted, probs = finite_or_zero(shifted), weights / (1 + others)
    slopes = probs * ((probs * shifted).sum(-1, keepdims=True) - shifted)
    return softmax_entropy(*primals), (slopes * tangents[0]).sum(-1)


@jax.custom_jvp
def softmax_kl(p: Array, q: Array) -> Array:
    """The KL divergence between the softmaxes `P` and `Q` of the logits `p` and `q`.

        KL = Σ P ln(P / Q) = Σ D(P, Q) = Σ P E(t),  E(t) = exp(t) - 1 - t
        t = ln(Q / P) = (q - p) - ln(Σ exp(q) / Σ exp(p))

    No summand is negative. The logits are shifted by their maxima with TwoSum, so that `q - p`
    keeps its digits for a close pair.
    """
    return _kl_terms(p, q)[0]


@softmax_kl.defjvp
def _softmax_kl_jvp(
    primals: tuple[Array, Array], tangents: tuple[Array, Array]
) -> tuple[Array, Array]:
    """`∂KL/∂p = P (ln(P / Q) - KL)` and `∂KL/∂q = Q - P`."""
    kl, probs, excess, log_change = _kl_terms(*primals)
    by_p = -probs * (finite_or_zero(log_change) + finite_or_zero(kl)[..., None])
    return kl, (by_p * tangents[0] + excess * tangents[1]).sum(-1)


def _exponentials(logits: Array) -> tuple[Array, Array, Array]:
    """The logits less their greatest, the exponentials of those, and their sum less 1."""
    greatest = lax.stop_gradient(logits.max(-1, keepdims=True))
    shifted = logits - greatest
    weights, top = jnp.exp(shifted), logits == greatest
    ties = top.sum(-1, logits.dtype, keepdims=True) - 1
    return shifted, weights, rounded(weights - top).sum(-1, keepdims=True) + ties


def _kl_terms(p: Array, q: Array) -> tuple[Array, Array, Array, Array]:
    """The divergence, and for each class `p`, `q - p` and `ln(q / p)` as probabilities."""
    p_high, p_low = two_sum(p, -lax.stop_gradient(p.max(-1, keepdims=True)))
    q_high, q_low = two_sum(q, -lax.stop_gradient(q.max(-1, keepdims=True)))
    step = rounded(q_high - p_high) + finite_or_zero(q_low - p_low)
    p_weights, q_weights = jnp.exp(p_high), jnp.exp(q_high)
    p_total, q_total = p_weights.sum(-1, keepdims=True), q_weights.sum(-1, keepdims=True)
    growth = _change(p_weights, q_weights, step).sum(-1, keepdims=True)
    log_change = step - log_ratio(q_total, p_total, growth)
    probs = p_weights * (1 / p_total)
    excess = _change(probs, q_weights * (1 / q_total), log_change)
    # A class is possible even where its probability underflows.
    terms = jnp.where(step == -jnp.inf, jnp.inf, deviance_from_log(probs, excess, log_change))
    return terms.sum(-1), probs, excess, log_change


def _change(old: Array, new: Array, log_change: Array) -> Array:
    """`new - old`, as `old expm1(ln(new / old))` where the two are close."""
    near = abs(log_change) < 0.5
    step = jnp.where(near, log_change, 0)
    return jnp.where(near, old * (step + exp_series(step)), new - old)
