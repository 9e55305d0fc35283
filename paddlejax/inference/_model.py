"""A program as a layer."""

import dataclasses
import functools
import os
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax.typing import ArrayLike

from paddlejax import nn
from paddlejax._core.checks import listing
from paddlejax._core.paths import AXES_TAG
from paddlejax.inference import _analysis, _files
from paddlejax.inference._fusion import Fusion, settled
from paddlejax.inference._interpreter import Interpreter
from paddlejax.inference._ops.table import Mode, to_jax
from paddlejax.inference._program import Program, Value, walk


@dataclasses.dataclass(frozen=True, eq=False)
class _Plan:
    """The part of a model that never changes. Its identity is the key of JAX's caches."""

    whole: Program = dataclasses.field(repr=False)
    program: Program = dataclasses.field(repr=False)
    weights: tuple[Value, ...] = dataclasses.field(repr=False)
    constants: Mapping[Value, np.ndarray] = dataclasses.field(repr=False)
    has_dropout: bool


class Model(nn.Layer):
    """What `load` returns. A call takes the program's inputs, and gives an array or a tuple.

    Each weight is an attribute under its name in the program, such as `"conv2d_0.w_0"`, which is
    also its key in state dicts and its path for globs. Running statistics are `nnx.BatchStat`s, and
    what the file marks as not trainable is a buffer. Integer tensors, and weights that the outputs
    do not need, are constants that only `save` sees.

    After `train()`, batch norms use and move their statistics, and dropout is on. For dropout
    alone, follow it with `set_attributes(use_running_average=True)`.

    Args:
        program, weights: What `load` has read. It is the way to make one.
        outputs, rngs: As for `load`.

    >>> model = load("tests/fixtures/classifier")
    >>> isinstance(model, Model)
    True
    >>> model.input_names, [name for name, _ in model.named_parameters()][:1]
    (('picture',), ['batch_norm2d_0.b_0'])
    """

    def __init__(
        self,
        program: Program,
        weights: Mapping[str, np.ndarray],
        *,
        outputs: str | Sequence[str] | None = None,
        rngs: nnx.Rngs | None = None,
    ) -> None:
        names = [outputs] if isinstance(outputs, str) else outputs
        if names is not None and not (names and all(isinstance(name, str) for name in names)):
            raise TypeError(f"outputs must be a name or a list of names, got {outputs!r}.")
        part = _analysis.cut(program, names)
        if refused := _analysis.refusals(part):
            raise ValueError(
                f"The program needs what paddlejax cannot run: {listing(refused, 200)}. To run the"
                " part before, name its values in outputs=."
            )
        read = {*part.outputs, *(value for op in part.ops for value in _analysis.reads(op))}
        held = tuple(
            value
            for value in program.parameters
            if value in read and jnp.issubdtype(weights[value.name].dtype, jnp.floating)
        )
        constants = {value: weights[value.name] for value in {*program.parameters} - {*held}}
        has_dropout = any(
            op.name == "dropout" or op.attributes.get("dropout_prob") for op in walk(part.ops)
        )
        self._plan = _Plan(program, part, held, constants, has_dropout)
        self.deterministic = self.use_running_average = True  # NNX's train() and eval() set these.
        self.rngs = nnx.data(None if rngs is None else rngs["dropout"].fork())

        running = {value for op in walk(part.ops) for value in _analysis.statistics(op)}
        axes = _analysis.sparsity_axes(part.ops)
        for value, array in zip(held, jax.device_put([weights[v.name] for v in held]), strict=True):
            if not value.name or hasattr(self, value.name) or value.name.startswith("_is_"):
                raise ValueError(f"A layer cannot hold a weight that is named {value.name!r}.")
            if value in running:
                setattr(self, value.name, nnx.BatchStat(array))
            elif value.name in program.buffers:
                self.register_buffer(value.name, array)
            else:
                tags: dict[str, Any] = {AXES_TAG: axes.get(value)}
                self.add_parameter(value.name, nnx.Param(array, **tags))

    @property
    def input_names(self) -> tuple[str, ...]:
        """In the order in which a call takes them. They may also be passed by keyword."""
        return tuple(value.name for value in self._plan.program.inputs)

    @property
    def output_names(self) -> tuple[str, ...]:
        """In the order in which a call returns them."""
        return tuple(value.name for value in self._plan.program.outputs)

    def forward(self, /, *inputs: ArrayLike, **named: ArrayLike) -> Any:
        """Run the program, which is compiled once for each shape of its inputs."""
        plan, names = self._plan, self.input_names
        if len(inputs) > len(names) or named.keys() != {*names[len(inputs) :]}:
            given = f"{len(inputs)} input(s)" + "".join(f" and {name}" for name in named)
            raise TypeError(f"The model takes ({listing(names)}), but got {given}.")
        inputs += tuple(named[name] for name in names[len(inputs) :])
        key = None
        if self.training and plan.has_dropout:
            if self.rngs is None:
                raise ValueError(
                    "The program's dropout needs load(..., rngs=nnx.Rngs(0)) to train."
                )
            key = self.rngs()
        arrays = [x if isinstance(x, jax.Array) else _narrowed(x) for x in inputs]
        try:
            outputs, moved = _run(plan, not self.use_running_average, self._weights(), arrays, key)
        except ValueError as error:
            error.add_note(f"The model takes {listing(map(_signature, plan.program.inputs))}.")
            raise
        for name, statistic in moved.items():
            vars(self)[name].set_value(statistic)
        return outputs[0] if len(outputs) == 1 else outputs

    def set_view(
        self, deterministic: bool | None = None, use_running_average: bool | None = None
    ) -> None:
        """The hook of `nnx.view`."""
        super().set_view(deterministic)
        if use_running_average is not None:
            self.use_running_average = use_running_average

    def _weights(self) -> list[jax.Array]:
        held = vars(self)
        return [held[value.name].get_raw_value() for value in self._plan.weights]


