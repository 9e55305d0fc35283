"""The loss and its derivative as kernels: a pass for each row's sums, and one for its gradient."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from kernels_pallas._cross_entropy import terms, xla
from kernels_pallas._rows import calling, running, shards
from kernels_pallas._runtime.dispatch import BackEnd
from kernels_pallas._runtime.primitive import Kernel

_Pair = tuple[jax.Array, jax.Array]


class Passes(NamedTuple):
    """A back end's two kernels, over logits `[..., rows, classes]` and values `[..., rows]`."""

    back_end: BackEnd
    smooth: bool

    def row_sums(self, logits: jax.Array, origin: jax.Array) -> terms.RowSums:
        return _values(_row_sums(logits, _columns(origin), **self._asdict()))

    def gradient(self, logits: jax.Array, targets: jax.Array, rows: terms.RowGradient) -> jax.Array:
        return _gradient(logits, *_columns((targets, rows)), back_end=self.back_end)


@functools.partial(jax.jit, static_argnums=0)
def loss_terms(passes: Passes, logits: jax.Array, targets: jax.Array) -> _Pair:
    if logits.ndim == 1:
        loss, spread = loss_terms(passes, logits[None], targets[None])
        return loss[0], spread[0]
    return _loss_terms(passes, *_aligned(logits, targets))


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _loss_terms(passes: Passes, logits: jax.Array, targets: jax.Array) -> _Pair:
    return _terms_and_sums(passes, logits, targets)[0]


@_loss_terms.defjvp
def _loss_terms_jvp(passes: Passes, primals: _Pair, tangents: _Pair) -> tuple[_Pair, _Pair]:
    logits, targets = primals
    result, sums = _terms_and_sums(passes, logits, targets)
    columns = _tangents(logits, *_columns((targets, sums)), tangents[0], **passes._asdict())
    return result, _values(columns)


def _terms_and_sums(passes: Passes, logits: jax.Array, targets: jax.Array) -> tuple[_Pair, Any]:
    picked = terms.target_logits(logits, targets)
    sums = passes.row_sums(logits, terms.origin_of(picked))
    return terms.from_sums(sums, picked, targets, logits.shape[-1]), sums


def _aligned(logits: jax.Array, targets: jax.Array) -> _Pair:
    logits, targets = shards.aligned(logits, _columns(targets))
    return logits, _values(targets)


def _columns(values: Any) -> Any:
    return jax.tree.map(lambda array: array[..., None], values)


def _values(columns: Any) -> Any:
    return jax.tree.map(lambda array: array[..., 0], columns)


def _tuned_row_sums(*operands: Any, back_end: BackEnd, smooth: bool) -> terms.RowSums:
    kernel = functools.partial(back_end.kernels(__package__).row_sums, smooth=smooth)
    return calling.call(kernel, *operands, interpret=back_end.interpret)


def _plain_row_sums(logits: jax.Array, origin: jax.Array, *, smooth: bool) -> terms.RowSums:
    x = logits.astype(origin.dtype)
    zeros = jnp.zeros_like(x[..., :1])
    empty = terms.RowSums(zeros + running.LOWEST, zeros, zeros)
    return terms.add_block(empty, x, origin, None, smooth)


def _tuned_gradient(*operands: Any, back_end: BackEnd) -> jax.Array:
    kernel = back_end.kernels(__package__).gradient
    return calling.call(kernel, *operands, interpret=back_end.interpret)


def _plain_tangents(logits: Any, targets: Any, sums: Any, tangent: Any, *, smooth: bool) -> _Pair:
    return _columns(xla.tangents_of(logits, _values(targets), _values(sums), tangent, smooth))


def _transposed_tangents(
    cotangents: _Pair, logits: Any, targets: Any, sums: Any, *, back_end: BackEnd, smooth: bool
) -> jax.Array:
    of_loss, of_spread = cotangents
    rows = terms.row_gradient(sums, (of_loss, of_spread * smooth), logits.shape[-1])
    return _gradient(logits, targets, rows, back_end=back_end)


_row_sums = Kernel(
    "cross_entropy_sums", _plain_row_sums, tuned=_tuned_row_sums, batch=calling.as_more_rows
)
_gradient = Kernel(
    "cross_entropy_gradient", terms.gradient, tuned=_tuned_gradient, batch=calling.as_more_rows
)
# XLA takes the tangent in one pass. This primitive is for its transpose.
_tangents = Kernel(
    "cross_entropy_tangent",
    _plain_tangents,
    batch=functools.partial(calling.as_more_rows, linear=True),
    transpose=_transposed_tangents,
)
