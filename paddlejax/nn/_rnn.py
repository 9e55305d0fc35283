"""Recurrent networks."""

import itertools
from collections.abc import Callable
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from flax import nnx
from jax.typing import ArrayLike, DTypeLike

from kernels_pallas._internal import GRU_CELL, LSTM_CELL, Cell
from paddlejax._core.checks import check_choice, check_count, check_number
from paddlejax._core.paths import AXES_TAG
from paddlejax.nn import functional
from paddlejax.nn._layer import Layer
from paddlejax.nn._parameters import Attr, parameter, required_weight, uniform
from paddlejax.nn.functional._rnn import SIMPLE_CELLS, flat_name, weight_shapes


def cell_parameters(
    cell: Cell,
    features: int,
    hidden: int,
    projected: int,
    attrs: tuple[Attr, Attr, Attr, Attr],
    dtype: DTypeLike,
    rngs: nnx.Rngs,
) -> dict[str, nnx.Param]:
    """Those of one layer in one direction. `attrs` are for its two weights and two biases."""
    check_count("proj_size", projected, 0)
    if projected and (cell is not LSTM_CELL or projected >= hidden):
        raise ValueError(
            f"proj_size is for an LSTM, and must be below hidden_size; got {projected}."
        )
    each = *map(required_weight, attrs[:2]), *attrs[2:], attrs[1] if projected else False
    shapes = weight_shapes(cell, features, hidden, projected or hidden)
    return {
        name: parameter(name, attr, uniform(hidden**-0.5), shape, dtype, rngs, **{AXES_TAG: None})
        for (name, shape), attr in zip(shapes.items(), each, strict=False)
        if attr is not False
    }


class _Recurrent(Layer):
    _cell: ClassVar[Cell]
    _function: ClassVar[Callable[..., Any]]

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        direction: str = "forward",
        time_major: bool = False,
        dropout: float = 0.0,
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
        self.input_size, self.hidden_size, self.num_layers = input_size, hidden_size, num_layers
        for size in ("input_size", "hidden_size", "num_layers"):
            check_count(size, getattr(self, size))
        check_choice("direction", direction, ("forward", "bidirect", "bidirectional"))
        check_number("dropout", dropout, 0, 1)
        self.num_directions = 1 if direction == "forward" else 2
        self.time_major, self.dropout, self.proj_size = time_major, dropout, proj_size
        self.rngs = nnx.data(rngs["dropout"].fork() if dropout and num_layers > 1 else None)

        attrs = weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr
        cells = ("cell",) if self.num_directions == 1 else ("cell_fw", "cell_bw")
        aliases = {}
        for layer, (backward, cell) in itertools.product(range(num_layers), enumerate(cells)):
            features = self.num_directions * (proj_size or hidden_size) if layer else input_size
            sizes = features, hidden_size, proj_size
            for key, value in cell_parameters(self._cell, *sizes, attrs, dtype, rngs).items():
                flat = aliases[f"{layer}.{cell}.{key}"] = flat_name(key, layer, backward)
                setattr(self, flat, value)
        self._aliases = tuple(aliases.items())

    def forward(
        self,
        inputs: ArrayLike,
        initial_states: Any = None,
        sequence_length: ArrayLike | None = None,
    ) -> tuple[jax.Array, Any]:
        """Run the network over a batch of sequences.

        Args:
            inputs: `[batch, time, input_size]`, or with `time_major` the first two swapped.
            initial_states: A GRU's `h` or an LSTM's `(h, c)`, each
                `[num_layers * directions, batch, hidden_size]`. Default: zeros.
            sequence_length: `[batch]`. Later inputs are ignored and later outputs are zero.

        Returns:
            The outputs `[batch, time, directions * hidden_size]`, and the final states. With a
            projection, the outputs and `h` have `proj_size` in place of `hidden_size`.
        """
        return self._function(
            inputs,
            {flat: getattr(self, flat)[...] for _, flat in self._aliases},
            initial_states,
            sequence_length,
            time_major=self.time_major,
            dropout=self.dropout,
            training=not self.deterministic,
            key=None if self.deterministic or self.rngs is None else self.rngs(),
        )

    def state_aliases(self) -> dict[str, str]:
        """Paddle stores each parameter twice. This maps its second key to its name here."""
        return dict(self._aliases)


class LSTM(_Recurrent):
    """`functional.lstm`, with its parameters under Paddle's flat names, such as `weight_ih_l0`.

    Args:
        input_size, hidden_size: The widths of the input and of the state.
        num_layers: The number of stacked layers.
        direction: `"forward"`, or for both ways `"bidirect"` or `"bidirectional"`.
        time_major: The inputs and outputs are `[time, batch, ...]`.
        dropout: The rate between layers, in training.
        weight_ih_attr, weight_hh_attr: `ParamAttr`s or initializers. The second serves the
            projection too. Default: uniform within `1 / sqrt(hidden_size)`.
        bias_ih_attr, bias_hh_attr: The same, or False for no such bias.
        proj_size: If not 0, the width that each step's `h` is projected to, below `hidden_size`.
        dtype: That of the parameters.
        rngs: For the initial parameters and dropout.

    >>> import numpy as np
    >>> lstm = LSTM(4, 4, rngs=nnx.Rngs(0))
    >>> outputs, (h, c) = jax.jit(LSTM.__call__)(lstm, np.ones((2, 5, 4)))
    >>> outputs.shape, h.shape
    ((2, 5, 4), (1, 2, 4))
    """

    _cell, _function = LSTM_CELL, staticmethod(functional.lstm)


class GRU(_Recurrent):
    """`functional.gru`, with its parameters under Paddle's flat names, such as `weight_ih_l0`.

    Args:
        input_size, hidden_size: The widths of the input and of the state.
        num_layers, direction, time_major, dropout: As for `LSTM`.
        weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr: Initializers, as for `LSTM`.
        proj_size: It must be 0, since a GRU has no projection.
        dtype: That of the parameters.
        rngs: For the initial parameters and dropout.

    >>> gru = nnx.eval_shape(lambda: GRU(4, 4, rngs=nnx.Rngs(0)))  # Draws no weights.
    >>> gru.weight_ih_l0.shape, gru.state_aliases()["0.cell.weight_ih"]
    ((12, 4), 'weight_ih_l0')
    """

    _cell, _function = GRU_CELL, staticmethod(functional.gru)


class SimpleRNN(_Recurrent):
    """`functional.simple_rnn`, with its parameters under Paddle's flat names.

    Args:
        input_size, hidden_size, num_layers, direction, time_major, dropout: As for `LSTM`.
        activation: `"tanh"` or `"relu"`.
        weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr, dtype, rngs: As for `LSTM`.

    >>> nnx.eval_shape(lambda: SimpleRNN(2, 4, rngs=nnx.Rngs(0))).weight_ih_l0.shape
    (4, 2)
    """

    _cell = SIMPLE_CELLS["tanh"]  # Only its shapes count.

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        direction: str = "forward",
        time_major: bool = False,
        dropout: float = 0.0,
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
        check_choice("activation", activation, SIMPLE_CELLS)
        options = input_size, hidden_size, num_layers, direction, time_major, dropout
        attrs = weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr
        super().__init__(*options, *attrs, dtype=dtype, rngs=rngs)
        self.activation = activation

    def _function(self, *arguments: Any, **options: Any) -> Any:  # type: ignore[override]
        return functional.simple_rnn(*arguments, activation=self.activation, **options)
