"""Read the FlexBuffers map of numbers in which a custom op keeps its options."""

import struct
from typing import Any

from vx._core.errors import ModelError

_MAP = 9
_BOOL = 26
_UNSIGNED = {1: "B", 2: "H", 4: "I", 8: "Q"}
_SIGNED = {1: "b", 2: "h", 4: "i", 8: "q"}
_FLOAT = {4: "f", 8: "d"}
_INLINE = {1: _SIGNED, 2: _UNSIGNED, 3: _FLOAT, _BOOL: _UNSIGNED}
_INDIRECT = {6: _SIGNED, 7: _UNSIGNED, 8: _FLOAT}
_LONGEST_KEY = 256


def read_numbers(data: bytes) -> dict[str, int | float]:
    """The numbers in the root map. Entries of other types are left out."""
    root_width = _read(data, len(data) - 1, 1)
    kind, width = _unpack_type(_read(data, len(data) - 2, 1))
    if kind != _MAP:
        raise _damaged()
    # Before a map's values lie its keys' offset, their width and the count; after them, the types.
    values = _follow(data, len(data) - 2 - root_width, root_width)
    keys = _follow(data, values - 3 * width, width)
    key_width = _read(data, values - 2 * width, width)
    count = _read(data, values - width, width)

    numbers = {}
    for index in range(count):
        start = _follow(data, keys + index * key_width, key_width)
        name = data[start : start + _LONGEST_KEY].partition(b"\0")[0].decode(errors="replace")
        kind, own_width = _unpack_type(_read(data, values + count * width + index, 1))
        place = values + index * width
        if kind in _INLINE:
            numbers[name] = _read(data, place, width, _INLINE[kind])
        elif kind in _INDIRECT:
            numbers[name] = _read(data, _follow(data, place, width), own_width, _INDIRECT[kind])
    return numbers


def _unpack_type(packed: int) -> tuple[int, int]:
    return packed >> 2, 1 << (packed & 3)


def _follow(data: bytes, position: int, width: int) -> int:
    target: int = position - _read(data, position, width)
    if target < 0:
        raise _damaged()
    return target


def _read(data: bytes, position: int, width: int, codes: dict[int, str] = _UNSIGNED) -> Any:
    if width not in codes or not 0 <= position <= len(data) - width:
        raise _damaged()
    return struct.unpack_from(f"<{codes[width]}", data, position)[0]


def _damaged() -> ModelError:
    return ModelError("a custom op's options are damaged; download or convert the model again")
