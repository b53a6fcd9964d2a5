"""Faults of one layer with weights, or of one product of matrices."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from vx import ops
from vx._core.ir import NodeOf, OpNode
from vx._core.quantization import Quantization
from vx._core.spec import is_per_channel
from vx._core.tensor import Tensor
from vx._core.traits import Trait
from vx._core.types import DataType, Shape
from vx._passes.legalize.layer_types import has_16_bit_zero_point, layer_in_float32
from vx._passes.legalize.refolding import MAX_AXES, image_by_image
from vx._passes.workarounds.editing import transient_like
from vx._passes.workarounds.example import BATCH, FIXED, IMAGE, WIDE, Example
from vx._passes.workarounds.registry import workaround
from vx.ops._deconv import is_depthwise
from vx.ops._retyping import FLOAT32, reshaped
from vx.ops._shape import reshaped_result
from vx.ops._weighted import reshape_weights

_FREE_INT16 = Quantization.asymmetric(2**-12)


def _float16_depthwise(g: Example) -> Tensor:
    kernel = g.rng.uniform(-1, 1, (1, 3, 4, 4)).astype(np.float16)
    op = ops.DeConv2d(stride=(2, 2), pad=(1, 1, 1, 1), group=3)
    return op(g.input(IMAGE, "float16"), kernel, np.zeros(3, np.float32))


@workaround("deconv-float16-depthwise", [ops.DeConv2d], _float16_depthwise, is_early=True)
def widen_depthwise_deconv(node: NodeOf[ops.DeConv2d]) -> bool:
    """Run it in float32.

    The driver gets a depthwise `DeConv2d` wrong in float16.
    """
    is_half = node.input(0).datatype is DataType.FLOAT16
    return is_half and is_depthwise(node.op, node.input(1).spec) and layer_in_float32(node)


def _deconv_to_float(g: Example) -> Tensor:
    x, kernel = g.input((16, 16, 8, 2)), g.weights(4, 4, 8, 8)
    op = ops.DeConv2d(stride=(2, 2), pad=(1, 1, 1, 1))
    return op(x, kernel, g.bias(x, kernel, 8), out=FLOAT32)


@workaround("deconv-output-type", [ops.DeConv2d], _deconv_to_float, is_early=True)
def widen_converting_deconv(node: OpNode) -> bool:
    """Run it in float32.

    The driver corrupts its memory on a `DeConv2d` whose output is of another type, int8 and uint8
    aside.
    """
    types = {node.input(0).datatype, node.output.datatype}
    return len(types) > 1 and types != {DataType.INT8, DataType.UINT8} and layer_in_float32(node)


def _int16_deconv(g: Example) -> Tensor:
    x, stored = (
        g.input(BATCH, "int16", _FREE_INT16),
        g.rng.integers(-127, 128, (4, 3, 2, 2), np.int8),
    )
    kernel = g.graph.create_constant(stored, Quantization.per_channel(3, [0.002] * 4))
    return ops.DeConv2d(stride=(2, 2))(x, kernel, g.bias(x, kernel, 4), out=_FREE_INT16)


@workaround("deconv-int16-batch", [ops.DeConv2d], _int16_deconv, shown_on="a311d")
def split_deconv_batch(node: NodeOf[ops.DeConv2d]) -> bool:
    """Run one image at a time.

    The driver computes only the first image in an int16 `DeConv2d` with per-channel weights.
    """
    x, kernel, *bias = node.inputs
    is_wrong = x.datatype is DataType.INT16 and is_per_channel(kernel.spec) and x.shape[3] > 1
    return is_wrong and image_by_image(node.op, [x], [kernel, *bias], node.output)


@workaround(
    "deconv-crops-a-kernel",
    [ops.DeConv2d],
    lambda g: ops.DeConv2d(stride=(2, 2), pad=(0, 0, 2, 0))(
        g.input(IMAGE), g.weights(2, 2, 3, 4), out=WIDE
    ),
)
def crop_after_deconv(node: NodeOf[ops.DeConv2d]) -> bool:
    """Crop with a slice.

    The driver crashes, or is wrong, on a `DeConv2d` whose padding is as large as its kernel.
    """
    op, (_, kernel, *_), y = node.op, node.inputs, node.output
    if all(side < kernel.shape[place // 2] for place, side in enumerate(op.pad)):
        return False
    whole = replace(op, pad=(0,) * 4)(*node.inputs, out=transient_like(y))
    ops.Slice(4, (*op.pad[::2], 0, 0), y.shape)(whole, out=y)
    return True


def _many_groups(g: Example) -> Tensor:
    x, kernel = g.input((2, 2, 4096, 1)), g.weights(1, 1, 1, 4096)
    return ops.GroupedConv2d(group_number=4096)(x, kernel, g.bias(x, kernel, 4096), out=WIDE)


@workaround("many-groups", [ops.GroupedConv2d], _many_groups)
def convolve_depthwise(node: NodeOf[ops.GroupedConv2d]) -> bool:
    """Use a depthwise convolution, where each group has one input channel.

    The driver makes a node of each group of a convolution, and breaks on hundreds of them.
    """
    op, (x, kernel, *bias) = node.op, node.inputs
    *ksize, depth, channels = kernel.shape
    if depth > 1:
        return False
    kernel = reshape_weights(kernel, (*ksize, channels, 1), channel_dim=2)
    conv = ops.Conv2d(op.padding, op.strides, op.dilation, channels // op.group_number, pad=op.pad)
    conv(x, kernel, *bias, out=node.output)
    return True


def _grouped_batch(g: Example) -> Tensor:
    kernel = g.rng.uniform(-1, 1, (4, 2, 3, 3)).astype(np.float32)
    x = g.input((6, 5, 4, 2), "float32")
    return ops.GroupedConv2d(group_number=2)(x, kernel, np.zeros(4, np.float32))


@workaround("grouped-batch", [ops.GroupedConv2d], _grouped_batch)
def split_grouped_batch(node: NodeOf[ops.GroupedConv2d]) -> bool:
    """Run one image at a time.

    The driver fails on a batch in a grouped convolution, wherever it uses a shader.

        x ─ GroupedConv2d ─ y     becomes     x ─ Split ═ GroupedConv2d ═ Concat ─ y
    """
    return node.input(0).shape[3] > 1 and image_by_image(
        node.op, node.inputs[:1], node.inputs[1:], node.output
    )


def _int16_with_zero_point(g: Example) -> Tensor:
    shifted = Quantization.asymmetric(2**-12, 100)
    x, stored = g.input(IMAGE, "int16", shifted), g.rng.integers(-999, 999, (4, 3, 3, 3), np.int16)
    kernel = g.graph.create_constant(stored, Quantization.asymmetric(2**-13, 7))
    return ops.Conv2d()(x, kernel, g.bias(x, kernel, 4), out=shifted)


@workaround("16-bit-zero-points", [Trait.LAYER], _int16_with_zero_point, is_early=True)
def widen_layer(node: OpNode) -> bool:
    """Run the layer in float32.

    The driver aborts on a 16-bit layer with zero points.
    """
    return has_16_bit_zero_point(*node.inputs[:2], *node.outputs) and layer_in_float32(node)


def _int16_classifier(g: Example) -> Tensor:
    stored = g.rng.integers(-9999, 9999, (12, 4), np.int16)
    kernel = g.graph.create_constant(stored, Quantization.fixed_point(15))
    return ops.FullyConnected()(g.input((4, 1), "int16", FIXED), kernel, out=FIXED)


@workaround("int16-fully-connected", [ops.FullyConnected], _int16_classifier, chips=("s905d3",))
def convolve_the_rows(node: OpNode) -> bool:
    """Run it as a 1x1 convolution.

    The driver gets a `FullyConnected` in int16 fixed point wrong.
    """
    (x, kernel, *bias), y = node.inputs, node.output
    if x.datatype is not DataType.INT16 or not (x.quantization and x.quantization.fl is not None):
        return False
    (features, channels), rows = kernel.shape, y.spec.size // kernel.shape[1]
    image = ops.Reshape((1, 1, features, rows))(x)
    with reshaped_result(y, (1, 1, channels, rows)) as result:
        ops.Conv2d()(image, reshape_weights(kernel, (1, 1, *kernel.shape), 3), *bias, out=result)
    return True


def _product(a: Shape, b: Shape) -> Callable[[Example], Tensor]:
    return lambda g: ops.Matmul()(g.input(a, "float32"), g.input(b, "float32"))


@workaround("matmul-vector", [ops.Matmul], _product((4,), (4,)))
def multiply_as_matrices(node: NodeOf[ops.Matmul]) -> bool:
    """Reshape the vector to a matrix.

    The driver gets vectors wrong in a `Matmul`.
    """
    op, (a, b) = node.op, node.inputs
    if 1 not in (a.spec.rank, b.spec.rank):
        return False
    a = ops.Reshape((*a.shape, 1))(a) if a.spec.rank == 1 else a
    b = ops.Reshape((1, *b.shape))(b) if b.spec.rank == 1 else b
    with reshaped_result(node.output, op.infer(a.spec, b.spec)) as product:
        op(a, b, out=product)
    return True


@workaround("matmul-batch-axes", [ops.Matmul], _product((4, 3, 2, 1, 3), (5, 4, 1, 2, 3)))
def multiply_as_stacks(node: OpNode) -> bool:
    """Broadcast the batches, and merge them into one axis.

    The driver broadcasts the batches of a `Matmul` wrongly above 4 axes.
    """
    y = node.output
    if y.spec.rank <= MAX_AXES:
        return False
    with reshaped_result(y, (*y.shape[:2], math.prod(y.shape[2:]))) as product:
        node.op(*(_as_stack(x, y.shape[2:]) for x in node.inputs), out=product)
    return True


def _as_stack(x: Tensor, outer: Shape) -> Tensor:
    """One matrix for each place in `outer`, along a single axis; or a lone matrix as it is."""
    matrix, count = x.shape[:2], math.prod(x.shape[2:])
    if count not in (1, math.prod(outer)):
        x, count = ops.Broadcast((*matrix, *outer))(x), math.prod(outer)
    return reshaped(x, (*matrix, count))
