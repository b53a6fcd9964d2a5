"""Read the header of a network binary graph (NBG, `.nb`): a graph compiled for one chip.

The driver checks next to nothing in one and aborts on a bad one, so all but its commands, whose
format is the vendor's secret, is checked here.
"""

import struct
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from vx._core.errors import GraphError, ModelError
from vx._core.program import Params
from vx._core.quantization import Quantization
from vx._core.spec import TensorSpec
from vx._core.types import DataType, TensorAttribute
from vx._npu.boards import chip_id, describe_chip, target_of_chip
from vx._npu.chips import Target

_MAGIC = b"VPMN"
_OLDEST, _NEWEST = 0x1000B, 0x20005
_SECTIONED = 0x20000  # the first format with a list of typed sections
_CHECKSUMMED = 0x20005
_SAME_LAYOUT = {0x10020: 0x1001E}
_DATATYPES = {
    0: DataType.FLOAT32,
    1: DataType.FLOAT16,
    2: DataType.UINT8,
    3: DataType.INT8,
    4: DataType.UINT16,
    5: DataType.INT16,
    8: DataType.INT32,
    9: DataType.UINT32,
    10: DataType.INT64,
    13: DataType.INT4,
    14: DataType.UINT4,
    16: DataType.BOOL8,
}
TYPE_CODES = {datatype: code for code, datatype in _DATATYPES.items()}
_FIXED_POINT, _AFFINE = 1, 2
_MOST_TENSORS = 2**16
_NAME_BYTES = 64  # the last field of each input and output
_OURS = b"vx:"  # the vendor's tools give every tensor the same name, or a number


@dataclass(frozen=True)
class Header:
    format: int
    chip_id: int
    inputs: tuple[TensorSpec, ...]
    outputs: tuple[TensorSpec, ...]
    names: tuple[str, ...]
    """Of the inputs and then the outputs. Empty for a tensor that vx did not name."""

    def check_chip(self, target: Target) -> None:
        if self.chip_id != chip_id(target):
            raise ModelError(
                f"the binary is for {describe_chip(self.chip_id)} but the target is "
                f"{describe_chip(chip_id(target))}; compile the model again for {target.name}, "
                f"or choose target {target_of_chip(self.chip_id).name}"
            )


@dataclass(frozen=True)
class _Table:
    offset: int
    size: int
    entry_size: int


def is_binary(data: bytes) -> bool:
    return data.startswith(_MAGIC)


def node_params(binary: bytes) -> Params:
    """The parameters of the ovxlib node that runs `binary`."""
    return {"type": "VSI_NN_NBG_POINTER", "url": binary}


def read_header(data: bytes) -> Header:
    if not is_binary(data):
        raise ModelError("this is not a network binary; make one with `vx compile`")
    version, chip = _unpack("<2I", data, 4)
    if not _OLDEST <= version <= _NEWEST:
        raise ModelError(
            f"the binary has format {version:#x}, and vx reads {_OLDEST:#x} to {_NEWEST:#x}; "
            "compile the model again with `vx compile`"
        )
    inputs, outputs = _ports(data, version)
    if not outputs.size:
        raise _damaged("it has no output")
    return Header(
        version,
        chip,
        _read_specs(data, version, inputs, TensorAttribute.INPUT),
        _read_specs(data, version, outputs, TensorAttribute.OUTPUT),
        tuple(_read_name(data[field]) for field in _name_fields(data, version)),
    )


def with_names(data: bytes, names: Sequence[str]) -> bytes:
    """The binary with the names of its inputs and then its outputs. A long one keeps its end."""
    named, version = bytearray(data), read_header(data).format
    for field, name in zip(_name_fields(data, version), names, strict=True):
        end = name.encode(errors="replace")[len(_OURS) + 1 - _NAME_BYTES :]
        named[field] = (_OURS + end).ljust(_NAME_BYTES, b"\0")
    if version == _CHECKSUMMED:
        struct.pack_into("<I", named, 12, _checksum(bytes(named)))
    return bytes(named)


def oldest_format(written: int) -> int:
    """The oldest format that a binary can be given, since only the number differs."""
    return _SAME_LAYOUT.get(written, written)


def within_format(data: bytes, newest: int) -> bytes:
    """The binary in a format up to `newest`, if it can be given one, and else as it is."""
    written = read_header(data).format
    is_relabelled = oldest_format(written) <= newest < written
    return (
        data[:4] + struct.pack("<I", oldest_format(written)) + data[8:] if is_relabelled else data
    )


