"""The careful posterior and best path: in log space, where nothing underflows.

The forward pass is the usual recursion, over the log semiring for the posterior and the max-plus
semiring for the best path:

    a[t, j] = emissions[t, j] + logsumexp_i (a[t - 1, i] + step[i, j])

Each `a[t]` is shifted so that its largest entry is 0, and is held as a double-word number (`Wide`).
There is no backward recursion on scores, whose sum with `a` could cancel. The way back is
forward-filtering backward-smoothing, on probabilities:

    P(y[t] = i | y[t + 1] = j) = softmax_i (a[t, i] + step[i, j])
    P(y[t] = i, y[t + 1] = j) = P(y[t] = i | y[t + 1] = j) * P(y[t + 1] = j)
    loss = -sum_t log P(y[t] = labels[t] | y[t + 1] = labels[t + 1])

These are the smoothing equations of Särkkä (2013), "Bayesian Filtering and Smoothing", for discrete
states. As in `_scaled`, the probability of not following the labels is a sum of small terms, never
a difference from 1.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from paddlejax.text._chain import END, START, STEPS, Chain, Posterior, for_scan, from_scan
from paddlejax.text._wide import Wide

_Token = tuple[Wide, jax.Array, jax.Array]


def log_space_posterior(chain: Chain, labels: jax.Array) -> Posterior:
    """The posterior for scores of any size. The steps' counts are a compensated sum over time."""
    tags = jnp.arange(chain.transition.shape[1])[:, None]

    @jax.checkpoint
    def backward(
        carry: tuple[jax.Array, jax.Array, Wide], token: tuple[_Token, jax.Array]
    ) -> tuple[tuple[jax.Array, jax.Array, Wide], tuple[jax.Array, ...]]:
        (later, later_label, steps), ((scores, real, last), label) = carry, token
        given_next = _onward(chain, scores, last).log_softmax()
        pairs = jnp.exp(given_next) * later
        total = pairs.sum((0, 1))
        pairs = jnp.where(real, pairs / jnp.where(total == 0, 1, total), 0)
        marginal, is_label = pairs.sum(1), tags == label
        is_step = real & is_label[:, None] & later_label
        loss = -jnp.where(is_step, given_next, 0).sum((0, 1))
        missed = jnp.where(is_label, 0, marginal).sum(0)
        other_steps = jnp.where(is_step, 0, pairs).sum((0, 1))
        carry = (
            jnp.where(real, marginal, later),
            jnp.where(real, is_label, later_label),
            steps.plus(jnp.where(last, 0, jnp.where(is_step, -other_steps, pairs))),
        )
        return carry, (loss, marginal, missed)

    # After the last token comes the end, for certain. Tag 0 stands in for it.
    zeros = chain.blank()
    end, no_steps = zeros + (tags == 0), zeros[:, None] + zeros
    (_, _, steps), (losses, marginals, missed) = jax.lax.scan(
        backward,
        (end, end == 1, Wide(no_steps, no_steps)),
        (_forward(chain, Wide.logsumexp), labels.T),
        reverse=True,
    )
    return Posterior(
        losses.sum(0), from_scan(marginals), missed.T, from_scan(steps.high + steps.low)
    )


def log_space_path(chain: Chain) -> jax.Array:
    """The best path, or -1 throughout a row that has none."""

    def backward(later: jax.Array, token: _Token) -> tuple[jax.Array, Any]:
        scores, real, last = token
        onward = jnp.where(last, chain.transition[END, :, None], chain.transition[STEPS:, later])
        candidates = scores.plus(onward).relative()[0]
        tag = candidates.argmax(0).astype(jnp.int32)
        broken = (candidates == -jnp.inf).all(0) | jnp.isnan(candidates).any(0)
        return jnp.where(real, tag, later), (tag, real & broken)

    end = chain.blank()[0].astype(jnp.int32)
    _, (path, broken) = jax.lax.scan(backward, end, _forward(chain, Wide.max), reverse=True)
    return jnp.where(broken.any(0), -1, path).T


def _forward(chain: Chain, combine: Callable[[Wide], Wide]) -> _Token:
    """`a` as `[time, tags, batch]`, with the masks `real` and `last` as `[time, batch]`."""

    @jax.checkpoint
    def step(prior: Wide, token: tuple[jax.Array, ...]) -> tuple[Wide, Wide]:
        emission, real, last = token
        scores = prior.plus(emission).centred()
        return combine(_onward(chain, scores, last)).where(real, prior), scores

    zeros = chain.blank()
    start = Wide(zeros + chain.transition[START, :, None], zeros)
    emissions, real, last = map(for_scan, (chain.emissions, chain.real, chain.last))
    return jax.lax.scan(step, start, (emissions, real, last))[1], real, last


def _onward(chain: Chain, scores: Wide, last: jax.Array) -> Wide:
    """The scores with one more step, or with the end, as `[from, to, batch]`."""
    end, steps = chain.transition[END, :, None, None], chain.transition[STEPS:, :, None]
    return scores.expanded().plus(jnp.where(last, end, steps))
