"""The loss and the marginals, fast wherever that is safe, and their derivatives.

The loss is `log Z - score(y)`, so its gradient is the expected counts less the labels' counts:

    d loss / d emissions[t, j] = P(y[t] = j) - [labels[t] = j]
    d loss / d step[i, j] = sum_t P(y[t - 1] = i, y[t] = j) - [labels[t - 1] = i, labels[t] = j]

The forward-backward algorithm gives both, so its scans are not differentiated. Every further
derivative is taken automatically, through the log-space form.
"""

from collections.abc import Callable
from functools import partial
from operator import attrgetter
from typing import Any

import jax
import jax.numpy as jnp

from paddlejax.text._chain import Chain, Posterior, by_row, repaired
from paddlejax.text._log_space import log_space_posterior
from paddlejax.text._scaled import scaled_posterior


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def posterior(wanted: Callable[[Posterior], Any], chain: Chain, labels: jax.Array) -> Any:
    """The `wanted` part of the posterior. The rest is not computed."""
    fast, trusted = scaled_posterior(chain, labels)
    return repaired(wanted(fast), trusted, lambda c: wanted(log_space_posterior(c, labels)), chain)


@posterior.defjvp
def _posterior_jvp(
    wanted: Callable[[Posterior], Any],
    primals: tuple[Chain, jax.Array],
    tangents: tuple[Chain, Any],
) -> tuple[Any, Any]:
    chain, labels = primals

    def careful(emissions: jax.Array, transition: jax.Array) -> Any:
        return wanted(log_space_posterior(Chain(emissions, transition, *chain[2:]), labels))

    return jax.jvp(careful, chain[:2], tangents[0][:2])


@jax.custom_jvp
def loss(chain: Chain, labels: jax.Array, invalid: jax.Array) -> jax.Array:
    """The loss of each row. It is NaN where `invalid`, as are that row's derivatives."""
    return by_row(invalid, jnp.nan, posterior(attrgetter("loss"), chain, labels))


@loss.defjvp
def _loss_jvp(
    primals: tuple[Chain, jax.Array, jax.Array], tangents: tuple[Chain, Any, Any]
) -> tuple[jax.Array, jax.Array]:
    (chain, labels, invalid), change = primals, tangents[0]
    value, marginals, missed, step_gradient = posterior(tuple, chain, labels)
    is_label = chain.real[..., None] & (labels[..., None] == jnp.arange(marginals.shape[2]))
    ends = jnp.stack([chain.first.argmax(1), chain.last.argmax(1)], 1)[..., None]
    at_ends = partial(jnp.take_along_axis, indices=ends, axis=1, mode="promise_in_bounds")
    has_no_path = (at_ends(marginals) == 0).all((1, 2))
    scale = jnp.where(invalid, jnp.nan, (~has_no_path).astype(value.dtype))[:, None, None]
    slope = scale * jnp.where(is_label, -missed[..., None], marginals)
    transition_slope = jnp.concatenate([at_ends(slope), scale * step_gradient], 1)
    tangent = (slope * change.emissions).sum((1, 2))
    tangent += (transition_slope * change.transition).sum((1, 2))
    return by_row(invalid, jnp.nan, value), tangent
