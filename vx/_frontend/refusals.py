"""How the front ends say no."""

from collections.abc import Mapping
from typing import TypeVar

from vx._core.errors import ModelError, UnsupportedError

Item = TypeVar("Item")


def damaged(cause: object) -> ModelError:
    return ModelError(f"it is damaged: {cause}; export or download it again")


def refuse_if(condition: object, reason: str) -> None:
    if condition:
        raise UnsupportedError(reason)


def choose(what: str, choice: str, choices: Mapping[str, Item]) -> Item:
    if choice not in choices:
        raise UnsupportedError(f"its {what} is {choice!r}; vx has {', '.join(choices)}")
    return choices[choice]


def printable(name: str | bytes) -> str:
    """A name from a file, fit for a message. Protobuf gives bytes for text that is not UTF-8."""
    return name if isinstance(name, str) and name.isprintable() else repr(name)