def _narrowed(x: Any) -> Any:
    """JAX would wrap an id past 32 bits onto a real one."""
    x = np.asarray(x)
    return to_jax(x) if x.dtype == np.int64 else x


@functools.partial(jax.jit, static_argnums=(0, 1))
def _run(
    plan: _Plan,
    batch_statistics: bool,
    weights: list[jax.Array],
    inputs: list[jax.Array],
    key: jax.Array | None,
) -> tuple[tuple[jax.Array, ...], dict[str, jax.Array]]:
    """The outputs, and the running statistics that have moved."""
    program = plan.program
    values: dict[Value, Any] = {**plan.constants, **dict(zip(plan.weights, weights, strict=True))}
    values |= {value: _checked(value, x) for value, x in zip(program.inputs, inputs, strict=True)}
    interpreter = Interpreter(Mode(batch_statistics, key), apply=Fusion(program).apply)
    interpreter.run_ops(program.ops, values)
    held = zip(plan.weights, weights, strict=True)
    moved = {value.name: values[value] for value, old in held if values[value] is not old}
    return jax.tree.map(to_jax, tuple(values[value] for value in program.outputs)), settled(moved)


def _signature(value: Value) -> str:
    sizes = ", ".join("any" if size is None else str(size) for size in value.shape or ())
    return value.name if value.shape is None else f"{value.name} [{sizes}]"


def _checked(declared: Value, x: jax.Array) -> jax.Array:
    """An input in the type that the program declares, though floats stay as wide as they are.

    As in Paddle, declared sizes do not bind: PaddleOCR's older models run at others.
    """
    dtype = declared.dtype
    if declared.shape is not None and len(declared.shape) != x.ndim:
        raise ValueError(f"The input {declared.name} has the wrong rank, with shape {x.shape}.")
    if dtype is None:
        return x
    for kind in (jnp.floating, jnp.integer, jnp.bool_):
        if jnp.issubdtype(dtype, kind) != jnp.issubdtype(x.dtype, kind):
            raise TypeError(f"The input {declared.name} must hold {dtype}, got {x.dtype}.")
    dtype = jax.dtypes.canonicalize_dtype(dtype)
    return x if x.dtype == jnp.float64 else x.astype(dtype)


def load(
    path: str | os.PathLike[str],
    *,
    outputs: str | Sequence[str] | None = None,
    rngs: nnx.Rngs | None = None,
) -> Model:
    """Open a model that Paddle exported for inference, as a layer in eval mode.

    Args:
        path: The `.json` or `.pdmodel` file, its path without the suffix, or a folder with one
            model. The `.pdiparams` file lies beside it.
        outputs: Names of values to return in place of the program's outputs. Only the ops that they
            need are kept. `"logits"` is what enters the last softmax.
        rngs: Its `dropout` stream is forked. It is needed only to train a program with dropout.

    Returns:
        A `Model`.

    >>> model = load("tests/fixtures/classifier", outputs="logits")
    >>> model(np.zeros((2, 3, 8, 8), np.float32)).shape
    (2, 4)
    """
    return Model(*_files.read(path), outputs=outputs, rngs=rngs)


def save(model: Model, path: str | os.PathLike[str]) -> None:
    """Write the model's whole program, in the format it came in, with its present weights.

    `path` is given as for `load`. Paddle's predictor runs the result.

    >>> import os, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(load("tests/fixtures/classifier"), f"{folder}/tuned")
    ...     sorted(os.listdir(folder))
    ['tuned.json', 'tuned.pdiparams']
    """
    if not isinstance(model, Model):
        raise TypeError(
            f"save takes a model from inference.load, got a {type(model).__name__}. io.save and"
            " io.export_model take others."
        )
    plan = model._plan
    weights = {**plan.constants, **dict(zip(plan.weights, model._weights(), strict=True))}
    _files.write(plan.whole, {value.name: array for value, array in weights.items()}, path)
