"""How the front ends say no."""

import reprlib
from collections.abc import Iterator, Mapping, Sized
from contextlib import contextmanager
from typing import TypeVar, cast

from vx._core.errors import GraphError, ModelError, UnsupportedError

Item = TypeVar("Item")

_KINDS: dict[type, tuple[str, tuple[type, ...]]] = {
    bool: ("true or false", (int,)),
    int: ("an integer", (int,)),
    float: ("a number", (int, float)),
    str: ("text", (str,)),
    list: ("a list", (list,)),
    dict: ("a record", (dict,)),
}
"""What each kind of value is called, and the types that pass for it."""


def damaged(cause: object) -> ModelError:
    return ModelError(f"it is damaged: {cause}; export, download or copy it again")


@contextmanager
def blaming_the_file(op: str, where: str) -> Iterator[None]:
    """Turn an objection to a shape, list or number that no check foresaw into a `ModelError`.

    `AttributeError` and `TypeError` pass: types are checked as they are read, so those are bugs.
    """
    try:
        yield
    except (ArithmeticError, LookupError, ValueError) as error:
        raise ModelError(
            f"it is damaged: {op} ({where}) does not fit its inputs "
            f"({type(error).__name__}: {error}); export it again. "
            "If other runtimes load it, the file is sound and this is a bug in vx"
        ) from error


def expect(what: str, value: object, kind: type[Item]) -> Item:
    """Return a value from a file, or raise `GraphError` if it is None or of another kind."""
    if value is None:
        raise GraphError(f"it has no {what}")
    name, types = _KINDS[kind]
    if not isinstance(value, types):
        raise GraphError(f"its {what} is {reprlib.repr(value)}, not {name}")
    return cast(Item, value)


def expect_count(what: str, items: Sized, count: int) -> None:
    """Raise `GraphError` unless there are `count` items. `what` is their name in the plural."""
    if len(items) != count:
        raise GraphError(f"it has {len(items)} {what}, and needs {count}")


def refuse_if(condition: object, reason: str) -> None:
    if condition:
        raise UnsupportedError(reason)


def choose(what: str, choice: str, choices: Mapping[str, Item]) -> Item:
    if choice not in choices:
        raise UnsupportedError(f"its {what} is {choice!r}; vx has {', '.join(choices)}")
    return choices[choice]
