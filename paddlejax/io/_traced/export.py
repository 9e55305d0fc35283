"""A model as one file that runs without its class: a StableHLO program beside its weights."""

import collections
import json
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax import nnx

from paddlejax._core.paths import leaves_by_path, with_leaves
from paddlejax.io._array_files import is_safetensors, read_safetensors, write_safetensors
from paddlejax.io._traced import limits, tracing
from paddlejax.nn._internal import STORED

FORMAT_VERSION = 1
_METADATA_KEY = "paddlejax_export"
_PROGRAM = "@program"


def export_model(
    model: nnx.Module,
    path: str | os.PathLike[str],
    *example_inputs: Any,
    shapes: Sequence[Any] | None = None,
    platforms: Sequence[str] = ("cpu", "cuda", "rocm", "tpu"),
) -> None:
    """Write the model's call, in eval mode and for any batch size, with its weights.

    Args:
        model: An NNX module, which is not changed. It returns arrays, alone or in tuples, named
            tuples, lists and dicts.
        path: The file, which is replaced atomically.
        *example_inputs: An array or a `jax.ShapeDtypeStruct` for each positional argument. The
            first one's first axis is the batch, and so is every other first axis of that length.
        shapes: To choose the free axes yourself, a shape for each input in the notation of
            `jax.export.symbolic_shape`, such as `"batch, time"`; None keeps the example's.
        platforms: Where the file will run.

    >>> from tempfile import TemporaryDirectory
    >>> from paddlejax import nn
    >>> with TemporaryDirectory() as folder:
    ...     export_model(nn.ReLU(), f"{folder}/model.export", np.ones((1, 2), "float32"))
    ...     relu = load_exported(f"{folder}/model.export")
    >>> relu(np.array([[-1, 2], [3, -4]], "float32")).tolist()
    [[0.0, 2.0], [3.0, 0.0]]
    """
    graph, state = nnx.split(tracing.inference_copy(model))
    stored, others = nnx.split_state(state, STORED, ...)
    weights = leaves_by_path(stored)
    layouts = []

    def call(arrays: list[jax.Array], *inputs: Any) -> list[jax.Array]:
        state = with_leaves(stored, dict(zip(weights, arrays, strict=True)))
        leaves: list[jax.Array] = []
        layouts.append(_layout(nnx.merge(graph, state, others, copy=True)(*inputs), leaves))
        return leaves

    inputs = _symbolic(tracing.specs(example_inputs), shapes)
    arrays = {key: np.asarray(weight) for key, weight in weights.items()}
    with jax.set_mesh(None):  # Or the program would need as many devices as the caller's mesh.
        jitted = jax.jit(call)
        if bounds := limits.constraints(jitted.trace([*arrays.values()], *inputs).jaxpr.jaxpr):
            inputs = _symbolic(tracing.specs(example_inputs), shapes, sorted(bounds))
        program = jax.export.export(jitted, platforms=platforms)([*arrays.values()], *inputs)
    description = {"format_version": FORMAT_VERSION, "weights": [*arrays], "outputs": layouts[-1]}
    description |= {"limits": sorted(bounds)} if bounds else {}
    arrays[_PROGRAM] = np.frombuffer(program.serialize(), np.uint8)
    write_safetensors(Path(path), arrays, {_METADATA_KEY: json.dumps(description)})


