"""Recurrent networks."""

import itertools
from collections.abc import Callable
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from flax import nnx
from jax.typing import ArrayLike, DTypeLike

from paddlejax._core.checks import check_choice, check_count, check_number
from paddlejax._core.paths import AXES_TAG
from paddlejax.nn import functional
from paddlejax.nn._parameters import Attr, parameter, required_weight, uniform
from paddlejax.nn.functional._recurrence import GRU_CELL, LSTM_CELL, Cell
from paddlejax.nn.functional._rnn import flat_name, weight_shapes


class _Recurrent(nnx.Module):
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
        *,
        dtype: DTypeLike = jnp.float32,
        rngs: nnx.Rngs,
    ) -> None:
        self.input_size, self.hidden_size, self.num_layers = input_size, hidden_size, num_layers
        for name in ("input_size", "hidden_size", "num_layers"):
            check_count(name, getattr(self, name))
        check_choice("direction", direction, ("forward", "bidirect", "bidirectional"))
        check_number("dropout", dropout, 0, 1)
        check_count("proj_size", proj_size, 0)
        if proj_size and (self._cell is not LSTM_CELL or proj_size >= hidden_size):
            raise ValueError(
                f"proj_size is for an LSTM, and must be below hidden_size; got {proj_size}."
            )
        self.num_directions = 1 if direction == "forward" else 2
        self.time_major, self.dropout, self.proj_size = time_major, dropout, proj_size
        self.deterministic = False  # The name that NNX's train() and eval() set.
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

    def __call__(
        self,
        inputs: ArrayLike,
        initial_states: Any = None,
        sequence_length: ArrayLike | None = None,
    ) -> tuple[jax.Array, Any]:
        """The outputs and the final states."""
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

    def set_view(self, deterministic: bool | None = None) -> None:
        """The hook of `nnx.view`."""
        if deterministic is not None:
            self.deterministic = deterministic


class LSTM(_Recurrent):
    """`functional.lstm`, with parameters that start uniform within `1 / sqrt(hidden_size)`.

    `direction` is `"forward"`, or `"bidirect"` or `"bidirectional"`. `dropout` acts between
    layers. `proj_size`, if not 0, is the width to which each step's output is projected.

    >>> outputs, (h, c) = LSTM(4, 4, rngs=nnx.Rngs(0))(jnp.ones((2, 5, 4)))
    >>> outputs.shape, h.shape
    ((2, 5, 4), (1, 2, 4))
    """

    _cell, _function = LSTM_CELL, staticmethod(functional.lstm)


class GRU(_Recurrent):
    """`functional.gru`. The arguments are those of `LSTM`, but there is no projection.

    >>> GRU(4, 4, rngs=nnx.Rngs(0)).state_aliases()["0.cell.weight_ih"]
    'weight_ih_l0'
    """

    _cell, _function = GRU_CELL, staticmethod(functional.gru)