def _name_fields(data: bytes, version: int) -> Iterator[slice]:
    for table in _ports(data, version):
        for start in range(table.offset, table.offset + table.size, table.entry_size):
            yield slice(start + table.entry_size - _NAME_BYTES, start + table.entry_size)


def _read_name(field: bytes) -> str:
    name = field.partition(b"\0")[0]
    return name.removeprefix(_OURS).decode(errors="ignore") if name.startswith(_OURS) else ""


def _ports(data: bytes, version: int) -> tuple[_Table, _Table]:
    return _sections(data, version) if version >= _SECTIONED else _tables(data)


def _checksum(data: bytes) -> int:
    (length,) = _unpack("<Q", data, 16)
    _check_length(data, length)
    return zlib.crc32(memoryview(data)[16:length], zlib.crc32(data[:12] + bytes(4)))


def _tables(data: bytes) -> tuple[_Table, _Table]:
    """(offset, size) pairs run from byte 376 to the first table, which is the inputs'."""
    start, entry_size = 376, 116
    (end,) = _unpack("<I", data, start)
    if not start + 16 <= end <= start + 1024:
        raise _damaged("its list of tables is malformed")
    words = _unpack(f"<{(end - start) // 8 * 2}I", data, start)
    tables = [_Table(words[i], words[i + 1], entry_size) for i in range(0, len(words), 2)]
    _check_length(data, max(table.offset + table.size for table in tables))
    return tables[0], tables[1]


def _sections(data: bytes, version: int) -> tuple[_Table, _Table]:
    """Each record gives a section's type, offset, size and entry size."""
    if version == _CHECKSUMMED and _unpack("<I", data, 12) != (_checksum(data),):
        raise _damaged("its checksum is wrong")
    start, record_size, count = _unpack("<3I", data, 48)
    if count > 1024:
        raise _damaged("its list of sections is malformed")
    records = [_unpack("<IQQ12xI", data, start + index * record_size) for index in range(count)]
    sections = {kind: _Table(*table) for kind, *table in records}
    _check_length(data, max((t.offset + t.size for t in sections.values()), default=0))
    none = _Table(0, 0, 1)
    return sections.get(1, none), sections.get(2, none)


def _read_specs(
    data: bytes, version: int, table: _Table, role: TensorAttribute
) -> tuple[TensorSpec, ...]:
    if not table.entry_size or table.size % table.entry_size:
        raise _damaged(f"its table of {role.value}s is malformed")
    offsets = range(table.offset, table.offset + table.size, table.entry_size)
    if len(offsets) > _MOST_TENSORS:
        raise _damaged(f"it lists {len(offsets)} {role.value}s")
    try:
        return tuple(_read_spec(data, version, offset, role) for offset in offsets)
    except GraphError as error:
        raise _damaged(f"one of its {role.value}s is malformed ({error})") from None


def _read_spec(data: bytes, version: int, offset: int, role: TensorAttribute) -> TensorSpec:
    rank, *sizes, code, kind, fl = _unpack("<8I4xIi", data, offset)
    # The newer formats keep the scale in the same word as the fixed-point position.
    scale, zero_point = _unpack("<fi", data, offset + (40 if version >= _SECTIONED else 44))
    if rank > len(sizes) or code not in _DATATYPES or kind > _AFFINE:
        raise ModelError(
            f"one of the binary's {role.value}s has rank {rank}, type {code} and quantization "
            f"{kind}, which vx cannot represent; compile the model again with `vx compile`"
        )
    quantization = None
    if _DATATYPES[code].is_integer and kind == _FIXED_POINT:
        quantization = Quantization.fixed_point(fl)
    elif _DATATYPES[code].is_integer and kind == _AFFINE:
        quantization = Quantization.asymmetric(scale, zero_point)
    return TensorSpec(_DATATYPES[code], sizes[:rank], role, quantization)


def _unpack(layout: str, data: bytes, offset: int) -> tuple[Any, ...]:
    _check_length(data, offset + struct.calcsize(layout))
    return struct.unpack_from(layout, data, offset)


def _check_length(data: bytes, needed: int) -> None:
    if len(data) < needed:
        raise ModelError(
            f"the binary is truncated: it has {len(data)} bytes and needs at least {needed}; "
            "copy or compile it again"
        )


def _damaged(cause: str) -> ModelError:
    return ModelError(f"the binary is damaged: {cause}; copy or compile it again")
