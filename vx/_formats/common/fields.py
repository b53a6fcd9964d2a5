"""Read the fields of a JSON document that may be damaged."""

from typing import TypeVar

from vx._formats.common.refusals import damaged

Value = TypeVar("Value")


def field_of(entry: object, key: str, kind: type[Value]) -> Value:
    value = entry.get(key) if isinstance(entry, dict) else None
    if type(value) is not kind:
        raise damaged(f"{key!r} is missing, or is no {kind.__name__}")
    return value


def items_of(entry: object, key: str, kind: type[Value]) -> list[Value]:
    values = field_of(entry, key, list)
    if any(type(value) is not kind for value in values):
        raise damaged(f"{key!r} holds something other than {kind.__name__}")
    return values