def load_exported(path: str | os.PathLike[str]) -> Callable[..., Any]:
    """The function that `export_model` wrote. It compiles once for each batch size.

    The file holds a program, which this runs: open only those that you trust.

    >>> from tempfile import TemporaryDirectory
    >>> from paddlejax import nn
    >>> with TemporaryDirectory() as folder:
    ...     export_model(nn.Flatten(), f"{folder}/model.export", np.ones((1, 2, 3), "float32"))
    ...     load_exported(f"{folder}/model.export")(np.ones((5, 2, 3), "float32")).shape
    (5, 6)
    """
    path = Path(path)
    foreign = ValueError(f"{path} was not written by export_model. io.load opens Paddle's files.")
    if not is_safetensors(path):
        raise foreign
    arrays, metadata = read_safetensors(path)
    if _METADATA_KEY not in metadata:
        raise foreign
    try:
        description = json.loads(metadata[_METADATA_KEY])
        if (version := description["format_version"]) <= FORMAT_VERSION:
            program = jax.export.deserialize(bytearray(arrays[_PROGRAM]))
            weights = [jax.device_put(arrays.pop(key)) for key in description["weights"]]
            rebuild = _builder(description["outputs"])
    except Exception as error:  # flatbuffers checks nothing, and fails in many ways.
        raise ValueError(f"{path} is damaged, or needs a newer JAX: {error!r}") from error
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{path} has format version {version}, and this release reads up to {FORMAT_VERSION}."
            " Upgrade paddlejax."
        )
    if any(jax.dtypes.canonicalize_dtype(x.dtype) != x.dtype for x in program.in_avals):
        raise ValueError(f"{path} takes or holds 64-bit arrays, so it needs jax_enable_x64.")
    compiled = jax.jit(program.call)
    wanted = _signature(program.in_avals[len(weights) :])
    wanted += "".join(f" with {limit}" for limit in description.get("limits", ()))

    def exported_model(*inputs: Any) -> Any:
        try:
            return rebuild(compiled(weights, *inputs))
        except ValueError as error:
            given = _signature(tracing.specs(inputs))
            raise ValueError(f"{path} takes {wanted}, and failed on {given}: {error}") from error

    return exported_model


def _signature(inputs: Any) -> str:
    return ", ".join(f"{x.dtype}[{', '.join(map(str, x.shape))}]" for x in jax.tree.leaves(inputs))


def _symbolic(
    inputs: tuple[Any, ...], shapes: Sequence[Any] | None, constraints: Sequence[str] = ()
) -> Any:
    if shapes is None:
        batch = next((x.shape[:1] for x in jax.tree.leaves(inputs) if x.shape), None)
        shapes = jax.tree.map(lambda x: "batch, ..." if x.shape[:1] == batch else "...", inputs)
    elif isinstance(shapes, str) or len(shapes) != len(inputs):
        raise ValueError(f"shapes must list a shape for each of the {len(inputs)} inputs.")
    return jax.export.symbolic_args_specs(inputs, tuple(shapes), constraints=constraints)


def _layout(output: Any, leaves: list[jax.Array]) -> Any:
    """The containers as JSON, with each array replaced by its position in `leaves`."""
    if output is None:
        return None
    if isinstance(output, jax.Array | np.ndarray | np.generic | int | float):
        leaves.append(jax.numpy.asarray(output))
        return len(leaves) - 1
    if isinstance(output, dict) and all(isinstance(key, str) for key in output):
        return {"type": "dict", "keys": [*output], "items": _layout([*output.values()], leaves)}
    if isinstance(output, tuple):
        keys = getattr(output, "_fields", None)
        return {"type": "tuple", "keys": keys, "items": _layout(list(output), leaves)}
    if isinstance(output, list):
        return [_layout(item, leaves) for item in output]
    raise TypeError(
        f"The model returns a {type(output).__name__}, which another process could not rebuild."
        " Return arrays, alone or in tuples, lists and dicts with text keys."
    )


def _builder(layout: Any) -> Callable[[Sequence[jax.Array]], Any]:
    """The inverse of `_layout`, as a function of the leaves."""
    if layout is None:
        return lambda leaves: None
    if isinstance(layout, int):
        return lambda leaves: leaves[layout]
    if isinstance(layout, list):
        builders = [_builder(item) for item in layout]
        return lambda leaves: [build(leaves) for build in builders]
    keys, items = layout["keys"], _builder(layout["items"])
    if layout["type"] == "dict":
        return lambda leaves: dict(zip(keys, items(leaves), strict=True))
    make = tuple if keys is None else collections.namedtuple("Output", keys)._make  # type: ignore[attr-defined]
    return lambda leaves: make(items(leaves))
