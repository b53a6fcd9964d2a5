"""How the front ends say no."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TypeVar

from vx._core.errors import ModelError, UnsupportedError

Item = TypeVar("Item")


def damaged(cause: object) -> ModelError:
    return ModelError(f"it is damaged: {cause}; export or download it again")


@contextmanager
def blaming_the_file(op: str, where: str) -> Iterator[None]:
    """No schema says which lists, sizes and numbers a converter may meet."""
    try:
        yield
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise damaged(f"{op} ({where}) does not fit its inputs: {error}") from error


def refuse_if(condition: object, reason: str) -> None:
    if condition:
        raise UnsupportedError(reason)


def choose(what: str, choice: str, choices: Mapping[str, Item]) -> Item:
    if choice not in choices:
        raise UnsupportedError(f"its {what} is {choice!r}; vx has {', '.join(choices)}")
    return choices[choice]
