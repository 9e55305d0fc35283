"""Each legacy op as PIR's ops: one table, after the rules that need more than renaming."""

from typing import Any

from paddlejax.inference._files.translation import LegacyOp, Rule, Unsupported, either, rule

# Before Paddle 2.5, a list of constants had an attribute for each type.
_VALUE_LISTS = ("values", "bool_values", "int32_values", "int64_values")
_VALUE_LISTS += ("fp16_values", "fp32_values", "fp64_values")  # type: ignore[assignment]


def _elementwise(name: str) -> Rule:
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


def _reduction(name: str) -> Rule:
    def translate(op: LegacyOp) -> None:
        attributes: dict[str, Any] = {"keepdim": op.attribute("keep_dim", False)}
        operands: list[Any] = [op.input("X")]
        if everything := op.attribute("reduce_all", False):
            op.raw("dim", None)
        if name in ("all", "any"):
            attributes["axis"] = () if everything else op.attribute("dim")
        else:
            operands.append(op.constant(()) if everything else either("dim")(op))
        if name == "sum":
            attributes["dtype"] = op.dtype("out_dtype")
        op.finish_scalar(name, operands, "Out", **attributes)

    return translate


def _interpolation(name: str) -> Rule:
    def translate(op: LegacyOp) -> None:
        scale = op.attribute("scale", ())
        if isinstance(scale, float):  # The first version had one scale, and 0 for none.
            scale = (scale, scale) if scale > 0 else ()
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
    return max((op.attribute(name, ()) for name in _VALUE_LISTS), key=len)


def _assign_value(op: LegacyOp) -> None:
    shape = op.attribute("shape")
    op.finish("assign_value", [], "Out", shape=shape, dtype=op.dtype(), values=_values(op))


def _fill_value(op: LegacyOp) -> Any:
    """The text is exact, where the number beside it is only a float32."""
    value, text = op.attribute("value", 0.0), op.attribute("str_value", "")
    if text in ("True", "False"):
        return text == "True"
    return value if not text else int(text) if text.lstrip("-").isdigit() else float(text)


def _fill_constant(op: LegacyOp) -> None:
    value, dtype, given = _fill_value(op), op.dtype(default=5), op.input("ValueTensor")
    if given or op.inputs("ShapeTensor") or op.inputs("ShapeTensorList"):
        shape = either("shape", "ShapeTensor", "ShapeTensorList*")(op)
        given = given or op.step("full", shape=(1,), value=value, dtype=dtype)
        op.finish("full_with_tensor", [given, shape], "Out", dtype=dtype)
    else:
        op.finish("full", [], "Out", shape=op.attribute("shape", ()), value=value, dtype=dtype)


def _fill_batch(op: LegacyOp) -> None:
    sizes, source = op.step("shape", op.input("Input")), op.attribute("input_dim_idx", 0)
    bounds = op.constant((source,)), op.constant((source + 1,))
    shape = [op.constant(size) for size in op.attribute("shape")]
    batch = op.step("slice", sizes, *bounds, axes=(0,), decrease_axis=())
    shape[op.attribute("output_dim_idx", 0)] = batch
    dtype = op.dtype(default=5)
    value = op.step("full", shape=(1,), value=_fill_value(op), dtype=dtype)
    op.finish("full_with_tensor", [value, tuple(shape)], "Out", dtype=dtype)


def _flatten_to_matrix(op: LegacyOp) -> None:
    axis, x = op.attribute("axis", 1), op.input("X")
    if not 0 < axis < op.rank("X"):
        raise Unsupported(f"axis={axis}")
    x = op.step("flatten", x, start_axis=axis, stop_axis=-1)
    op.finish("flatten", [x], "Out", start_axis=0, stop_axis=axis - 1)


def _lookup_table(op: LegacyOp) -> None:
    """The first version's ids end in an axis of 1."""
    ids = op.step("squeeze", op.input("Ids"), op.constant((-1,)))
    op.finish("embedding", [ids, op.input("W")], "Out", padding_idx=op.attribute("padding_idx", -1))


def _matmul(op: LegacyOp) -> None:
    operands = op.input("X"), op.input("Y")
    flags = {f"transpose_{x.lower()}": op.attribute(f"transpose_{x}", False) for x in "XY"}
    if (alpha := op.attribute("alpha", 1.0)) == 1:
        op.finish_scalar("matmul", operands, "Out", **flags)
    else:
        scaled = op.step("matmul", *operands, **flags), op.constant(alpha)
        op.finish_scalar("scale", scaled, "Out", bias=0.0, bias_after_scale=True)


