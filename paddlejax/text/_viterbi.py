"""The best path, by the Viterbi algorithm.

    delta[t, j] = emissions[t, j] + max_i (delta[t - 1, i] + step[i, j])
    y[t] = argmax_i (delta[t, i] + step[i, y[t + 1]])

See Viterbi (1967), "Error bounds for convolutional codes and an asymptotically optimum decoding
algorithm". Each `delta[t]` is shifted so that its largest entry is 0, which keeps its precision
along a row of any length. The scores are stored in place of back-pointers.
"""

from functools import reduce
from typing import Any

import jax
import jax.numpy as jnp

from paddlejax.text._chain import END, START, STEPS, Chain, for_scan, repaired
from paddlejax.text._log_space import log_space_path

# Up to this size float32 resolves a score to 3e-5. Larger ones are decoded in double words.
_PLAIN_SCORE = 256
_MOST_UNROLLED_TAGS = 80


def best_path(chain: Chain) -> jax.Array:
    """int32 `[batch, time]`: 0 in padding, and -1 throughout a row that has no path."""
    if not chain.real.size:
        return chain.real.astype(jnp.int32)
    chain = jax.lax.stop_gradient(chain)
    path = repaired(*_plain_path(chain), log_space_path, chain)
    return jnp.where(chain.real | (path < 0), path, 0)


def _plain_path(chain: Chain) -> tuple[jax.Array, jax.Array]:
    """The best path, and for each row whether all the scores that decided it were small."""
    end, steps = chain.transition[END, :, None], chain.transition[STEPS:]

    def forward(prior: jax.Array, token: Any) -> tuple[jax.Array, Any]:
        emission, real = token
        scores = prior + emission
        peak = scores.max(0)
        scores -= peak
        return jnp.where(real, _best_steps(scores, steps), prior), (scores, peak)

    # Finding the one predecessor that is needed costs far less than keeping them all.
    def backward(later: jax.Array, token: Any) -> tuple[jax.Array, Any]:
        scores, real, last = token
        candidates = scores + jnp.where(last, end, steps[:, later])
        tag = candidates.argmax(0).astype(jnp.int32)
        return jnp.where(real, tag, later), (tag, candidates.max(0))

    zeros = chain.blank()
    emissions, real, last = map(for_scan, (chain.emissions, chain.real, chain.last))
    start = zeros + chain.transition[START, :, None]
    _, (scores, peaks) = jax.lax.scan(forward, start, (emissions, real))
    _, (path, chosen) = jax.lax.scan(
        backward, zeros[0].astype(jnp.int32), (scores, real, last), reverse=True
    )
    # Large negative scores off the path, which constraints are, do no harm.
    low = real & ~((peaks > -_PLAIN_SCORE) & (chosen > -_PLAIN_SCORE))
    high = jnp.where(chain.emissions < _PLAIN_SCORE, 0.0, 1.0).sum((1, 2)) > 0  # Faster than any().
    return path.T, ~low.any(0) & ~high & (chain.transition < _PLAIN_SCORE).all()


def _best_steps(scores: jax.Array, steps: jax.Array) -> jax.Array:
    """The max-plus product `max_i (scores[i, b] + steps[i, j])`, as `[j, b]`."""
    if len(steps) > _MOST_UNROLLED_TAGS:
        return (scores + steps.T[..., None]).max(1)
    # Twice as fast on a CPU, since it makes one elementwise loop.
    return reduce(jnp.maximum, (scores[i] + steps[i, :, None] for i in range(len(steps))))
