"""The rules for legacy ops that differ from PIR's by more than names."""

from typing import Any

from paddlejax.inference._files.translation import LegacyOp, Rule, Unsupported, either

# Before Paddle 2.5, a list of constants had an attribute for each type.
_VALUE_TYPES = ("", "bool_", "int32_", "int64_", "fp16_", "fp32_", "fp64_")


def elementwise(name: str) -> Rule:
    """The operand of lower rank starts at `axis` of the other, or with -1 ends where it ends."""

    def translate(op: LegacyOp) -> None:
        operands = [op.input("X"), op.input("Y")]
        if (axis := op.attribute("axis", -1)) != -1:
            ranks = op.rank("X"), op.rank("Y")
            missing = max(ranks) - min(ranks) - axis if axis >= 0 else -axis - 1
            if not 0 <= missing <= max(ranks) - min(ranks):
                raise Unsupported(f"axis={axis} at ranks {ranks}")
            if missing:
                smaller, axes = ranks.index(min(ranks)), range(min(ranks), min(ranks) + missing)
                operands[smaller] = op.step("unsqueeze", operands[smaller], op.constant((*axes,)))
        op.finish(name, operands, "Out")

    return translate


def reduction(name: str) -> Rule:
    def translate(op: LegacyOp) -> None:
        attributes: dict[str, Any] = {"keepdim": op.attribute("keep_dim", False)}
        operands: list[Any] = [op.input("X")]
        if everything := op.attribute("reduce_all", False):
            op.raw("dim", None)
        if name in ("all", "any", "amax", "amin"):
            attributes["axis"] = () if everything else op.attribute("dim")
        else:
            operands.append(op.constant(()) if everything else either("dim")(op))
        if name == "sum":
            attributes["dtype"] = op.dtype("out_dtype")
        op.finish_scalar(name, operands, "Out", **attributes)

    return translate


def interpolation(name: str) -> Rule:
    def translate(op: LegacyOp) -> None:
        scale = op.attribute("scale", ())
        if isinstance(scale, float):
            # The first version has one scale, or 0, and steps by the ratio of the rounded sizes.
            is_used = scale > 0 and not (op.input("OutSize") or op.inputs("SizeTensor"))
            if op.input("Scale") or (is_used and not scale.is_integer()):
                raise Unsupported("a scale that is no whole number")
            scale = (scale, scale) if is_used else ()
        op.finish(
            name,
            [
                op.input("X"),
                op.input("OutSize"),
                op.inputs("SizeTensor") or None,
                op.input("Scale"),
            ],
            "Out",
            data_format=op.attribute("data_layout", "NCHW"),
            scale=scale,
            interp_method=op.attribute("interp_method"),
            align_corners=op.attribute("align_corners", True),
            align_mode=op.attribute("align_mode", 1),
            **{size: op.attribute(size, -1) for size in ("out_d", "out_h", "out_w")},
        )

    return translate


def _values(op: LegacyOp) -> tuple[Any, ...]:
    return max((op.attribute(f"{kind}values", ()) for kind in _VALUE_TYPES), key=len)


def assign_value(op: LegacyOp) -> None:
    shape = op.attribute("shape")
    op.finish("assign_value", [], "Out", shape=shape, dtype=op.dtype(), values=_values(op))


def _fill_value(op: LegacyOp) -> Any:
    """The text is exact, where the number beside it is only a float32."""
    value, text = op.attribute("value", 0.0), op.attribute("str_value", "")
    if text in ("True", "False"):
        return text == "True"
    return value if not text else int(text) if text.lstrip("-").isdigit() else float(text)


def fill_constant(op: LegacyOp) -> None:
    value, dtype, given = _fill_value(op), op.dtype(default=5), op.input("ValueTensor")
    if given or op.inputs("ShapeTensor") or op.inputs("ShapeTensorList"):
        shape = either("shape", "ShapeTensor", "ShapeTensorList*")(op)
        given = given or op.step("full", shape=(1,), value=value, dtype=dtype)
        op.finish("full_with_tensor", [given, shape], "Out", dtype=dtype)
    else:
        op.finish("full", [], "Out", shape=op.attribute("shape", ()), value=value, dtype=dtype)


def fill_batch(op: LegacyOp) -> None:
    sizes, source = op.step("shape", op.input("Input")), op.attribute("input_dim_idx", 0)
    bounds = op.constant((source,)), op.constant((source + 1,))
    shape = [op.constant(size) for size in op.attribute("shape")]
    batch = op.step("slice", sizes, *bounds, axes=(0,), decrease_axis=())
    shape[op.attribute("output_dim_idx", 0)] = batch
    dtype = op.dtype(default=5)
    value = op.step("full", shape=(1,), value=_fill_value(op), dtype=dtype)
    op.finish("full_with_tensor", [value, tuple(shape)], "Out", dtype=dtype)


def flatten_to_matrix(op: LegacyOp) -> None:
    axis, x = op.attribute("axis", 1), op.input("X")
    if not 0 < axis < op.rank("X"):
        raise Unsupported(f"axis={axis}")
    x = op.step("flatten", x, start_axis=axis, stop_axis=-1)
    op.finish("flatten", [x], "Out", start_axis=0, stop_axis=axis - 1)


