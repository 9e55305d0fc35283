"""Recurrent cells: one step of a network."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx
from jax.typing import ArrayLike, DTypeLike

from kernels_pallas._internal import GRU_CELL, LSTM_CELL, Cell, Weights
from paddlejax._core.checks import check_choice, check_count, is_integer
from paddlejax.nn import functional, initializer
from paddlejax.nn._layer import Layer
from paddlejax.nn._parameters import Attr, ParamAttr
from paddlejax.nn._rnn import cell_parameters
from paddlejax.nn.functional._rnn import SIMPLE_CELLS, flat_name


class RNNCellBase(Layer):
    """The base of cells. `forward(inputs, states)` returns the step's outputs and the new states.

    A subclass also gives `state_shape`: one example's, or a tuple of those of several states.

    >>> class Total(RNNCellBase):
    ...     state_shape = (2,)
    ...     def forward(self, inputs, states):
    ...         return states + inputs, states + inputs
    >>> Total().get_initial_states(jnp.ones((3, 2))).shape
    (3, 2)
    """

    state_shape: Any
    state_dtype: Any = None

    def get_initial_states(
        self,
        batch_ref: Any,
        shape: Any = None,
        dtype: DTypeLike | None = None,
        init_value: float = 0.0,
        batch_dim_idx: int = 0,
    ) -> Any:
        """Constant states for a batch.

        Args:
            batch_ref: An array, or several, of which the first gives the batch's size.
            shape: Default: `state_shape`. A leading -1 stands for the batch.
            dtype: Default: `state_dtype`, or else float32.
            init_value: Their value.
            batch_dim_idx: The axis of `batch_ref` that is the batch.

        Returns:
            An array for each shape, with the batch as its first axis.
        """
        batch = jnp.shape(jax.tree.leaves(batch_ref)[0])[batch_dim_idx]
        dtype = dtype or self.state_dtype or jnp.float32

        def filled(sizes: Any) -> jax.Array:
            return jnp.full((batch, *(sizes[1:] if sizes[0] == -1 else sizes)), init_value, dtype)

        def is_shape(node: Any) -> bool:
            return isinstance(node, list | tuple) and all(map(is_integer, node))

        return jax.tree.map(filled, self.state_shape if shape is None else shape, is_leaf=is_shape)


class BuiltinCell(RNNCellBase):
    """A step is a sequence of one for the network's function."""

    _function: Callable[..., Any]

    def __init__(
        self,
        cell: Cell,
        sizes: tuple[int, int, int],
        attrs: tuple[Attr, Attr, Attr, Attr],
        dtype: DTypeLike,
        rngs: nnx.Rngs,
    ) -> None:
        self.input_size, self.hidden_size, self.proj_size = sizes
        check_count("input_size", self.input_size)
        check_count("hidden_size", self.hidden_size)
        widths = (self.proj_size or self.hidden_size,), (self.hidden_size,)
        self.state_shape = widths if cell is LSTM_CELL else widths[0]
        # Paddle keeps the key of a bias that is switched off.
        zeros = ParamAttr(initializer=initializer.Constant(), trainable=False)
        bias_ih, bias_hh = (zeros if attr is False else attr for attr in attrs[2:])
        made = cell_parameters(cell, *sizes, (*attrs[:2], bias_ih, bias_hh), dtype, rngs)
        for name in Weights._fields:
            setattr(self, name, made.get(name))

    def forward(self, inputs: ArrayLike, states: Any = None) -> tuple[jax.Array, Any]:
        """From `[batch, input_size]` and the states, by default zeros, to `h` and new states."""
        x = jnp.asarray(inputs)
        if x.ndim != 2:
            raise ValueError(f"A cell's inputs must be [batch, features], got shape {x.shape}.")
        outputs, states = self._over_time(x[None], states)
        return outputs[0], states

    def _over_time(self, x: jax.Array, states: Any, **options: Any) -> tuple[jax.Array, Any]:
        held = {name: getattr(self, name) for name in Weights._fields}
        weights = {flat_name(name, 0, 0): one[...] for name, one in held.items() if one is not None}
        stacked = jax.tree.map(lambda state: jnp.asarray(state)[None], states)
        outputs, stacked = self._function(x, weights, stacked, time_major=True, **options)
        return outputs, jax.tree.map(lambda state: state[0], stacked)


class SimpleRNNCell(BuiltinCell):
    """One step of `SimpleRNN`, with the keys `weight_ih`, `weight_hh`, `bias_ih` and `bias_hh`.

    Args:
        input_size, hidden_size, activation: As for `SimpleRNN`.
        weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr, dtype, rngs: As there.

    >>> nnx.eval_shape(lambda: SimpleRNNCell(2, 4, rngs=nnx.Rngs(0))).state_shape
    (4,)
    """

    _function = staticmethod(functional.simple_rnn)

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        activation: str = "tanh",
        weight_ih_attr: Attr = None,
        weight_hh_attr: Attr = None,
        bias_ih_attr: Attr = None,
        bias_hh_attr: Attr = None,
        name: str | None = None,
        *,
        dtype: DTypeLike = jnp.float32,
        rngs: nnx.Rngs,
    ) -> None:
        attrs = weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr
        check_choice("activation", activation, SIMPLE_CELLS)
        super().__init__(SIMPLE_CELLS[activation], (input_size, hidden_size, 0), attrs, dtype, rngs)
        self.activation = activation

    def _over_time(self, x: jax.Array, states: Any, **options: Any) -> tuple[jax.Array, Any]:
        return super()._over_time(x, states, activation=self.activation)


class LSTMCell(BuiltinCell):
    """One step of `LSTM`, with the keys of `SimpleRNNCell`. Its states are `(h, c)`.

    Args:
        input_size, hidden_size, proj_size: As for `LSTM`. A projection has the key `weight_ho`.
        weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr, dtype, rngs: As there.

    >>> nnx.eval_shape(lambda: LSTMCell(2, 4, proj_size=3, rngs=nnx.Rngs(0))).state_shape
    ((3,), (4,))
    """

    _function = staticmethod(functional.lstm)

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        weight_ih_attr: Attr = None,
        weight_hh_attr: Attr = None,
        bias_ih_attr: Attr = None,
        bias_hh_attr: Attr = None,
        proj_size: int = 0,
        name: str | None = None,
        *,
        dtype: DTypeLike = jnp.float32,
        rngs: nnx.Rngs,
    ) -> None:
        attrs = weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr
        super().__init__(LSTM_CELL, (input_size, hidden_size, proj_size), attrs, dtype, rngs)


class GRUCell(BuiltinCell):
    """One step of `GRU`, with the keys of `SimpleRNNCell`.

    Args:
        input_size, hidden_size: As for `GRU`.
        weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr, dtype, rngs: As there.

    >>> nnx.eval_shape(lambda: GRUCell(2, 4, rngs=nnx.Rngs(0))).weight_ih.shape
    (12, 2)
    """

    _function = staticmethod(functional.gru)

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        weight_ih_attr: Attr = None,
        weight_hh_attr: Attr = None,
        bias_ih_attr: Attr = None,
        bias_hh_attr: Attr = None,
        name: str | None = None,
        *,
        dtype: DTypeLike = jnp.float32,
        rngs: nnx.Rngs,
    ) -> None:
        attrs = weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr
        super().__init__(GRU_CELL, (input_size, hidden_size, 0), attrs, dtype, rngs)
