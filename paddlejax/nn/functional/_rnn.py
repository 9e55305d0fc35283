"""Stacked and bidirectional recurrent networks."""

import itertools
from collections.abc import Mapping, Sequence

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from kernels_pallas._internal import GRU_CELL, LSTM_CELL, Cell, State, Weights, recur
from paddlejax._core.checks import (
    as_floating,
    check_choice,
    check_number,
    check_shape,
    concrete,
    listing,
)
from paddlejax.nn.functional import _dropout

SIMPLE_CELLS = {
    "tanh": Cell(1, 1, lambda _, from_input, from_output: (jnp.tanh(from_input + from_output),)),
    "relu": Cell(1, 1, lambda _, from_input, from_output: (jax.nn.relu(from_input + from_output),)),
}


def lstm(
    inputs: ArrayLike,
    weights: Mapping[str, ArrayLike],
    initial_states: Sequence[ArrayLike] | None = None,
    sequence_length: ArrayLike | None = None,
    *,
    time_major: bool = False,
    dropout: ArrayLike = 0.0,
    training: bool = True,
    key: jax.Array | None = None,
) -> tuple[jax.Array, tuple[jax.Array, jax.Array]]:
    """Long short-term memory, stacked and bidirectional if the weights are. Each step is

        i, f, g, o = split(weight_ih @ x + bias_ih + weight_hh @ h + bias_hh, 4)
        c = sigmoid(f) * c + sigmoid(i) * tanh(g)
        h = sigmoid(o) * tanh(c)

    and then, with a projection, `h = h @ weight_ho`. Hochreiter and Schmidhuber (1997), "Long
    Short-Term Memory", with the forget gate of Gers, Schmidhuber and Cummins (2000), "Learning to
    Forget". The projection is from Sak, Senior and Beaufays (2014), "Long Short-Term Memory Based
    Recurrent Neural Network Architectures for Large Vocabulary Speech Recognition".

    Args:
        inputs: `[batch, time, features]`.
        weights: Arrays by Paddle's flat names, which also tell the layers and directions. Layer 0
            has `weight_ih_l0 [4 * hidden, features]` and `weight_hh_l0 [4 * hidden, hidden]`, and
            may have `bias_ih_l0`, `bias_hh_l0` and a projection `weight_ho_l0 [hidden, width]`.
            The backward direction's names end in `_reverse`.
        initial_states: `(h, c)`, each `[layers * directions, batch, hidden]`. Default: zeros.
        sequence_length: `[batch]`. Later inputs are ignored and later outputs are zero. A length
            outside `[0, time]` gives NaN for its sequence.
        time_major: The inputs and outputs are `[time, batch, ...]`.
        dropout, training, key: Dropout between layers, as for `dropout`.

    Returns:
        The last layer's outputs `[batch, time, directions * hidden]`, and the final `(h, c)`. With
        a projection, `width` takes the place of `hidden` in the outputs, `h` and `weight_hh`'s
        columns.

    >>> import numpy as np
    >>> weights = {"weight_ih_l0": np.ones((8, 3)), "weight_hh_l0": np.ones((8, 2))}
    >>> outputs, (h, c) = jax.jit(lstm)(np.ones((4, 5, 3)), weights)
    >>> outputs.shape, h.shape
    ((4, 5, 2), (1, 4, 2))
    """
    if initial_states is not None and len(initial_states) != 2:
        raise ValueError("An LSTM's initial_states must be a pair (h, c).")
    rate = dropout if training else 0.0
    outputs, (h, c) = _network(
        LSTM_CELL, inputs, weights, initial_states, sequence_length, time_major, rate, key
    )
    return outputs, (h, c)