def lookup_table(op: LegacyOp) -> None:
    """The first version's ids end in an axis of 1."""
    ids = op.step("squeeze", op.input("Ids"), op.constant((-1,)))
    op.finish("embedding", [ids, op.input("W")], "Out", padding_idx=op.attribute("padding_idx", -1))


def matmul(op: LegacyOp) -> None:
    operands = op.input("X"), op.input("Y")
    flags = {f"transpose_{x.lower()}": op.attribute(f"transpose_{x}", False) for x in "XY"}
    if (alpha := op.attribute("alpha", 1.0)) == 1:
        op.finish_scalar("matmul", operands, "Out", **flags)
    else:
        scaled = op.step("matmul", *operands, **flags), op.constant(alpha)
        op.finish_scalar("scale", scaled, "Out", bias=0.0, bias_after_scale=True)


def mul(op: LegacyOp) -> None:
    """A matmul whose first operand's last axes are flattened."""
    op.require(y_num_col_dims=1)
    if op.rank("Y") != 2:
        raise Unsupported("a Y that is no matrix")
    x = op.step("flatten", op.input("X"), start_axis=op.attribute("x_num_col_dims"), stop_axis=-1)
    op.finish("matmul", [x, op.input("Y")], "Out", transpose_x=False, transpose_y=False)


def pad2d(op: LegacyOp) -> None:
    """Its paddings start from the first spatial axis, and pad3d's from the last."""
    top, bottom, left, right = op.attribute("paddings")
    channels_first = op.attribute("data_format", "NCHW") == "NCHW"
    depth, mode = op.constant((2 if channels_first else 1,)), op.attribute("mode", "constant")
    padded = op.step(
        "pad3d",
        op.step("unsqueeze", op.input("X"), depth),
        op.constant((left, right, top, bottom, 0, 0)),
        mode="replicate" if mode == "edge" else mode,
        pad_value=op.attribute("pad_value", 0.0),
        data_format="NCDHW" if channels_first else "NDHWC",
    )
    op.finish("squeeze", [padded, depth], "Out")


def range_(op: LegacyOp) -> None:
    start = op.input("Start")
    operands = start, op.input("End"), op.input("Step")
    op.finish("arange", operands, "Out", dtype=start and start.dtype)


def set_value(op: LegacyOp) -> None:
    bounds = [
        either(name, f"{name.title()}TensorList*", default=())(op)
        for name in ("starts", "ends", "steps")
    ]
    axes = {name: op.attribute(name, ()) for name in ("axes", "decrease_axes", "none_axes")}
    op.dtype()  # That of the input.
    x, shape, values = op.input("Input"), op.attribute("shape", ()), _values(op)
    if tensor := op.input("ValueTensor"):
        op.finish("set_value_with_tensor", [x, tensor, *bounds], "Out", **axes)
    else:
        op.finish("set_value", [x, *bounds], "Out", shape=shape, values=values, **axes)


def split(op: LegacyOp) -> None:
    x, axis = op.input("X"), either("axis", "AxisTensor")(op)
    if count := op.attribute("num", 0):
        op.finish("split_with_num", [x, axis], "Out*", num=count)
    else:
        op.finish("split", [x, either("sections", "SectionsTensorList*")(op), axis], "Out*")


def _bound(name: str) -> Any:
    return either(name, f"{name.title()}Tensor", f"{name.title()}TensorList*")


def strided_slice(op: LegacyOp) -> None:
    operands = [op.input("Input"), *(_bound(name)(op) for name in ("starts", "ends", "strides"))]
    if dropped := op.attribute("decrease_axis", ()):
        sliced = op.step("strided_slice", *operands, axes=op.attribute("axes"))
        op.finish_scalar("squeeze", [sliced, op.constant(dropped)], "Out")
    else:
        op.finish("strided_slice", operands, "Out", axes=op.attribute("axes"))


def triangle(op: LegacyOp) -> None:
    name = "tril" if op.attribute("lower") else "triu"
    op.finish(name, [op.input("X")], "Out", diagonal=op.attribute("diagonal", 0))


def absent(op: LegacyOp) -> None:
    return None


def all_axes(op: LegacyOp) -> Any:
    return op.constant(())


def slice_(op: LegacyOp) -> None:
    x, starts = op.input("Input"), _bound("starts")(op)
    operands = x, starts, _bound("ends")(op)
    axes, dropped = op.attribute("axes"), op.attribute("decrease_axis", ())
    if not op.declared("Input").is_array:
        op.finish_scalar("slice", operands, "Out", axes=axes, decrease_axis=dropped)
    elif dropped:
        op.finish("slice_array_dense", [x, starts], "Out")
    else:
        raise Unsupported("a range of a tensor array")


def write_to_array(op: LegacyOp) -> None:
    op.finish("array_write", [op.overwritten("Out"), op.input("X"), op.input("I")], "Out")


def eye(op: LegacyOp) -> None:
    rows = either("num_rows")(op)
    columns = rows if op.raw("num_columns", -1) == -1 else either("num_columns")(op)
    op.finish("eye", [rows, columns], "Out", dtype=op.dtype(default=5))
