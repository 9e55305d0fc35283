"""Reading the JSON programs of Paddle 3.

An op has `#` name, `I` operands, `O` results, `A` attributes and maybe `regions`. A value has `%`
id and `TT` type, and the id 0 means absent. A type or an attribute has `#` kind and `D` data. The
number before a name is its dialect.
"""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np

from paddlejax.inference._files.builder import (
    DTYPE_BY_CODE,
    MAX_ITEMS,
    MAX_NESTING,
    Builder,
    Refused,
    check_nesting,
    damaged,
    declared_shape,
    is_stored,
    over_limit,
    quoted,
)
from paddlejax.inference._program import Block, Program, Slot, Value

LAST_VERSION = 4

Json = dict[str, Any]

_DTYPE_BY_NAME = {dtype.name: dtype for dtype in DTYPE_BY_CODE.values()}
_DTYPE_BY_TYPE = {
    f"0.t_{short}": DTYPE_BY_CODE[code]
    for short, code in zip(
        ("bool", "i16", "i32", "i64", "f16", "f32", "f64", "ui8", "i8", "bf16", "c64", "c128"),
        DTYPE_BY_CODE,
        strict=True,
    )
}
_ATTRIBUTE_TYPES: dict[str, type] = {
    **dict.fromkeys(("0.a_i32", "0.a_i64", "0.a_index"), int),
    **dict.fromkeys(("0.a_f32", "0.a_f64"), float),
    "0.a_bool": bool,
    "0.a_str": str,
}
_NOTES = {"place", "struct_name", "op_callstack", "op_namescope", "stop_gradient", "persistable"}
_DIALECTS = {"0": "builtin", "2": "control flow", "3": "custom", "4": "distributed"}
# These only overwrite an operand, so without it they are the plain ops.
_OVERWRITING = {
    "1.full_": ("full", 0),
    "1.assign_value_": ("assign_value", 0),
    "1.assign_out_": ("assign", 1),
}
# These change only their running statistics or their dropout state.
_KEEP_THEIR_INPUT = {"1.batch_norm_", "1.sync_batch_norm_", "1.rnn_"}


def read(data: bytes) -> tuple[Program, str]:
    """The program, and its format in words."""
    if data.count(b",") + data.count(b"[") + data.count(b"{") > MAX_ITEMS:
        raise over_limit("JSON items", MAX_ITEMS)
    try:
        root = json.loads(data)
    except RecursionError:
        raise over_limit("levels of nesting", MAX_NESTING) from None
    except ValueError as error:
        raise Refused(f"is truncated or damaged JSON: {error}.") from None
    match root:
        case {"base_code": {"magic": "pir", "version": version}}:
            pass
        case _:
            raise Refused('is JSON, but not a Paddle program: it lacks the magic word "pir".')
    if not isinstance(version, int):
        raise damaged(f"its version is {quoted(version)}, and no whole number")
    if not 0 <= version <= LAST_VERSION:
        raise Refused(
            f"has version {quoted(version)} of Paddle's program format, and those up to"
            f" {LAST_VERSION} are known. Upgrade paddlejax, or export it with Paddle 3.3."
        )
    try:
        return _Reader().program(
            _block(root["program"]["regions"][0])
        ), f"PIR JSON, version {version}"
    except KeyError as error:
        raise damaged(f"an entry lacks {quoted(error.args[0])}") from error
    except (TypeError, ValueError, IndexError, AttributeError, OverflowError) as error:
        raise damaged(f"an entry has the wrong form ({str(error)[:100]})") from error


