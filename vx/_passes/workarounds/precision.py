"""Ops that the driver computes too coarsely in a narrow type."""

from vx import ops
from vx._core.ir import NodeOf, OpNode
from vx._core.quantization import Quantization
from vx._core.types import DataType
from vx._npu.chips import WITH_TENSOR_PROCESSOR
from vx._passes.legalize.retyping import INTEGERS, through_float32, widen_types
from vx._passes.workarounds.example import FINE, FIXED, IMAGE
from vx._passes.workarounds.registry import workaround
from vx.ops._pointwise import Pointwise

_COARSE_IN_INT16 = (ops.Prelu, ops.SoftSign, ops.Square, ops.Rcp)


@workaround(
    "coarse-int16-function",
    _COARSE_IN_INT16,
    lambda g: ops.SoftSign()(g.input(IMAGE, "int16", FIXED), out=Quantization.fixed_point(15)),
)
def widen_function(node: NodeOf[Pointwise]) -> bool:
    """Compute in float32.

    The driver is several steps off in an int16 `Prelu`, `SoftSign`, `Square` or `Rcp`.
    """
    return widen_types(node, DataType.INT16)


@workaround(
    "cut-int16-corners",
    (ops.Clip, ops.HardSigmoid),
    lambda g: ops.Clip(-1.3, 2.1)(g.input(IMAGE, "int16", FIXED)),
    chips=WITH_TENSOR_PROCESSOR,
)
def widen_clamp(node: NodeOf[Pointwise]) -> bool:
    """Compute in float32.

    The driver reads a `Clip` or a `HardSigmoid` from a table that cuts its corners, by up to
    hundreds of steps of int16.
    """
    return widen_types(node, DataType.INT16)


@workaround("narrow-tan", [ops.Tan], lambda g: ops.Tan()(g.input(IMAGE), out=FINE))
def widen_tan(node: NodeOf[ops.Tan]) -> bool:
    """Compute in float32.

    The driver gets `Tan` wrong on integers and float16.
    """
    return widen_types(node, *INTEGERS, DataType.FLOAT16)


@workaround(
    "coarse-int16-reduction",
    (ops.ReduceMean, ops.ReduceSum, ops.ReduceProd),
    lambda g: ops.ReduceMean([0, 1])(g.input((3, 3, 4, 2), "int16", FIXED)),
)
def widen_reduction(node: OpNode) -> bool:
    """Compute in float32.

    The driver keeps the weights and partial results of a mean, sum or product in float16, which is
    too coarse for quantized int16.
    """
    is_int16 = any(x.datatype is DataType.INT16 for x in node.tensors)
    return is_int16 and node.input(0).quantization is not None and through_float32(node)
