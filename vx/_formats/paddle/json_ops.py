"""Spell Paddle 3's ops as the protobuf format does, so that one table converts both."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from vx._formats.paddle.program import OpDesc


@dataclass(frozen=True)
class Spelling:
    op: str
    inputs: str = "X Y"
    """Names by position. One in lower case was an attribute, and is read in its place."""
    outputs: str = "Out"
    attributes: Mapping[str, str] = field(default_factory=dict)
    """The old name of each attribute that has changed."""


_LAYOUT = {"data_format": "data_layout"}
_RESIZE_INPUTS = "X OutSize SizeTensor Scale"
_QUANTIZER_INPUTS = "X Scale ZeroPoint InAccum InState"

# An op that is not here has the same name, the inputs X and Y, and the output Out.
SPELLINGS = {
    "add": Spelling("elementwise_add"),
    "add_n": Spelling("sum"),
    "arange": Spelling("range", "Start End Step"),
    "argmax": Spelling("arg_max", "X axis"),
    "argmin": Spelling("arg_min", "X axis"),
    "assign_out": Spelling("assign"),
    "batch_norm": Spelling("batch_norm", "X Mean Variance Scale Bias", "Y", _LAYOUT),
    "bilinear_interp": Spelling("bilinear_interp_v2", _RESIZE_INPUTS, attributes=_LAYOUT),
    "box_coder": Spelling("box_coder", "PriorBox PriorBoxVar TargetBox", "OutputBox"),
    "cast": Spelling("cast", attributes={"dtype": "out_dtype"}),
    "clip": Spelling("clip", "X Min Max"),
    "concat": Spelling("concat", "X axis"),
    "conv2d": Spelling("conv2d", "Input Filter", "Output"),
    "conv2d_transpose": Spelling("conv2d_transpose", "Input Filter output_size", "Output"),
    "conv3d": Spelling("conv3d", "Input Filter", "Output"),
    "cumsum": Spelling("cumsum", "X axis"),
    "depthwise_conv2d": Spelling("depthwise_conv2d", "Input Filter", "Output"),
    "depthwise_conv2d_transpose": Spelling(
        "depthwise_conv2d_transpose", "Input Filter output_size", "Output"
    ),
    "dequantize_linear": Spelling("dequantize_linear", _QUANTIZER_INPUTS, "Y"),
    "divide": Spelling("elementwise_div"),
    "dropout": Spelling(
        "dropout",
        "X Seed dropout_prob",
        attributes={"p": "dropout_prob", "mode": "dropout_implementation"},
    ),
    "embedding": Spelling("lookup_table_v2", "Ids W"),
    "expand": Spelling("expand_v2", "X shape"),
    "expand_as": Spelling("expand_as_v2"),
    "flatten": Spelling("flatten_contiguous_range"),
    "floor_divide": Spelling("elementwise_floordiv"),
    "full": Spelling("fill_constant"),
    "full_int_array": Spelling("assign_value", attributes={"value": "values"}),
    "full_like": Spelling("fill_any_like", "X value"),
    "full_with_tensor": Spelling("fill_constant", "ValueTensor ShapeTensor"),
    "gather": Spelling("gather", "X Index axis"),
    "gather_nd": Spelling("gather_nd", "X Index"),
    "grid_sample": Spelling("grid_sampler", "X Grid", "Output"),
    "group_norm": Spelling("group_norm", "X Scale Bias", "Y", _LAYOUT),
    "hardsigmoid": Spelling("hard_sigmoid"),
    "hardswish": Spelling("hard_swish"),
    "hardtanh": Spelling("brelu"),
    "index_select": Spelling("index_select", "X Index", attributes={"axis": "dim"}),
    "instance_norm": Spelling("instance_norm", "X Scale Bias", "Y"),
    "layer_norm": Spelling("layer_norm", "X Scale Bias", "Y"),
    "leaky_relu": Spelling("leaky_relu", attributes={"negative_slope": "alpha"}),
    "matmul": Spelling(
        "matmul_v2", attributes={"transpose_x": "trans_x", "transpose_y": "trans_y"}
    ),
    "maximum": Spelling("elementwise_max"),
    "minimum": Spelling("elementwise_min"),
    "multiclass_nms3": Spelling("multiclass_nms3", "BBoxes Scores RoisNum", "Out Index NmsRoisNum"),
    "multiply": Spelling("elementwise_mul"),
    "nearest_interp": Spelling("nearest_interp_v2", _RESIZE_INPUTS, attributes=_LAYOUT),
    "pad": Spelling("pad", "X pad_value"),
    "pad3d": Spelling("pad3d", "X Paddings", attributes={"pad_value": "value"}),
    "pad_grad": Spelling("pad_grad", "X Out@GRAD pad_value", "X@GRAD"),
    "pool2d": Spelling("pool2d", "X ksize"),
    "pow": Spelling("pow", attributes={"y": "factor"}),
    "prelu": Spelling("prelu", "X Alpha"),
    "prior_box": Spelling("prior_box", "Input Image", "Boxes Variances"),
    "quantize_linear": Spelling("quantize_linear", _QUANTIZER_INPUTS, "Y"),
    "remainder": Spelling("elementwise_mod"),
    "reshape": Spelling("reshape2", "X shape"),
    "rnn": Spelling("rnn", "Input PreState WeightList SequenceLength", "Out DropoutState State"),
    "roll": Spelling("roll", "X shifts"),
    "scale": Spelling("scale", "X ScaleTensor"),
    "shape": Spelling("shape", "Input"),
    "shape64": Spelling("shape64", "Input"),
    "slice": Spelling("slice", "Input starts ends"),
    "split": Spelling("split", "X sections axis"),
    "split_with_num": Spelling("split", "X axis"),
    "squeeze": Spelling("squeeze2", "X axes"),
    "stack": Spelling("stack", outputs="Y"),
    "strided_slice": Spelling("strided_slice", "Input starts ends strides"),
    "subtract": Spelling("elementwise_sub"),
    "tile": Spelling("tile", "X repeat_times"),
    "topk": Spelling("top_k_v2", "X k", "Out Indices"),
    "transpose": Spelling("transpose2", attributes={"perm": "axis"}),
    "unsqueeze": Spelling("unsqueeze2", "X axes"),
    "unstack": Spelling("unstack", outputs="Y"),
    "where": Spelling("where", "Condition X Y"),
    "yolo_box": Spelling("yolo_box", "X ImgSize", "Boxes Scores"),
} | {
    name: Spelling(
        f"reduce_{name}",
        "X dim",
        attributes={"axis": "dim", "keepdim": "keep_dim", "dtype": "out_dtype"},
    )
    for name in ("all", "any", "max", "mean", "min", "prod", "sum")
}


def translate(
    op: str,
    where: str,
    inputs: Sequence[Sequence[str]],
    outputs: Sequence[Sequence[str]],
    attributes: Mapping[str, Any],
) -> OpDesc:
    spelling = SPELLINGS.get(op, Spelling(op))
    return OpDesc(
        spelling.op,
        where,
        _by_name(spelling.inputs, inputs),
        _by_name(spelling.outputs, outputs),
        {spelling.attributes.get(name, name): value for name, value in attributes.items()},
        is_json=True,
    )


def _by_name(names: str, values: Sequence[Sequence[str]]) -> dict[str, Sequence[str]]:
    slots = dict(enumerate(names.split()))
    return {slots.get(index, f"#{index}"): value for index, value in enumerate(values)}
