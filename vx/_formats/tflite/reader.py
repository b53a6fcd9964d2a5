"""Read a `.tflite` file. Slot numbers follow `schema.fbs`."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from vx._core.errors import ModelError, UnsupportedError
from vx._core.types import Array
from vx._formats.common.importer import check_op_count
from vx._formats.common.refusals import damaged
from vx._formats.tflite.flatbuffer import Table, check_span
from vx._formats.tflite.model import SourceOp, SourceTensor, Subgraph
from vx._formats.tflite.resources import bind_resources
from vx._formats.tflite.schema import BUILTINS, OPTIONS, TENSOR_TYPES, Option
from vx._formats.tflite.sparse import Compressed, Level, densify

Item = TypeVar("Item")

_CALLS = {
    "CALL_ONCE": (4, (0,)),
    "IF": (4, (0, 1)),
    "STABLEHLO_COMPOSITE": (12, (1,)),
    "WHILE": (4, (0, 1)),
}
"""The slot of an op's options, and their slots that number subgraphs."""
METADATA_NAME = "vx"
_DEEPEST_CALL = 16
_SPARSE_ITEM_BYTES = {"FLOAT32": 4, "INT32": 4, "FLOAT16": 2, "INT16": 2, "INT8": 1, "UINT8": 1}


def is_tflite(data: bytes) -> bool:
    return data[4:8] == b"TFL3"


def read_model(data: bytes, signature: str | None = None) -> Subgraph:
    """The subgraph of `signature`, or else the first."""
    file = _File(data)
    subgraph = file.subgraph(0) if signature is None else file.signature(signature)
    return bind_resources(subgraph)


def read_description(data: bytes) -> dict[str, Any] | None:
    """The entry that vx puts into the model's table of metadata, if it wrote the file."""
    model = Table.root(data)
    for entry in model.tables(6):
        if entry.string(0) == METADATA_NAME:
            text = _pick(model.tables(4), entry.scalar(1, "I"), "buffer").string(0)
            try:
                return dict(json.loads(text))
            except (ValueError, TypeError, RecursionError):
                raise damaged("its metadata is not JSON") from None
    return None


class _File:
    def __init__(self, data: bytes) -> None:
        self._data = data
        self._model = Table.root(data)
        self._names = [_op_name(code) for code in self._model.tables(1)]
        self._subgraphs: dict[int, Subgraph] = {}
        self._subgraph_tables = self._model.tables(2)
        self._depth = 0
        self._buffers = [self._bytes(buffer, 0, 1) for buffer in self._model.tables(4)]

    def subgraph(self, index: int) -> Subgraph:
        if self._depth > _DEEPEST_CALL:
            raise UnsupportedError(f"its subgraphs call each other over {_DEEPEST_CALL} deep")
        if index not in self._subgraphs:
            self._depth += 1
            self._subgraphs[index] = self._read_subgraph(index)
            self._depth -= 1
        return self._subgraphs[index]

    def _read_subgraph(self, index: int) -> Subgraph:
        table = _pick(self._subgraph_tables, index, "subgraph")
        check_op_count(table.count(3))
        tensors = tuple(self._tensor(tensor) for tensor in table.tables(0))
        ops = tuple(self._op(number, op, tensors) for number, op in enumerate(table.tables(3)))
        return Subgraph(tensors, ops, _indices(table, 1, tensors), _indices(table, 2, tensors))

    def signature(self, key: str) -> Subgraph:
        signatures = {table.string(2): table for table in self._model.tables(7)}
        if key not in signatures:
            remedy = f"use one of {list(signatures)}" if signatures else "leave signature out"
            raise ModelError(f"it has no signature {key!r}; {remedy}")
        subgraph = self.subgraph(signatures[key].scalar(4, "I"))
        inputs, outputs = (
            [(entry.scalar(1, "I"), entry.string(0)) for entry in signatures[key].tables(slot)]
            for slot in (0, 1)
        )
        tensors = list(subgraph.tensors)
        for index, name in (*outputs, *inputs):
            tensors[index] = replace(_pick(tensors, index, "tensor"), name=name)
        return Subgraph(
            tuple(tensors),
            subgraph.ops,
            tuple(index for index, _ in inputs),
            tuple(index for index, _ in outputs),
        )

    def _op(self, index: int, op: Table, tensors: Sequence[SourceTensor]) -> SourceOp:
        name = _pick(self._names, op.scalar(0, "I"), "operator code")
        options = {
            option.name: _read_option(op.table(4), slot, option)
            for slot, option in enumerate(OPTIONS.get(name, ()))
        }
        inputs, outputs = _indices(op, 1, tensors, least=-1), _indices(op, 2, tensors)
        custom, intermediates = op.copy(self._bytes(op, 5, 9)), _indices(op, 8, tensors, least=-1)
        table_slot, slots = _CALLS.get(name, (0, ()))
        table = op.table(table_slot) if slots else None
        called = tuple(self.subgraph(table.scalar(slot, "i") if table else 0) for slot in slots)
        return SourceOp(index, name, inputs, outputs, options, custom, intermediates, called)

    def _tensor(self, tensor: Table) -> SourceTensor:
        if tensor.scalar(10, "I"):
            raise UnsupportedError("its weights are in other files; export it as a single file")
        data = _pick(self._buffers, tensor.scalar(2, "I"), "buffer") if self._buffers else None
        quantization, sparsity = tensor.table(4), tensor.table(6)
        source = SourceTensor(
            name=tensor.string(3),
            type=_pick(TENSOR_TYPES, tensor.scalar(1, "b"), "tensor type"),
            shape=tuple(tensor.array(0, "i").tolist()),
            scales=tuple(quantization.array(2, "f").tolist()) if quantization else (),
            zero_points=tuple(quantization.array(3, "q").tolist()) if quantization else (),
            quantized_dimension=quantization.scalar(6, "i") if quantization else 0,
            data=data if data is not None and data.size else None,
            is_variable=tensor.scalar(5, "?", False),
            open_axes=tuple(np.flatnonzero(tensor.array(7, "i") < 0).tolist()),
            other_quantization=_other_quantization(quantization),
        )
        return _densified(source, sparsity) if sparsity else source

    def _bytes(self, table: Table, slot: int, offset_slot: int) -> Array:
        """Large models keep bytes after the flatbuffer. An offset of 0 or 1 means none."""
        offset, size = table.scalar(offset_slot, "Q"), table.scalar(offset_slot + 1, "Q")
        if offset <= 1:
            return table.view(slot)
        check_span(self._data, offset, size)
        return np.frombuffer(self._data, np.uint8, size, offset)


