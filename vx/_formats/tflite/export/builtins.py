"""One small function for each op that TFLite has. Axes and lists turn outermost first here."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from vx import ops
from vx._core.errors import UnsupportedError
from vx._core.ir import OpNode
from vx._core.operation import Operation
from vx._core.spec import TensorSpec, is_per_channel, same_encoding
from vx._core.tensor import Tensor
from vx._core.types import DataType
from vx._formats.common.int64 import ConvertInt64
from vx._formats.tflite.export.forms import is_same_deconv
from vx._formats.tflite.export.subgraph import SubgraphWriter
from vx.ops._enums import PadMode, PadType, PoolType, ResizeType
from vx.ops._slice import ranges_of
from vx.ops._weighted import bias_spec

Write = TypeVar("Write", bound=Callable[[SubgraphWriter, OpNode, Any], None])

_WRITERS: dict[type, Callable[[SubgraphWriter, OpNode, Any], None]] = {}
_PLAIN: dict[Operation, str] = {
    ops.Abs(): "ABS",
    ops.Add(): "ADD",
    ops.Div(): "DIV",
    ops.Elu(): "ELU",
    ops.Exp(): "EXP",
    ops.Floor(): "FLOOR",
    ops.HardSwish(): "HARD_SWISH",
    ops.L2Normalization(0): "L2_NORMALIZATION",
    ops.Log(): "LOG",
    ops.Maximum(): "MAXIMUM",
    ops.Minimum(): "MINIMUM",
    ops.Multiply(): "MUL",
    ops.Neg(): "NEG",
    ops.Pow(): "POW",
    ops.Relu(): "RELU",
    ops.Relu1(): "RELU_N1_TO_1",
    ops.Relu6(): "RELU6",
    ops.Rsqrt(): "RSQRT",
    ops.Sigmoid(): "LOGISTIC",
    ops.Sin(): "SIN",
    ops.Sqrt(): "SQRT",
    ops.Square(): "SQUARE",
    ops.Sub(): "SUB",
    ops.Tanh(): "TANH",
}
_REDUCTIONS: dict[type, str] = {
    ops.ReduceMax: "REDUCE_MAX",
    ops.ReduceMean: "MEAN",
    ops.ReduceMin: "REDUCE_MIN",
    ops.ReduceSum: "SUM",
}
_POOLS = {
    PoolType.AVG: "AVERAGE_POOL_2D",
    PoolType.AVG_ANDROID: "AVERAGE_POOL_2D",
    PoolType.MAX: "MAX_POOL_2D",
}
_RESULT_SCALES = {
    "LOGISTIC": 1 / 256,
    "SOFTMAX": 1 / 256,
    "TANH": 1 / 128,
    "L2_NORMALIZATION": 1 / 128,
}


def write_op(writer: SubgraphWriter, node: OpNode) -> None:
    op = node.op
    if type(op) in _WRITERS:
        _WRITERS[type(op)](writer, node, op)
    elif name := next((name for plain, name in _PLAIN.items() if plain == op), None):
        _add(writer, node, name, *node.inputs)
    else:
        raise _lacks(f"{op!r}")


def _writes(*classes: type) -> Callable[[Write], Write]:
    def register(write: Write) -> Write:
        _WRITERS.update(dict.fromkeys(classes, write))
        return write

    return register


def _lacks(what: str) -> UnsupportedError:
    return UnsupportedError(
        f"TFLite has no {what}, or vx does not write it; save the graph as .vx, or cut it before "
        "this op"
    )


def _add(writer: SubgraphWriter, node: OpNode, name: str, *inputs: Any, **options: Any) -> None:
    """Add a builtin that computes from real values to real values of the same type."""
    x, y = node.input(0), node.output
    if x.datatype is not y.datatype and not name.startswith("ARG_"):
        raise _lacks(f"{name} from {x.datatype.value} to {y.datatype.value}")
    scale = _RESULT_SCALES.get(name)
    zero_point = y.datatype.limits[0] + (128 if scale == 1 / 128 else 0) if y.quantization else 0
    if y.quantization and scale and (y.spec.scale, y.spec.zero_point) != (scale, zero_point):
        # TFLite fixes this encoding, so the result takes one more rounding.
        fixed = replace(y.quantization, scales=(scale,), zero_points=(zero_point,))
        inner = node.ir.create_tensor(TensorSpec(y.datatype, y.shape, quantization=fixed))
        writer.add(name, inputs, [inner], **options)
        writer.add("QUANTIZE", [inner], [y])
    else:
        writer.add(name, inputs, node.outputs, **options)


def _move(writer: SubgraphWriter, node: OpNode, name: str, *inputs: Any, **options: Any) -> None:
    """Add a builtin that ignores scales, and a QUANTIZE after it if the op rescales."""
    x, y = node.input(0), node.output
    if same_encoding(x.spec, y.spec):
        writer.add(name, inputs, [y], **options)
    else:
        inner = node.ir.create_tensor(replace(x.spec.as_transient_spec(), shape=y.shape))
        writer.add(name, inputs, [inner], **options)
        _convert(writer, inner, y)


def _convert(writer: SubgraphWriter, x: Tensor, y: Tensor) -> None:
    if same_encoding(x.spec, y.spec):
        writer.add("RESHAPE", [x, y.spec.array_shape], [y])
    elif y.quantization and (x.quantization or x.datatype.is_float):
        writer.add("QUANTIZE", [x], [y])
    elif x.quantization and y.datatype.is_float:
        writer.add("DEQUANTIZE", [x], [y])
    elif not (x.datatype.is_float or x.quantization or y.quantization):
        writer.add("CAST", [x], [y])
    else:
        raise _lacks(f"conversion from {x.spec} to {y.spec}")


def _flip(axis: int, x: Tensor) -> int:
    return x.spec.rank - 1 - axis % x.spec.rank


@_writes(ops.DataConvert, ConvertInt64)
def _data_convert(writer: SubgraphWriter, node: OpNode, op: Operation) -> None:
    _convert(writer, node.input(0), node.output)


@_writes(ops.Cast)
def _cast(writer: SubgraphWriter, node: OpNode, op: ops.Cast) -> None:
    writer.add("CAST", node.inputs, node.outputs)


# Layers.


def _weights_and_bias(node: OpNode) -> tuple[Tensor, Tensor]:
    """As TFLite's kernels take them: a bias is always there, in steps of the sum."""
    x, kernel, *rest = node.inputs
    is_symmetric = kernel.datatype is DataType.INT8 and not kernel.spec.zero_point
    is_uint8 = kernel.datatype is DataType.UINT8 and not is_per_channel(kernel.spec)
    if kernel.datatype is not x.datatype or not (x.datatype.is_float or is_symmetric or is_uint8):
        raise _lacks(f"layer with {x.datatype.value} data and the weights {kernel.spec}")
    spec = bias_spec(x.spec, kernel.spec, node.output.shape[0])
    if not rest or rest[0].is_placeholder:
        return kernel, node.ir.create_tensor(spec, np.zeros(spec.size, spec.dtype))
    (bias,) = rest
    if not bias.is_const_tensor:
        return kernel, bias
    data = node.ir.data(bias).ravel()
    is_real = bias.quantization or bias.datatype.is_float
    steps = spec.quantize(data * np.array(bias.quantization.scales if bias.quantization else 1.0))
    return kernel, node.ir.create_tensor(spec, steps if is_real else data, name=bias.name)