class _Reader(Builder):
    """Variables are the file's ids. An op that works in place assigns to its operand's."""

    def __init__(self) -> None:
        super().__init__()
        self._inputs: list[Value] = []
        self._outputs: dict[int, Value] = {}
        self._parameters: dict[str, Value] = {}
        self._buffers: set[str] = set()
        self._aliases: dict[int, int] = {}

    def program(self, block: Json) -> Program:
        for op in block["ops"]:
            if op["#"] == "p":
                self._parameter(op)
            elif op["#"] in ("1.data", "1.feed"):
                self._inputs.append(self._define(op["O"][0], _text(_attributes(op)["name"])))
            elif op["#"] == "1.fetch":
                column = _attributes(op)["col"]
                if column in self._outputs:
                    raise damaged(f"two outputs have the place {quoted(column)}")
                self._outputs[column] = self.tensor(self._variable(op["I"][0]))
                self.variables[op["O"][0]["%"]] = self._outputs[column]
            else:
                self._op(op)
        return Program(
            tuple(self._inputs),
            tuple(self._parameters[name] for name in sorted(self._parameters)),
            tuple(self.ops),
            tuple(self._outputs[column] for column in sorted(self._outputs)),
            buffers=frozenset(self._buffers),
        )

    def _parameter(self, op: Json) -> None:
        name = _text(op["A"][3])
        if is_stored(name) and name not in self._parameters:
            self._parameters[name] = self.value(name, *_type(op["O"]["TT"]))
            if op.get("OA", [1, 0, 1])[2] == 0:  # Persistable, stop_gradient, trainable.
                self._buffers.add(self._parameters[name].name)
        self.variables[op["O"]["%"]] = self._parameters.get(name)

    def _variable(self, value: Json) -> int:
        number: int = value["%"]
        return self._aliases.get(number, number)

    def _read(self, operand: Json) -> Slot:
        if (variable := self._variable(operand)) == 0:
            return None
        if variable not in self.variables:
            raise damaged(f"it reads the value {quoted(variable)}, which nothing has made")
        return self.variables[variable]

    def _define(self, result: Json, name: str) -> Value:
        value = self.variables[self._variable(result)] = self.value(name, *_type(result["TT"]))
        return value

    def _result(self, result: Json, op: str) -> Slot:
        name = f"{op}_{result['%']:d}"
        if result["TT"]["#"] != "0.t_vec":
            return self._define(result, name)
        types = enumerate(result["TT"]["D"])
        values = tuple(self.value(f"{name}.{i}", *_type(item)) for i, item in types)
        self.variables[self._variable(result)] = values
        return values

    def _op(self, op: Json) -> None:
        match _text(op["#"]), [self._read(operand) for operand in op["I"]]:
            case "0.combine", _:
                items = (self.tensor(self._variable(item)) for item in op["I"])
                self.variables[op["O"][0]["%"]] = tuple(items)
            case "0.split", [tuple(values)]:
                self.variables.update(zip((item["%"] for item in op["O"]), values, strict=True))
            case "0.slice", [tuple(values)]:
                self.variables[op["O"][0]["%"]] = values[_attributes(op)["index"]]
            case "0.shadow_output", _:  # It only gives a value a name.
                pass
            case "1.assert", _:  # Compiled code cannot raise.
                pass
            case "1.while" | "1.if" as kind, operands:
                self._control_flow(kind.removeprefix("1."), op, operands)
            case kind, operands:
                self._note_alias(op)
                dialect, _, name = kind.partition(".")
                if kind in _OVERWRITING:
                    name, overwritten = _OVERWRITING[kind]
                    del operands[overwritten]
                elif dialect == "1":
                    name = name.removesuffix("_")
                results = [self._result(result, name[:50]) for result in op["O"]]
                if dialect != "1" or not name.isidentifier() or len(name) > 100:
                    name = f"{quoted(name or kind)} ({_DIALECTS.get(dialect, 'unknown')} dialect)"
                self.emit(name, operands, results, _attributes(op))

    def _control_flow(self, name: str, op: Json, operands: list[Slot]) -> None:
        """Outer tensors that a block changes in place become further results, and carries."""
        blocks = [_block(region) for region in op["regions"]]
        changed = dict.fromkeys(self._changed_in(op, 1))
        outer = [variable for variable in changed if self.variables.get(variable) is not None]
        if name == "while":
            operands += [self.tensor(variable) for variable in outer]
        regions = []
        for block in blocks:
            with self.nested() as ops:
                arguments = [
                    self._define({"%": item["#"], "TT": item["TT"]}, f"carry_{-item['#']:d}")
                    for item in block["args"]
                ]
                if name == "while":
                    arguments += [self.renew(variable) for variable in outer]
                yielded = []
                for inner in block["ops"]:
                    if inner["#"] == "2.yield":
                        yielded = [self._variable(operand) for operand in inner["I"]]
                    else:
                        self._op(inner)
                results = [self.tensor(variable) for variable in (*yielded, *outer)]
            regions.append(Block(tuple(arguments), tuple(ops), tuple(results)))
        own = [self._result(result, name) for result in op["O"]]
        self.emit(name, operands, [*own, *map(self.renew, outer)], {}, regions)

    def _note_alias(self, op: Json) -> int | None:
        """If the op works in place, its result is from now on one variable with its operand."""
        kind = op["#"]
        if not kind.endswith("_") or kind in _KEEP_THEIR_INPUT or not op["I"] or not op["O"]:
            return None
        variable = self._variable(op["I"][_OVERWRITING.get(kind, (kind, 0))[1]])
        if variable:
            self._aliases[op["O"][0]["%"]] = variable
        return variable

    def _changed_in(self, op: Json, depth: int) -> Iterator[int]:
        for region in op.get("regions", ()):
            check_nesting(depth)
            for inner in _block(region)["ops"]:
                if variable := self._note_alias(inner):
                    yield variable
                yield from self._changed_in(inner, depth + 1)


def _block(region: Json) -> Json:
    """An `if` without an `else` may have an empty region."""
    (block,) = region["blocks"] or [{"args": [], "ops": []}]
    return block


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise damaged(f"{quoted(value)} stands where a name should")
    return value


def _type(declared: Json) -> tuple[np.dtype[Any] | None, tuple[int | None, ...] | None]:
    if declared["#"] != "0.t_dtensor":
        return None, None
    element, dims = declared["D"][:2]
    return _DTYPE_BY_TYPE.get(element["#"]), declared_shape(dims)


def _attributes(op: Json) -> dict[str, Any]:
    named = ((_text(attribute["N"]), attribute["AT"]) for attribute in op["A"])
    return {name: _attribute(value, 1) for name, value in named if name not in _NOTES}


def _attribute(attribute: Json, depth: int) -> Any:
    check_nesting(depth)
    kind = attribute["#"]
    if kind in ("0.a_f32", "0.a_f64") and "VD" in attribute:
        return float(_text(attribute["VD"]))  # "INF", "-INF" or "NaN".
    match kind, attribute.get("D"):
        case "0.a_array", list(items):
            return tuple(_attribute(item, depth + 1) for item in items)
        case "1.a_intarray", list(items) if all(type(item) is int for item in items):
            return tuple(items)
        case "1.a_dtype", str(name):
            return None if name.startswith("Undefined") else _DTYPE_BY_NAME.get(name, name)
        case "1.a_scalar", [str(), int(number) | float(number)]:
            return number
        case "0.a_c64" | "0.a_c128", [real, imaginary]:
            return complex(real, imaginary)
        case "1.a_layout", str(name):
            return name
        case _, int() | float() | str() as data if kind in _ATTRIBUTE_TYPES:
            wanted = _ATTRIBUTE_TYPES[kind]
            if type(data) is wanted or (type(data), wanted) == (int, float):
                return wanted(data)
    raise Refused(f"is damaged, or has an attribute of an unknown form: {quoted(attribute)}.")
