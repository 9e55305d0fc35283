"""What `inspect` prints of an inference program."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence

from paddlejax._core.tables import table
from paddlejax.cli._printing import printable
from paddlejax.inference._internal import Op, Program, Value, refusals, values_in, walk


def overview(program: Program) -> list[str]:
    """Its ends, its ops by count, its size, and whether it runs."""
    ends = [("input", value) for value in program.inputs]
    ends += [("output", value) for value in program.outputs]
    rows = [(end, printable(v.name), _shape(v), str(v.dtype or "?")) for end, v in ends]
    counts = Counter(op.name for op in walk(program.ops))
    ops = [(printable(name), f"{count:,}") for name, count in counts.most_common()]
    sizes = [(math.prod(n or 0 for n in v.shape or ()), v.dtype) for v in program.parameters]
    nbytes = sum(size * dtype.itemsize for size, dtype in sizes if dtype is not None)
    refused = refusals(program)
    return [
        *table([("end", "name", "shape", "dtype"), *rows]),
        "",
        *table([("op", "count"), *ops], (1,)),
        "",
        f"Format: {program.source.format if program.source else '?'}. Ops: {counts.total():,}.",
        f"Weights: {len(sizes):,}. Values: {sum(n for n, _ in sizes):,}. Bytes: {nbytes:,}.",
        printable(f"paddlejax cannot run: {'; '.join(refused)}.")
        if refused
        else "paddlejax has every op that it needs.",
    ]


def listing(ops: Sequence[Op], indent: str = "") -> Iterator[str]:
    """A line for each op, with the names that `load` takes as `outputs`."""
    for op in ops:
        results = ", ".join(value.name for value in values_in(op.results))
        operands = ", ".join(value.name for value in values_in(op.operands))
        shapes = [_shape(value) for value in values_in(op.results) if value.shape is not None]
        yield printable(
            f"{indent}{results} = {op.name}({operands})  {''.join(shapes[:1])}".rstrip()
        )
        for block in op.regions:
            yield printable(
                f"{indent}  block({', '.join(value.name for value in block.arguments)})"
            )
            yield from listing(block.ops, f"{indent}    ")
            yield printable(f"{indent}    yield {', '.join(value.name for value in block.results)}")


def _shape(value: Value) -> str:
    if value.shape is None:
        return "?"
    return f"[{', '.join('?' if size is None else str(size) for size in value.shape)}]"