def gru(
    inputs: ArrayLike,
    weights: Mapping[str, ArrayLike],
    initial_states: ArrayLike | None = None,
    sequence_length: ArrayLike | None = None,
    *,
    time_major: bool = False,
    dropout: ArrayLike = 0.0,
    training: bool = True,
    key: jax.Array | None = None,
) -> tuple[jax.Array, jax.Array]:
    """Gated recurrent units, stacked and bidirectional if the weights are. Each step is

        x_r, x_z, x_c = split(weight_ih @ x + bias_ih, 3)
        h_r, h_z, h_c = split(weight_hh @ h + bias_hh, 3)
        r, z = sigmoid(x_r + h_r), sigmoid(x_z + h_z)
        h = z * h + (1 - z) * tanh(x_c + r * h_c)

    Cho et al. (2014), "Learning Phrase Representations using RNN Encoder-Decoder for Statistical
    Machine Translation". As in cuDNN and torch, the reset gate `r` acts after the matmul.

    Args:
        inputs: `[batch, time, features]`.
        weights: Named as for `lstm`, with `3 * hidden` rows and no projection.
        initial_states: `h`, `[layers * directions, batch, hidden]`. Default: zeros.
        sequence_length: `[batch]`, as for `lstm`.
        time_major: The inputs and outputs are `[time, batch, ...]`.
        dropout, training, key: Dropout between layers, as for `dropout`.

    Returns:
        The last layer's outputs `[batch, time, directions * hidden]`, and the final `h`.

    >>> import numpy as np
    >>> weights = {"weight_ih_l0": np.ones((3, 1)), "weight_hh_l0": np.ones((3, 1))}
    >>> outputs, h = jax.jit(gru)(np.ones((1, 3, 1)), weights, sequence_length=np.array([2]))
    >>> (np.array(outputs).ravel() > 0).tolist()
    [True, True, False]
    """
    given = None if initial_states is None else (initial_states,)
    rate = dropout if training else 0.0
    outputs, (h,) = _network(
        GRU_CELL, inputs, weights, given, sequence_length, time_major, rate, key
    )
    return outputs, h


def simple_rnn(
    inputs: ArrayLike,
    weights: Mapping[str, ArrayLike],
    initial_states: ArrayLike | None = None,
    sequence_length: ArrayLike | None = None,
    *,
    activation: str = "tanh",
    time_major: bool = False,
    dropout: ArrayLike = 0.0,
    training: bool = True,
    key: jax.Array | None = None,
) -> tuple[jax.Array, jax.Array]:
    """An Elman network, stacked and bidirectional if the weights are. Each step is

        h = activation(weight_ih @ x + bias_ih + weight_hh @ h + bias_hh)

    Elman (1990), "Finding Structure in Time".

    Args:
        inputs, initial_states, sequence_length, time_major, dropout, training, key: As for `gru`.
        weights: Named as for `lstm`, with `hidden` rows and no projection.
        activation: `"tanh"` or `"relu"`.

    Returns:
        The last layer's outputs `[batch, time, directions * hidden]`, and the final `h`.

    >>> weights = {"weight_ih_l0": jnp.ones((1, 1)), "weight_hh_l0": jnp.ones((1, 1))}
    >>> simple_rnn(jnp.ones((1, 3, 1)), weights, activation="relu")[0].ravel().tolist()
    [1.0, 2.0, 3.0]
    """
    check_choice("activation", activation, SIMPLE_CELLS)
    given = None if initial_states is None else (initial_states,)
    options = sequence_length, time_major, dropout if training else 0.0, key
    outputs, (h,) = _network(SIMPLE_CELLS[activation], inputs, weights, given, *options)
    return outputs, h


def flat_name(name: str, layer: int, direction: int) -> str:
    return f"{name}_l{layer}{'_reverse' * direction}"


def weight_shapes(cell: Cell, features: int, hidden: int, width: int) -> dict[str, tuple[int, ...]]:
    """Of one layer in one direction. `width` is that of its output."""
    rows = cell.gates * hidden
    shapes = [(rows, features), (rows, width), (rows,), (rows,), (hidden, width)]
    return dict(zip(Weights._fields, shapes[: 5 if cell is LSTM_CELL else 4], strict=False))


