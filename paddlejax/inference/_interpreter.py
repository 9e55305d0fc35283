"""Tracing a program, op by op. A value is a NumPy array while it is folded, and JAX's after."""

import dataclasses
import itertools
from collections import ChainMap
from collections.abc import Callable, Iterator, MutableMapping, Sequence
from typing import Any, TypeAlias

import jax

from paddlejax.inference import _analysis, _control
from paddlejax.inference._ops import table
from paddlejax.inference._program import Block, Op, Slot, Value

Values: TypeAlias = MutableMapping[Value, Any]

MOST_OPS = 200_000


@dataclasses.dataclass(frozen=True)
class Interpreter:
    """`repeats` is how often the counted loops around it run what it traces."""

    mode: table.Mode = dataclasses.field(default_factory=table.Mode)
    repeats: int = 1
    ops_run: Iterator[int] = dataclasses.field(default_factory=itertools.count)
    apply: Callable[[Op, Sequence[Any], table.Mode], Sequence[Any]] = table.apply

    def run_ops(self, ops: Sequence[Op], values: Values) -> None:
        """Add their results to `values`."""
        for op in ops:
            operands = [_read(slot, values) for slot in op.operands]
            for slot, result in zip(op.results, self._results(op, operands, values), strict=False):
                if isinstance(slot, tuple):
                    values.update(zip(slot, result, strict=True))
                elif slot is not None:
                    values[slot] = result

    def run_block(self, block: Block, arguments: Sequence[Any], outer: Values) -> list[Any]:
        values = ChainMap(dict(zip(block.arguments, arguments, strict=True)), outer)
        self.run_ops(block.ops, values)
        return [values[result] for result in block.results]

    def inside(self, step: Any, repeats: int = 1) -> "Interpreter":
        """For a region, whose batch norms keep to their running statistics."""
        mode = table.Mode(key=self.mode.branch(step).key)
        return Interpreter(mode, self.repeats * repeats, self.ops_run)

    def _results(self, op: Op, operands: list[Any], values: Values) -> Sequence[Any]:
        if (number := next(self.ops_run)) >= MOST_OPS:
            raise ValueError(f"Tracing the program takes more than {MOST_OPS:,} ops.")
        if op.regions:
            return _control.OPS[op.name](self.inside(number), op, operands, values)
        mode = self.mode.branch(number) if table.TABLE[op.name].takes_mode else self.mode
        try:
            results = self.apply(op, operands, mode)
        except Exception as error:  # A file can hold any operand and any attribute.
            kind = table.DependsOnData if isinstance(error, table.DependsOnData) else ValueError
            raise kind(f"{_described(op, operands)} failed: {error}") from error
        if mode.batch_statistics:
            values.update(zip(_analysis.statistics(op), results[1:], strict=False))
        return results


def _read(slot: Slot, values: Values) -> Any:
    if isinstance(slot, tuple):
        return [values[value] for value in slot]
    return None if slot is None else values[slot]


def _described(op: Op, operands: list[Any]) -> str:
    shapes = ", ".join(str(list(x.shape)) for x in jax.tree.leaves(operands)[:8])
    names = [slot.name for slot in op.results[:1] if isinstance(slot, Value)]
    return f"The program's {' '.join([op.name, *names])} on shapes ({shapes})"
