"""Legalize the ops that normalize or reduce along axes."""

import math

from vx import ops
from vx._core.errors import UnsupportedError
from vx._core.ir import NodeOf, OpNode
from vx._core.limits import MAX_AXIS_SIZE
from vx._core.types import DataType, Shape
from vx._passes.legalize.refolding import factors, in_shapes
from vx._passes.legalize.registry import legalizes
from vx._passes.legalize.retyping import widen_types
from vx.ops._along_axis import AlongAxis
from vx.ops._checks import resolve_axis
from vx.ops._normalization import PerChannel
from vx.ops._retyping import FLOAT32, reshaped, to_float32


@legalizes(AlongAxis)
def refuse_long_lines(node: NodeOf[AlongAxis]) -> bool:
    x = node.input(0)
    axis = resolve_axis(node.op.axis, x.spec.rank)
    if x.shape[axis] > MAX_AXIS_SIZE and not node.op.takes_long_axis:
        raise UnsupportedError(
            f"axis {axis} has {x.shape[axis]:,} elements, and the driver takes up to "
            f"{MAX_AXIS_SIZE:,} for this op; split the tensor, or compute the op on the host"
        )
    return False


@legalizes(ops.Softmax)
def convert_after_softmax(node: OpNode) -> bool:
    """The driver changes a quantized input's type only to a float."""
    x, y = node.input(0), node.output
    if not (x.quantization and y.quantization) or x.datatype is y.datatype:
        return False
    ops.DataConvert()(node.op(x, out=FLOAT32), out=y)
    return True


@legalizes(ops.Moments)
def widen_moments(node: OpNode) -> bool:
    return widen_types(node, DataType.INT16, DataType.INT32)


@legalizes(ops.LayerNormalization)
def align_layer_norm(node: NodeOf[ops.LayerNormalization]) -> bool:
    x = node.input(0)
    axis = resolve_axis(node.op.axis, x.spec.rank)
    return _with_plain_vectors(node, (1,) * axis + (x.shape[axis],))


@legalizes(PerChannel)
def align_channel_norm(node: OpNode) -> bool:
    x, *vectors = node.inputs
    shape: Shape = (vectors[0].spec.size,)
    if isinstance(node.op, ops.BatchNorm) and not all(each.is_const_tensor for each in vectors):
        if x.datatype is DataType.INT16:
            return widen_types(node, DataType.INT16)
        shape = (1, 1, *shape, 1)  # the driver broadcasts such vectors
    return _with_plain_vectors(node, shape) or (x.spec.rank < 4 and as_images(node))


def as_images(node: OpNode) -> bool:
    """Apply its op on 4 axes, with each channel's elements folded into a width and a height."""
    x, *vectors = node.inputs
    *plane, channels, batch = x.shape
    width, *rest = factors(math.prod(plane))
    shape = (width, math.prod(rest), channels, batch)
    shapes = [shape, *(vector.shape for vector in vectors)]
    return shape != x.shape and in_shapes(node.op, node.inputs, shapes, node.outputs)


def _with_plain_vectors(node: OpNode, shape: Shape) -> bool:
    """Bring all inputs but the first to float32 and `shape`, unless they are so already."""
    x, *vectors = node.inputs
    if all(vector.datatype is DataType.FLOAT32 and vector.shape == shape for vector in vectors):
        return False
    node.op(x, *(reshaped(to_float32(vector), shape) for vector in vectors), out=node.output)
    return True
