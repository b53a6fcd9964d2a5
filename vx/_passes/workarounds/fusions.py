"""Moves and conversions that the driver merges wrongly."""

from vx import ops
from vx._core.ir import OpNode
from vx._core.quantization import Quantization
from vx._core.spec import TensorSpec
from vx._core.tensor import Tensor
from vx._core.types import DataType
from vx._npu.kinds import CONVERSIONS, PADS, SLOPED, Kind
from vx._npu.predicates import (
    is_batched_fully_connected,
    is_copied_by_ovxlib,
    is_reshape,
    is_view,
)
from vx._passes.workarounds.barriers import separate
from vx._passes.workarounds.editing import (
    before_reshapes,
    consumers_of,
    runs_as_convolution,
    source_of,
)
from vx._passes.workarounds.example import IMAGE, RECTIFIED, WIDE, Example
from vx._passes.workarounds.registry import workaround

_FLOAT32 = TensorSpec(DataType.FLOAT32)


def _slice_of_transpose(g: Example) -> Tensor:
    transposed = ops.Transpose((2, 0, 1, 3))(g.input((8, 8, 4, 1)))
    return ops.Slice(4, (0, 0, 1, 0), (4, 8, 2, 1))(transposed)


@workaround("slice-of-transpose", [Kind.STRIDED_SLICE], _slice_of_transpose)
def separate_sliced_transpose(node: OpNode) -> bool:
    """Separate the two.

    The driver fails, or is wrong, on a slice of a `Transpose`'s result.
    """
    source = source_of(node)
    return source is not None and source.kind == Kind.PERMUTE and separate(node)


@workaround(
    "pad-before-fully-connected",
    [Kind.FCL2],
    lambda g: g.dense(ops.Pad((1, 1, 0, 0), (1, 1, 0, 0))(g.input())),
)
def separate_padded_rows(layer: OpNode) -> bool:
    """Separate the two.

    The driver crashes, hangs or is wrong on a `FullyConnected` with several rows after a `Pad`.
    """
    pad = source_of(layer, across=is_view) if is_batched_fully_connected(layer) else None
    is_padded = pad is not None and pad.kind in PADS and pad.output.spec.rank == 4
    return is_padded and separate(layer)


def _rows_cut_two_ways(g: Example) -> Tensor:
    x = g.input((7, 16, 3, 2))
    g.output(g.dense(x))
    return g.dense(x, axis=2)


@workaround("rows-cut-two-ways", [Kind.FCL2], _rows_cut_two_ways)
def separate_recut_rows(layer: OpNode) -> bool:
    """Separate both layers from the tensor.

    The driver crashes on two `FullyConnected` that cut one tensor into rows of different lengths.
    """
    if not is_batched_fully_connected(layer):
        return False
    ir, x = layer.ir, layer.input(0)
    whole = before_reshapes(ir, x)
    siblings = filter(is_batched_fully_connected, consumers_of(ir, whole, across=is_reshape))
    cuts = [other.input(0) for other in siblings if other.input(0).shape != x.shape]
    return any(before_reshapes(ir, cut) is whole for cut in cuts) and separate(layer)


@workaround(
    "stride-after-space-to-depth",
    [Kind.CONV2D, Kind.GROUPED_CONV2D],
    lambda g: g.conv(ops.SpaceToDepth((2, 2))(g.input(IMAGE)), stride=(2, 2)),
    chips=("t527", "a733", "v853"),
)
def separate_strided_layer(conv: OpNode) -> bool:
    """Separate the two.

    The driver makes a stride by a shuffle of its own, and confuses that with a `SpaceToDepth`
    before the convolution.
    """
    source = source_of(conv, across=is_view) if max(conv.params["stride"]) > 1 else None
    return source is not None and source.kind == Kind.SPACE2DEPTH and separate(conv)


def _joined_twice(g: Example) -> Tensor:
    x = g.input(IMAGE)
    joined = ops.Reshape((8, 10, 6, 1))(ops.Concat(2)(ops.Relu()(x), ops.Relu()(x)))
    return ops.Concat(2)(joined, joined)


@workaround("joined-twice", [Kind.CONCAT], _joined_twice)
def separate_repeated_part(concat: OpNode) -> bool:
    """Separate the Concat from that input.

    The driver writes only once what a `Concat` takes twice, if that is the reshaped result of a
    `Concat` or a grouped convolution.
    """
    ir = concat.ir

    def is_written_once(x: Tensor) -> bool:
        reshape = ir.producer(x)
        if not reshape or not is_reshape(reshape) or concat.inputs.count(x) < 2:
            return False
        source = source_of(reshape, across=is_reshape)
        return source is not None and source.kind in (Kind.CONCAT, Kind.GROUPED_CONV2D)

    return separate(concat, filter(is_written_once, concat.inputs))


def _joined_batches(g: Example) -> Tensor:
    x = g.input(datatype="int8", quantization=Quantization.asymmetric(0.1))
    return ops.Concat(3)(x, ops.Reverse([0])(x))


@workaround("batches-joined-in-place", [Kind.CONCAT], _joined_batches, chips=("a733",))
def separate_joined_batches(concat: OpNode) -> bool:
    """Separate the Concat from the parts that other ops read too.

    The driver fails to verify an op that reads a batch which also lies inside a `Concat`
    of batches.
    """
    shared = [x for x in concat.inputs if len(concat.ir.consumers(x)) > 1]
    is_batch = concat.params["axis"] == 3 and any(x.shape[3] > 1 for x in shared)
    return is_batch and separate(concat, shared)


