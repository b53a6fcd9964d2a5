"""Read protobuf messages by field number. Paddle's few do not merit a dependency."""

import struct

from vx._formats.common.refusals import damaged

_VARINT, _FIXED64, _DELIMITED, _FIXED32 = 0, 1, 2, 5
_WIDTHS = {_FIXED64: 8, _FIXED32: 4}


class Message:
    """One level of a message. Inner ones are parsed when they are asked for."""

    def __init__(self, data: bytes | memoryview) -> None:
        self._fields: dict[int, list[int | memoryview]] = {}
        view, at = memoryview(data), 0
        while at < len(view):
            tag, at = _varint(view, at)
            number, kind = divmod(tag, 8)
            item: int | memoryview
            if kind == _VARINT:
                item, at = _varint(view, at)
            elif kind == _DELIMITED or kind in _WIDTHS:
                size, at = _varint(view, at) if kind == _DELIMITED else (_WIDTHS[kind], at)
                if not 0 <= size <= len(view) - at:
                    raise damaged("a field runs past its end")
                item, at = view[at : at + size], at + size
            else:
                raise damaged("it is not in protobuf format")
            self._fields.setdefault(number, []).append(item)

    def integers(self, number: int) -> list[int]:
        found = []
        for item in self._fields.get(number, ()):
            if isinstance(item, int):
                found.append(item)
                continue
            at = 0
            while at < len(item):  # a packed list
                value, at = _varint(item, at)
                found.append(value)
        return found

    def reals(self, number: int, code: str) -> list[float]:
        """`code` is "f" for a field of floats and "d" for one of doubles."""
        data = b"".join(self._chunks(number))
        if len(data) % struct.calcsize(code):
            raise damaged("a number is cut short")
        return [value for (value,) in struct.iter_unpack(f"<{code}", data)]

    def texts(self, number: int) -> list[str]:
        return [str(chunk, "utf-8", "backslashreplace") for chunk in self._chunks(number)]

    def messages(self, number: int) -> list["Message"]:
        return [Message(chunk) for chunk in self._chunks(number)]

    def integer(self, number: int) -> int:
        return [0, *self.integers(number)][-1]

    def real(self, number: int, code: str) -> float:
        return [0.0, *self.reals(number, code)][-1]

    def text(self, number: int) -> str:
        return ["", *self.texts(number)][-1]

    def message(self, number: int) -> "Message":
        return Message(b"".join(self._chunks(number)))

    def _chunks(self, number: int) -> list[memoryview]:
        items = self._fields.get(number, [])
        chunks = [item for item in items if isinstance(item, memoryview)]
        if len(chunks) < len(items):
            raise damaged("a field has the wrong type")
        return chunks


def _varint(data: memoryview, at: int) -> tuple[int, int]:
    """A signed 64-bit number, and where it ends."""
    value = 0
    for index, byte in enumerate(data[at : at + 10]):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return (value + 2**63) % 2**64 - 2**63, at + index + 1
    raise damaged("a number is cut short")
