"""TFLite's tensor types as vx's. The NPU has no int64, so inside a graph it is int32."""

from dataclasses import replace

import numpy as np

from vx._core.builder import GraphBuilder
from vx._core.errors import ModelError, UnsupportedError
from vx._core.quantization import Quantization
from vx._core.spec import TensorSpec
from vx._core.tensor import Tensor
from vx._core.types import Array, DataType, TensorAttribute
from vx._formats.common.int64 import narrowed_input, widened_output
from vx._formats.tflite.model import SourceTensor


def declared_spec(source: SourceTensor) -> TensorSpec:
    """The tensor's type and quantization. Its shape is left to inference."""
    if source.type.lower() not in {datatype.value for datatype in DataType}:
        raise UnsupportedError(f"tensor {source.name!r} is {source.type}, which the NPU lacks")
    if source.other_quantization:
        raise UnsupportedError(
            f"tensor {source.name!r} is quantized {source.other_quantization}, which the NPU "
            "lacks; export the model in float, and run `vx quantize` on that"
        )
    datatype, scales = DataType(source.type.lower()), source.scales
    quantization = None
    if datatype.is_integer and any(scales):
        zero_points = source.zero_points or (0,)
        if len(scales) == 1:
            quantization = Quantization.asymmetric(scales[0], zero_points[0])
        else:
            rank = len(source.shape)
            # Old converters give a bias the quantized_dimension of its weights.
            axis = 0 if rank == 1 else rank - 1 - source.quantized_dimension
            zero_points = zero_points * len(scales) if len(zero_points) == 1 else zero_points
            quantization = Quantization.per_channel(axis, scales, zero_points)
    return TensorSpec(datatype, (), TensorAttribute.TRANSIENT, quantization)


def inner_spec(source: SourceTensor) -> TensorSpec:
    spec = declared_spec(source)
    return replace(spec, datatype=DataType.INT32) if _is_plain_int64(spec) else spec


def from_input(tensor: Tensor) -> Tensor:
    return narrowed_input(tensor) if _is_plain_int64(tensor.spec) else tensor


def to_output(tensor: Tensor, source: SourceTensor) -> Tensor:
    if source.type != "INT64" or tensor.datatype is not DataType.INT32:
        return tensor
    return widened_output(tensor, source.name)


def create_stored(graph: GraphBuilder, source: SourceTensor) -> Tensor:
    """A constant or a variable."""
    role = TensorAttribute.VARIABLE if source.is_variable else TensorAttribute.CONSTANT
    spec = replace(declared_spec(source), shape=source.shape[::-1], attr=role)
    data = None if source.data is None else _unpack(source.data, spec, source.name)
    if spec.datatype.bits == 4:
        spec = replace(spec, datatype=DataType(spec.dtype.name))
    elif _is_plain_int64(spec) and (data is None or _fits_int32(data)):
        spec = replace(spec, datatype=DataType.INT32)
    values = None if data is None else data.astype(spec.dtype, copy=False)
    return graph.create_tensor(spec, values, name=source.name)


def _unpack(data: Array, spec: TensorSpec, name: str) -> Array:
    if data.size != (spec.size * spec.datatype.bits + 7) // 8:
        raise ModelError(f"it is damaged: {name!r} is {spec} but has {data.size} bytes")
    values = data.view(spec.dtype)
    if spec.datatype.bits == 4:  # the low half of a byte comes first
        return np.stack([values << 4 >> 4, values >> 4], axis=1).ravel()[: spec.size]
    return values


def _is_plain_int64(spec: TensorSpec) -> bool:
    return spec.datatype is DataType.INT64 and not spec.quantization


def _fits_int32(values: Array) -> bool:
    return np.array_equal(values, values.astype(np.int32))