def _network(
    cell: Cell,
    inputs: ArrayLike,
    weights: Mapping[str, ArrayLike],
    initial_states: Sequence[ArrayLike] | None,
    sequence_length: ArrayLike | None,
    time_major: bool,
    dropout: ArrayLike,
    key: jax.Array | None,
) -> tuple[jax.Array, State]:
    x = as_floating(inputs)
    if x.ndim != 3:
        axes = "time, batch" if time_major else "batch, time"
        raise ValueError(f"inputs must be [{axes}, features], got shape {x.shape}.")
    x = x if time_major else x.swapaxes(0, 1)
    layers = _layers(cell, weights, x.shape[-1])
    dtype = jnp.result_type(x, *jax.tree.leaves(layers))
    layers = jax.tree.map(lambda array: array.astype(dtype), layers)
    starts = iter(_initial_states(cell, layers, initial_states, x.shape[1]))
    real, valid = length_masks(sequence_length, *x.shape[:2])
    drops = concrete(check_number("dropout", dropout, 0, 1)) != 0

    x = x if real is None else jnp.where(real, x, 0)  # Or a NaN there would reach the gradients.
    ends = []
    for depth, layer in enumerate(layers):
        if depth and drops:
            layer_key = None if key is None else jax.random.fold_in(key, depth)
            x = _dropout.dropout(x, dropout, key=layer_key)
        passes = [recur(cell, i == 1, x, one, next(starts), real) for i, one in enumerate(layer)]
        x = jnp.concatenate([outputs for outputs, _ in passes], -1)
        ends += [end for _, end in passes]

    def finished(array: jax.Array) -> jax.Array:
        return (array if valid is None else jnp.where(valid, array, jnp.nan)).astype(dtype)

    x = finished(x if real is None else jnp.where(real, x, 0))
    states = tuple(finished(jnp.stack(parts)) for parts in zip(*ends, strict=True))
    return (x if time_major else x.swapaxes(0, 1)), states


def _layers(cell: Cell, weights: Mapping[str, ArrayLike], features: int) -> list[list[Weights]]:
    """The weights by layer and direction, with every name and shape checked."""
    left = dict(weights)
    first = jnp.shape(left.get("weight_hh_l0", 0))
    if len(first) != 2:
        raise ValueError(f"weights must hold the matrix weight_hh_l0, but hold: {listing(left)}.")
    hidden = first[0] // cell.gates
    required = {"weight_ih", "weight_hh"} | ({"weight_ho"} if "weight_ho_l0" in left else set())
    width = first[1] if "weight_ho" in required else hidden
    directions = 2 if "weight_ih_l0_reverse" in left else 1

    def take(depth: int, direction: int, inputs: int) -> Weights:
        arrays = {}
        for name, shape in weight_shapes(cell, inputs, hidden, width).items():
            flat = flat_name(name, depth, direction)
            if flat not in left and name in required:
                raise ValueError(f"weights lack {flat}.")
            if flat in left and (name in required or name.startswith("bias")):
                arrays[name] = check_shape(f"{flat}, for {inputs} features,", left.pop(flat), shape)
        return Weights(**arrays)

    layers = []
    for depth in itertools.count():
        inputs = directions * width if depth else features
        layers.append([take(depth, direction, inputs) for direction in range(directions)])
        if flat_name("weight_ih", depth + 1, 0) not in left:
            break
    if unknown := [name for name in left if ".cell" not in name]:  # Paddle's second copies.
        raise ValueError(f"weights hold names that belong to no layer: {listing(unknown)}.")
    return layers


def _initial_states(
    cell: Cell, layers: list[list[Weights]], given: Sequence[ArrayLike] | None, batch: int
) -> list[State]:
    """One for each pass, in the order of layers and then directions."""
    passes, (rows, width) = len(layers) * len(layers[0]), layers[0][0].weight_hh.shape
    shapes = [(passes, batch, width), (passes, batch, rows // cell.gates)][: cell.states]
    parts = [
        jnp.zeros(shape) if given is None else check_shape("An initial state", given[i], shape)
        for i, shape in enumerate(shapes)
    ]
    return [tuple(part[i] for part in parts) for i in range(passes)]


def length_masks(
    sequence_length: ArrayLike | None, time: int, batch: int
) -> tuple[jax.Array | None, jax.Array | None]:
    """Which steps are real, `[time, batch, 1]`, and which lengths are possible, `[batch, 1]`."""
    if sequence_length is None:
        return None, None
    lengths = check_shape("sequence_length", sequence_length, (batch,))
    if not jnp.issubdtype(lengths.dtype, jnp.integer):
        raise TypeError(f"sequence_length must hold integers, got {lengths.dtype}.")
    lengths = lengths.astype(int)[:, None]
    return jnp.arange(time)[:, None, None] < lengths, (lengths >= 0) & (lengths <= time)
