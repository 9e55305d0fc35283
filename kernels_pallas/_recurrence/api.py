"""The operation, and the choice of back end."""

import jax

from kernels_pallas._recurrence import cpu, xla
from kernels_pallas._recurrence.xla import Cell, State, Weights
from kernels_pallas._runtime import dispatch


def recur(
    cell: Cell, reverse: bool, x: jax.Array, weights: Weights, state: State, real: jax.Array | None
) -> tuple[jax.Array, State]:
    """Outputs `[time, batch, width]` and the last state, in at least float32.

    Where `real [time, batch, 1]` is False, the state waits.
    """
    is_known = cell in (xla.LSTM_CELL, xla.GRU_CELL) and weights.weight_ho is None
    is_native = is_known and dispatch.on_cpu(x, weights, state, real)
    return (cpu if is_native else xla).run(x, weights, state, real, cell=cell, reverse=reverse)
