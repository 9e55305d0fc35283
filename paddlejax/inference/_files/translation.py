"""One legacy op on its way to PIR, and the rules that most ops follow."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from paddlejax.inference._files.builder import DTYPE_BY_CODE, Builder, quoted
from paddlejax.inference._files.descriptions import OpDesc, Reference, VarDesc
from paddlejax.inference._program import Slot, Value

_REQUIRED: Any = object()
# These choose a device's algorithm, serve training, or are notes for Paddle's optimisers.
_HINTS = frozenset(
    """
    cudnn_exhaustive_search exhaustive_search force_cpu force_fp32_output fuse_alpha fuse_beta
    fuse_brelu_threshold grad_inplace in_dtype infer_flags inplace is_sparse is_test
    mkldnn_data_type onednn_data_type out_threshold overwrite place_type remote_prefetch
    skip_eager_deletion_vars skip_quant
    struct_name use_addto use_cudnn use_mkldnn use_onednn with_quant_attr workspace_size_MB
    """.split()  # noqa: SIM905
)
# Any other attribute that a rule does not read must be off: false, empty, or as here.
_NEUTRAL = {
    **dict.fromkeys(("Scale_in", "Scale_in_eltwise", "Scale_out", "Scale_x", "Scale_y"), 1.0),
    **dict.fromkeys(("scale_out", "scale_x", "head_number", "fuse_activation_scale"), 1.0),
    **dict.fromkeys(("Scale_weights", "scale_y"), (1.0,)),
    **dict.fromkeys(("entry", "table_class"), "none"),
    "data_format": "AnyLayout",
    "out_dtype": -1,
}


class Unsupported(Exception):
    """The op is known, but not in this form. The text follows "with"."""


class LegacyOp:
    """Notes which inputs and attributes a rule reads, so that none is dropped unseen."""

    def __init__(
        self,
        description: OpDesc,
        builder: Builder,
        read: Callable[[str], Slot],
        declared: Mapping[str, VarDesc],
    ) -> None:
        self._description, self._builder = description, builder
        self._read, self._declared = read, declared
        self._unread_inputs = dict(description.inputs)
        self._unread_attributes = dict(description.attributes)

    def inputs(self, slot: str) -> tuple[Value, ...]:
        self._unread_inputs.pop(slot, None)
        return tuple(map(self.tensor, self._description.inputs.get(slot, ())))

    def input(self, slot: str) -> Value | None:
        if len(values := self.inputs(slot)) > 1:
            raise Unsupported(f"several tensors as {slot}")
        return values[0] if values else None

    def rank(self, slot: str) -> int:
        value = self.input(slot)
        if value is None or value.shape is None:
            raise Unsupported(f"no declared shape for {slot}")
        return len(value.shape)

    def declared(self, slot: str) -> VarDesc:
        """The variable in an input or output slot."""
        return self._declared.get(self._variable(slot), VarDesc())

    def overwritten(self, slot: str) -> Value:
        """What an output slot holds before the op."""
        return self.tensor(self._variable(slot))

    def tensor(self, name: str) -> Value:
        if not isinstance(value := self._read(name), Value):
            raise Unsupported(f"no tensor in {quoted(name)}")
        return value

    def has(self, attribute: str) -> bool:
        return attribute in self._description.attributes

    def raw(self, attribute: str, default: Any = _REQUIRED) -> Any:
        """An attribute, which may refer to variables."""
        self._unread_attributes.pop(attribute, None)
        value = self._description.attributes.get(attribute, default)
        if value is _REQUIRED:
            raise Unsupported(f"no {attribute}")
        return value

    def attribute(self, name: str, default: Any = _REQUIRED) -> Any:
        value = self.raw(name, default)
        if isinstance(value[0] if isinstance(value, tuple) and value else value, Reference):
            raise Unsupported(f"a tensor as {name}")
        return value

    def dtype(self, name: str = "dtype", default: int = -1) -> np.dtype[Any] | None:
        code = self.attribute(name, default)
        if code != -1 and code not in DTYPE_BY_CODE:
            raise Unsupported(f"{name}={quoted(code)}")
        return DTYPE_BY_CODE.get(code)

    def require(self, **attributes: Any) -> None:
        """PIR's op has no such attributes, and behaves as with these values."""
        for name, wanted in attributes.items():
            if (value := self.attribute(name, wanted)) != wanted:
                raise Unsupported(f"{name}={quoted(value)}")

    def constant(self, value: bool | int | float | tuple[int, ...]) -> Value:
        if isinstance(value, tuple):
            return self.step("full_int_array", value=value, dtype=np.dtype(np.int64))
        dtype = np.dtype(np.float32 if isinstance(value, float) else np.int64)
        return self.step("full", shape=(1,), value=value, dtype=dtype)

    def step(self, name: str, /, *operands: Slot, **attributes: Any) -> Value:
        """Emit an op whose result the legacy program has no variable for."""
        result = self._builder.value(name)
        self._builder.emit(name, operands, [result], attributes)
        return result

    def finish(self, name: str, operands: Iterable[Slot], out: str, /, **attributes: Any) -> None:
        """Emit the op that assigns to the slots in `out`.

        `Out*` is a list, and `-` is a result of PIR's that no variable takes.
        """
        operands = tuple(operands)
        self._check_all_read()
        results: list[Slot] = []
        assigned: dict[str, Value] = {}
        for slot in out.split():
            variables = self._description.outputs.get(slot.removesuffix("*"), ())
            if len(variables) > 1 and not slot.endswith("*"):
                raise Unsupported(f"several tensors as {slot}")
            values = tuple(map(self._new_value, [name] if slot == "-" else variables))
            assigned.update(zip(variables, values, strict=False))
            results.append(values if slot.endswith("*") else values[0] if values else None)
        self._builder.emit(name, operands, results, attributes)
        self._builder.variables.update(assigned.items())

    def finish_scalar(
        self, name: str, operands: Iterable[Slot], out: str, /, **attributes: Any
    ) -> None:
        """Before Paddle 2.5 no tensor had rank 0, and these ops gave the shape [1] for it."""
        if self.declared(out).shape == (1,):
            result = self.step(name, *operands, **attributes)
            self.finish("reshape", [result, self.constant((1,))], out)
        else:
            self.finish(name, operands, out, **attributes)

    def _variable(self, slot: str) -> str:
        return (self._description.inputs | self._description.outputs).get(slot, [""])[0]

    def _new_value(self, variable: str) -> Value:
        declared = self._declared.get(variable, VarDesc())
        return self._builder.value(variable, declared.dtype, declared.shape)

    def _check_all_read(self) -> None:
        for slot in self._unread_inputs:
            raise Unsupported(f"the input {quoted(slot)}")
        for name, value in self._unread_attributes.items():
            if value and name not in _HINTS and value != _NEUTRAL.get(name):
                raise Unsupported(f"{quoted(name)[1:-1]}={quoted(value)}")


