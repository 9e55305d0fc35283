"""Reading the `.pdmodel` programs of Paddle 2, whose variables may be assigned many times."""

from collections import ChainMap, defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from paddlejax.inference._files import descriptions
from paddlejax.inference._files.builder import Builder, check_nesting, damaged, is_stored, quoted
from paddlejax.inference._files.descriptions import BlockDesc, OpDesc, VarDesc
from paddlejax.inference._files.legacy_ops import RULES
from paddlejax.inference._files.translation import LegacyOp, Unsupported
from paddlejax.inference._program import Block, Program, Slot, Value

# An op names its running statistics and dropout state as outputs, though inference leaves them.
_STATE_SLOTS = ("MeanOut", "VarianceOut", "DropoutState")
_CONTROL_FLOW = ("while", "conditional_block", "conditional_block_infer")


def read(data: bytes) -> tuple[Program, str]:
    """The program, and its format in words."""
    blocks, version = descriptions.decode(data)
    writer = f", by Paddle {descriptions.paddle_version(version)}" if version else ""
    return _Reader(blocks).program(), f"legacy protobuf{writer}"


class _Reader(Builder):
    def __init__(self, blocks: list[BlockDesc]) -> None:
        super().__init__()
        self._blocks, self._entered = blocks, {0}
        self._declared = ChainMap(blocks[0].variables)
        self._ends: dict[str, dict[int, Value]] = {"feed": {}, "fetch": {}}
        self._unfollowed: dict[str, str] = {}  # Variables that exist only in Paddle, and whose.

    def program(self) -> Program:
        variables = self._blocks[0].variables
        stored = [name for name in variables if variables[name].is_persistable and is_stored(name)]
        parameters = tuple(map(self._assign, sorted(stored)))
        buffers = frozenset(name for name in stored if not variables[name].is_trainable)
        if len(buffers) == len(stored):  # Older files have no such marks.
            buffers = frozenset()
        self._block(self._blocks[0])
        inputs, outputs = ([ends[col] for col in sorted(ends)] for ends in self._ends.values())
        return Program(tuple(inputs), parameters, tuple(self.ops), tuple(outputs), buffers=buffers)

    def _assign(self, variable: str) -> Value:
        declared = self._declared.get(variable, VarDesc())
        value = self.variables[variable] = self.value(variable, declared.dtype, declared.shape)
        return value

    def _read(self, variable: str) -> Slot:
        if variable not in self.variables and variable in self._unfollowed:
            self.emit(self._unfollowed[variable], [], [self._assign(variable)])
        return self.tensor(variable)

    def _block(self, block: BlockDesc) -> None:
        for name, declared in block.variables.items():
            if declared.is_array:  # It starts empty, with no op to make it.
                self.emit("create_array", [], [self._assign(name)])
        ops = block.ops
        choices = defaultdict(list)  # By the variable of a true branch, those of the false one.
        for op in ops:
            if op.type == "select_input" and len(op.inputs.get("X", ())) == 2:
                choices[op.inputs["X"][1]].append(op.inputs["X"][0])
        otherwise = None
        for position, op in enumerate(ops):
            if op is otherwise or op.type == "assert":
                continue
            if op.type in self._ends:
                self._end(op)
            elif op.type == "while":
                self._while(op)
            elif op.type in _CONTROL_FLOW and op.attributes.get("is_scalar_condition"):
                otherwise = _else_of(op, ops[position + 1 : position + 3])
                self._if(op, otherwise, choices)
            elif op.type == "select_input" and len(op.inputs.get("X", ())) == 2:
                self._select(op)
            else:
                self._translate(op)

    def _end(self, op: OpDesc) -> None:
        ends, column = self._ends[op.type], op.attributes.get("col")
        if not isinstance(column, int) or column in ends or len(self.variables.maps) > 1:
            raise damaged(f"a {op.type} op has no place of its own")
        if op.type == "feed":
            ends[column] = self._assign(_only(op.outputs, "Out"))
        else:
            self._read(name := _only(op.inputs, "X"))
            ends[column] = self.tensor(name)

    def _translate(self, op: OpDesc) -> None:
        if op.type not in RULES:
            self._unknown(op, "legacy")
            return
        try:
            RULES[op.type](LegacyOp(op, self, self._read, self._declared))
        except Unsupported as why:
            self._unknown(op, f"legacy, with {why}")
        except (TypeError, ValueError, IndexError, AttributeError) as error:
            raise damaged(f"a {op.type} op has an attribute of the wrong form") from error
        for slot, names in op.outputs.items():
            for name in names:
                if name not in self.variables:
                    self._unfollowed[name] = f"{op.type} (legacy, with its {quoted(slot)} read)"

    def _unknown(self, op: OpDesc, why: str) -> None:
        """An op that no table has, so that `load` lists it with the others."""
        operands = [self.variables.get(name) for names in op.inputs.values() for name in names]
        results = [self._assign(name) for name in _assigned(op)]
        self.emit(f"{quoted(op.type)[1:-1]} ({why})", operands, results)

    def _while(self, op: OpDesc) -> None:
        condition, body = _only(op.inputs, "Condition"), self._sub_block(op)
        carried = self._outer_assignments([op])
        operands = [self._read(condition), *map(self.tensor, carried)]
        with self.nested() as ops:
            arguments = tuple(map(self.renew, carried))
            self._enter(op, body)
            results = tuple(map(self.tensor, (condition, *carried)))
        region = Block(arguments, tuple(ops), results)
        self.emit("while", operands, map(self._assign, carried), {}, [region])

    def _if(self, op: OpDesc, otherwise: OpDesc | None, choices: dict[str, list[str]]) -> None:
        """Paddle writes a `conditional_block` a branch, then a `select_input` for each result."""
        condition = self._read(_only(op.inputs, "Cond"))
        branches = [op, otherwise] if otherwise else [op]
        pairs = [(name, name) for name in self._outer_assignments(branches)]
        if otherwise:
            true, false = (
                dict.fromkeys(
                    name for name in self._assigned_in(b, 1) if name not in self.variables
                )
                for b in branches
            )
            pairs += [(t, f) for t in true for f in choices.pop(t, [t]) if f in false]
        regions = []
        for side, branch in enumerate((op, otherwise)):
            with self.nested() as ops:
                if branch:
                    self._enter(branch, self._sub_block(branch))
                for pair in pairs:
                    self._read(pair[side])
                results = tuple(self.tensor(pair[side]) for pair in pairs)
            regions.append(Block((), tuple(ops), results))
        chosen = []
        for if_true, if_false in pairs:
            chosen.append(self._assign(if_true))
            self.variables[if_false] = chosen[-1]
        self.emit("if", [condition], chosen, {}, regions)

    def _select(self, op: OpDesc) -> None:
        if_false, if_true = map(self._read, op.inputs["X"])
        mask = self._read(_only(op.inputs, "Mask"))
        regions = [Block((), (), (self.tensor(name),)) for name in reversed(op.inputs["X"])]
        result = self._assign(_only(op.outputs, "Out"))
        if if_true is if_false:  # The `if` has chosen already.
            self.emit("assign", [if_true], [result])
        else:
            condition = self.value("cast")
            self.emit("cast", [mask], [condition], {"dtype": np.dtype(bool)})
            self.emit("if", [condition], [result], {}, regions)

    def _sub_block(self, op: OpDesc) -> BlockDesc:
        index = op.attributes.get("sub_block")
        if not isinstance(index, int) or not 0 < index < len(self._blocks):
            raise damaged(f"it is truncated, or a {op.type} op names a block that is not there")
        return self._blocks[index]

    def _enter(self, op: OpDesc, block: BlockDesc) -> None:
        if op.attributes["sub_block"] in self._entered:
            raise damaged("two ops share a block")
        self._entered.add(op.attributes["sub_block"])
        self._declared = self._declared.new_child(block.variables)
        self._block(block)
        self._declared = self._declared.parents
        for name in self.variables.maps[0]:
            self._unfollowed[str(name)] = f"{op.type} (legacy, with a result that may be unset)"

    def _outer_assignments(self, ops: Sequence[OpDesc]) -> list[str]:
        names = dict.fromkeys(name for op in ops for name in self._assigned_in(op, 1))
        return [name for name in names if name in self.variables]

    def _assigned_in(self, op: OpDesc, depth: int, seen: set[int] | None = None) -> Iterator[str]:
        """The variables that an op's block assigns to, other than its own."""
        check_nesting(depth)
        block, seen = self._sub_block(op), set() if seen is None else seen
        if id(block) in seen:
            raise damaged("two ops share a block")
        seen.add(id(block))
        for inner in block.ops:
            nested = inner.type in _CONTROL_FLOW
            names = self._assigned_in(inner, depth + 1, seen) if nested else _assigned(inner)
            yield from (name for name in names if name not in block.variables)


def _assigned(op: OpDesc) -> list[str]:
    slots = (names for slot, names in op.outputs.items() if slot not in _STATE_SLOTS)
    return [name for names in slots for name in names]


def _else_of(op: OpDesc, following: Sequence[OpDesc]) -> OpDesc | None:
    match following:
        case [OpDesc(type="logical_not") as negation, other] if (
            other.type == op.type
            and other.attributes.get("is_scalar_condition")
            and negation.inputs.get("X") == op.inputs.get("Cond")
            and negation.outputs.get("Out") == other.inputs.get("Cond")
        ):
            return other
    return None


def _only(slots: dict[str, list[str]], slot: str) -> str:
    if len(slots.get(slot, ())) != 1:
        raise damaged(f"an op needs one variable as {slot}")
    return slots[slot][0]