def _other_quantization(quantization: Table | None) -> str:
    details = quantization.scalar(4, "B") if quantization else 0
    return {0: "", 2: "in blocks", 3: "along several axes"}.get(details, "in a form of its own")


def _op_name(code: Table) -> str:
    # The old field is one byte, and the new one is 0 in old files.
    number: int = max(code.scalar(0, "b"), code.scalar(3, "i"))
    name = BUILTINS[number] if 0 <= number < len(BUILTINS) else f"builtin {number}"
    return code.string(1) if name == "CUSTOM" else name


def _indices(
    table: Table, slot: int, tensors: Sequence[SourceTensor], least: int = 0
) -> tuple[int, ...]:
    found = tuple(table.array(slot, "i").tolist())
    for index in found:
        if not least <= index < len(tensors):
            _pick(tensors, index, "tensor")
    return found


def _densified(source: SourceTensor, sparsity: Table) -> SourceTensor:
    if source.type not in _SPARSE_ITEM_BYTES:
        raise UnsupportedError(f"{source.name!r} is sparse {source.type}; export it dense")
    values = np.empty(0, np.uint8) if source.data is None else source.data
    order, block_map = sparsity.array(0, "i").tolist(), sparsity.array(1, "i").tolist()
    levels = [_read_level(level) for level in sparsity.tables(2)]
    data = densify(values, _SPARSE_ITEM_BYTES[source.type], source.shape, order, block_map, levels)
    return replace(source, data=data)


def _read_level(level: Table) -> Level:
    def vector(type_slot: int) -> Array:
        table, code = (
            level.table(type_slot + 1),
            _pick("iiHB", level.scalar(type_slot, "B"), "type"),
        )
        return table.array(0, code) if table else np.empty(0, np.int32)

    return Compressed(vector(2), vector(4)) if level.scalar(0, "b") else int(level.scalar(1, "i"))


def _read_option(options: Table | None, slot: int, option: Option) -> Any:
    if option.code == "s":
        return options.string(slot) if options else ""
    if option.code.startswith("["):
        return tuple(options.array(slot, option.code[1]).tolist()) if options else ()
    value = options.scalar(slot, option.code, option.default) if options else option.default
    return _pick(option.choices, value, option.name) if option.choices else value


def _pick(items: Sequence[Item], index: int, what: str) -> Item:
    if not 0 <= index < len(items):
        raise ModelError(
            f"it is damaged, or newer than vx: it refers to {what} {index} of {len(items)}"
        )
    return items[index]
