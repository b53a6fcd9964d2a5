"""Moves and conversions that the driver merges wrongly, unless the tensor between has memory."""

from vx import ops
from vx._backend import options_of
from vx._core.ir import OpNode
from vx._core.limits import MAX_AXIS_SIZE
from vx._core.quantization import Quantization
from vx._core.spec import TensorSpec
from vx._core.tensor import Tensor
from vx._core.types import DataType
from vx._npu.chips import WITH_ADDER
from vx._npu.kinds import CONVERSIONS, PADS, Kind
from vx._npu.predicates import (
    is_batched_fully_connected,
    is_copied_by_ovxlib,
    is_reshape,
    is_view,
)
from vx._passes.workarounds.editing import (
    before_reshapes,
    consumers_of,
    copy_computed_inputs,
    insert_copies,
    materialize,
    materialize_input,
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
def materialize_transpose(node: OpNode) -> bool:
    """Materialize the result of the Transpose.

    The driver fails, or is wrong, on a slice of a `Transpose`'s result.
    """
    source = source_of(node)
    return source is not None and source.kind == Kind.PERMUTE and materialize_input(node)


@workaround(
    "pad-before-fully-connected",
    [Kind.FCL2],
    lambda g: g.dense(ops.Pad((1, 1, 0, 0), (1, 1, 0, 0))(g.input())),
)
def materialize_padded_rows(layer: OpNode) -> bool:
    """Materialize the layer's input. With a stream processor, that takes a copy.

    The driver crashes, hangs or is wrong on a `FullyConnected` with several rows after a `Pad`.
    """
    pad = source_of(layer, across=is_view) if is_batched_fully_connected(layer) else None
    is_padded = pad is not None and pad.kind in PADS and pad.output.spec.rank == 4
    part = (
        copy_computed_inputs
        if options_of(layer.ir).target.has_stream_processor
        else materialize_input
    )
    return is_padded and part(layer)


def _rows_cut_two_ways(g: Example) -> Tensor:
    x = g.input((7, 16, 3, 2))
    g.output(g.dense(x))
    return g.dense(x, axis=2)


@workaround("rows-cut-two-ways", [Kind.FCL2], _rows_cut_two_ways)
def materialize_recut_rows(layer: OpNode) -> bool:
    """Materialize the inputs of both layers.

    The driver crashes on two `FullyConnected` that cut one tensor into rows of different lengths.
    """
    if not is_batched_fully_connected(layer):
        return False
    ir, x = layer.ir, layer.input(0)
    whole = before_reshapes(ir, x)
    siblings = filter(is_batched_fully_connected, consumers_of(ir, whole, across=is_reshape))
    cuts = [other.input(0) for other in siblings if other.input(0).shape != x.shape]
    return any(before_reshapes(ir, cut) is whole for cut in cuts) and materialize_input(layer)


@workaround(
    "stride-after-space-to-depth",
    [Kind.CONV2D, Kind.GROUPED_CONV2D],
    lambda g: g.conv(ops.SpaceToDepth((2, 2))(g.input(IMAGE)), stride=(2, 2)),
    chips=("t527", "a733", "v853"),
)
def materialize_before_stride(conv: OpNode) -> bool:
    """Materialize the convolution's input.

    The driver makes a stride by a shuffle of its own, and confuses that with a `SpaceToDepth`
    before the convolution.
    """
    source = source_of(conv, across=is_view) if max(conv.params["stride"]) > 1 else None
    return source is not None and source.kind == Kind.SPACE2DEPTH and materialize_input(conv)


def _joined_twice(g: Example) -> Tensor:
    x = g.input(IMAGE)
    joined = ops.Reshape((8, 10, 6, 1))(ops.Concat(2)(ops.Relu()(x), ops.Relu()(x)))
    return ops.Concat(2)(joined, joined)


@workaround("joined-twice", [Kind.CONCAT], _joined_twice)
def materialize_repeated_part(concat: OpNode) -> bool:
    """Materialize that input.

    The driver writes only once what a `Concat` takes twice, if that is the reshaped result of a
    `Concat` or a grouped convolution.
    """
    ir = concat.ir

    def is_written_once(x: Tensor) -> bool:
        reshape = ir.producer(x)
        if not reshape or not is_reshape(reshape) or concat.inputs.count(x) < 2:
            return False
        source = source_of(reshape, across=is_reshape)
        is_short = max(reshape.input(0).shape, default=1) <= MAX_AXIS_SIZE  # or its copy goes wrong
        return is_short and source is not None and source.kind in (Kind.CONCAT, Kind.GROUPED_CONV2D)

    return materialize(ir, *filter(is_written_once, concat.inputs))


def _joined_batches(g: Example) -> Tensor:
    x = g.input(datatype="int8", quantization=Quantization.asymmetric(0.1))
    return ops.Concat(3)(x, ops.Reverse([0])(x))


@workaround("batches-joined-in-place", [Kind.CONCAT], _joined_batches, chips=("a733",))
def materialize_joined_batches(concat: OpNode) -> bool:
    """Join copies of the parts that other ops read too.

    The driver fails to verify an op that reads a batch which also lies inside a `Concat`
    of batches.
    """
    shared = [x for x in concat.inputs if len(concat.ir.consumers(x)) > 1]
    is_batch = concat.params["axis"] == 3 and any(x.shape[3] > 1 for x in shared)
    return is_batch and insert_copies(concat, shared)


def _round_trip(g: Example) -> Tensor:
    coarse = TensorSpec("uint8", quantization=Quantization.asymmetric(1.0, 0))
    x = g.input((48,), "float32")
    stored = ops.DataConvert()(ops.Add()(x, x), out=coarse)
    return ops.Add()(ops.DataConvert()(stored, out=_FLOAT32), x)


@workaround("round-trip-cancelled", [Kind.DATACONVERT], _round_trip)
def materialize_integers(second: OpNode) -> bool:
    """Materialize the integers.

    The driver cancels a conversion from float to integer and back, so that nothing rounds or
    saturates.
    """
    first = source_of(second)
    if first is None or first.kind != Kind.DATACONVERT or not first.output.datatype.is_integer:
        return False
    is_round_trip = first.input(0).datatype.is_float and second.output.datatype.is_float
    return is_round_trip and materialize_input(second)


def _int32_through_float(g: Example) -> Tensor:
    real = ops.Cast()(g.input((48,), "int32", data=range(48)), out=_FLOAT32)
    return ops.DataConvert()(
        real, out=TensorSpec("int8", quantization=Quantization.asymmetric(47 / 255, -128))
    )


@workaround("int32-conversions-merged", [Kind.DATACONVERT], _int32_through_float, symptom="bits")
def materialize_floats(second: OpNode) -> bool:
    """Materialize the floats.

    The driver skips a float between int32 and a quantized type, and then adds half a step.
    """
    first = source_of(second)
    if first is None or first.kind not in CONVERSIONS or not first.output.datatype.is_float:
        return False
    is_merged = first.input(0).datatype is DataType.INT32 and second.output.quantization
    return bool(is_merged) and materialize_input(second)


def _rescaled_heads(g: Example) -> Tensor:
    heads = (g.input((side, side, 8, 2)) for side in (12, 6))
    rows = (ops.Reshape((4, -1, 2))(ops.Transpose((2, 0, 1, 3))(head)) for head in heads)
    return ops.DataConvert()(ops.Concat(1)(*rows), out=WIDE)


@workaround("transposes-lost-in-concat", [Kind.CONCAT], _rescaled_heads, chips=("a733",))
def materialize_transposed_parts(concat: OpNode) -> bool:
    """Materialize the results of the Transposes.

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
    parts = (ir.producer(before_reshapes(ir, x)) for x in concat.inputs)
    return materialize(ir, *(part.output for part in parts if part and part.kind == Kind.PERMUTE))


@workaround(
    "layer-converted-to-float",
    [Kind.DATACONVERT],
    lambda g: ops.DataConvert()(g.conv(g.input(IMAGE), out=RECTIFIED), out=_FLOAT32),
    chips=("a733",),
)
def materialize_before_dequantizing(convert: OpNode) -> bool:
    """Materialize the conversion's input.

    The driver fuses a conversion to float into the layer before it, ignores the range between them,
    and gets the float ops that follow wrong.
    """
    if not (convert.input(0).datatype.is_integer and convert.output.datatype.is_float):
        return False
    source = source_of(convert, across=is_view)
    if source and source.kind == Kind.GROUPED_CONV2D:  # memory does not part these
        return copy_computed_inputs(convert)
    return source is not None and runs_as_convolution(source) and materialize_input(convert)


@workaround(
    "batch-cut-in-place",
    [Kind.STRIDED_SLICE],
    lambda g: g.grouped_conv(g.conv(g.input((5, 5, 4, 2))), strides=(1, 2)),
    chips=WITH_ADDER,
    shown_on="a733",
)
def materialize_cut_batch(node: OpNode) -> bool:
    """Materialize the batch.

    The driver overwrites images of a transient batch that slices take apart.
    """
    x, y = node.input(0), node.output
    return x.spec.rank == 4 and x.shape[3:] != y.shape[3:] and materialize_input(node)


def _spread_stretch(g: Example) -> Tensor:
    row = ops.Reverse([0])(g.input((600, 1, 1, 1)))
    stretch = ops.Slice(4, (0,) * 4, (300, 1, 1, 1))(row)
    return ops.DeConv2d(stride=(2, 1))(stretch, g.weights(2, 1, 1, 2), out=WIDE)


@workaround("deconv-of-a-stretch", [Kind.DECONVOLUTION], _spread_stretch)
def materialize_sliced_image(layer: OpNode) -> bool:
    """Materialize the slice.

    The driver gets a `DeConv2d` wrong on a part of an image's rows or columns that it takes in
    place.
    """
    cut = source_of(layer)
    if cut is None or cut.kind != Kind.STRIDED_SLICE:
        return False
    return cut.input(0).shape[:2] != cut.output.shape[:2] and materialize_input(layer)


def _sliced_queries(g: Example) -> Tensor:
    rows = ops.Relu()(g.input((98, 12, 2, 1), "float16"))
    queries = ops.Slice(4, (0, 8, 0, 0), (98, 4, 2, 1))(rows)
    return ops.Matmul()(queries, g.input((98, 98, 2, 1), "float16"))


@workaround("slice-merged-into-matmul", [Kind.MATRIXMUL], _sliced_queries, chips=("a733",))
def materialize_sliced_operands(matmul: OpNode) -> bool:
    """Materialize the slice.

    The driver fails to verify a 16-bit `Matmul` of a slice that it takes in place.
    """
    return _materialize_operands(matmul, Kind.STRIDED_SLICE)


def _materialize_operands(matmul: OpNode, made_by: Kind) -> bool:
    sources = (matmul.ir.producer(x) for x in matmul.inputs if x.datatype.bits == 16)
    return materialize(matmul.ir, *(op.output for op in sources if op and op.kind == made_by))


def _transposed_keys(g: Example) -> Tensor:
    queries, keys = g.input((12, 8), "float16"), g.input((12, 8), "float16")
    return ops.Matmul()(queries, ops.Transpose((1, 0))(keys))


@workaround("transpose-merged-into-matmul", [Kind.MATRIXMUL], _transposed_keys, shown_on="t527")
def materialize_transposed_operands(matmul: OpNode) -> bool:
    """Materialize the result of the Transpose. On the older cores, copy it.

    The driver merges a `Transpose` into a 16-bit `Matmul`, and then fails or is wrong. That of SDK
    6.33.0 merges one on the older cores, and so meets the fault of `matmul-transposed-depth`.
    """
    ir = matmul.ir
    if options_of(ir).target.adds_on_core:
        return _materialize_operands(matmul, Kind.PERMUTE)
    keys = ir.producer(b := matmul.input(1))
    is_affected = b.datatype.bits <= 16 and matmul.input(0).shape[0] % 8 == 4
    return (
        is_affected
        and keys is not None
        and keys.kind == Kind.PERMUTE
        and insert_copies(matmul, [b])
    )