def _sliding(padding: PadType, stride: Sequence[int]) -> dict[str, Any]:
    if padding not in (PadType.SAME, PadType.VALID):
        raise _lacks("window that skips such uneven padding")
    return {"padding": padding.name, "stride_w": stride[0], "stride_h": stride[1]}


@_writes(ops.Conv2d, ops.GroupedConv2d)
def _conv(writer: SubgraphWriter, node: OpNode, op: ops.Conv2d | ops.GroupedConv2d) -> None:
    options = _sliding(op.padding, op.stride if isinstance(op, ops.Conv2d) else op.strides)
    across, down = (max(gap, 1) for gap in op.dilation)
    options |= {"dilation_w_factor": across, "dilation_h_factor": down}
    name = "CONV_2D"
    if isinstance(op, ops.Conv2d) and op.multiplier:
        name, options["depth_multiplier"] = "DEPTHWISE_CONV_2D", op.multiplier
    _add(writer, node, name, node.input(0), *_weights_and_bias(node), **options)


@_writes(ops.DeConv2d)
def _deconv(writer: SubgraphWriter, node: OpNode, op: ops.DeConv2d) -> None:
    x, (kernel, bias), y = node.input(0), _weights_and_bias(node), node.output
    if op.group > 1:
        raise _lacks("transposed convolution in groups")
    is_same = is_same_deconv(op, kernel.shape[1:3])
    options = _sliding(PadType.SAME if is_same else PadType.VALID, op.stride)
    _add(writer, node, "TRANSPOSE_CONV", y.spec.array_shape, kernel, x, bias, **options)


