"""Check a node's inputs and attributes before its converter runs.

ONNX's checker does not cover `com.microsoft`, the types of inputs, or an omitted input that a
function hands on.
"""

import functools
import inspect
import reprlib
from collections.abc import Callable, Sequence
from types import NoneType, UnionType
from typing import Any, TypeVar, get_args, get_origin

import onnx

from vx._core.errors import GraphError, UnsupportedError
from vx._core.tensor import Tensor
from vx._formats.common.values import Constant, Expr, dtype_of

Result = TypeVar("Result")

_NAMES: dict[object, str] = {
    Constant: "a tensor",
    Tensor: "a tensor",
    float: "a number",
    int: "an integer",
    str: "text",
    Sequence[int]: "a list of integers",
    Sequence[str]: "a list of texts",
}
_signature = functools.cache(inspect.signature)


def call_checked(
    function: Callable[..., Result], /, *inputs: object, **attributes: object
) -> Result:
    """Call `function` if the arguments fit its annotations. An omitted input is None."""
    signature = _signature(function)
    try:
        bound = signature.bind(*inputs, **attributes)
    except TypeError as error:
        raise UnsupportedError(f"vx does not know this form of it: {error}") from None
    for name, value in bound.arguments.items():
        parameter = signature.parameters[name]
        if parameter.kind is parameter.VAR_POSITIONAL:
            values = {f"input {name}[{index}]": item for index, item in enumerate(value)}
        elif parameter.kind is parameter.VAR_KEYWORD:
            values = {f"attribute {key!r}": item for key, item in value.items()}
        else:
            values = {f"{'attribute' if name in attributes else 'input'} {name!r}": value}
        for what, item in values.items():
            _check(what, item, parameter.annotation)
    return function(*bound.args, **bound.kwargs)


def check_inputs(node: onnx.NodeProto, opset: int, inputs: Sequence[Expr | None]) -> None:
    """Refuse too few inputs, and strings where the op takes numbers: NumPy would fold both."""
    declared: Sequence[onnx.defs.OpSchema.FormalParameter] = ()
    if node.domain in ("", "ai.onnx"):
        schema = onnx.defs.get_schema(node.op_type, opset)
        declared = schema.inputs
        if len(inputs) < schema.min_input:
            name = declared[min(len(inputs), len(declared) - 1)].name
            raise GraphError(f"its input {name!r} is omitted, and is not optional")
    for index, x in enumerate(inputs):
        if x and dtype_of(x).kind == "O":
            allowed = declared[: index + 1][-1].types if declared else ()  # the last may repeat
            if "tensor(string)" not in allowed:
                raise GraphError(f"its input {index} holds strings, not numbers")


def _check(what: str, value: object, annotation: Any) -> None:
    kinds = get_args(annotation) if isinstance(annotation, UnionType) else [annotation]
    if any(_fits(value, kind) for kind in kinds):
        return
    if value is None:
        raise GraphError(f"its {what} is omitted, and is not optional")
    wanted = dict.fromkeys(_NAMES[kind] for kind in kinds if kind is not NoneType)
    raise GraphError(f"its {what} is {_described(value)}, not {' or '.join(wanted)}")


def _fits(value: object, kind: Any) -> bool:
    if get_origin(kind) is Sequence:
        return isinstance(value, list) and all(_fits(item, *get_args(kind)) for item in value)
    return kind is Any or isinstance(value, int | float if kind is float else kind)


def _described(value: object) -> str:
    if isinstance(value, int | float | str | list):
        return reprlib.repr(value)
    return "a tensor" if isinstance(value, Expr) else f"a {type(value).__name__}"
