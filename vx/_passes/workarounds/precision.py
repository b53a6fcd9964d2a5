"""Ops that the driver computes too coarsely in a narrow type."""

from collections.abc import Sequence

from vx import ops
from vx._core.quantization import Quantization
from vx._core.tensor import Tensor
from vx._core.types import DataType
from vx._npu.chips import WITH_TENSOR_PROCESSOR
from vx._passes.workarounds.example import FINE, FIXED, IMAGE
from vx._passes.workarounds.registry import op_workaround
from vx.ops._pointwise import Pointwise
from vx.ops._reduce import Reduce
from vx.ops._retyping import INTEGERS, involves, through_float32

_COARSE_IN_INT16 = (ops.Prelu, ops.SoftSign, ops.Square, ops.Rcp)


@op_workaround(
    "coarse-int16-function",
    _COARSE_IN_INT16,
    lambda g: ops.SoftSign()(g.input(IMAGE, "int16", FIXED), out=Quantization.fixed_point(15)),
)
def widen_function(op: Pointwise, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> bool:
    """Compute in float32.

    The driver is several steps off in an int16 `Prelu`, `SoftSign`, `Square` or `Rcp`.
    """
    return _widen(op, inputs, outputs, [DataType.INT16])


@op_workaround(
    "cut-int16-corners",
    (ops.Clip, ops.HardSigmoid),
    lambda g: ops.Clip(-1.3, 2.1)(g.input(IMAGE, "int16", FIXED)),
    chips=WITH_TENSOR_PROCESSOR,
)
def widen_clamp(op: Pointwise, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> bool:
    """Compute in float32.

    The driver reads a `Clip` or a `HardSigmoid` from a table that cuts its corners, by up to
    hundreds of steps of int16.
    """
    return _widen(op, inputs, outputs, [DataType.INT16])


@op_workaround("narrow-tan", ops.Tan, lambda g: ops.Tan()(g.input(IMAGE), out=FINE))
def widen_tan(op: ops.Tan, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> bool:
    """Compute in float32.

    The driver gets `Tan` wrong on integers and float16.
    """
    return _widen(op, inputs, outputs, [*INTEGERS, DataType.FLOAT16])


def _widen(
    op: Pointwise, inputs: Sequence[Tensor], outputs: Sequence[Tensor], types: Sequence[DataType]
) -> bool:
    return involves(types, *inputs, *outputs) and through_float32(op, inputs, outputs, types)


@op_workaround(
    "coarse-int16-reduction",
    (ops.ReduceMean, ops.ReduceSum, ops.ReduceProd),
    lambda g: ops.ReduceMean([0, 1])(g.input((3, 3, 4, 2), "int16", FIXED)),
)
def widen_reduction(op: Reduce, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> bool:
    """Compute in float32.

    The driver keeps the weights and partial results of a mean, sum or product in float16, which is
    too coarse for quantized int16.
    """
    (x,) = inputs
    coarse = x.quantization is not None and involves([DataType.INT16], x, *outputs)
    return coarse and through_float32(op, inputs, outputs)
