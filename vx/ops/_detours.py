"""Ways round the driver's limits, for `DirectMapOp.rewrite`. Each returns True."""

from collections.abc import Sequence
from dataclasses import replace

from vx._core.operation import Operation
from vx._core.spec import TensorSpec, is_per_channel
from vx._core.tensor import Tensor
from vx._core.types import DataType, Shape
from vx.ops._convert import DataConvert
from vx.ops._shape import Reshape

FLOAT32 = TensorSpec(DataType.FLOAT32)


def to_float32(x: Tensor) -> Tensor:
    if x.datatype is DataType.FLOAT32:
        return x
    if x.is_const_tensor:
        return x.graph.create_constant(x.spec.dequantize(x.copy_data_from_tensor()), name=x.name)
    return DataConvert()(x, out=FLOAT32)


def reshaped(x: Tensor, shape: Shape) -> Tensor:
    """`x` in another shape. A constant stays a constant."""
    if x.shape == shape:
        return x
    if is_per_channel(x.spec):
        x = to_float32(x)
    if x.is_const_tensor:
        data = x.copy_data_from_tensor().reshape(shape[::-1])
        return x.graph.create_tensor(replace(x.spec, shape=shape), data, name=x.name)
    return Reshape(shape)(x)


def through_float32(op: Operation, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> bool:
    """Apply `op` with its quantized and float16 tensors widened to float32."""
    results = op.apply(
        *(to_float32(x) if _is_narrow(x) else x for x in inputs),
        out=[FLOAT32 if _is_narrow(y) else y for y in outputs],
    )
    for result, y in zip(results, outputs, strict=True):
        if result is not y:
            DataConvert()(result, out=y)
    return True


def _is_narrow(tensor: Tensor) -> bool:
    return bool(tensor.quantization) or tensor.datatype is DataType.FLOAT16
