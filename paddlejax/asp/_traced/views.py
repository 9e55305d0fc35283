"""A weight on its way to a matmul: rearranged, cut, cast or scaled, but not otherwise changed."""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

_UNCHANGED = {
    *("convert_element_type", "copy", "device_put", "name", "reduce_precision"),
    *("reshard", "sharding_constraint", "stop_gradient"),
}


class View(NamedTuple):
    """The array whose entry `[i, j, ...]` is `scale * leaf.flat[base + steps[0][i] + ...]`."""

    path: str
    base: int
    steps: tuple[np.ndarray, ...]  # Each starts at 0.
    scale: Any = 1

    @classmethod
    def of(cls, path: str, shape: Sequence[int]) -> Self:
        strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
        return cls(path, 0, tuple(np.arange(n) * s for n, s in zip(shape, strides, strict=True)))

    def offsets(self, axes: Sequence[int]) -> np.ndarray:
        """From `base`, of the entries along these axes, flattened."""
        return functools.reduce(
            np.add.outer, (self.steps[a] for a in axes), np.zeros(1, int)
        ).ravel()

    def cut(self, ranges: Sequence[slice]) -> Self:
        parts = [steps[part] for steps, part in zip(self.steps, ranges, strict=True)]
        base = self.base + sum(int(steps[0]) for steps in parts)
        return self._replace(base=base, steps=tuple(steps - steps[0] for steps in parts))

    def member(self, index: int) -> Self:
        """`self[index]`"""
        return self._replace(base=self.base + int(self.steps[0][index]), steps=self.steps[1:])

    def reshaped(self, shape: Sequence[int]) -> Self | None:
        """None if the new axes cut across the old ones."""
        old, found = [steps for steps in self.steps if len(steps) > 1], []
        merged = np.zeros(1, int)
        for size in shape:
            while len(merged) % size:
                merged = np.add.outer(merged, old.pop(0)).ravel()
            table = merged.reshape(size, -1)
            if not np.array_equal(table, table[:, :1] + table[:1]):
                return None
            found.append(table[:, 0])
            merged = table[0]
        return self._replace(steps=tuple(found))


class Joined(NamedTuple):
    """Views side by side, as when a layer fuses its projections."""

    parts: tuple[View, ...]
    axis: int


def views_in(value: Any) -> tuple[View, ...]:
    return value.parts if isinstance(value, Joined) else (value,) * isinstance(value, View)


def rearranged(equation: Any, operands: Sequence[Any]) -> list[Any] | None:
    """An equation's results, if all that it does to weights is to make further views.

    An operand that is not known is None.
    """
    name, params, (first, *others) = equation.primitive.name, equation.params, operands
    shapes = [variable.aval.shape for variable in equation.outvars]
    if name == "optimization_barrier":
        return list(operands)
    if not all(map(math.prod, shapes)):
        return None
    if name == "concatenate" and all(isinstance(x, View) for x in operands):
        return [Joined(tuple(operands), params["dimension"])]
    if name == "mul" and isinstance(others[0], View) and not equation.invars[0].aval.shape:
        return _scaled(others[0], first, 1)
    if not views_in(first) or any(map(views_in, others)):
        return None
    if name in _UNCHANGED and not others:
        is_float = np.dtype(equation.outvars[0].aval.dtype).kind not in "biuc"
        return [first] if is_float else None
    if name == "transpose":
        order = list(params["permutation"])
        parts = tuple(x._replace(steps=tuple(x.steps[a] for a in order)) for x in views_in(first))
        return [Joined(parts, order.index(first.axis)) if isinstance(first, Joined) else parts[0]]
    if isinstance(first, Joined):
        return None
    if name in ("mul", "div") and not equation.invars[1].aval.shape:
        return _scaled(first, others[0], 1 if name == "mul" else -1)
    if name == "squeeze" or (name == "reshape" and params["dimensions"] is None):
        return None if (view := first.reshaped(shapes[0])) is None else [view]
    if name == "broadcast_in_dim":
        kept = dict(zip(params["broadcast_dimensions"], first.steps, strict=True))
        steps = (np.broadcast_to(kept.get(axis, 0), size) for axis, size in enumerate(shapes[0]))
        return [first._replace(steps=tuple(steps))]
    if name == "unstack":
        axis = params["axis"]
        moved = first.steps[axis], *first.steps[:axis], *first.steps[axis + 1 :]
        return [first._replace(steps=moved).member(i) for i in range(len(shapes))]
    ranges = _ranges(name, params, [len(steps) for steps in first.steps], others)
    return ranges and [first.cut(each) for each in ranges]


def _scaled(view: View, factor: Any, power: int) -> list[Any] | None:
    if views_in(factor):
        return None
    return [view if factor is None else view._replace(scale=view.scale * float(factor) ** power)]


def _ranges(name: str, params: Any, shape: list[int], starts: Sequence[Any]) -> Any:
    """For each result of an equation that cuts, a slice of each axis."""
    if name == "rev":
        return [
            [slice(None, None, -1 if a in params["dimensions"] else 1) for a in range(len(shape))]
        ]
    if name == "slice":
        strides = params["strides"] or [1] * len(shape)
        return [list(map(slice, params["start_indices"], params["limit_indices"], strides))]
    if name == "dynamic_slice":
        sizes = params["slice_sizes"]
        corner = np.clip([0 if i is None else int(i) for i in starts], 0, np.subtract(shape, sizes))
        return [list(map(slice, corner, np.add(corner, sizes)))]
    if name == "split":
        ends, whole = np.cumsum([0, *params["sizes"]]), [slice(None)] * params["axis"]
        rest = [slice(None)] * (len(shape) - len(whole) - 1)
        return [[*whole, part, *rest] for part in map(slice, ends[:-1], ends[1:])]
    return None
