"""What can be told of a program without running it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from paddlejax._core.checks import listing
from paddlejax.inference._ops.table import TABLE
from paddlejax.inference._program import Op, Program, Value, values_in, walk

_REGIONS = {"while": 1, "if": 2}
_PRODUCTS = ("matmul", "linear_v2", "bmm", "einsum", "conv2d")
# Results whose number of rows depends on the data in Paddle, and which we pad.
_PADDED_RESULTS = {"multiclass_nms3": 2, "matrix_nms": 2, "masked_select": 1, "nonzero": 1}


def reads(op: Op) -> Iterator[Value]:
    """Its operands, and all that its regions read."""
    for inner in walk([op]):
        yield from values_in(inner.operands)
        for block in inner.regions:
            yield from block.results


def needed(ops: Sequence[Op], values: Iterable[Value]) -> tuple[Op, ...]:
    """The ops that these values depend on, in order."""
    wanted, kept = set(values), []
    for op in reversed(ops):
        if not wanted.isdisjoint(values_in(op.results)):
            wanted.update(reads(op))
            kept.append(op)
    return tuple(reversed(kept))


def cut(program: Program, names: Sequence[str] | None) -> Program:
    """The part that computes the named values, or the program's own outputs."""
    outputs = program.outputs if names is None else tuple(_named(program, name) for name in names)
    return replace(program, ops=needed(program.ops, outputs), outputs=outputs)


def _named(program: Program, name: str) -> Value:
    made = [value for op in program.ops for value in values_in(op.results)]
    if name == "logits" and (logits := _logits(program)):
        return logits
    for value in (*program.outputs, *made, *program.inputs):
        if value.name == name:
            return value
    last = listing(f"{v.name} ({op.name})" for op in program.ops[::-1] for v in _first(op.results))
    problem = "ends in no softmax" if name == "logits" else f"has no value {name!r} outside loops"
    raise ValueError(f"The program {problem}. Its values are, from the last: {last}.")


def _first(slots: Sequence[object]) -> list[Value]:
    return [slot for slot in slots[:1] if isinstance(slot, Value)]


def _logits(program: Program) -> Value | None:
    """What enters the last softmax, unless that is attention's, and a product follows."""
    multiplied: set[Value] = set()
    for op in reversed(needed(program.ops, program.outputs)):
        is_inner = not multiplied.isdisjoint(values_in(op.results))
        if op.name == "softmax" and not is_inner:
            return next(values_in(op.operands), None)
        if is_inner or op.name in _PRODUCTS:
            multiplied.update(reads(op))
    return None


def refusals(program: Program) -> list[str]:
    """All that keeps us from running it, each thing once."""
    ops = needed(program.ops, program.outputs)
    used = {*program.outputs, *(value for op in ops for value in reads(op))}
    found = [problem for op in walk(ops) for problem in _problems(op, used)]
    return sorted({*found, *_misread_padding(ops)})


def _problems(op: Op, used: set[Value]) -> Iterator[str]:
    if len(op.regions) != _REGIONS.get(op.name, 0):
        yield f"{op.name} with {len(op.regions)} blocks"
    if op.regions or op.name in _REGIONS:
        return
    if (entry := TABLE.get(op.name)) is None:
        yield op.name
        return
    for name, choices in entry.choices.items():
        if name in op.attributes and op.attributes[name] not in choices:
            yield f"{op.name} with {name}={op.attributes[name]!r}"
    for name, parameter in entry.attributes.items():
        if parameter.default is parameter.empty and name not in op.attributes:
            yield f"{op.name} without {name}"
    required = sum(parameter.default is parameter.empty for parameter in entry.operands)
    if len(op.operands) < required or any(op.operands[len(entry.operands) :]):
        yield f"{op.name} with {len(op.operands)} operands"
    if not used.isdisjoint(values_in(op.results[entry.results :])):
        yield f"{op.name} with a use of its further results"


def _misread_padding(ops: Sequence[Op]) -> Iterator[str]:
    """Ops that would take padded rows for real ones, as a sum or a `shape` would."""
    padded: dict[Value, Value] = {}
    numbers: dict[object, object] = {}
    for op in walk(ops):
        if op.name == "full":
            numbers |= dict.fromkeys(values_in(op.results), op.attributes.get("value"))
        sources = [padded[value] for value in reads(op) if value in padded]
        if sources and _keeps_rows(op, numbers):
            padded |= dict.fromkeys(values_in(op.results), sources[0])
        elif sources:
            yield f"{op.name} of {sources[0].name}, whose length depends on the data"
        padded |= {v: v for v in values_in(op.results[: _PADDED_RESULTS.get(op.name, 0)])}


def _keeps_rows(op: Op, numbers: dict[object, object]) -> bool:
    if op.name in ("slice", "strided_slice"):
        axes = op.attributes.get("axes")
    elif op.name in ("concat", "split", "split_with_num") and op.operands:
        axes = (numbers.get(op.operands[-1]),)
    else:
        return op.name in TABLE and TABLE[op.name].elementwise
    return axes == (1,)


def statistics(op: Op) -> tuple[Value, ...]:
    """A batch norm's running mean and variance."""
    is_norm = op.name in ("batch_norm", "sync_batch_norm")
    return tuple(values_in(op.operands[1:3])) if is_norm else ()


def sparsity_axes(ops: Iterable[Op]) -> dict[Value, tuple[int, int] | None]:
    """The (input, output) axes of each operand that all its consumers multiply by in one way."""
    found: dict[Value, tuple[int, int] | None] = {}
    for op in walk(ops):
        for position, slot in enumerate(op.operands):
            for value in values_in([slot]):
                axes = _axes(op, position, len(value.shape or ()))
                found[value] = axes if found.get(value, axes) == axes else None
    return found


def _axes(op: Op, position: int, rank: int) -> tuple[int, int] | None:
    match op.name, position:
        case ("matmul" | "linear_v2", 1) if rank == 2:
            is_flipped = op.attributes.get("transpose_y") or op.attributes.get("transpose_weight")
            return (-1, -2) if is_flipped else (-2, -1)
        case ("conv2d" | "conv3d", 1) | ("rnn" | "deformable_conv", 2) if rank >= 2:
            return 1 - rank, -rank
        case ("conv2d_transpose" | "conv3d_transpose", 1) if op.attributes.get("groups", 1) == 1:
            return -rank, 1 - rank
    return None
