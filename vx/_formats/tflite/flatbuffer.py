"""A FlatBuffers reader that checks every offset."""

import struct
from typing import Any

import numpy as np

from vx._core.errors import ModelError
from vx._core.types import Array


class _Allowance:
    """Offsets may all lead to the same long list, so that a small file reads as a huge one."""

    def __init__(self, file_size: int) -> None:
        self._left = 2 * file_size + 2**20

    def spend(self, size: int) -> None:
        self._left -= size
        if self._left < 0:
            raise ModelError("it is damaged: its lists overlap; download or convert it again")


class Table:
    """Fields are known by slot: their place in the schema, where a union takes two."""

    def __init__(self, data: bytes, position: int, allowance: _Allowance) -> None:
        self._data, self._position, self._allowance = data, position, allowance
        self._vtable = position - _read(data, "i", position)
        self._slots = (_read(data, "H", self._vtable) - 4) // 2

    @classmethod
    def root(cls, data: bytes) -> "Table":
        return cls(data, _read(data, "I", 0), _Allowance(len(data)))

    def scalar(self, slot: int, code: str, default: Any = 0) -> Any:
        """`code` is a format character of the `struct` module."""
        position = self._field(slot)
        return default if position is None else _read(self._data, code, position)

    def array(self, slot: int, code: str) -> Array:
        array = self._vector(slot, code)[1]
        self._allowance.spend(array.nbytes)
        return array

    def view(self, slot: int) -> Array:
        """Bytes that the caller will not go through."""
        return self._vector(slot, "B")[1]

    def string(self, slot: int) -> str:
        return self.array(slot, "B").tobytes().decode(errors="replace")

    def table(self, slot: int) -> "Table | None":
        position = self._follow(slot)
        return None if position is None else self._table_at(position)

    def tables(self, slot: int) -> list["Table"]:
        start, offsets = self._vector(slot, "I")
        self._allowance.spend(offsets.nbytes)
        return [self._table_at(start + 4 * i + n) for i, n in enumerate(offsets.tolist())]

    def copy(self, view: Array) -> bytes:
        self._allowance.spend(view.nbytes)
        return view.tobytes()

    def count(self, slot: int) -> int:
        """The length of `tables(slot)`."""
        return len(self._vector(slot, "I")[1])

    def _table_at(self, position: int) -> "Table":
        return Table(self._data, position, self._allowance)

    def _field(self, slot: int) -> int | None:
        offset = _read(self._data, "H", self._vtable + 4 + 2 * slot) if slot < self._slots else 0
        return self._position + offset if offset else None

    def _follow(self, slot: int) -> int | None:
        position = self._field(slot)
        return None if position is None else position + int(_read(self._data, "I", position))

    def _vector(self, slot: int, code: str) -> tuple[int, Array]:
        dtype, position = np.dtype(f"<{code}"), self._follow(slot)
        if position is None:
            return 0, np.empty(0, dtype)
        count, start = _read(self._data, "I", position), position + 4
        check_span(self._data, start, count * dtype.itemsize)
        return start, np.frombuffer(self._data, dtype, count, start)


def check_span(data: bytes, start: int, size: int) -> None:
    if start < 0 or start + size > len(data):
        raise ModelError(
            f"it is truncated or damaged: it has {len(data)} bytes but refers to byte "
            f"{start + size}; download or convert it again"
        )


def _read(data: bytes, code: str, position: int) -> Any:
    check_span(data, position, struct.calcsize(f"<{code}"))
    return struct.unpack_from(f"<{code}", data, position)[0]