def _round_trip(g: Example) -> Tensor:
    coarse = TensorSpec("uint8", quantization=Quantization.asymmetric(1.0, 0))
    x = g.input((48,), "float32")
    stored = ops.DataConvert()(ops.Add()(x, x), out=coarse)
    return ops.Add()(ops.DataConvert()(stored, out=_FLOAT32), x)


@workaround("round-trip-cancelled", [Kind.DATACONVERT], _round_trip)
def separate_round_trip(second: OpNode) -> bool:
    """Separate the two conversions.

    The driver cancels a conversion from float to integer and back, so that nothing rounds or
    saturates.
    """
    first = source_of(second)
    if first is None or first.kind != Kind.DATACONVERT or not first.output.datatype.is_integer:
        return False
    is_round_trip = first.input(0).datatype.is_float and second.output.datatype.is_float
    return is_round_trip and separate(second)


def _int32_through_float(g: Example) -> Tensor:
    real = ops.Cast()(g.input((48,), "int32", data=range(48)), out=_FLOAT32)
    return ops.DataConvert()(
        real, out=TensorSpec("int8", quantization=Quantization.asymmetric(47 / 255, -128))
    )


@workaround("int32-conversions-merged", [Kind.DATACONVERT], _int32_through_float, symptom="bits")
def separate_int32_conversions(second: OpNode) -> bool:
    """Separate the two conversions.

    The driver skips a float between int32 and a quantized type, and then adds half a step.
    """
    first = source_of(second)
    if first is None or first.kind not in CONVERSIONS or not first.output.datatype.is_float:
        return False
    is_merged = first.input(0).datatype is DataType.INT32 and second.output.quantization
    return bool(is_merged) and separate(second)


def _rescaled_heads(g: Example) -> Tensor:
    heads = (g.input((side, side, 8, 2)) for side in (12, 6))
    rows = (ops.Reshape((4, -1, 2))(ops.Transpose((2, 0, 1, 3))(head)) for head in heads)
    return ops.DataConvert()(ops.Concat(1)(*rows), out=WIDE)


@workaround("transposes-lost-in-concat", [Kind.CONCAT], _rescaled_heads, chips=("a733",))
def separate_transposed_parts(concat: OpNode) -> bool:
    """Separate the Concat from the Transposes.

    The driver drops the `Transpose` before each part of a `Concat` whose result is converted, as
    an int8 output is.
    """
    ir = concat.ir
    is_converted = any(
        node.kind == Kind.DATACONVERT or node.outputs[0].datatype is not concat.output.datatype
        for node in ir.consumers(concat.output)
    )
    if not (is_converted or is_copied_by_ovxlib(concat.output)):
        return False
    parts = {x: ir.producer(before_reshapes(ir, x)) for x in concat.inputs}
    return separate(concat, (x for x, op in parts.items() if op and op.kind == Kind.PERMUTE))


@workaround(
    "layer-converted-to-float",
    [Kind.DATACONVERT],
    lambda g: ops.DataConvert()(g.conv(g.input(IMAGE), out=RECTIFIED), out=_FLOAT32),
    chips=("a733",),
)
def separate_dequantizing(convert: OpNode) -> bool:
    """Separate the two.

    The driver fuses a conversion to float into the layer before it, ignores the range between them,
    and gets the float ops that follow wrong.
    """
    if not (convert.input(0).datatype.is_integer and convert.output.datatype.is_float):
        return False
    source = source_of(convert, across=lambda op: is_view(op) or op.kind in (*SLOPED, Kind.RELU))
    is_layer = source and (source.kind == Kind.GROUPED_CONV2D or runs_as_convolution(source))
    return bool(is_layer) and separate(convert)


def _spread_stretch(g: Example) -> Tensor:
    row = ops.Reverse([0])(g.input((600, 1, 1, 1)))
    stretch = ops.Slice(4, (0,) * 4, (300, 1, 1, 1))(row)
    return ops.DeConv2d(stride=(2, 1))(stretch, g.weights(2, 1, 1, 2), out=WIDE)


@workaround("deconv-of-a-stretch", [Kind.DECONVOLUTION], _spread_stretch)
def separate_sliced_image(layer: OpNode) -> bool:
    """Separate the layer from the slice.

    The driver gets a `DeConv2d` wrong on a part of an image's rows or columns that it takes in
    place.
    """
    cut = source_of(layer)
    if cut is None or cut.kind != Kind.STRIDED_SLICE:
        return False
    return cut.input(0).shape[:2] != cut.output.shape[:2] and separate(layer)


def _transposed_keys(g: Example) -> Tensor:
    queries, keys = g.input((12, 8), "float16"), g.input((12, 8), "float16")
    return ops.Matmul()(queries, ops.Transpose((1, 0))(keys))


@workaround("transpose-merged-into-matmul", [Kind.MATRIXMUL], _transposed_keys, shown_on="t527")
def separate_transposed_operands(matmul: OpNode) -> bool:
    """Separate the two.

    The driver merges a `Transpose` into a 16-bit `Matmul`, and then fails or is wrong. Older ones
    do so at 8 bits too.
    """
    sources = (matmul.ir.producer(x) for x in matmul.inputs if x.datatype.bits <= 16)
    return separate(matmul, [op.output for op in sources if op and op.kind == Kind.PERMUTE])
