"""Running any cell over time."""

from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx
from jax.typing import ArrayLike

from paddlejax.nn._layer import Layer
from paddlejax.nn._rnn_cells import GRUCell, LSTMCell, RNNCellBase, SimpleRNNCell
from paddlejax.nn.functional._rnn import length_masks


class RNN(Layer):
    """A `cell` applied to each step of a sequence in turn, in one `scan`.

    Args:
        cell: An `RNNCellBase`.
        is_reverse: Go from the last step to the first. The outputs keep the inputs' order.
        time_major: The inputs and outputs are `[time, batch, ...]`.

    >>> from paddlejax import nn
    >>> class Total(nn.RNNCellBase):
    ...     state_shape = (1,)
    ...     def forward(self, inputs, states):
    ...         return states + inputs, states + inputs
    >>> RNN(Total())(jnp.ones((1, 3, 1)))[0].ravel().tolist()
    [1.0, 2.0, 3.0]
    """

    def __init__(
        self, cell: RNNCellBase, is_reverse: bool = False, time_major: bool = False
    ) -> None:
        self.cell, self.is_reverse, self.time_major = cell, is_reverse, time_major

    def forward(
        self,
        inputs: Any,
        initial_states: Any = None,
        sequence_length: ArrayLike | None = None,
        **kwargs: Any,
    ) -> tuple[Any, Any]:
        """Run the cell over a batch of sequences.

        Args:
            inputs: `[batch, time, ...]`, or a pytree of such arrays.
            initial_states: Default: the cell's `get_initial_states`.
            sequence_length: `[batch]`. At later steps the states wait. As in Paddle, and unlike
                in `LSTM`, the outputs there are what the cell gives.
            kwargs: Passed to the cell at each step.

        Returns:
            The outputs of all steps, and the final states.
        """
        options = self.is_reverse, self.time_major
        return _run(self.cell, inputs, initial_states, sequence_length, *options, kwargs)


class BiRNN(Layer):
    """One `RNN` forward and one in reverse, with their outputs joined along the last axis.

    Args:
        cell_fw, cell_bw: The cell of each direction.
        time_major: The inputs and outputs are `[time, batch, ...]`.

    >>> from paddlejax import nn
    >>> def make():
    ...     return BiRNN(*(nn.GRUCell(2, 4, rngs=nnx.Rngs(seed)) for seed in (0, 1)))
    >>> nnx.eval_shape(lambda: make()(jnp.ones((1, 3, 2))))[0].shape
    (1, 3, 8)
    """

    def __init__(
        self, cell_fw: RNNCellBase, cell_bw: RNNCellBase, time_major: bool = False
    ) -> None:
        self.cell_fw, self.cell_bw, self.time_major = cell_fw, cell_bw, time_major

    def forward(
        self,
        inputs: Any,
        initial_states: Any = None,
        sequence_length: ArrayLike | None = None,
        **kwargs: Any,
    ) -> tuple[Any, tuple[Any, Any]]:
        """Run both cells over a batch of sequences.

        Args:
            inputs, sequence_length, kwargs: As for `RNN`.
            initial_states: A pair, of each cell's.

        Returns:
            The joined outputs, and a pair of each cell's final states.
        """
        if initial_states is not None and len(initial_states) != 2:
            raise ValueError("initial_states must be a pair, of cell_fw's and of cell_bw's.")
        starts = (None, None) if initial_states is None else initial_states
        (forward, last), (backward, first) = (
            _run(cell, inputs, starts[i], sequence_length, i == 1, self.time_major, kwargs)
            for i, cell in enumerate((self.cell_fw, self.cell_bw))
        )
        joined = jax.tree.map(lambda *pair: jnp.concatenate(pair, -1), forward, backward)
        return joined, (last, first)


def _run(
    cell: Any,
    inputs: Any,
    states: Any,
    lengths: ArrayLike | None,
    is_reverse: bool,
    time_major: bool,
    options: dict[str, Any],
) -> tuple[Any, Any]:
    def turned(tree: Any) -> Any:
        return tree if time_major else jax.tree.map(lambda x: jnp.swapaxes(x, 0, 1), tree)

    inputs = turned(jax.tree.map(jnp.asarray, inputs))
    if type(cell) in (SimpleRNNCell, LSTMCell, GRUCell) and lengths is None and not options:
        direction = -1 if is_reverse else 1
        outputs, states = cell._over_time(inputs[::direction], states)
        return turned(outputs[::direction]), states
    states = cell.get_initial_states(inputs, batch_dim_idx=1) if states is None else states
    outputs, states = _scan(cell, inputs, states, lengths, is_reverse, options)
    return turned(outputs), states


def _scan(
    cell: Any,
    inputs: Any,
    states: Any,
    lengths: ArrayLike | None,
    is_reverse: bool,
    options: dict[str, Any],
) -> tuple[Any, Any]:
    real, valid = length_masks(lengths, *jax.tree.leaves(inputs)[0].shape[:2])
    graph, state = nnx.split(cell)
    params, changing = nnx.split_state(state, nnx.Param, ...)  # Such as a dropout's count of keys.

    def called(x: Any, states: Any, changing: Any) -> tuple[Any, Any, Any]:
        copy = nnx.merge(graph, params, changing, copy=True)
        output, states = copy(x, states, **options)
        return output, states, nnx.state(copy, nnx.Not(nnx.Param))

    def step(carry: tuple[Any, Any], now: tuple[Any, Any]) -> tuple[tuple[Any, Any], Any]:
        output, new, changed = called(now[0], *carry)
        if now[1] is not None:
            new = jax.tree.map(lambda *pair: _by_example(now[1], *pair), new, carry[0])
        return (new, changed), output

    # A cell may give back a tuple for a list, or a wider type, and a loop needs them alike.
    like = jax.eval_shape(
        called, jax.tree.map(lambda x: x.sum(0, x.dtype), inputs), states, changing
    )[1]
    states = jax.tree.unflatten(jax.tree.structure(like), jax.tree.leaves(states))
    states = jax.tree.map(lambda state, like: jnp.asarray(state, like.dtype), states, like)
    (states, changing), outputs = jax.lax.scan(
        step, (states, changing), (inputs, real), reverse=is_reverse
    )
    nnx.update(cell, changing)
    if valid is not None:
        states = jax.tree.map(lambda state: _by_example(valid, state, jnp.nan), states)
        outputs = jax.tree.map(jax.vmap(lambda x: _by_example(valid, x, jnp.nan)), outputs)
    return outputs, states


def _by_example(chosen: jax.Array, values: jax.Array, others: ArrayLike) -> jax.Array:
    return jnp.where(chosen.reshape(chosen.shape[0], *[1] * (values.ndim - 1)), values, others)
