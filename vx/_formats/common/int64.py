"""The NPU has no int64: inside a graph it is int32, and the host converts at both ends."""

from collections.abc import Sequence

import numpy as np

from vx._core.errors import GraphError, UnsupportedError
from vx._core.operation import HostOp
from vx._core.spec import TensorSpec
from vx._core.tensor import Tensor
from vx._core.types import Array, DataType, Shape


class WideInputError(GraphError, UnsupportedError):
    """Programs catch the first for a TFLite model, and the second for the other formats."""


class ConvertInt64(HostOp):
    """Between int64, which the driver converts neither from nor to, and int32."""

    def infer(self, x: TensorSpec) -> Shape:
        return x.shape

    def compute(self, x: Array) -> Sequence[Array]:
        try:
            return [narrow(x)]
        except UnsupportedError as error:
            raise WideInputError(*error.args) from None


def narrow(data: Array) -> Array:
    """int64 as int32. Other types stay."""
    if data.dtype != np.int64:
        return data
    narrowed = data.astype(np.int32)
    if (lost := data[narrowed != data]).size:
        raise UnsupportedError(f"the NPU computes int64 in 32 bits, which cannot hold {lost[0]}")
    return narrowed


def narrowed_input(x: Tensor) -> Tensor:
    return ConvertInt64(name=f"input {x.name!r}")(x, out=TensorSpec(DataType.INT32))


def widened_output(y: Tensor, name: str) -> Tensor:
    return ConvertInt64(name=f"output {name!r}")(y, out=TensorSpec(DataType.INT64))
