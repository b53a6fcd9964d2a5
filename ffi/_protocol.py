"""The messages between a PC and `vx worker` on a board. They hold data, and never code.

After the worker's greeting, each is two lengths, a JSON document, and the bytes that it points to.
The receiver says which type it expects, so the sender cannot choose what is built.
"""

import dataclasses
import enum
import functools
import json
import struct
import types
import typing
from collections.abc import Mapping
from typing import IO, Any, cast

import numpy as np

import vx
from vx._core.errors import Error
from vx._core.origin import Origin
from vx._core.program import Node, Program, Value
from vx._core.types import Array, DataType

VERSION = 3
GREETING = "vx worker:"
IDENTITY = f"protocol {VERSION}, vx {vx.__version__}"

_LENGTHS = struct.Struct("<II")
_MOST_JSON = 256 << 20
_PLAIN: dict[type, type] = {list: tuple, dict: bytes}
_MALFORMED = (ValueError, TypeError, LookupError, AttributeError, RecursionError, OverflowError)


class ProtocolError(Exception):
    pass


def send(stream: IO[bytes], message: object) -> None:
    blocks = bytearray()
    text = json.dumps(_encode(message, blocks)).encode()
    for part in (_LENGTHS.pack(len(text), len(blocks)) + text, blocks):
        view = memoryview(part)
        while view:
            view = view[stream.write(view) :]


@dataclasses.dataclass(frozen=True)
class Message:
    """A word, such as a request's name, and values that are still to be checked."""

    word: str
    values: list[object]
    blocks: bytearray

    def decode(self, *hints: object) -> list[Any]:
        try:
            pairs = zip(self.values, hints, strict=True)
            return [_decode(value, hint, self.blocks) for value, hint in pairs]
        except (*_MALFORMED, Error) as error:
            raise ProtocolError(repr(error)[:200]) from None


def receive(stream: IO[bytes]) -> Message:
    """Raises `EOFError` if the stream ends."""
    text_size, block_size = _LENGTHS.unpack(_read(stream, _LENGTHS.size))
    if text_size > _MOST_JSON:
        raise ProtocolError("a message is too long")
    text, blocks = _read(stream, text_size), _read(stream, block_size)
    try:
        word, *values = json.loads(text)
    except _MALFORMED:
        raise ProtocolError("a message is not a JSON list") from None
    return Message(str(word), values, blocks)


def _read(stream: IO[bytes], size: int) -> bytearray:
    data = bytearray()  # it grows with what arrives, not with what is announced
    while len(data) < size:
        if not (part := stream.read(min(size - len(data), 1 << 20))):
            raise EOFError
        data += part
    return data


@dataclasses.dataclass(frozen=True)
class _FlatNode:
    kind: str
    member: str
    params: dict[str, Any]
    inputs: list[int | None]
    outputs: list[int | None]
    origin: Origin


@dataclasses.dataclass(frozen=True)
class _FlatProgram:
    """A `Program` whose nodes refer to values by number."""

    values: list[Value]
    nodes: list[_FlatNode]
    inputs: list[int]
    outputs: list[int]

    @classmethod
    def of(cls, program: Program) -> "_FlatProgram":
        numbers: dict[Any, int] = {value: n for n, value in enumerate(program.values())}

        def edges(each: Node | Program) -> list[Any]:
            return [list(map(numbers.get, side)) for side in (each.inputs, each.outputs)]

        nodes = [
            _FlatNode(node.kind, node.member, dict(node.params), inputs, outputs, node.origin)
            for node in program.nodes
            for inputs, outputs in [edges(node)]
        ]
        return cls(list(numbers), nodes, *edges(program))

    def program(self) -> Program:
        def values(numbers: list[Any]) -> tuple[Any, ...]:
            return tuple(None if n is None else self.values[n] for n in numbers)

        nodes = (
            Node(n.kind, n.member, n.params, values(n.inputs), values(n.outputs), n.origin)
            for n in self.nodes
        )
        return Program(tuple(nodes), values(self.inputs), values(self.outputs))


@functools.cache
def _fields(cls: Any) -> dict[str, object]:
    hints = typing.get_type_hints(cls)
    return {field.name: hints[field.name] for field in dataclasses.fields(cls) if field.compare}


def _encode(value: object, blocks: bytearray) -> object:
    if isinstance(value, Program):
        value = _FlatProgram.of(value)
    if hasattr(value, "__dataclass_fields__"):
        value = {name: getattr(value, name) for name in _fields(cast("Any", type(value)))}
    match value:
        case enum.Enum():
            return value.value
        case np.generic():
            return value.item()
        case np.ndarray():
            stored = np.ascontiguousarray(value, value.dtype.newbyteorder("<")).tobytes()
            return [value.dtype.name, value.shape, _encode(stored, blocks)]
        case bytes():
            blocks += value
            return {"bytes": [len(blocks) - len(value), len(blocks)]}
        case Mapping():
            return {key: _encode(item, blocks) for key, item in value.items()}
        case list() | tuple() | frozenset():
            return [_encode(item, blocks) for item in value]
    return value


def _decode(value: Any, hint: Any, blocks: bytearray) -> Any:
    form, parts = typing.get_origin(hint) or hint, typing.get_args(hint)
    if form in (typing.Union, types.UnionType):  # always with None
        return None if value is None else _decode(value, parts[0], blocks)
    if form is Any:  # a field of a node
        form, parts = _PLAIN.get(type(value), type(value)), (Any,)
    if form is Program:
        return _decode(value, _FlatProgram, blocks).program()
    if form is bytes:
        return bytes(blocks[slice(*value["bytes"])])
    if form in (list, tuple, frozenset) and isinstance(value, list):
        return form(_decode(item, parts[0], blocks) for item in value)
    if form is dict:
        return {key: _decode(item, parts[1], blocks) for key, item in value.items()}
    if hasattr(form, "__dataclass_fields__"):
        fields = _fields(form).items()
        return form(**{name: _decode(value[name], own, blocks) for name, own in fields})
    if isinstance(form, enum.EnumType):
        return form(value)
    if hint == Array:
        name, shape, place = value
        dtype = DataType(name).dtype.newbyteorder("<")
        return np.frombuffer(blocks[slice(*place["bytes"])], dtype).reshape(shape)
    if form in (float, bool) and type(value) is int:
        return form(value)
    if type(value) is form or (form is typing.Literal and value in parts):
        return value
    raise TypeError(f"{type(value).__name__} came for {hint}")
