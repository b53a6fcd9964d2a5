"""A tensor in another type or shape."""

from dataclasses import replace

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
    if is_per_channel(x.spec):
        x = to_float32(x)
    if x.shape == shape:
        return x
    if x.is_const_tensor:
        data = x.copy_data_from_tensor().reshape(shape[::-1])
        return x.graph.create_tensor(replace(x.spec, shape=shape), data, name=x.name)
    return Reshape(shape)(x)
