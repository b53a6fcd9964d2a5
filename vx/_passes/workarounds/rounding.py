"""Fusions that skip a rounding in a way that the simulator does not reproduce.

Each would move results by a step or so.
"""

from vx import ops
from vx._core.ir import OpNode
from vx._core.quantization import Quantization
from vx._core.spec import TensorSpec, is_per_channel, same_encoding
from vx._core.tensor import Tensor
from vx._core.types import DataType, TensorAttribute
from vx._npu.chips import WITH_ADDER
from vx._npu.kinds import (
    CURVES,
    DATA_MOVEMENT,
    ROUNDING,
    SAMPLED_CURVES,
    SLOPED,
    SUMS,
    WEIGHTED,
    Kind,
)
from vx._npu.predicates import (
    all_asymmetric_8bit,
    is_copied_by_ovxlib,
    is_fixed_int16,
    is_foldable,
    is_native_integer,
    is_view,
    same_grid,
)
from vx._passes.workarounds.barriers import barrier, separate
from vx._passes.workarounds.editing import (
    is_fused_across,
    is_private,
    runs_as_convolution,
    source_of,
)
from vx._passes.workarounds.example import FINE, IMAGE, Example
from vx._passes.workarounds.registry import workaround

_INT16 = TensorSpec(DataType.INT16, quantization=Quantization.fixed_point(11))
_TABLES = CURVES | {Kind.GELU}
_STREAMED = _TABLES | SAMPLED_CURVES | SUMS | {Kind.ABS, Kind.LINEAR, Kind.SOFTMAX}
_STREAMED |= {Kind.MAXIMUM, Kind.MINIMUM, Kind.MULTIPLY, Kind.RELU} | SLOPED
_LIKE_LAYERS = {Kind.MATRIXMUL, Kind.POOL, Kind.REDUCE}
_ON_THE_CORE = WEIGHTED | ROUNDING | SLOPED | {Kind.MULTIPLY, Kind.MATRIXMUL}


def _source(node: OpNode, x: Tensor) -> OpNode | None:
    """The node that computes `x`, if nothing but `node` keeps the two from being fused."""
    source = node.ir.producer(x) if is_private(node.ir, x) else None
    if source and is_fused_across(source):
        return source_of(source, across=is_fused_across)
    return source


def _shifted_layer(g: Example) -> Tensor:
    return ops.DataConvert()(g.conv(g.input(IMAGE), out=_INT16), out=Quantization.fixed_point(12))


@workaround("int16-rounding-skipped", ROUNDING | SLOPED, _shifted_layer, symptom="bits")
def separate_beside_int16(node: OpNode) -> bool:
    """Separate the two.

    The driver takes some rectifiers and conversions from or to int16 into the layer or sum before
    them, and others not.
    """
    x, y = node.input(0), node.output
    source = _source(node, x) if x.quantization else None
    if source is None or (node.kind in ROUNDING and same_encoding(x.spec, y.spec)):
        return False
    if not y.quantization and source.kind != Kind.DATACONVERT:
        return False
    if DataType.INT16 not in (source.input(0).datatype, x.datatype, y.datatype):
        return False
    may_fuse = runs_as_convolution(source) or source.kind in _ON_THE_CORE
    return may_fuse and separate(node, [x])


@workaround(
    "relu-in-widening-layer",
    [Kind.RELU],
    lambda g: ops.Relu()(g.conv(g.input(IMAGE), out=_INT16)),
    chips=("s905d3", "stm32mp25"),
    shown_on="stm32mp25",
)
def separate_widened_layer(relu: OpNode) -> bool:
    """Separate the two.

    The driver gets a `Relu` wrong as part of an 8-bit layer that writes int16.
    """
    layer = _source(relu, relu.input(0))
    if layer is None or layer.kind not in WEIGHTED or not is_fixed_int16(layer.output):
        return False
    return layer.input(0).datatype.bits == 8 and separate(relu)


@workaround(
    "conversion-merged-into-input",
    [Kind.DATACONVERT, Kind.CONCAT],
    lambda g: ops.DataConvert()(
        g.input(IMAGE, "int8", Quantization.asymmetric(0.052, 65)),
        out=Quantization.asymmetric(0.0346667, -51),
    ),
    symptom="bits",
)
def separate_int8_input(node: OpNode) -> bool:
    """Separate the two.

    The driver makes one shader of ovxlib's copy of an int8 input and a conversion that rescales it.
    """
    y, inputs = node.output, [x for x in node.inputs if x.spec.attr is TensorAttribute.INPUT]
    merged = [x for x in inputs if is_copied_by_ovxlib(x) and not same_grid(x.spec, y.spec)]
    return bool(merged) and is_native_integer(y) and separate(node, merged)


def _converted_batch(g: Example) -> Tensor:
    x = g.input(quantization=Quantization.asymmetric(0.1, 148))
    return ops.DataConvert()(g.conv_per_channel(x), out=FINE)