def _mul(op: LegacyOp) -> None:
    """A matmul whose first operand's last axes are flattened."""
    op.require(y_num_col_dims=1)
    if op.rank("Y") != 2:
        raise Unsupported("a Y that is no matrix")
    x = op.step("flatten", op.input("X"), start_axis=op.attribute("x_num_col_dims"), stop_axis=-1)
    op.finish("matmul", [x, op.input("Y")], "Out", transpose_x=False, transpose_y=False)


def _pad2d(op: LegacyOp) -> None:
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


def _range(op: LegacyOp) -> None:
    start = op.input("Start")
    operands = start, op.input("End"), op.input("Step")
    op.finish("arange", operands, "Out", dtype=start and start.dtype)


def _set_value(op: LegacyOp) -> None:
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


def _split(op: LegacyOp) -> None:
    x, axis = op.input("X"), either("axis", "AxisTensor")(op)
    if count := op.attribute("num", 0):
        op.finish("split_with_num", [x, axis], "Out*", num=count)
    else:
        op.finish("split", [x, either("sections", "SectionsTensorList*")(op), axis], "Out*")


def _bound(name: str) -> Any:
    return either(name, f"{name.title()}Tensor", f"{name.title()}TensorList*")


def _strided_slice(op: LegacyOp) -> None:
    operands = [op.input("Input"), *(_bound(name)(op) for name in ("starts", "ends", "strides"))]
    if dropped := op.attribute("decrease_axis", ()):
        sliced = op.step("strided_slice", *operands, axes=op.attribute("axes"))
        op.finish_scalar("squeeze", [sliced, op.constant(dropped)], "Out")
    else:
        op.finish("strided_slice", operands, "Out", axes=op.attribute("axes"))


def _triangle(op: LegacyOp) -> None:
    name = "tril" if op.attribute("lower") else "triu"
    op.finish(name, [op.input("X")], "Out", diagonal=op.attribute("diagonal", 0))


def _absent(op: LegacyOp) -> None:
    return None


def _all_axes(op: LegacyOp) -> Any:
    return op.constant(())


_UNARY = """
    abs acos acosh asin asinh assign atan atanh bitwise_not ceil cos cosh erf exp expm1 floor log
    log10 log1p log2 logical_not reciprocal relu rsqrt sigmoid sign silu sin sinh softsign sqrt
    square tan tanh logsigmoid tanh_shrink
"""
_BINARY = """
    bitwise_and bitwise_or bitwise_xor equal greater_equal greater_than less_equal less_than
    logical_and logical_or logical_xor not_equal
"""
_ELEMENTWISE = {"add": "add", "sub": "subtract", "mul": "multiply", "div": "divide"}
_ELEMENTWISE |= {"max": "maximum", "min": "minimum", "pow": "elementwise_pow"}
_ELEMENTWISE |= {"mod": "remainder", "floordiv": "floor_divide"}
_WINDOW = "strides paddings padding_algorithm data_format"
_CONVOLUTION = f"{_WINDOW} dilations groups"
_NMS = "score_threshold nms_top_k keep_top_k normalized background_label"
_BATCH_NORM = rule(
    "batch_norm",
    *("X", "Mean", "Variance", "Scale", "Bias"),
    out="Y - -",  # The moved statistics, which only training keeps.
    keep="is_test momentum epsilon use_global_stats trainable_statistics",
    data_format="data_layout",
)

