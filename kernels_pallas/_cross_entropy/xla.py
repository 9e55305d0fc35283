"""Cross-entropy in plain XLA, with derivatives of any order."""

import functools

import jax
import jax.numpy as jnp

from kernels_pallas._cross_entropy import terms
from kernels_pallas._rows import running
from kernels_pallas._rows.sums import row_sums

_LARGE = 2**18
_MAX_WINDOW = 1024
_MIN_WINDOWS = 16


@functools.partial(jax.jit, static_argnames="smooth")
def loss_terms(
    logits: jax.Array, targets: jax.Array, *, smooth: bool
) -> tuple[jax.Array, jax.Array]:
    return _loss_terms(logits, targets, smooth)


@functools.partial(jax.custom_jvp, nondiff_argnums=(2,))
def _loss_terms(logits: jax.Array, targets: jax.Array, smooth: bool) -> tuple[jax.Array, jax.Array]:
    return _terms_and_sums(logits, targets, smooth)[0]


def _terms_and_sums(
    logits: jax.Array, targets: jax.Array, smooth: bool
) -> tuple[tuple[jax.Array, jax.Array], terms.RowSums]:
    picked = terms.target_logits(logits, targets)
    origin = terms.origin_of(picked)[..., None]
    at_once = functools.partial(_sums_at_once, smooth=smooth)
    if _widening_is_costly(logits):
        by_windows = functools.partial(_sums_by_windows, smooth=smooth)
        sums = jax.lax.platform_dependent(logits, origin, cpu=by_windows, default=at_once)
    else:
        sums = at_once(logits, origin)
    return terms.from_sums(sums, picked, targets, logits.shape[-1]), sums


def _sums_at_once(logits: jax.Array, origin: jax.Array, *, smooth: bool) -> terms.RowSums:
    x = logits.astype(origin.dtype)
    maximum = jax.lax.stop_gradient(x.max(-1))
    sum_offset = row_sums(x - origin) if smooth else jnp.zeros_like(maximum)
    return terms.RowSums(maximum, row_sums(jnp.exp(x - maximum[..., None])), sum_offset)


def _widening_is_costly(logits: jax.Array) -> bool:
    """Whether XLA on a CPU would write out a large float32 copy of these logits."""
    return (
        logits.dtype.itemsize < 4
        and not jax.export.is_symbolic_dim(logits.size)
        and logits.size >= _LARGE
        and jax.typeof(logits).sharding.spec[-1] is None
    )


def _sums_by_windows(logits: jax.Array, origin: jax.Array, *, smooth: bool) -> terms.RowSums:
    classes = logits.shape[-1]
    width = min(_MAX_WINDOW, -(-classes // _MIN_WINDOWS))

    def add_window(i: jax.Array, sums: terms.RowSums) -> terms.RowSums:
        # Without the barrier XLA widens all the logits before the loop.
        source, i = jax.lax.optimization_barrier((logits, i))
        start = jnp.minimum(i * width, classes - width)
        x = jax.lax.dynamic_slice_in_dim(source, start, width, -1).astype(origin.dtype)
        fresh = start + jnp.arange(width) >= i * width if classes % width else None
        return terms.add_block(sums, x, origin, fresh, smooth)

    zeros = jnp.zeros_like(origin)
    start = terms.RowSums(zeros + running.LOWEST, zeros, zeros)
    sums = jax.lax.fori_loop(0, -(-classes // width), add_window, start)
    return terms.RowSums(*(column[..., 0] for column in sums))


@_loss_terms.defjvp
def _loss_terms_jvp(
    smooth: bool, primals: tuple[jax.Array, jax.Array], tangents: tuple[jax.Array, jax.Array]
) -> tuple[tuple[jax.Array, jax.Array], tuple[jax.Array, jax.Array]]:
    result, sums = _terms_and_sums(*primals, smooth)
    return result, tangents_of(*primals, sums, tangents[0], smooth)


def tangents_of(
    logits: jax.Array, targets: jax.Array, sums: terms.RowSums, tangent: jax.Array, smooth: bool
) -> tuple[jax.Array, jax.Array]:
    """`d loss = (softmax - one_hot) . dx` and `d spread = (1 / classes - one_hot) . dx`.

    The softmax is made again. Autodiff would store it, and scatter into a second such array.
    """
    classes, dtype = logits.shape[-1], sums.maximum.dtype
    # Spelled unlike the forward pass, or XLA would share the difference and write it out.
    softmax = jnp.exp(
        logits.astype(dtype) + -sums.maximum[..., None] - jnp.log(sums.sum_exp)[..., None]
    )
    one_hot = (jnp.arange(classes) == targets[..., None]).astype(dtype)
    tangent = tangent.astype(dtype)

    def along(slope: jax.Array) -> jax.Array:
        return (jnp.where(targets[..., None] < 0, 0, slope) * tangent).sum(-1)

    of_loss = along(softmax - one_hot)
    return of_loss, along(1 / classes - one_hot) if smooth else jnp.zeros_like(of_loss)
