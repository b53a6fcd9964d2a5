"""Read a `.tflite` file's main subgraph. Slot numbers follow `schema.fbs`."""

from collections.abc import Sequence
from typing import Any, TypeVar

from vx._core.errors import ModelError
from vx._core.types import Array
from vx.tflite._flatbuffer import Table
from vx.tflite._model import SourceOp, SourceTensor, Subgraph
from vx.tflite._schema import BUILTINS, OPTIONS, TENSOR_TYPES, Option

Item = TypeVar("Item")


def is_tflite(data: bytes) -> bool:
    return data[4:8] == b"TFL3"


def read_model(data: bytes) -> Subgraph:
    model = Table.root(data)
    names = [_op_name(code) for code in model.tables(1)]
    buffers = [buffer.array(0, "B") for buffer in model.tables(4)]
    subgraph = _pick(model.tables(2), 0, "subgraph")
    tensors = tuple(_read_tensor(tensor, buffers) for tensor in subgraph.tables(0))

    def indices(table: Table, slot: int, least: int = 0) -> tuple[int, ...]:
        found = tuple(table.array(slot, "i").tolist())
        for index in found:
            if not least <= index < len(tensors):
                _pick(tensors, index, "tensor")
        return found

    ops = []
    for index, op in enumerate(subgraph.tables(3)):
        name = _pick(names, op.scalar(0, "I"), "operator code")
        options = {
            option.name: _read_option(op.table(4), slot, option)
            for slot, option in enumerate(OPTIONS.get(name, ()))
        }
        inputs, outputs = indices(op, 1, least=-1), indices(op, 2)
        custom, intermediates = op.array(5, "B").tobytes(), indices(op, 8, least=-1)
        ops.append(SourceOp(index, name, inputs, outputs, options, custom, intermediates))
    return Subgraph(tensors, tuple(ops), indices(subgraph, 1), indices(subgraph, 2))


def _op_name(code: Table) -> str:
    # The old field is one byte, and the new one is 0 in old files.
    number: int = max(code.scalar(0, "b"), code.scalar(3, "i"))
    name = BUILTINS[number] if 0 <= number < len(BUILTINS) else f"builtin {number}"
    return code.string(1) if name == "CUSTOM" else name


def _read_tensor(tensor: Table, buffers: Sequence[Array]) -> SourceTensor:
    data = _pick(buffers, tensor.scalar(2, "I"), "buffer") if buffers else None
    quantization = tensor.table(4)
    return SourceTensor(
        name=tensor.string(3),
        type=_pick(TENSOR_TYPES, tensor.scalar(1, "b"), "tensor type"),
        shape=tuple(tensor.array(0, "i").tolist()),
        scales=tuple(quantization.array(2, "f").tolist()) if quantization else (),
        zero_points=tuple(quantization.array(3, "q").tolist()) if quantization else (),
        quantized_dimension=quantization.scalar(6, "i") if quantization else 0,
        data=data if data is not None and data.size else None,
        is_variable=tensor.scalar(5, "?", False),
    )


def _read_option(options: Table | None, slot: int, option: Option) -> Any:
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
