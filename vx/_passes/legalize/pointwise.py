"""Legalize the ops that compute each element on its own."""

from vx import ops
from vx._core.ir import NodeOf, OpNode
from vx._core.spec import TensorSpec, is_per_channel
from vx._core.types import DataType
from vx._passes.legalize.registry import legalizes
from vx.ops._activation import slope_shape
from vx.ops._retyping import reshaped, to_float32


@legalizes(ops.Prelu)
def align_slopes(node: NodeOf[ops.Prelu]) -> bool:
    """ovxlib's op ignores its axis, and takes slopes in the data's type or in float16."""
    op, (x, alpha), y = node.op, node.inputs, node.output
    shape = slope_shape(op, x.spec, alpha.spec)
    if is_per_channel(alpha.spec) or op.axis != 0 or (alpha.shape != shape and shape != (1,)):
        ops.Prelu(0)(x, reshaped(alpha, shape), out=y)
    elif x.datatype is DataType.FLOAT32 and alpha.datatype is not x.datatype:
        op(x, to_float32(alpha), out=y)
    elif alpha.datatype not in (x.datatype, DataType.FLOAT16):
        op(x, ops.DataConvert()(alpha, out=TensorSpec(DataType.FLOAT16)), out=y)
    else:
        return False
    return True


@legalizes(ops.AddN)
def add_few(node: OpNode) -> bool:
    if len(node.inputs) > 2:
        return False
    (ops.Add() if len(node.inputs) == 2 else ops.DataConvert())(*node.inputs, out=node.output)
    return True


@legalizes(ops.Select)
def select_booleans(node: OpNode) -> bool:
    (condition, a, b), y, both = node.inputs, node.output, ops.LogicalAnd()
    if not a.datatype is y.datatype is DataType.BOOL8:
        return False
    ops.LogicalOr()(both(condition, a), both(ops.LogicalNot()(condition), b), out=y)
    return True


@legalizes(ops.Sign)
def clip_int32(node: OpNode) -> bool:
    """The emulator hangs when another op reads SIGN's int32 result."""
    x = node.input(0)
    if x.datatype is not DataType.INT32 or x.quantization:
        return False
    ops.Clip(-1, 1)(x, out=node.output)
    return True
