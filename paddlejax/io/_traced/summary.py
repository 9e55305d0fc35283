"""A table of a model's layers."""

import functools
import math
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
from flax import nnx

from paddlejax._core.tables import table
from paddlejax.io._traced import tracing
from paddlejax.io._traced.flops import flops_by_scope
from paddlejax.nn._internal import STORED

_SCOPE = "summarised_layer_"


class Layer(NamedTuple):
    """One row. The shape is that of the last call, and None for a layer that was never called."""

    name: str
    type: str
    output_shape: Any
    params: int
    flops: int


@dataclass(frozen=True, repr=False)
class Summary:
    """The rows, in the order of their calls, and the totals. It prints as a table."""

    layers: tuple[Layer, ...]
    total_params: int
    trainable_params: int
    flops: int

    def __repr__(self) -> str:
        rows = [("layer", "type", "output shape", "parameters", "FLOPs")]
        for name, kind, shape, params, flops in self.layers:
            shown = "-" if shape is None else str(shape)
            rows.append((name or "(model)", kind, shown, f"{params:,}", f"{flops:,}"))
        rows.append(("total", "", "", f"{self.total_params:,}", f"{self.flops:,}"))
        rows.append(("trainable", "", "", f"{self.trainable_params:,}", ""))
        return "\n".join(table(rows, right=(3, 4)))


def summary(model: nnx.Module, *example_inputs: Any) -> Summary:
    """Each layer's output shape, parameters and FLOPs in eval mode. Nothing is computed.

    FLOPs are two for each multiply-add of a matmul or convolution, for the whole example batch. As
    in Paddle, parameters include batch norm's statistics. A row leaves out its sublayers' figures,
    so each column adds up to its total.

    Args:
        model: An NNX module, which is not changed. Its arrays may be abstract.
        *example_inputs: An array or a `jax.ShapeDtypeStruct` for each positional argument.

    Returns:
        An object that prints as a table, with `layers`, `total_params`, `trainable_params` and
        `flops`.

    >>> from paddlejax import nn
    >>> model = nnx.eval_shape(lambda: nn.Sequential(nn.Linear(8, 4, rngs=nnx.Rngs(0)), nn.ReLU()))
    >>> summary(model, jax.ShapeDtypeStruct((2, 8), "float32"))
    layer      type    output shape  parameters  FLOPs
    0          Linear  (2, 4)                36    128
    1          ReLU    (2, 4)                 0      0
    total                                    36    128
    trainable                                36
    """
    copy = tracing.inference_copy(model)
    modules = dict(nnx.iter_modules(copy))
    paths, types = list(modules), [type(module).__name__ for module in modules.values()]
    shapes: dict[int, Any] = {}
    for number, module in enumerate(modules.values()):
        if callable(module):
            _watch(module, functools.partial(_recorded_call, number, shapes))
    graph, state = nnx.split(copy)
    trace = jax.make_jaxpr(lambda state, inputs: _run(graph, state, inputs))
    program = trace(state, tracing.specs(example_inputs))

    flops: Counter[int] = Counter()
    for scope, count in flops_by_scope(program.jaxpr).items():
        if count:
            flops[int(re.findall(rf"{_SCOPE}(\d+)", scope)[-1])] += count
    params: Counter[int] = Counter()
    for path, size in _sizes(model, STORED).items():
        owner = next(path[:n] for n in reversed(range(len(path))) if path[:n] in modules)
        params[paths.index(owner)] += size
    parents = {path[:n] for path in paths for n in range(len(path))}
    layers = tuple(
        Layer(".".join(map(str, paths[i])), types[i], shapes.get(i), params[i], flops[i])
        for i in dict.fromkeys([*shapes, *range(len(paths))])
        if params[i] or flops[i] or (i in shapes and paths[i] not in parents)
    )
    trained = _sizes(model, nnx.All(nnx.Param, _is_trainable))
    return Summary(layers, params.total(), sum(trained.values()), flops.total())


def _is_trainable(path: Any, variable: Any) -> bool:
    return bool(variable.get_metadata().get("trainable", True))


def _sizes(model: nnx.Module, kind: Any) -> dict[tuple[Any, ...], int]:
    return {
        path: sum(math.prod(leaf.shape) for leaf in jax.tree.leaves(variable))
        for path, variable in nnx.to_flat_state(nnx.state(model, kind))
    }


def _run(graph: Any, state: Any, inputs: tuple[Any, ...]) -> None:
    nnx.merge(graph, state, copy=True)(*inputs)


def _recorded_call(number: int, shapes: dict[int, Any], call: Callable[[], Any]) -> Any:
    with jax.named_scope(f"{_SCOPE}{number}"):
        output = call()
    shapes[number] = jax.tree.map(lambda leaf: getattr(leaf, "shape", ()), output)
    return output


def _watch(module: Any, watcher: Callable[[Callable[[], Any]], Any]) -> None:
    """Python looks `__call__` up on the class, so the copy's layers get subclasses of theirs."""
    module.summary_watcher = watcher
    object.__setattr__(module, "__class__", _watched(module.__class__))


@functools.cache
def _watched(kind: Any) -> type:
    def call(self: Any, *args: Any, **kwargs: Any) -> Any:
        return self.summary_watcher(lambda: kind.__call__(self, *args, **kwargs))

    is_pytree = jax.tree_util.is_tree_node(kind)
    return type(kind)(kind.__name__, (kind,), {"__call__": call}, pytree=is_pytree)