RULES: dict[str, Rule] = {
    **{name: rule(name, "X") for name in _UNARY.split()},
    **{name: _elementwise(name) for name in _BINARY.split()},
    **{f"elementwise_{old}": _elementwise(new) for old, new in _ELEMENTWISE.items()},
    **{f"reduce_{name}": _reduction(name) for name in ("all", "any", "max", "mean", "min")},
    **{f"reduce_{name}": _reduction(name) for name in ("prod", "sum")},
    **{f"{name}_v2": rule(name, "X") for name in ("isfinite", "isinf", "isnan")},
    **{
        f"{method}_interp_v2": _interpolation(f"{method}_interp")
        for method in ("nearest", "linear", "bilinear", "bicubic", "trilinear")
    },
    **{
        name: rule(name, "Input", "Filter", out="Output", keep=_CONVOLUTION)
        for name in ("conv2d", "conv3d", "depthwise_conv2d")
    },
    **{
        name: rule(
            name,
            *("Input", "Filter", either("output_size", default=())),
            out="Output",
            keep=f"{_CONVOLUTION} output_padding",
        )
        for name in ("conv2d_transpose", "depthwise_conv2d_transpose")
    },
    **{
        f"arg_{end}": rule(
            f"arg{end}", "X", either("axis"), keep="keepdims flatten dtype", may_be_scalar=True
        )
        for end in ("max", "min")
    },
    "argsort": rule("argsort", "X", out="Out Indices", keep="axis descending stable"),
    "assign_value": _assign_value,
    "batch_norm": _BATCH_NORM,
    "bmm": rule("bmm", "X", "Y"),
    "box_coder": rule(
        "box_coder",
        *("PriorBox", "PriorBoxVar", "TargetBox"),
        out="OutputBox",
        keep="code_type box_normalized axis variance",
    ),
    "brelu": rule("hardtanh", "X", keep="t_min t_max"),
    "cast": rule("cast", "X", dtype="out_dtype"),
    "celu": rule("celu", "X", keep="alpha"),
    "channel_shuffle": rule("channel_shuffle", "X", keep="groups data_format"),
    "clip": rule("clip", "X", either("min", "Min"), either("max", "Max")),
    "concat": rule("concat", "X*", either("axis", "AxisTensor")),
    "cumsum": rule("cumsum", "X", either("axis"), keep="flatten exclusive reverse"),
    "deformable_conv": rule(
        "deformable_conv",
        *("Input", "Offset", "Filter", "Mask"),
        out="Output",
        keep="strides paddings dilations deformable_groups groups im2col_step",
    ),
    "dropout": rule(
        "dropout",
        *("X", "Seed", either("dropout_prob")),
        keep="is_test seed fix_seed",
        mode="dropout_implementation",
    ),
    "einsum": rule("einsum", "Operands*", keep="equation"),
    "elu": rule("elu", "X", keep="alpha"),
    "expand": rule("tile", "X", either("expand_times", "ExpandTimes", "expand_times_tensor*")),
    "expand_as_v2": rule("expand_as", "X", "Y", keep="target_shape"),
    "expand_v2": rule("expand", "X", either("shape", "Shape", "expand_shapes_tensor*")),
    "fill_any_like": rule("full_like", "X", either("value"), keep="dtype"),
    "fill_constant": _fill_constant,
    "fill_constant_batch_size_like": _fill_batch,
    "fill_zeros_like": rule("full_like", "X", either("value", default=0.0)),
    "flatten2": _flatten_to_matrix,
    "flatten_contiguous_range": rule("flatten", "X", keep="start_axis stop_axis"),
    "flip": rule("flip", "X", keep="axis"),
    "gather": rule("gather", "X", "Index", either("axis", "Axis", default=0)),
    "gather_nd": rule("gather_nd", "X", "Index"),
    "gelu": rule("gelu", "X", keep="approximate"),
    "grid_sampler": rule(
        "grid_sample", "X", "Grid", out="Output", keep="mode padding_mode align_corners"
    ),
    "group_norm": rule(
        "group_norm",
        "X",
        "Scale",
        "Bias",
        out="Y",
        keep="epsilon groups",
        data_format="data_layout",
    ),
    "hard_shrink": rule("hardshrink", "X", keep="threshold"),
    "hard_sigmoid": rule("hardsigmoid", "X", keep="slope offset"),
    "hard_swish": rule("hardswish", "X", fixed={"threshold": 6, "scale": 6, "offset": 3}),
    "increment": rule("increment", "X", value="step"),
    "index_sample": rule("index_sample", "X", "Index"),
    "index_select": rule("index_select", "X", "Index", axis="dim"),
    "instance_norm": rule("instance_norm", "X", "Scale", "Bias", out="Y", keep="epsilon"),
    "layer_norm": rule("layer_norm", "X", "Scale", "Bias", out="Y", keep="epsilon begin_norm_axis"),
    "leaky_relu": rule("leaky_relu", "X", negative_slope="alpha"),
    "linspace": rule("linspace", "Start", "Stop", "Num", keep="dtype"),
    "log_softmax": rule("log_softmax", "X", keep="axis"),
    "lookup_table": _lookup_table,
    "lookup_table_v2": rule("embedding", "Ids", "W", keep="padding_idx"),
    "masked_select": rule("masked_select", "X", "Mask", out="Y"),
    "matmul": _matmul,
    "matmul_v2": rule(
        "matmul", "X", "Y", transpose_x="trans_x", transpose_y="trans_y", may_be_scalar=True
    ),
    "matrix_nms": rule(
        "matrix_nms",
        *("BBoxes", "Scores"),
        out="Out Index RoisNum",
        keep=f"{_NMS} post_threshold use_gaussian gaussian_sigma",
    ),
    "mean": rule("mean", "X", _all_axes, may_be_scalar=True),
    "meshgrid": rule("meshgrid", "X*", out="Out*"),
    "mish": rule("mish", "X", **{"lambda": "threshold"}),  # type: ignore[arg-type]
    "mul": _mul,
    **{
        f"multiclass_nms{version}": rule(
            "multiclass_nms3",
            *("BBoxes", "Scores", "RoisNum"),
            out="Out Index NmsRoisNum",
            keep=f"{_NMS} nms_threshold nms_eta",
        )
        for version in ("", "2", "3")
    },
    "one_hot_v2": rule("one_hot", "X", either("depth", "depth_tensor"), fixed={"dtype": 5}),
    "p_norm": rule("p_norm", "X", keep="porder axis epsilon keepdim asvector", may_be_scalar=True),
    "pad": rule("pad", "X", either("pad_value"), keep="paddings"),
    "pad2d": _pad2d,
    "pad3d": rule(
        "pad3d", "X", either("paddings", "Paddings"), keep="mode data_format", pad_value="value"
    ),
    "pixel_shuffle": rule("pixel_shuffle", "X", keep="upscale_factor data_format"),
    "pool2d": rule(
        "pool2d",
        *("X", either("ksize")),
        keep=f"{_WINDOW} ceil_mode exclusive pooling_type global_pooling adaptive",
    ),
    "pow": rule("pow", "X", y="factor"),
    "prelu": rule("prelu", "X", "Alpha", keep="data_format mode"),
    "prior_box": rule(
        "prior_box",
        *("Input", "Image"),
        out="Boxes Variances",
        keep="min_sizes max_sizes aspect_ratios variances flip clip step_w step_h offset"
        " min_max_aspect_ratios_order",
    ),
    "put_along_axis": rule(
        "put_along_axis",
        *("Input", "Index", "Value"),
        out="Result",
        axis="Axis",
        reduce="Reduce",
        include_self="Include_self",
    ),
    "range": _range,
    "relu6": rule("relu6", "X", fixed={"threshold": 6}),
    "reshape2": rule("reshape", "X", either("shape", "ShapeTensor*", "Shape")),
    "rnn": rule(
        "rnn",
        *("Input", "PreState*", "WeightList*", "SequenceLength", _absent),
        out="Out - State*",
        keep="dropout_prob is_bidirec input_size hidden_size num_layers mode seed is_test",
    ),
    "roi_align": rule(
        "roi_align",
        *("X", "ROIs", "RoisNum"),
        keep="pooled_height pooled_width spatial_scale sampling_ratio aligned",
    ),
    "roll": rule("roll", "X", either("shifts", "ShiftsTensor"), keep="axis"),
    "round": rule("round", "X", keep="decimals"),
    "scale": rule("scale", "X", either("scale", "ScaleTensor"), keep="bias bias_after_scale"),
    "scatter": rule("scatter", "X", "Ids", "Updates", keep="overwrite"),
    "scatter_nd_add": rule("scatter_nd_add", "X", "Index", "Updates"),
    "selu": rule("selu", "X", keep="scale alpha"),
    "set_value": _set_value,
    "shape": rule("shape", "Input"),
    "share_data": rule("assign", "X"),
    "shuffle_channel": rule("channel_shuffle", "X", groups="group"),
    "size": rule("numel", "Input", may_be_scalar=True),
    "slice": rule(
        "slice",
        *("Input", _bound("starts"), _bound("ends")),
        keep="axes decrease_axis",
        may_be_scalar=True,
    ),
    "softmax": rule("softmax", "X", keep="axis"),
    "softplus": rule("softplus", "X", keep="beta threshold"),
    "softshrink": rule("softshrink", "X", threshold="lambda"),
    "split": _split,
    "squeeze2": rule("squeeze", "X", either("axes"), may_be_scalar=True),
    "stack": rule("stack", "X*", out="Y", keep="axis"),
    "strided_slice": _strided_slice,
    "sum": rule("add_n", "X*"),
    "swish": rule("swish", "X", fixed={"beta": 1}),
    "sync_batch_norm": _BATCH_NORM,
    "take_along_axis": rule("take_along_axis", "Input", "Index", out="Result", axis="Axis"),
    "thresholded_relu": rule("thresholded_relu", "X", keep="threshold value"),
    "tile": rule("tile", "X", either("repeat_times", "RepeatTimes", "repeat_times_tensor*")),
    "top_k_v2": rule("topk", "X", either("k", "K"), out="Out Indices", keep="axis largest sorted"),
    "transpose2": rule("transpose", "X", perm="axis"),
    "tril_triu": _triangle,
    "unbind": rule("unbind", "X", out="Out*", keep="axis"),
    "unsqueeze2": rule("unsqueeze", "X", either("axes", "AxesTensorList*", "AxesTensor")),
    "unstack": rule("unstack", "X", out="Y*", keep="axis num"),
    "viterbi_decode": rule(
        "viterbi_decode",
        *("Input", "Transition", "Length"),
        out="Scores Path",
        keep="include_bos_eos_tag",
    ),
    "where": rule("where", "Condition", "X", "Y"),
    "where_index": rule("nonzero", "Condition"),
    "yolo_box": rule(
        "yolo_box",
        *("X", "ImgSize"),
        out="Boxes Scores",
        keep="anchors class_num conf_thresh downsample_ratio clip_bbox scale_x_y iou_aware"
        " iou_aware_factor",
    ),
}
