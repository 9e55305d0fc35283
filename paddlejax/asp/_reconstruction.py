"""Choosing an n:m matrix `W` whose outputs on some inputs are close to those of a dense `W0`.

Matrices are `[inputs, outputs]`, with whole runs of `m` inputs. `X` has a row for each sample.
"""

import functools
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy import linalg

from paddlejax.asp._masks import create_mask

_dot = functools.partial(jnp.matmul, precision="highest")
_SPARSEGPT_DAMPING, _SPARSEGPT_BLOCK = 0.01, 128
import os

KNOB = lambda name, default: type(default)(os.environ.get(name, default))


class Statistics(NamedTuple):
    """Sums over the samples. `X0` is what the inputs would be if no layer had been pruned."""

    gram: jax.Array  # X^T X
    drift: jax.Array  # X^T (X0 - X) W0
    samples: jax.Array

    @classmethod
    def empty(cls, weight: jax.Array) -> Self:
        gram = jnp.zeros((len(weight),) * 2, weight.dtype)
        return cls(gram, jnp.zeros_like(weight), jnp.zeros((), weight.dtype))


@functools.partial(jax.jit, donate_argnums=0)
def added(sums: Statistics, weight: jax.Array, x: jax.Array, dense: jax.Array | None) -> Statistics:
    drift = sums.drift if dense is None else sums.drift + _dot(x.T, _dot(dense - x, weight))
    return Statistics(sums.gram + _dot(x.T, x), drift, sums.samples + x.any(1).sum())


@functools.partial(jax.jit, static_argnums=(2, 3))
def wanda(weight: jax.Array, sums: Statistics, n: int, m: int) -> jax.Array:
    """Keep the greatest `|W0| ||X||`: Sun et al. (2023), "A Simple and Effective Pruning Approach"."""
    return jnp.where(create_mask(weight * _norms(sums)[:, None], n=n, m=m), weight, 0)


@functools.partial(jax.jit, static_argnums=(2, 3))
def sparsegpt(weight: jax.Array, sums: Statistics, n: int, m: int) -> jax.Array:
    """Frantar and Alistarh (2023), "SparseGPT". With `U^T U` the inverse of the damped `X^T X`,

    each run in turn keeps its greatest `|W[i]| / U[i, i]`, and the later rows make up for each weight
    that goes: `W[j] -= U[i, j] W[i] / U[i, i]`. Rows beyond a block are updated once for all of it.
    """
    size, block = len(weight), max(1, _SPARSEGPT_BLOCK // m) * m
    damping = _SPARSEGPT_DAMPING * jnp.square(_norms(sums)).mean()
    # Factored from the other end, the matrix gives `U` without being inverted first.
    factor = jnp.linalg.cholesky((sums.gram + damping * jnp.eye(size))[::-1, ::-1])
    upper = linalg.solve_triangular(factor, jnp.eye(size, dtype=weight.dtype), lower=True)[
        ::-1, ::-1
    ]

    def prune_run(
        own: jax.Array, i: jax.Array, state: tuple[jax.Array, jax.Array]
    ) -> tuple[jax.Array, jax.Array]:
        rows, errors = state
        steps, run = (lax.dynamic_slice_in_dim(x, i * m, m) for x in (own, rows))
        within = lax.dynamic_slice_in_dim(steps, i * m, m, 1)
        keep, found = create_mask(run / jnp.diag(within)[:, None], n=n, m=m), []
        for k in range(m):
            found.append(jnp.where(keep[k], 0, run[k] / within[k, k]))
            run -= jnp.outer(within[k], found[-1])
        error = jnp.stack(found)
        rows = lax.dynamic_update_slice_in_dim(rows - _dot(steps.T, error), run * keep, i * m, 0)
        return rows, lax.dynamic_update_slice_in_dim(errors, error, i * m, 0)

    padding = -size % block
    upper = linalg.block_diag(upper, jnp.eye(padding, dtype=upper.dtype)) if padding else upper

    def prune_block(i: jax.Array, weight: jax.Array) -> jax.Array:
        steps, rows = (lax.dynamic_slice_in_dim(x, i * block, block) for x in (upper, weight))
        step = functools.partial(prune_run, lax.dynamic_slice_in_dim(steps, i * block, block, 1))
        rows, errors = lax.fori_loop(0, block // m, step, (rows, jnp.zeros_like(rows)))
        return lax.dynamic_update_slice_in_dim(weight - _dot(steps.T, errors), rows, i * block, 0)

    shrink = jnp.where(jnp.diag(sums.gram) == 0, 2.0**-20, 1)[:, None]  # Dead inputs go first.
    padded = jnp.pad(weight * shrink, [(0, padding), (0, 0)])
    return lax.fori_loop(0, len(padded) // block, prune_block, padded)[:size] / shrink


@functools.partial(jax.jit, static_argnums=(2, 3))
def admm(weight: jax.Array, sums: Statistics, n: int, m: int) -> jax.Array:
    norms, size = _norms(sums)[:, None], len(weight)
    identity = jnp.eye(size, dtype=weight.dtype)
    damping = KNOB("D0", 0.02) + KNOB("D1", 0.3) * size / jnp.maximum(sums.samples, 1)
    gram = sums.gram / norms / norms.T + damping * identity
    start = weight * norms
    target = _dot(gram, start) + KNOB("DRIFT", 1.0) * sums.drift / norms

    def stage(state, rho):
        inverse = linalg.cho_solve(linalg.cho_factor(gram + rho * identity), identity)

        def step(_, state):
            sparse, dual = state
            free = _dot(inverse, target + rho * sparse - dual) + dual / rho
            sparse = jnp.where(create_mask(free, n=n, m=m), free, 0)
            return sparse, rho * (free - sparse)

        return lax.fori_loop(0, KNOB("IT", 6), step, state), None

    rhos = jnp.array(eval(KNOB("RHO", "[0.3, 0.6, 1.2, 2.4]")), weight.dtype) * (1 + damping)
    (sparse, _), _ = lax.scan(stage, (start, jnp.zeros_like(start)), rhos)
    keep = create_mask(sparse, n=n, m=m)
    times = lambda x: jnp.where(keep, _dot(gram, x), 0)
    fitted, _ = jax.scipy.sparse.linalg.cg(
        times, jnp.where(keep, target, 0), sparse, maxiter=KNOB("CG", 10)
    )
    return fitted / norms


def _norms(sums: Statistics) -> jax.Array:
    """Of each input. One that is dead, or nearly, counts as small but not as nothing."""
    squares = jnp.diag(sums.gram)
    floor = KNOB("FLOOR", 0.001) * jnp.median(squares) + 1e-6 * squares.mean()
    return jnp.sqrt(squares + jnp.where(floor > 0, floor, 1))


METHODS = {"admm": admm, "sparsegpt": sparsegpt, "wanda": wanda}