Rule = Callable[[LegacyOp], None]
Operand = str | Callable[[LegacyOp], Slot]


def rule(
    name: str,
    *operands: Operand,
    out: str = "Out",
    keep: str = "",
    fixed: Mapping[str, Any] | None = None,
    may_be_scalar: bool = False,
    **renamed: str,
) -> Rule:
    """The rule for an op that is PIR's op `name` in other words.

    Args:
        name: PIR's name.
        operands: In PIR's order, each an input slot (`X*` for a list) or a function of the op.
        out: The output slots, in PIR's order.
        keep: The attributes that have the same name in PIR.
        fixed: The attributes that PIR lacks, and the values that they must have.
        may_be_scalar: The result can have rank 0.
        renamed: The legacy names of the other attributes, by PIR's.
    """
    sources = {attribute: attribute for attribute in keep.split()} | renamed

    def translate(op: LegacyOp) -> None:
        op.require(**(fixed or {}))
        attributes = {
            new: op.dtype(old) if new.endswith("dtype") else op.attribute(old)
            for new, old in sources.items()
            if op.has(old)
        }
        finish = op.finish_scalar if may_be_scalar else op.finish
        finish(name, [_operand(op, operand) for operand in operands], out, **attributes)

    return translate


def either(attribute: str, *slots: str, default: Any = _REQUIRED) -> Callable[[LegacyOp], Slot]:
    """An operand that is the first of `slots` to be filled, or else the attribute."""

    def operand(op: LegacyOp) -> Slot:
        if filled := [found for slot in slots if (found := _operand(op, slot))]:
            op.raw(attribute, None)  # It is a placeholder.
            return filled[0]
        match op.raw(attribute, default):
            case Reference(name):
                return op.tensor(name)
            case (Reference(), *_) as references:
                return tuple(op.tensor(reference.name) for reference in references)
            case value:
                return op.constant(value)

    return operand


def _operand(op: LegacyOp, operand: Operand) -> Slot:
    if not isinstance(operand, str):
        return operand(op)
    return op.inputs(operand[:-1]) or None if operand.endswith("*") else op.input(operand)
