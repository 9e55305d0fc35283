"""One pass of an LSTM or a GRU over time, in one direction, in plain XLA."""

import functools
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import jax
import jax.numpy as jnp

from kernels_pallas._dtypes import widened

State: TypeAlias = tuple[jax.Array, ...]  # The hidden state `h`, then an LSTM's cell state `c`.


class Cell(NamedTuple):
    """A kind of network. `step` takes the state and the projections of the input and the output."""

    gates: int
    states: int
    step: Callable[[State, jax.Array, jax.Array], State]


class Weights(NamedTuple):
    """Those of one layer in one direction, under Paddle's names and in its layouts."""

    weight_ih: jax.Array
    weight_hh: jax.Array
    bias_ih: jax.Array | None = None
    bias_hh: jax.Array | None = None
    weight_ho: jax.Array | None = None


def _lstm_step(state: State, from_input: jax.Array, from_output: jax.Array) -> State:
    """The equations of `lstm`: `i`, `f` and `o` are the input, forget and output gates."""
    i, f, g, o = jnp.split(from_input + from_output, 4, -1)
    c = jax.nn.sigmoid(f) * state[1] + jax.nn.sigmoid(i) * jnp.tanh(g)
    return jax.nn.sigmoid(o) * jnp.tanh(c), c


def _gru_step(state: State, from_input: jax.Array, from_output: jax.Array) -> State:
    """The equations of `gru`."""
    (x_reset, x_update, x_new), (h_reset, h_update, h_new) = (
        jnp.split(gates, 3, -1) for gates in (from_input, from_output)
    )
    candidate = jnp.tanh(x_new + jax.nn.sigmoid(x_reset + h_reset) * h_new)
    return (candidate + jax.nn.sigmoid(x_update + h_update) * (state[0] - candidate),)


LSTM_CELL, GRU_CELL = Cell(4, 2, _lstm_step), Cell(3, 1, _gru_step)


@functools.partial(jax.jit, static_argnames=("cell", "reverse"))
def run(
    x: jax.Array,
    weights: Weights,
    state: State,
    real: jax.Array | None,
    *,
    cell: Cell,
    reverse: bool,
) -> tuple[jax.Array, State]:
    """The inputs' matmul is done for all steps at once."""
    from_inputs = _affine(x, weights.weight_ih.T, weights.bias_ih)
    # An empty sum adds nothing, but shards the state like the batch, as the loop requires.
    zeros = jax.lax.stop_gradient(from_inputs)[:0, :, :1].sum(0)
    state = tuple(zeros + part.astype(zeros.dtype) for part in state)
    # The loop sums a weight's gradient over time in the dtype in which it holds that weight.
    dtype, looped = (
        weights.weight_hh.dtype,
        (weights.weight_hh.T, weights.bias_hh, weights.weight_ho),
    )
    weight_hh, bias_hh, weight_ho = widened(looped)

    def step(state: State, now: tuple[jax.Array, jax.Array | None]) -> tuple[State, jax.Array]:
        from_input, is_real = now
        new = cell.step(state, from_input, _affine(state[0], weight_hh.astype(dtype), bias_hh))
        if weight_ho is not None:
            new = (_affine(new[0], weight_ho.astype(dtype)), *new[1:])
        if is_real is not None:
            new = tuple(jnp.where(is_real, *pair) for pair in zip(new, state, strict=True))
        return new, new[0]

    state, outputs = jax.lax.scan(step, state, (from_inputs, real), reverse=reverse)
    return outputs, state


def _affine(x: jax.Array, matrix: jax.Array, bias: jax.Array | None = None) -> jax.Array:
    dtype = jnp.promote_types(matrix.dtype, jnp.float32)
    y = jnp.matmul(x.astype(matrix.dtype), matrix, preferred_element_type=dtype)
    return y if bias is None else y + bias