@workaround(
    "batch-rounding-kept",
    [Kind.DATACONVERT],
    _converted_batch,
    chips=("s905d3",),
    symptom="bits",
    is_simulated=True,
)
def separate_converted_batch(node: OpNode) -> bool:
    """Separate the two.

    The driver takes a `DataConvert` into a per-channel convolution, but not on a batch.
    """
    layer = _source(node, node.input(0))
    if layer is None or layer.kind != Kind.CONV2D or is_view(node):
        return False
    is_batch = is_per_channel(layer.input(1).spec) and layer.output.shape[3] > 1
    return is_batch and separate(node)


def _joined_layers(g: Example) -> Tensor:
    joined = ops.Concat(2)(g.conv(g.input(IMAGE)), g.conv(g.input(IMAGE)))
    return ops.LeakyRelu(0.1)(joined, out=Quantization.asymmetric(0.117, 25))


@workaround(
    "slope-moved-across-concat", [Kind.LEAKY_RELU], _joined_layers, chips=WITH_ADDER, symptom="bits"
)
def separate_joined_layers(node: OpNode) -> bool:
    """Separate the LeakyRelu from the Concat.

    The driver moves a `LeakyRelu` back across a `Concat`, into the layers that are joined.
    """
    concat = source_of(node)
    if concat is None or concat.kind != Kind.CONCAT or len(node.ir.consumers(concat.output)) > 1:
        return False
    parts = (node.ir.producer(x) for x in concat.inputs if x.quantization)
    return any(part and runs_as_convolution(part) for part in parts) and separate(node)


def _scaled_average(g: Example) -> Tensor:
    return ops.Multiply()(g.pool(g.input(IMAGE), "avg", 2, 2), g.constant([0.6]), out=FINE)


@workaround("factor-folded-into-sum", [Kind.MULTIPLY], _scaled_average, symptom="bits")
def separate_factor(node: OpNode) -> bool:
    """Separate the two.

    The driver folds a `Multiply` by one number into an average or a sum that it runs as a
    convolution.
    """
    x = next((x for x in node.inputs if not x.is_const_tensor), None)
    source = _source(node, x) if x and x.quantization and is_foldable(node) else None
    if x is None or source is None or source.kind in WEIGHTED or is_foldable(source):
        return False
    return runs_as_convolution(source) and separate(node, [x])


@workaround(
    "stream-rounding-skipped",
    _STREAMED,
    lambda g: ops.Softmax()(g.conv(g.input(IMAGE)), out=Quantization.asymmetric(1 / 256, 0)),
    chips=("a733",),
)
def separate_from_stream(node: OpNode) -> bool:
    """Separate the two. An 8-bit convolution keeps its `Swish` or the like.

    The driver hands the core's results to the next op unrounded, or wrong: to a `Softmax`, a
    `Multiply`, an activation, or a sum that writes another type.
    """
    return separate(node, [x for x in node.inputs if x.quantization and _would_stream(node, x)])


def _would_stream(node: OpNode, x: Tensor) -> bool:
    source = _source(node, x)
    if source is None:
        return False
    if node.kind in (*SUMS, Kind.MULTIPLY):
        return _would_take_operand(node, source)
    if node.kind in ROUNDING | SLOPED:
        return source.kind == Kind.MATRIXMUL
    if node.kind in _TABLES and source.kind == Kind.CONV2D and source.output is x:
        is_clamp = node.kind in (Kind.RELU1, Kind.RELU6) and is_per_channel(source.input(1).spec)
        return is_clamp or max(source.params["dilation"]) > 1 or not all_asymmetric_8bit(node)
    return runs_as_convolution(source) or source.kind in _ON_THE_CORE


def _would_take_operand(node: OpNode, source: OpNode) -> bool:
    """Whether a sum or a product would join `source` otherwise than on the other chips."""
    origin = source_of(source, across=is_fused_across) if source.kind in ROUNDING else source
    kind, is_product = origin and origin.kind, node.kind == Kind.MULTIPLY
    if is_foldable(node):
        return is_product and (is_foldable(source) or kind == Kind.MATRIXMUL)
    if node.input(0).spec.size != node.input(1).spec.size:
        return False
    if is_product:
        return kind in WEIGHTED | _LIKE_LAYERS | _TABLES
    return kind in WEIGHTED and source.output.datatype.bits != node.output.datatype.bits


def _narrowed_and_turned(g: Example) -> Tensor:
    narrow = ops.DataConvert()(g.input(IMAGE), out=Quantization.asymmetric(0.003, 128))
    return ops.DataConvert()(ops.Transpose((1, 0, 2, 3))(narrow), out=_INT16)


@workaround(
    "conversions-merged-across-move", [Kind.DATACONVERT], _narrowed_and_turned, chips=("a733",)
)
def separate_conversions_twice(second: OpNode) -> bool:
    """Add a second move.

    The driver merges two conversions with one move between them, so that the first neither rounds
    nor saturates.
    """
    x, move = second.input(0), source_of(second, across=is_view)
    if move is None or move.kind not in DATA_MOVEMENT or not x.quantization:
        return False
    first = source_of(move, across=is_view)
    if first is None or first.kind != Kind.DATACONVERT:
        return False
    with second.ir.before(second):
        second.ir.rewire(second, [barrier(x)])
    return True