@_writes(ops.FullyConnected)
def _fully_connected(writer: SubgraphWriter, node: OpNode, op: ops.FullyConnected) -> None:
    x = node.input(0)
    layer = _weights_and_bias(node)
    _add(writer, node, "FULLY_CONNECTED", x, *layer, keep_num_dims=x.spec.rank != 2)


@_writes(ops.Matmul)
def _matmul(writer: SubgraphWriter, node: OpNode, op: ops.Matmul) -> None:
    if min(x.spec.rank for x in node.inputs) < 2:
        raise _lacks("Matmul of a vector")
    swap_a, swap_b = node.params["transpose"]
    _add(writer, node, "BATCH_MATMUL", *node.inputs, adj_x=swap_a, adj_y=swap_b)


@_writes(ops.Pool2d)
def _pool(writer: SubgraphWriter, node: OpNode, op: ops.Pool2d) -> None:
    options = _sliding(op.padding, op.stride)
    assert op.ksize
    options |= {"filter_width": op.ksize[0], "filter_height": op.ksize[1]}
    _move(writer, node, _POOLS[op.type], node.input(0), **options)


@_writes(ops.Resize)
def _resize(writer: SubgraphWriter, node: OpNode, op: ops.Resize) -> None:
    if op.type not in (ResizeType.BILINEAR, ResizeType.NEAREST_NEIGHBOR):
        raise _lacks(f"{op.type.name} resize")
    options = {"align_corners": op.align_corners, "half_pixel_centers": op.half_pixel_centers}
    size = node.output.spec.array_shape[1:3]
    _move(writer, node, f"RESIZE_{op.type.name}", node.input(0), size, **options)


@_writes(ops.DetectionPostProcess)
def _detection(writer: SubgraphWriter, node: OpNode, op: ops.DetectionPostProcess) -> None:
    """From floats, since TFLite's kernel takes quantized boxes only beside quantized anchors."""
    inputs = list(node.inputs)
    for index, x in enumerate(inputs):
        if x.quantization:
            inputs[index] = node.ir.create_tensor(TensorSpec(DataType.FLOAT32, x.shape))
            _convert(writer, x, inputs[index])
    writer.add("TFLite_Detection_PostProcess", inputs, node.outputs, **node.params)


# Activations and reductions.


@_writes(ops.LeakyRelu)
def _leaky_relu(writer: SubgraphWriter, node: OpNode, op: ops.LeakyRelu) -> None:
    _add(writer, node, "LEAKY_RELU", node.input(0), alpha=op.alpha)


@_writes(ops.Gelu)
def _gelu(writer: SubgraphWriter, node: OpNode, op: ops.Gelu) -> None:
    _add(writer, node, "GELU", node.input(0), approximate=op.approximate)


@_writes(ops.Prelu)
def _prelu(writer: SubgraphWriter, node: OpNode, op: ops.Prelu) -> None:
    x, alpha = node.inputs
    if alpha.spec.rank == 1 and (axis := op.axis % x.spec.rank):
        if not alpha.is_const_tensor:
            raise _lacks("Prelu with computed slopes on an outer axis")
        spec = replace(alpha.spec, shape=(1,) * axis + alpha.shape)
        alpha = node.ir.create_tensor(spec, node.ir.data(alpha), name=alpha.name)
    _add(writer, node, "PRELU", x, alpha)


@_writes(ops.Clip)
def _clip(writer: SubgraphWriter, node: OpNode, op: ops.Clip) -> None:
    x = node.input(0)
    spec = replace(x.spec.as_transient_spec(), shape=(1,))
    low, high = (node.ir.create_tensor(spec, spec.quantize([end])) for end in (op.min, op.max))
    raised = node.ir.create_tensor(x.spec.as_transient_spec())
    writer.add("MAXIMUM", [x, low], [raised])
    _move(writer, node, "MINIMUM", raised, high)


@_writes(ops.Minimum, ops.Maximum)
def _extreme(writer: SubgraphWriter, node: OpNode, op: ops.Minimum | ops.Maximum) -> None:
    writer.add(_PLAIN[op], _in_encoding_of_result(writer, node), node.outputs)


@_writes(ops.Softmax)
def _softmax(writer: SubgraphWriter, node: OpNode, op: ops.Softmax) -> None:
    _add(writer, node, "SOFTMAX", node.input(0), beta=op.beta)


