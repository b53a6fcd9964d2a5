"""Read `.pdmodel` and `__model__` files. Field numbers are those of Paddle's framework.proto."""

from collections.abc import Callable
from typing import Any

from vx._core.errors import ModelError, blame
from vx._core.text import printable
from vx._formats.common.refusals import damaged
from vx._formats.paddle.program import Declared, OpDesc, ProgramDesc, numpy_dtype
from vx._formats.paddle.wire import Message

_DENSE_TENSOR, _INT64 = 7, 3
_VARIABLE, _VARIABLES = 13, 14


def _scalar(scalar: Message) -> float:
    return {1: scalar.integer(2), 2: scalar.integer(3)}.get(scalar.integer(1), scalar.real(4, "d"))


_ATTRIBUTE_READERS: dict[int, Callable[[Message], Any]] = {
    0: lambda attribute: attribute.integer(3),
    1: lambda attribute: attribute.real(4, "f"),
    2: lambda attribute: attribute.text(5),
    3: lambda attribute: attribute.integers(6),
    4: lambda attribute: attribute.reals(7, "f"),
    6: lambda attribute: bool(attribute.integer(10)),
    7: lambda attribute: attribute.integers(11),
    9: lambda attribute: attribute.integer(13),
    11: lambda attribute: attribute.integers(15),
    12: lambda attribute: attribute.reals(16, "d"),
    15: lambda attribute: attribute.real(19, "d"),
    16: lambda attribute: _scalar(attribute.message(20)),
    17: lambda attribute: [_scalar(item) for item in attribute.messages(21)],
}


def read_protobuf_program(data: bytes) -> ProgramDesc:
    blocks = Message(data).messages(1)
    if not blocks:
        raise damaged("it holds no program")
    tensors: dict[str, Message] = {}
    parameters = {}
    for variable in blocks[0].messages(3):
        name, kind = variable.text(1), variable.message(2)
        if kind.integer(1) == _DENSE_TENSOR:
            tensors[name] = kind.message(3).message(1)
            if variable.integer(3):
                with blame(f"parameter {name!r}"):
                    parameters[name] = read_declared(tensors[name])

    nodes = [_node(op, index) for index, op in enumerate(blocks[0].messages(4))]
    inputs = {}
    for name in _ends(nodes, "feed"):
        if name not in tensors:
            raise damaged(f"input {name!r} is not declared")
        with blame(f"input {name!r}"):
            inputs[name] = read_declared(tensors[name])
    outputs = [(name, name) for name in _ends(nodes, "fetch")]
    if not outputs:
        raise ModelError("the program has no outputs; export it with paddle.jit.save")
    wide = frozenset(name for name, tensor in tensors.items() if tensor.integer(1) == _INT64)
    body = [node for node in nodes if node.op not in ("feed", "fetch")]
    return ProgramDesc(inputs, parameters, body, outputs, wide)


def read_declared(tensor: Message) -> Declared:
    return Declared(numpy_dtype(tensor.integer(1)), tuple(tensor.integers(2)))


def _node(op: Message, index: int) -> OpDesc:
    inputs, outputs = (
        {slot.text(1): slot.texts(2) for slot in op.messages(number)} for number in (1, 2)
    )
    attributes = {}
    for attribute in op.messages(4):
        name, kind = attribute.text(1), attribute.integer(2)
        if kind in (_VARIABLE, _VARIABLES):
            inputs[name] = attribute.texts(17 if kind == _VARIABLE else 18)
        elif kind in _ATTRIBUTE_READERS:
            attributes[name] = _ATTRIBUTE_READERS[kind](attribute)
    return OpDesc(printable(op.text(3)), f"Paddle op {index}", inputs, outputs, attributes)


def _ends(nodes: list[OpDesc], op: str) -> list[str]:
    """The variables of the feed or fetch ops, in the caller's order."""
    columns = {}
    for node in nodes:
        if node.op == op:
            names = node.outputs.get("Out") if op == "feed" else node.inputs.get("X")
            column = node.attributes.get("col")
            if not names or not isinstance(column, int) or column in columns:
                raise damaged(f"{op} ({node.where}) lacks its variable or its place")
            columns[column] = names[0]
    return [columns[column] for column in sorted(columns)]
