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
from paddlejax.nn.functional._rnn import flat_name, weight_shapes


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
        check_count("proj_size", proj_size, 0)
        if proj_size and (self._cell is not LSTM_CELL or proj_size >= hidden_size):
            raise ValueError(
                f"proj_size is for an LSTM, and must be below hidden_size; got {proj_size}."
            )
        self.num_directions = 1 if direction == "forward" else 2
        self.time_major, self.dropout, self.proj_size = time_major, dropout, proj_size
        self.rngs = nnx.data(rngs["dropout"].fork() if dropout and num_layers > 1 else None)

        attrs = {
            "weight_ih": required_weight(weight_ih_attr),
            "weight_hh": required_weight(weight_hh_attr),
            "bias_ih": bias_ih_attr,
            "bias_hh": bias_hh_attr,
            "weight_ho": weight_hh_attr if proj_size else False,
        }
        width, default = proj_size or hidden_size, uniform(hidden_size**-0.5)
        cells = ("cell",) if self.num_directions == 1 else ("cell_fw", "cell_bw")
        aliases = {}
        for layer, (backward, cell) in itertools.product(range(num_layers), enumerate(cells)):
            features = self.num_directions * width if layer else input_size
            for name, shape in weight_shapes(self._cell, features, hidden_size, width).items():
                if attrs[name] is not False:
                    flat = aliases[f"{layer}.{cell}.{name}"] = flat_name(name, layer, backward)
                    tag = {AXES_TAG: None}
                    value = parameter(name, attrs[name], default, shape, dtype, rngs, **tag)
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
