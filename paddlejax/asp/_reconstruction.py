"""Choosing an n:m matrix `W` whose outputs on some inputs are close to those of a dense `W0`.

Matrices are `[inputs, outputs]`, with whole runs of `m` inputs. `X` has a row for each sample.
"""

import functools
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy import linalg
from jax.scipy.sparse.linalg import cg

from paddlejax.asp._masks import create_mask

_dot = functools.partial(jnp.matmul, precision="highest")
_SPARSEGPT_DAMPING, _SPARSEGPT_BLOCK = 0.01, 128
_LEAST_DAMPING, _DAMPING = 0.02, 0.4
_PENALTIES, _TURNS, _FITTING_STEPS = (0.3, 0.6, 1.2, 2.4), 6, 10
_Pair = tuple[jax.Array, jax.Array]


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
    """Keep the greatest `|W0|` times its input's norm, as Sun et al. (2023) do."""
    return jnp.where(create_mask(weight * _norms(sums)[:, None], n=n, m=m), weight, 0)


@functools.partial(jax.jit, static_argnums=(2, 3))
def sparsegpt(weight: jax.Array, sums: Statistics, n: int, m: int) -> jax.Array:
    """Frantar and Alistarh (2023), "SparseGPT". With `U^T U` the inverse of the damped `X^T X`,

    each run in turn keeps its greatest `|W[i]| / U[i, i]`, and the later rows make up for each
    weight that goes: `W[j] -= U[i, j] W[i] / U[i, i]`. Rows beyond a block are updated once for it.
    """
    size, block = len(weight), max(1, _SPARSEGPT_BLOCK // m) * m
    damping = _SPARSEGPT_DAMPING * jnp.square(_norms(sums)).mean()
    # Factored from the other end, the matrix gives `U` without being inverted first.
    factor = jnp.linalg.cholesky((sums.gram + damping * jnp.eye(size))[::-1, ::-1])
    upper = linalg.solve_triangular(factor, jnp.eye(size, dtype=weight.dtype), lower=True)[
        ::-1, ::-1
    ]

    def prune_run(own: jax.Array, i: jax.Array, state: _Pair) -> _Pair:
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
    """Boyd et al.'s (2011) alternating direction method of multipliers, as Boza (2024) and Meng et
    al. (2024, "ALPS") prune with it. With each input scaled to a norm of 1, it minimises

        ||X W - X0 W0||^2 + damping ||W - W0||^2,    whose gradient is 2 (H W - G)

    by turns of    W = (H + rho)^-1 (G + rho Z - U),    Z = keep(W + U / rho),    U += rho (W - Z)

    where `keep` prunes by magnitude. As `rho` rises the mask settles, and conjugate gradients then
    fit the kept weights. The damping grows with the inputs for each sample, against overfitting.
    """
    norms, size = _norms(sums)[:, None], len(weight)
    identity, start = jnp.eye(size, dtype=weight.dtype), weight * norms
    damping = _LEAST_DAMPING + _DAMPING * size / jnp.maximum(sums.samples, 1)
    gram = sums.gram / norms / norms.T + damping * identity
    target = _dot(gram, start) + sums.drift / norms

    def stage(state: _Pair, rho: jax.Array) -> tuple[_Pair, None]:
        inverse = linalg.cho_solve(linalg.cho_factor(gram + rho * identity), identity)

        def turn(_: int, state: _Pair) -> _Pair:
            sparse, dual = state
            free = _dot(inverse, target + rho * sparse - dual) + dual / rho
            sparse = jnp.where(create_mask(free, n=n, m=m), free, 0)
            return sparse, rho * (free - sparse)

        return lax.fori_loop(0, _TURNS, turn, state), None

    penalties = jnp.array(_PENALTIES, weight.dtype) * (1 + damping)
    (sparse, _), _ = lax.scan(stage, (start, jnp.zeros_like(start)), penalties)
    keep = create_mask(sparse, n=n, m=m)
    fitted, _ = cg(lambda x: keep * _dot(gram, x), keep * target, sparse, maxiter=_FITTING_STEPS)
    return fitted / norms


def _norms(sums: Statistics) -> jax.Array:
    """Of each input. One that is dead, or nearly, counts as small but not as nothing."""
    squares = jnp.diag(sums.gram)
    floor = 1e-3 * jnp.median(squares) + 1e-6 * squares.mean()
    return jnp.sqrt(squares + jnp.where(floor > 0, floor, 1))


METHODS = {"admm": admm, "sparsegpt": sparsegpt, "wanda": wanda}
