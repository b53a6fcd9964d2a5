"""The bytes of a `.vx` file: a fixed prefix, a JSON header, and the blocks that it points at."""

import json
import struct
import zlib
from typing import Any, BinaryIO

from vx._core.errors import ModelError
from vx._formats.common.refusals import damaged

VERSION = 2
_MAGIC = b"\x89VX\r\n\x1a\n\0"  # as in PNG, a transfer that rewrites text spoils it
_PREFIX = struct.Struct("<8sIIQQ")  # magic, version, checksum, bytes of header, bytes of data
_ALIGNMENT = 64


class Blocks:
    """The data section, as it is being written."""

    def __init__(self) -> None:
        self.data = bytearray()

    def add(self, block: bytes) -> dict[str, int]:
        self.data += bytes(-len(self.data) % _ALIGNMENT)
        self.data += block
        return {"offset": len(self.data) - len(block), "bytes": len(block)}


def is_vx(data: bytes) -> bool:
    return data.startswith(_MAGIC[:3])


def write(file: BinaryIO, header: dict[str, Any], blocks: Blocks) -> None:
    text = json.dumps(header, separators=(",", ":"), allow_nan=False).encode()
    text += b" " * (-(_PREFIX.size + len(text)) % _ALIGNMENT)
    checksum = zlib.crc32(blocks.data, zlib.crc32(text))
    file.write(_PREFIX.pack(_MAGIC, VERSION, checksum, len(text), len(blocks.data)))
    file.write(text)
    file.write(blocks.data)


def read(data: bytes) -> tuple[int, object, memoryview]:
    """The version, the header, and the data section."""
    if len(data) < _PREFIX.size or not data.startswith(_MAGIC):
        raise damaged("its first bytes are cut off, or were copied as text")
    _, version, checksum, header_size, data_size = _PREFIX.unpack_from(data)
    if not 1 <= version <= VERSION:
        raise ModelError(
            f"it has format version {version}, and this vx reads up to {VERSION}; upgrade vx"
        )
    body = memoryview(data)[_PREFIX.size :]
    if len(body) != header_size + data_size:
        raise damaged(f"it has {len(data)} bytes, not {_PREFIX.size + header_size + data_size}")
    if zlib.crc32(body) != checksum:
        raise damaged("its checksum is wrong")
    try:
        return version, json.loads(bytes(body[:header_size])), body[header_size:]
    except (ValueError, RecursionError) as error:
        raise damaged(f"its header is not JSON ({error})") from None
