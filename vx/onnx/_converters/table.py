"""The table of converters, and what each of them receives."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias, TypeVar

from vx._core.errors import UnsupportedError
from vx._frontend.values import Value

Converter: TypeAlias = Callable[..., Value | Sequence[Value]]
"""Takes a `Call`, the node's inputs by position and its attributes by name.

An attribute that it does not name is refused. Its docstring, if it has one, gives its limits in
the table of supported ops.
"""
Ints: TypeAlias = Sequence[int]
Function = TypeVar("Function", bound=Converter)
Item = TypeVar("Item")

CONVERTERS: dict[str, Converter] = {}


def converts(*names: str) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        CONVERTERS.update(dict.fromkeys(names, function))
        return function

    return register


@dataclass(frozen=True)
class Call:
    name: str
    """The op's name, without its domain."""
    opset: int
    output_count: int


def choose(what: str, choice: str, choices: Mapping[str, Item]) -> Item:
    if choice not in choices:
        raise UnsupportedError(f"its {what} is {choice!r}; vx has {', '.join(choices)}")
    return choices[choice]


def refuse_if(condition: object, reason: str) -> None:
    if condition:
        raise UnsupportedError(reason)
