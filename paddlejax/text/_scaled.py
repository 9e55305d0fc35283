"""The fast posterior: the forward-backward algorithm with scaling.

With `A[i, j]` the exponential of a step's score and `f[t, j]` that of an emission, each divided by
its largest value, and with the end scores folded into the last token's `f`:

    alpha[t, j] = (f[t, j] * sum_i alpha[t - 1, i] * A[i, j] + floor) / c[t]
    beta[t - 1, i] = sum_j (A[i, j] * f[t, j] + floor) * beta[t, j] / c[t]

    P(y[t] = j) = alpha[t, j] * beta[t, j]
    P(y[t - 1] = i, y[t] = j) = alpha[t - 1, i] * A[i, j] * f[t, j] * beta[t, j] / c[t]

The scaling factor `c[t]` makes `alpha[t]` sum to 1. With `floor = 0` this is Rabiner (1989), "A
tutorial on hidden Markov models and selected applications in speech recognition". A step is one
small matmul, where log space needs an exponential for every pair of tags.

The floor is ours. Scaling does not stop one tag's `alpha` from underflowing, and a path lost that
way may be the best one later. The floor exceeds all that underflow can take in a step, so the scans
are exact for a model in which a path may also jump to any tag at that weight. The expected number
of jumps,

    error = sum_t floor * sum_j beta[t, j] / c[t],

bounds the error of every probability. A row is trusted if it is below `eps ** 2`. Hard constraints
pass that test, unless the emissions pull against them by some forty nats.

Nothing is found as `1 - p` or `log(p)` for a `p` near 1. A confident model makes nearly the same
rounding error there at every token, so it would grow with the length and swamp a small loss. The
probability of not following the labels is summed from its own small terms instead.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from paddlejax.text._chain import END, START, STEPS, Chain, Posterior, for_scan, from_scan, pick

_einsum = partial(jnp.einsum, precision=jax.lax.Precision.HIGHEST)
# Matmuls and scatters add their terms one by one, so a long row is summed in blocks of tokens.
_BLOCK = 512


class _LabelPath(NamedTuple):
    """The forward pass along the labels `y`. Each field is `[time, batch]`."""

    tags: jax.Array  # y[t]
    origins: jax.Array  # y[t - 1], or 0 at the first token
    before: jax.Array  # alpha[t - 1, y[t - 1]], or 0 at the first token
    after: jax.Array  # alpha[t, y[t]]
    merging: jax.Array  # sum of alpha[t - 1, i] * A[i, y[t]] over every i but y[t - 1]


def scaled_posterior(chain: Chain, labels: jax.Array) -> tuple[Posterior, jax.Array]:
    """The posterior, and for each row whether it is right to within rounding."""
    limits = jnp.finfo(chain.emissions.dtype)
    floor = 4 * chain.transition.size * float(limits.tiny)
    parts = jnp.split(chain.transition, [END, STEPS])
    log_weights = jnp.concatenate([part - jnp.maximum(part.max(), limits.min) for part in parts])
    weights = jnp.exp(log_weights)
    start, steps = weights[START, :, None], weights[STEPS:]
    emissions = for_scan(chain.emissions)
    real, first, last = chain.real.T, chain.first.T, chain.last.T
    peaks = emissions.max(1)
    factors = jnp.exp(emissions - peaks[:, None])
    factors *= jnp.where(last[:, None], weights[END, :, None], 1)
    tags, origins = jnp.arange(len(steps))[:, None], jnp.maximum(chain.sources(labels) - STEPS, 0)

    def forward(alpha: jax.Array, token: Any) -> tuple[jax.Array, Any]:
        factor, real, first, origin, label = token
        mass = jnp.where(first, start, _einsum("ij,ib->jb", steps, alpha)) * factor + floor
        scale = mass.sum(0)
        to_label = steps.at[tags, label].get(mode="promise_in_bounds")
        merging = (jnp.where(tags == origin, 0, alpha) * to_label).sum(0)
        after = jnp.where(real, mass / scale, alpha)
        return after, (after, scale, pick(alpha, origin, 0), pick(after, label, 0), merging)

    def backward(beta: jax.Array, token: Any) -> tuple[jax.Array, Any]:
        factor, real, scale = token
        share = beta / scale
        jumps = floor * share.sum(0)
        earlier = _einsum("ij,jb->ib", steps, share * factor) + jumps
        return jnp.where(real, earlier, beta), (beta, jumps)

    zeros, tokens = chain.blank(), (factors, real, first, origins.T, labels.T)
    final, (alphas, scales, *on_labels) = jax.lax.scan(forward, zeros, tokens)
    _, (betas, jumps) = jax.lax.scan(backward, zeros + 1, (factors, real, scales), reverse=True)
    path, error = _LabelPath(labels.T, origins.T, *on_labels), jnp.where(real, jumps, 0).sum(0)

    def without_jumps(value: jax.Array) -> jax.Array:
        """What only a jump makes possible is exactly 0."""
        return jnp.where(value > 2 * error, value, 0)

    marginals = alphas * betas
    missed = jnp.where(tags == path.tags[:, None], 0, marginals).sum(1)
    # This is 1 but for rounding, which builds up in `beta` along a long sequence.
    drift = missed + path.after * pick(betas, path.tags, 1)
    marginals = jnp.where(real[:, None], without_jumps(marginals) / drift[:, None], 0)
    missed = jnp.where(real, without_jumps(missed) / drift, 0)

    before = jnp.pad(alphas[:-1], ((1, 0), (0, 0), (0, 0)))
    arrivals = jnp.where(real[:, None], betas / (scales * drift)[:, None] * factors, 0)
    blocks = jax.tree.map(_in_blocks, (path, before, arrivals, jnp.where(first, 0, missed)))
    posterior = Posterior(
        without_jumps(_loss(chain, path, log_weights, peaks, scales, final, floor)),
        from_scan(marginals),
        missed.T,
        jax.vmap(partial(_step_gradient, steps))(*blocks).sum(0),
    )
    return posterior, error < float(limits.eps) ** 2


def _in_blocks(values: jax.Array) -> jax.Array:
    """`[time, ...]` as `[blocks, tokens, ...]`, padded with zeros."""
    blocks = -(-len(values) // _BLOCK)
    padding = [(0, -len(values) % blocks)] + [(0, 0)] * (values.ndim - 1)
    return jnp.pad(values, padding).reshape(blocks, -1, *values.shape[1:])


def _step_gradient(
    steps: jax.Array, path: _LabelPath, before: jax.Array, arrivals: jax.Array, missed: jax.Array
) -> jax.Array:
    """`sum_t P(y[t - 1] = i, y[t] = j)`, less the number of times that the labels step so.

    The labels' own step is left out of the matmuls, since two large counts would cancel. Its
    probability less 1 is minus that of the other steps: those to another tag, and those that merge.

    Args:
        steps: `A`.
        path: The forward pass along the labels.
        before: `alpha[t - 1]`, as `[time, tags, batch]`.
        arrivals: `f[t] * beta[t] / c[t]`, in the same shape, and 0 in padding.
        missed: `P(y[t] != label)`, as `[time, batch]`, and 0 where no step leads to the token.
    """
    # Transposed once, these are not read with a stride for every tag.
    labels, origins, on_label = jax.lax.optimization_barrier(
        (path.tags.T, path.origins.T, path.before.T)
    )
    tags, before, arrivals = jnp.arange(len(steps)), before.T, from_scan(arrivals)
    is_from, is_to = origins[:, None] == tags[:, None], labels[..., None] == tags
    others = _einsum("bit,btj->bij", jnp.where(is_from, 0, before), arrivals)
    from_label = jnp.where(is_from, on_label[:, None], 0)
    others += _einsum("bit,btj->bij", from_label, jnp.where(is_to, 0, arrivals))
    own = -(missed.T + path.merging.T * pick(arrivals, labels))
    return (others * steps).at[jnp.arange(len(labels))[:, None], origins, labels].add(own)


def _loss(
    chain: Chain,
    path: _LabelPath,
    log_weights: jax.Array,
    peaks: jax.Array,
    scales: jax.Array,
    final: jax.Array,
    floor: float,
) -> jax.Array:
    """`-log P(y)` by the chain rule, from the last token back, as terms that are never negative.

        -log P(y[t - 1] | y[t]) = log1p(merging[t] / (alpha[t - 1, y[t - 1]] * A[y[t - 1], y[t]]))
        -log P(y[last]) = log1p(sum_{j != y[last]} alpha[last, j] / alpha[last, y[last]])

    Where the labels' path comes near the floor, the first is taken from the forward recursion as
    `log(c[t] * alpha[t, y[t]] / alpha[t - 1, y[t - 1]])` less the path's scores at `t`. Whatever
    underflow did to an `alpha` then cancels between one term and the next.
    """
    real, first, last = chain.real.T, chain.first.T, chain.last.T
    step = log_weights[jnp.where(first, START, path.origins + STEPS), path.tags]
    emission = pick(chain.emissions, path.tags.T).T - peaks
    emission += jnp.where(last, log_weights[END, path.tags], 0)
    # Apart from the gathers, a CPU vectorises what follows.
    step, emission = jax.lax.optimization_barrier((step, emission))
    before = jnp.where(first, 1, path.before)
    own, mass = before * jnp.exp(step), scales * path.after
    terms = jnp.where(
        jnp.minimum(own, mass) > floor / float(jnp.finfo(own.dtype).eps),
        jnp.log1p(path.merging / own),
        jnp.log(mass / before) - (step + emission),
    )
    is_label = jnp.arange(len(final))[:, None] == jnp.where(last, path.tags, 0).sum(0)
    odds = jnp.where(is_label, 0, final).sum(0) / jnp.where(is_label, final, 0).sum(0)
    return jnp.where(real, terms, 0).sum(0) + jnp.where(real.any(0), jnp.log1p(odds), 0)
