"""Describe a graph in the header of a `.vx` file."""

import dataclasses
import enum
import math
from typing import Any, BinaryIO

import numpy as np

from vx import ops
from vx._core.check import check
from vx._core.errors import UnsupportedError, blame
from vx._core.fingerprint import binaries_of
from vx._core.graph import Graph, carried_state, initial_state, metadata_of
from vx._core.operation import Operation
from vx._core.tensor import Tensor
from vx._formats.common.cut import variants
from vx._formats.common.description import describe
from vx._formats.common.int64 import ConvertInt64
from vx._formats.common.nms import MulticlassNms, NonMaxSuppression
from vx._formats.common.noise import Noise
from vx._formats.common.onnx_nodes import OnnxRuntime, Selection
from vx._formats.common.regions import AlignedRoiAlign
from vx._formats.stored import container
from vx._formats.stored.container import Blocks

_HOST_OPS = (
    *(AlignedRoiAlign, ConvertInt64, MulticlassNms, Noise),
    *(NonMaxSuppression, OnnxRuntime, Selection),
)
OWN_OPS: dict[str, type[Operation]] = {name: getattr(ops, name) for name in ops.__all__} | {
    cls.__name__: cls for cls in _HOST_OPS
}


def write_vx(graph: Graph, file: BinaryIO) -> None:
    check(graph)  # which also fills in the shapes
    edges = (x for op in graph.operations for x in (*op.inputs, *op.outputs))
    state = (*initial_state(graph), *carried_state(graph).values())
    tensors = dict.fromkeys((*graph.inputs, *graph.outputs, *state, *edges))
    numbers = {x: n for n, x in enumerate(x for x in tensors if not x.is_placeholder)}
    blocks = Blocks()
    header: dict[str, object] = {
        **describe(graph),
        "tensors": [_describe_tensor(x, graph, blocks) for x in numbers],
        "ops": [_describe_op(op, numbers, blocks) for op in graph.operations],
        "carried": [[numbers[x], numbers[y]] for x, y in carried_state(graph).items()],
    }
    if metadata_of(graph).binaries:
        found = {name: binaries_of(each) for name, each in variants(graph).items()}
        listed = {name: list(map(blocks.add, each)) for name, each in found.items() if each}
        header["binaries"] = {"per_channel": metadata_of(graph).binary_mode, **listed}
    container.write(file, header, blocks)


def class_name(cls: type) -> str:
    """The bare name of one of vx's ops, or for a user's class its module and its name."""
    is_ours = OWN_OPS.get(cls.__name__) is cls
    return cls.__name__ if is_ours else f"{cls.__module__}:{cls.__qualname__}"


def _describe_tensor(x: Tensor, graph: Graph, blocks: Blocks) -> dict[str, Any]:
    spec = x.spec
    entry: dict[str, Any] = {
        "name": x.name,
        "type": spec.datatype.value,
        "shape": spec.shape,
        "role": spec.attr.value,
    }
    if quantization := spec.quantization:
        entry["quantization"] = {**vars(quantization), "type": quantization.type.value}
    data = x.copy_data_from_tensor() if x.is_const_tensor else initial_state(graph).get(x)
    if data is not None:
        entry["data"] = blocks.add(data.astype(spec.dtype.newbyteorder("<")).tobytes())
    return entry


def _describe_op(op: Operation, numbers: dict[Tensor, int], blocks: Blocks) -> dict[str, Any]:
    names = [field.name for field in dataclasses.fields(op) if field.init and field.name != "name"]
    with blame(op):
        fields = {name: _encode(getattr(op, name), blocks) for name in names}
    return {
        "op": class_name(type(op)),
        "name": op.name,
        "fields": fields,
        "inputs": [numbers.get(x) for x in op.inputs],
        "outputs": [numbers.get(y) for y in op.outputs],
    }


def _encode(value: object, blocks: Blocks) -> object:
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, enum.Enum):
        return {"member": value.name}
    if isinstance(value, bytes):
        return blocks.add(value)
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if isinstance(value, tuple | list):
        return [_encode(item, blocks) for item in value]
    if value is None or isinstance(value, bool | int | float | str):
        return value
    raise UnsupportedError(
        f"a field of type {type(value).__name__} cannot be saved; use numbers, strings, enums, "
        "bytes and lists of them, and pass an array as an input"
    )
