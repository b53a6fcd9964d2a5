"""Serialize a subgraph as TFLite's `schema.fbs` lays it out."""

from collections.abc import Sequence
from typing import Any

import flatbuffers
import numpy as np
from flatbuffers import flexbuffers

from vx._core.errors import UnsupportedError
from vx._core.limits import GIB, MAX_FILE_BYTES
from vx._core.types import Array
from vx._formats.tflite.export.runtimes import op_version
from vx._formats.tflite.model import SourceOp, SourceTensor, Subgraph
from vx._formats.tflite.reader import METADATA_NAME
from vx._formats.tflite.schema import BUILTINS, OPTIONS, TENSOR_TYPES, Option

_SCHEMA_VERSION = 3
_ALIGNMENT = 16
_LAST_BYTE_CODE = 127  # of an op, in the older of its two fields
_SCALARS = {"b": "Int8", "B": "Uint8", "?": "Bool", "i": "Int32", "I": "Uint32", "f": "Float32"}
_TABLE = "UOffsetTRelative"

_UNION_TAGS = {
    name: tag
    for tag, names in {
        1: "CONV_2D",
        2: "DEPTHWISE_CONV_2D",
        5: "AVERAGE_POOL_2D MAX_POOL_2D",
        8: "FULLY_CONNECTED",
        9: "SOFTMAX",
        10: "CONCATENATION",
        11: "ADD",
        12: "L2_NORMALIZATION",
        15: "RESIZE_BILINEAR",
        19: "SPACE_TO_DEPTH",
        21: "MUL",
        23: "GATHER",
        27: "MEAN REDUCE_MAX REDUCE_MIN SUM",
        28: "SUB",
        29: "DIV",
        32: "STRIDED_SLICE",
        40: "ARG_MAX",
        49: "TRANSPOSE_CONV",
        57: "ARG_MIN",
        74: "RESIZE_NEAREST_NEIGHBOR",
        75: "LEAKY_RELU",
        77: "MIRROR_PAD",
        94: "DEPTH_TO_SPACE",
        101: "BATCH_MATMUL",
        116: "GELU",
    }.items()
    for name in names.split()
}
"""The place of each op's table in the union `BuiltinOptions`."""
_INDEX_TYPE = (Option("output_type", "b", choices=tuple(TENSOR_TYPES)),)
_OPTIONS = OPTIONS | {"ARG_MAX": _INDEX_TYPE, "ARG_MIN": _INDEX_TYPE}

_Slot = tuple[str, Any] | None
"""A field's kind and value, or None to leave it out."""


def serialize(subgraph: Subgraph, description: bytes) -> bytes:
    constants = [tensor.data for tensor in subgraph.tensors if tensor.data is not None]
    if sum(data.size for data in constants) >= MAX_FILE_BYTES:
        raise UnsupportedError(f"a TFLite file holds under {MAX_FILE_BYTES // GIB} GiB; split it")
    out = _Builder()
    buffers = [out.table()]  # number 0 means "no data"
    tensors = []
    for tensor in subgraph.tensors:
        if tensor.data is not None:
            buffers.append(out.table(out.aligned(tensor.data)))
        tensors.append(_tensor(out, tensor, 0 if tensor.data is None else len(buffers) - 1))
    kinds = [(op.name, op_version(op, subgraph)) for op in subgraph.ops]
    places = {kind: place for place, kind in enumerate(dict.fromkeys(kinds))}
    codes = [_code(out, *kind) for kind in places]
    operators = [_operator(out, op, places[kinds[op.index]]) for op in subgraph.ops]
    ends = out.numbers(subgraph.inputs), out.numbers(subgraph.outputs)
    main = out.table(out.tables(tensors), *ends, out.tables(operators), out.text("main"))
    version = "I", _SCHEMA_VERSION
    buffers.append(out.table(out.aligned(np.frombuffer(description, np.uint8))))
    metadata = out.tables([out.table(out.text(METADATA_NAME), ("I", len(buffers) - 1))])
    parts = out.tables(codes), out.tables([main]), out.text("written by vx"), out.tables(buffers)
    return out.finish(out.table(version, *parts, out.numbers(()), metadata))


class _Builder:
    def __init__(self) -> None:
        self._builder = flatbuffers.Builder()

    def table(self, *slots: _Slot) -> int:
        self._builder.StartObject(len(slots))
        for number, slot in enumerate(slots):
            if slot:
                kind = _SCALARS.get(slot[0], slot[0])
                getattr(self._builder, f"Prepend{kind}Slot")(number, slot[1], None)
        return int(self._builder.EndObject())

    def tables(self, offsets: Sequence[int]) -> _Slot:
        self._builder.StartVector(4, len(offsets), 4)
        for offset in reversed(offsets):
            self._builder.PrependUOffsetTRelative(offset)
        return _TABLE, self._builder.EndVector()

    def numbers(self, values: Sequence[float], dtype: type = np.int32) -> _Slot:
        return _TABLE, self._builder.CreateNumpyVector(np.array(values, dtype))

    def aligned(self, data: Array) -> _Slot:
        self._builder.Prep(_ALIGNMENT, data.size)
        return _TABLE, self._builder.CreateNumpyVector(data)

    def text(self, text: str) -> _Slot:
        return _TABLE, self._builder.CreateString(text.encode(errors="replace"))

    def finish(self, root: int) -> bytes:
        self._builder.Finish(root, b"TFL3")
        return bytes(self._builder.Output())


def _tensor(out: _Builder, tensor: SourceTensor, buffer: int) -> int:
    quantization: _Slot = None
    if tensor.scales:
        grid = out.numbers(tensor.scales, np.float32), out.numbers(tensor.zero_points, np.int64)
        axis = "i", tensor.quantized_dimension
        quantization = _TABLE, out.table(None, None, *grid, None, None, axis)
    kind = "b", TENSOR_TYPES.index(tensor.type)
    shape, name = out.numbers(tensor.shape), out.text(tensor.name)
    return out.table(shape, kind, ("I", buffer), name, quantization)


def _code(out: _Builder, name: str, version: int) -> int:
    custom = None if name in BUILTINS else out.text(name)
    code = BUILTINS.index("CUSTOM" if custom else name)
    return out.table(("b", min(code, _LAST_BYTE_CODE)), custom, ("i", version), ("i", code))


def _operator(out: _Builder, op: SourceOp, code: int) -> int:
    edges = out.numbers(op.inputs), out.numbers(op.outputs)
    if op.name not in BUILTINS:
        options = np.frombuffer(flexbuffers.Dumps(dict(op.options)), np.uint8)
        return out.table(("I", code), *edges, None, None, out.aligned(options))
    if op.name not in _UNION_TAGS:
        return out.table(("I", code), *edges)
    slots: list[_Slot] = []
    for option in _OPTIONS[op.name]:
        value = op.options.get(option.name)
        value = option.choices.index(value) if isinstance(value, str) else value
        slots.append(None if value is None else (option.code, value))
    return out.table(("I", code), *edges, ("B", _UNION_TAGS[op.name]), (_TABLE, out.table(*slots)))
