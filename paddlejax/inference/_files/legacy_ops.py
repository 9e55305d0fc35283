"""The table of legacy ops, each as the PIR ops that do the same."""

from paddlejax.inference._files import legacy_special as special
from paddlejax.inference._files.translation import Rule, either, rule

_UNARY = """
    abs acos acosh asin asinh assign atan atanh bitwise_not ceil cos cosh erf exp expm1 floor log
    log10 log1p log2 logical_not reciprocal relu rsqrt sigmoid sign silu sin sinh softsign sqrt
    square tan tanh logsigmoid tanh_shrink trunc
"""
_BINARY = """
    bitwise_and bitwise_or bitwise_xor equal greater_equal greater_than less_equal less_than
    logical_and logical_or logical_xor not_equal
"""
_ELEMENTWISE = {"add": "add", "sub": "subtract", "mul": "multiply", "div": "divide"}
_ELEMENTWISE |= {"max": "maximum", "min": "minimum", "pow": "elementwise_pow"}
_ELEMENTWISE |= {"mod": "remainder", "floordiv": "floor_divide", "fmax": "fmax", "fmin": "fmin"}
_WINDOW = "strides paddings padding_algorithm data_format"
_CONVOLUTION = f"{_WINDOW} dilations groups"
_POOL = f"{_WINDOW} ceil_mode exclusive pooling_type global_pooling adaptive"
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
    **{name: special.elementwise(name) for name in _BINARY.split()},
    **{f"elementwise_{old}": special.elementwise(new) for old, new in _ELEMENTWISE.items()},
    **{f"reduce_{name}": special.reduction(name) for name in ("all", "any", "max", "mean", "min")},
    **{f"reduce_{name}": special.reduction(name) for name in ("amax", "amin", "prod", "sum")},
    **{f"{name}_v2": rule(name, "X") for name in ("isfinite", "isinf", "isnan")},
    **{
        f"{method}_interp_v2": special.interpolation(f"{method}_interp")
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
    "addmm": rule("addmm", "Input", "X", "Y", beta="Beta", alpha="Alpha"),
    "affine_channel": rule("affine_channel", "X", "Scale", "Bias", keep="data_layout"),
    "affine_grid": rule(
        "affine_grid",
        "Theta",
        either("output_shape", "OutputShape"),
        out="Output",
        keep="align_corners",
    ),
    "argsort": rule("argsort", "X", out="Out Indices", keep="axis descending stable"),
    "assign_value": special.assign_value,
    "atan2": rule("atan2", "X1", "X2"),
    "batch_norm": _BATCH_NORM,
    "bilinear_interp": special.interpolation("bilinear_interp"),
    "bmm": rule("bmm", "X", "Y"),
    "box_coder": rule(
        "box_coder",
        *("PriorBox", "PriorBoxVar", "TargetBox"),
        out="OutputBox",
        keep="code_type box_normalized axis variance",
    ),
    "brelu": rule("hardtanh", "X", keep="t_min t_max"),
    "broadcast_tensors": rule("broadcast_tensors", "X*", out="Out*"),
    "cast": rule("cast", "X", dtype="out_dtype"),
    "celu": rule("celu", "X", keep="alpha"),
    "channel_shuffle": rule("channel_shuffle", "X", keep="groups data_format"),
    "clip": rule("clip", "X", either("min", "Min"), either("max", "Max")),
    "concat": rule("concat", "X*", either("axis", "AxisTensor")),
    "conv3d_transpose": rule(
        "conv3d_transpose",
        "Input",
        "Filter",
        out="Output",
        keep=f"{_CONVOLUTION} output_padding output_size",
    ),
    "cumprod": rule("cumprod", "X", keep="dim exclusive reverse"),
    "cumsum": rule("cumsum", "X", either("axis"), keep="flatten exclusive reverse"),
    "deformable_conv": rule(
        "deformable_conv",
        *("Input", "Offset", "Filter", "Mask"),
        out="Output",
        keep="strides paddings dilations deformable_groups groups im2col_step",
    ),
    "dot": rule("dot", "X", "Y", may_be_scalar=True),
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
    "eye": special.eye,
    "fill_any_like": rule("full_like", "X", either("value"), keep="dtype"),
    "fill_constant": special.fill_constant,
    "fill_constant_batch_size_like": special.fill_batch,
    "fill_zeros_like": rule("full_like", "X", either("value", default=0.0)),
    "flatten2": special.flatten_to_matrix,
    "flatten_contiguous_range": rule("flatten", "X", keep="start_axis stop_axis"),
    "flip": rule("flip", "X", keep="axis"),
    "frobenius_norm": rule(
        "frobenius_norm", "X", either("dim"), keep="keep_dim reduce_all", may_be_scalar=True
    ),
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
    "index_add": rule("index_add", "X", "Index", "AddValue", keep="axis"),
    "index_put": rule("index_put", "x", "indices*", "value", out="out", keep="accumulate"),
    "index_sample": rule("index_sample", "X", "Index"),
    "index_select": rule("index_select", "X", "Index", axis="dim"),
    "instance_norm": rule("instance_norm", "X", "Scale", "Bias", out="Y", keep="epsilon"),
    "inverse": rule("inverse", "Input", out="Output"),
    "layer_norm": rule("layer_norm", "X", "Scale", "Bias", out="Y", keep="epsilon begin_norm_axis"),
    "leaky_relu": rule("leaky_relu", "X", negative_slope="alpha"),
    "lerp": rule("lerp", "X", "Y", "Weight"),
    "linspace": rule("linspace", "Start", "Stop", "Num", keep="dtype"),
    "lod_array_length": rule("array_length", "X"),
    "log_softmax": rule("log_softmax", "X", keep="axis"),
    "logit": rule("logit", "X", keep="eps"),
    "logsumexp": rule("logsumexp", "X", keep="axis keepdim reduce_all", may_be_scalar=True),
    "lookup_table": special.lookup_table,
    "lookup_table_v2": rule("embedding", "Ids", "W", keep="padding_idx"),
    "masked_select": rule("masked_select", "X", "Mask", out="Y"),
    "matmul": special.matmul,
    "matmul_v2": rule(
        "matmul", "X", "Y", transpose_x="trans_x", transpose_y="trans_y", may_be_scalar=True
    ),
    "matrix_nms": rule(
        "matrix_nms",
        *("BBoxes", "Scores"),
        out="Out Index RoisNum",
        keep=f"{_NMS} post_threshold use_gaussian gaussian_sigma",
    ),
    "max_pool2d_with_index": rule(
        "max_pool2d_with_index",
        "X",
        out="Out Mask",
        keep="strides paddings global_pooling adaptive ceil_mode",
        kernel_size="ksize",
    ),
    "mean": rule("mean", "X", special.all_axes, may_be_scalar=True),
    "memcpy": rule("memcpy", "X", keep="dst_place_type"),
    "meshgrid": rule("meshgrid", "X*", out="Out*"),
    "mish": rule("mish", "X", **{"lambda": "threshold"}),  # type: ignore[arg-type]
    "mul": special.mul,
    **{
        f"multiclass_nms{version}": rule(
            "multiclass_nms3",
            *("BBoxes", "Scores", "RoisNum"),
            out="Out Index NmsRoisNum",
            keep=f"{_NMS} nms_threshold nms_eta",
        )
        for version in ("", "2", "3")
    },
    "mv": rule("mv", "X", "Vec"),
    "nearest_interp": special.interpolation("nearest_interp"),
    "norm": rule("norm", "X", keep="axis epsilon"),
    "one_hot_v2": rule("one_hot", "X", either("depth", "depth_tensor"), fixed={"dtype": 5}),
    "p_norm": rule("p_norm", "X", keep="porder axis epsilon keepdim asvector", may_be_scalar=True),
    "pad": rule("pad", "X", either("pad_value"), keep="paddings"),
    "pad2d": special.pad2d,
    "pad3d": rule(
        "pad3d", "X", either("paddings", "Paddings"), keep="mode data_format", pad_value="value"
    ),
    "pixel_shuffle": rule("pixel_shuffle", "X", keep="upscale_factor data_format"),
    "pixel_unshuffle": rule("pixel_unshuffle", "X", keep="downscale_factor data_format"),
    "pool2d": rule("pool2d", *("X", either("ksize")), keep=_POOL),
    "pool3d": rule("pool3d", "X", keep=_POOL, kernel_size="ksize"),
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
    "range": special.range_,
    "read_from_array": rule("array_read", "X", "I"),
    "relu6": rule("relu6", "X", fixed={"threshold": 6}),
    "repeat_interleave": rule(
        "repeat_interleave", "X", keep="output_size", repeats="Repeats", axis="dim"
    ),
    "reshape2": rule("reshape", "X", either("shape", "ShapeTensor*", "Shape")),
    "rnn": rule(
        "rnn",
        *("Input", "PreState*", "WeightList*", "SequenceLength", special.absent),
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
    "sequence_mask": rule(
        "sequence_mask", "X", either("maxlen", "MaxLenTensor"), out="Y", keep="out_dtype"
    ),
    "set_value": special.set_value,
    "shape": rule("shape", "Input"),
    "share_data": rule("assign", "X"),
    "shuffle_channel": rule("channel_shuffle", "X", groups="group"),
    "size": rule("numel", "Input", may_be_scalar=True),
    "slice": special.slice_,
    "softmax": rule("softmax", "X", keep="axis"),
    "softplus": rule("softplus", "X", keep="beta threshold"),
    "softshrink": rule("softshrink", "X", threshold="lambda"),
    "split": special.split,
    "squeeze2": rule("squeeze", "X", either("axes"), may_be_scalar=True),
    "stack": rule("stack", "X*", out="Y", keep="axis"),
    "stanh": rule("stanh", "X", keep="scale_a scale_b"),
    "strided_slice": special.strided_slice,
    "sum": rule("add_n", "X*"),
    "swish": rule("swish", "X", fixed={"beta": 1}),
    "sync_batch_norm": _BATCH_NORM,
    "take_along_axis": rule("take_along_axis", "Input", "Index", out="Result", axis="Axis"),
    "tensor_array_to_tensor": rule("array_to_tensor", "X", keep="axis use_stack"),
    "thresholded_relu": rule("thresholded_relu", "X", keep="threshold value"),
    "tile": rule("tile", "X", either("repeat_times", "RepeatTimes", "repeat_times_tensor*")),
    "top_k": rule("topk", "X", either("k", "K"), out="Out Indices"),
    "top_k_v2": rule("topk", "X", either("k", "K"), out="Out Indices", keep="axis largest sorted"),
    "transpose2": rule("transpose", "X", perm="axis"),
    "tril_triu": special.triangle,
    "unbind": rule("unbind", "X", out="Out*", keep="axis"),
    "unfold": rule("unfold", "X", out="Y", keep="kernel_sizes strides paddings dilations"),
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
    "write_to_array": special.write_to_array,
    "yolo_box": rule(
        "yolo_box",
        *("X", "ImgSize"),
        out="Boxes Scores",
        keep="anchors class_num conf_thresh downsample_ratio clip_bbox scale_x_y iou_aware"
        " iou_aware_factor",
    ),
}
