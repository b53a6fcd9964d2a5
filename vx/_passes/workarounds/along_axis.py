"""Faults of one op that works along an axis."""

import math
from dataclasses import replace

import numpy as np

from vx import ops
from vx._core.ir import NodeOf, OpNode
from vx._core.limits import MAX_AXIS_SIZE
from vx._core.quantization import Quantization
from vx._core.tensor import Tensor
from vx._core.types import DataType, invert
from vx._passes.legalize.refolding import factors
from vx._passes.legalize.retyping import through_float32
from vx._passes.workarounds.editing import transient_like
from vx._passes.workarounds.example import BATCH, FINE, FIXED, IMAGE, WIDE, Example
from vx._passes.workarounds.registry import workaround
from vx.ops._checks import fold_around, resolve_axis, splice
from vx.ops._retyping import reshaped


def _quantized_layer_norm(g: Example) -> Tensor:
    beta, gamma = np.zeros(10, np.float32), np.ones(10, np.float32)
    return ops.LayerNormalization(0)(g.input(IMAGE), beta, gamma, out=FINE)


@workaround("quantized-layer-norm", [ops.LayerNormalization], _quantized_layer_norm)
def widen_layer_norm(node: OpNode) -> bool:
    """Compute in float32.

    The driver gets the variance wrong in a quantized `LayerNormalization`.
    """
    return node.input(0).quantization is not None and through_float32(node)


def _float_layer_norm(g: Example) -> Tensor:
    beta, gamma = np.zeros(10, np.float32), np.ones(10, np.float32)
    return ops.LayerNormalization(0)(g.input(IMAGE, "float32"), beta, gamma)


@workaround("coarse-layer-norm", [ops.LayerNormalization], _float_layer_norm, chips=("a733",))
def normalize_in_a_shader(node: NodeOf[ops.LayerNormalization]) -> bool:
    """Normalize along axis 1, which a shader does.

    The driver reads a `LayerNormalization`'s root from a table that is up to 0.5% off.
    """
    op, (x, *vectors), y = node.op, node.inputs, node.output
    axis = resolve_axis(op.axis, x.spec.rank)
    inner, length, outer = fold_around(x.shape, axis)
    if x.datatype is not DataType.FLOAT32 or (axis == 1 and max(x.shape[2:3], default=1) > 1):
        return False
    if inner > MAX_AXIS_SIZE:
        perm = (axis, *splice(tuple(range(x.spec.rank)), axis))
        lines = replace(op, axis=0)(ops.Transpose(perm)(x), *vectors, out=transient_like(y))
        ops.Transpose(invert(perm))(lines, out=y)
        return True
    planes = ops.Reshape((inner, length, *factors(outer)))(x)
    if outer == 1:  # the shader takes only several planes
        planes = ops.Concat(2)(planes, planes)
    vectors = [reshaped(vector, (1, length)) for vector in vectors]
    result = replace(op, axis=1)(planes, *vectors, out=transient_like(y))
    if outer == 1:
        result = ops.Slice(3, (0, 0, 0), (inner, length, 1))(result)
    ops.Reshape(y.shape)(result, out=y)
    return True


@workaround(
    "lrn-int16",
    [ops.LRN],
    lambda g: ops.LRN(3, 1.0, 0.75, 2.0, 2)(
        g.input(BATCH, "int16", FIXED), out=Quantization.fixed_point(15)
    ),
)
def widen_lrn(node: OpNode) -> bool:
    """Compute in float32.

    The driver is tens of steps off at some values of an int16 `LocalResponseNormalization`.
    """
    is_int16 = node.input(0).datatype is DataType.INT16
    return is_int16 and through_float32(node, [DataType.INT16])


@workaround(
    "cumsum-innermost", [ops.CumSum], lambda g: ops.CumSum(0, 1, 1)(g.input(IMAGE), out=WIDE)
)
def widen_cumsum(node: NodeOf[ops.CumSum]) -> bool:
    """Compute in float32.

    The driver gets `exclusive` and `reverse` wrong in an 8- or 16-bit `CumSum` along the innermost
    axis, and crashes there on int16.
    """
    op, x = node.op, node.input(0)
    innermost = math.prod(x.shape[: resolve_axis(op.axis, x.spec.rank)]) == 1
    faulty = op.exclusive or op.reverse or x.datatype is DataType.INT16
    if not (innermost and faulty and x.datatype.bits < 32):
        return False
    return through_float32(node, [x.datatype])
