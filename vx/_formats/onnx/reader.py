"""Read the parts of an ONNX file, trusting none of them."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError

from vx._core.errors import ModelError, UnsupportedError
from vx._core.limits import MAX_TENSOR_BYTES
from vx._formats.common.refusals import damaged
from vx._formats.common.values import Constant

_MOST_ELEMENTS_PER_BYTE = 4


def parse_model(data: bytes) -> onnx.ModelProto:
    try:
        model: onnx.ModelProto = onnx.ModelProto.FromString(data)
    except DecodeError:
        raise damaged("it is cut short, or is not ONNX") from None
    if not model.graph.output:
        raise damaged("its graph has no outputs")
    return model


def numpy_dtype(element_type: int) -> np.dtype[Any]:
    try:
        return np.dtype(onnx.helper.tensor_dtype_to_np_dtype(element_type))
    except KeyError:
        raise damaged(f"{element_type} is not an element type") from None


def read_type(value: onnx.ValueInfoProto) -> tuple[np.dtype[Any], list[int | None] | None]:
    """The dtype and the shape, with None for what is left open."""
    if not value.type.HasField("tensor_type"):
        raise UnsupportedError("it is not a tensor; vx takes no sequences, maps or optionals")
    declared = value.type.tensor_type
    shape = [
        size.dim_value if size.HasField("dim_value") and size.dim_value >= 0 else None
        for size in declared.shape.dim
    ]
    return numpy_dtype(declared.elem_type), shape if declared.HasField("shape") else None


def declared_bytes(tensor: onnx.TensorProto) -> int:
    """What `read_tensor` would give. Data inside the file cannot be more than it holds."""
    count = max(math.prod(tensor.dims), 0)
    if tensor.data_location != onnx.TensorProto.EXTERNAL:
        count = min(count, _MOST_ELEMENTS_PER_BYTE * tensor.ByteSize())
    return int(count * numpy_dtype(tensor.data_type).itemsize)


def read_tensor(tensor: onnx.TensorProto, folder: Path) -> Constant:
    if numpy_dtype(tensor.data_type).kind == "c":
        raise UnsupportedError(f"{tensor.name!r} is complex, which the NPU lacks")
    if tensor.data_location == onnx.TensorProto.EXTERNAL:
        raw = _read_external(tensor, folder)
        tensor = onnx.TensorProto(
            name=str(tensor.name), dims=tensor.dims, data_type=tensor.data_type, raw_data=raw
        )
    misfit = damaged(f"the data of {tensor.name!r} does not fit its shape {tuple(tensor.dims)}")
    most = _MOST_ELEMENTS_PER_BYTE * tensor.ByteSize()
    if min(tensor.dims, default=0) < 0 or math.prod(tensor.dims) > most:
        raise misfit
    try:
        return Constant(onnx.numpy_helper.to_array(tensor), name=str(tensor.name))
    except ValueError:
        raise misfit from None


def _read_external(tensor: onnx.TensorProto, folder: Path) -> bytes:
    entries = {entry.key: str(entry.value) for entry in tensor.external_data}
    location = entries.get("location", "")
    where = f"{tensor.name!r} has its data in {location!r}"
    try:
        path = (folder / location).resolve()
        if not path.is_relative_to(folder.resolve()):
            raise ModelError(
                f"{where}, outside the model's folder; keep that file beside the model"
            )
        if not path.is_file():
            raise ModelError(f"{where}, which is missing; keep that file beside the model")
        size, offset = path.stat().st_size, int(entries.get("offset", 0))
        most = math.prod(tensor.dims) * numpy_dtype(tensor.data_type).itemsize
        length = int(entries.get("length", min(size - offset, most)))
        if min(offset, length) < 0 or offset + length > size or length > most:
            raise damaged(f"{where} ({size} bytes), where {length} bytes at {offset} do not fit")
        if length > MAX_TENSOR_BYTES:
            raise ModelError(f"{tensor.name!r} is past the limit of 2 GiB a tensor; split it")
        with path.open("rb") as file:
            file.seek(offset)
            return file.read(length)
    except (OSError, ValueError, RuntimeError) as error:
        raise ModelError(f"{where}, which cannot be read: {error}") from None


def read_attribute(attribute: onnx.AttributeProto, folder: Path) -> Any:
    """Text becomes `str`, and a tensor a `Constant`."""
    value = onnx.helper.get_attribute_value(attribute)
    if attribute.type == onnx.AttributeProto.STRINGS:
        return [item.decode(errors="replace") for item in value]
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return read_tensor(value, folder) if isinstance(value, onnx.TensorProto) else value
