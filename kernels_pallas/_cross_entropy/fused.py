"""Differentiating the two kernels, each of which is a forward and a backward pass."""

import functools
from typing import Any, NamedTuple

import jax

from kernels_pallas._cross_entropy import terms
from kernels_pallas._rows import calling
from kernels_pallas._runtime import dispatch, sharding

_Pair = tuple[jax.Array, jax.Array]


class Passes(NamedTuple):
    """A back end's two kernels, over logits `[..., rows, classes]` and values `[..., rows]`."""

    implementation: str
    smooth: bool
    interpret: bool

    def row_sums(self, logits: jax.Array, origin: jax.Array) -> terms.RowSums:
        kernel = functools.partial(self._kernels.row_sums, smooth=self.smooth)
        sums = calling.call(kernel, logits, origin[..., None], interpret=self.interpret)
        return terms.RowSums(*(column[..., 0] for column in sums))

    def gradient(self, logits: jax.Array, targets: jax.Array, rows: terms.RowGradient) -> jax.Array:
        columns = jax.tree.map(lambda values: values[..., None], (targets, rows))
        return calling.call(self._kernels.gradient, logits, *columns, interpret=self.interpret)

    @property
    def _kernels(self) -> Any:
        return dispatch.kernels_of(__package__, self.implementation)


@calling.explaining_forward_mode()
@functools.partial(jax.jit, static_argnums=0)
def loss_terms(passes: Passes, logits: jax.Array, targets: jax.Array) -> _Pair:
    logits = sharding.varying_like(targets, logits)
    if logits.ndim == 1:
        loss, spread = _loss_terms(passes, logits[None], targets[None])
        return loss[0], spread[0]
    return _loss_terms(passes, logits, targets)


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _loss_terms(passes: Passes, logits: jax.Array, targets: jax.Array) -> _Pair:
    return _forward(passes, logits, targets)[0]


def _forward(passes: Passes, logits: jax.Array, targets: jax.Array) -> tuple[_Pair, Any]:
    picked = terms.target_logits(logits, targets)
    sums = passes.row_sums(logits, terms.origin_of(picked))
    return terms.from_sums(sums, picked, targets, logits.shape[-1]), (logits, targets, sums)


def _backward(passes: Passes, residuals: Any, cotangents: _Pair) -> tuple[jax.Array, None]:
    logits, targets, sums = residuals
    rows = terms.row_gradient(sums, cotangents, logits.shape[-1])
    return passes.gradient(logits, targets, rows), None


_loss_terms.defvjp(_forward, _backward)