@_writes(*_REDUCTIONS)
def _reduce(writer: SubgraphWriter, node: OpNode, op: ops.ReduceMean) -> None:
    x, name = node.input(0), _REDUCTIONS[type(op)]
    axes = sorted(_flip(axis, x) for axis in op.axis)
    add = _move if name.startswith("REDUCE_") else _add
    add(writer, node, name, x, axes, keep_dims=op.keep_dims)


@_writes(ops.ArgMax, ops.ArgMin)
def _arg_extreme(writer: SubgraphWriter, node: OpNode, op: ops.ArgMax | ops.ArgMin) -> None:
    name, x = "ARG_MAX" if isinstance(op, ops.ArgMax) else "ARG_MIN", node.input(0)
    _add(writer, node, name, x, _flip(op.axis, x), output_type="INT32")


# Moves.


def _in_encoding_of_result(writer: SubgraphWriter, node: OpNode) -> list[Tensor]:
    y, inputs = node.output, list(node.inputs)
    for index, x in enumerate(inputs):
        if not same_encoding(x.spec, y.spec):
            inputs[index] = node.ir.create_tensor(
                replace(y.spec.as_transient_spec(), shape=x.shape)
            )
            _convert(writer, x, inputs[index])
    return inputs


@_writes(ops.Concat)
def _concat(writer: SubgraphWriter, node: OpNode, op: ops.Concat) -> None:
    rescales = all(x.datatype is DataType.UINT8 for x in (*node.inputs, node.output))
    parts = node.inputs if rescales else _in_encoding_of_result(writer, node)
    writer.add("CONCATENATION", parts, node.outputs, axis=_flip(op.axis, node.output))


@_writes(ops.Reshape)
def _reshape(writer: SubgraphWriter, node: OpNode, op: ops.Reshape) -> None:
    _move(writer, node, "RESHAPE", node.input(0), node.output.spec.array_shape)


@_writes(ops.Transpose)
def _transpose(writer: SubgraphWriter, node: OpNode, op: ops.Transpose) -> None:
    x = node.input(0)
    _move(writer, node, "TRANSPOSE", x, [_flip(axis, x) for axis in reversed(op.perm)])


@_writes(ops.StridedSlice)
def _slice(writer: SubgraphWriter, node: OpNode, op: ops.StridedSlice) -> None:
    x = node.input(0)
    picks = ranges_of(op, x.spec)[::-1]
    # A stop before the first element is written as one that is out of range.
    ends = [pick.stop if pick.stop >= 0 else -x.spec.size - 1 for pick in picks]
    bounds = [pick.start for pick in picks], ends, [pick.step for pick in picks]
    _move(writer, node, "STRIDED_SLICE", x, *bounds)


@_writes(ops.Pad, ops.PadV2)
def _pad(writer: SubgraphWriter, node: OpNode, op: ops.Pad | ops.PadV2) -> None:
    x, sizes = node.input(0), list(zip(op.front_size, op.back_size, strict=True))[::-1]
    if op.mode in (PadMode.REFLECT, PadMode.SYMMETRIC):
        _move(writer, node, "MIRROR_PAD", x, sizes, mode=op.mode.name)
    elif op.mode is not PadMode.CONSTANT:
        raise _lacks(f"{op.mode.name} padding")
    else:
        _move(writer, node, "PAD", x, sizes)


@_writes(ops.Gather)
def _gather(writer: SubgraphWriter, node: OpNode, op: ops.Gather) -> None:
    x, indices = node.inputs
    if indices.is_const_tensor:  # TFLite takes no negative ones
        wrapped = node.ir.data(indices).astype(np.int32) % x.shape[op.axis]
        indices = node.ir.create_constant(wrapped, name=indices.name)
    _move(writer, node, "GATHER", x, indices, axis=_flip(op.axis, x), batch_dims=op.batch_dims)


@_writes(ops.DepthToSpace)
def _depth_to_space(writer: SubgraphWriter, node: OpNode, op: ops.DepthToSpace) -> None:
    _move(writer, node, "DEPTH_TO_SPACE", node.input(0), block_size=op.block_size)


@_writes(ops.SpaceToDepth)
def _space_to_depth(writer: SubgraphWriter, node: OpNode, op: ops.SpaceToDepth) -> None:
    if len(set(op.block_size)) > 1:
        raise _lacks("SpaceToDepth with an oblong block")
    _move(writer, node, "SPACE_TO_DEPTH", node.input(0), block_size=op.block_size[0])
