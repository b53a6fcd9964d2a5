"""Read parameters, from one file for all or from a file for each."""

import io
import math
import os
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from vx._core.errors import ModelError, blame
from vx._core.types import Array
from vx._formats.common.files import read_file
from vx._formats.common.refusals import damaged
from vx._formats.paddle.program import Declared
from vx._formats.paddle.protobuf_program import read_declared
from vx._formats.paddle.wire import Message

_PICKLE_MARK = b"\x80"


def read_combined(path: Path, declared: Mapping[str, Declared]) -> dict[str, Array]:
    """The file holds no names: its tensors are in the order of theirs."""
    with blame(path.name):
        data = _read(path)
        if data.startswith(_PICKLE_MARK):
            raise ModelError(
                "this is a pickled checkpoint, which vx never opens; "
                "export the model with paddle.jit.save"
            )
        stream = io.BytesIO(data)
        tensors = {name: _tensor(stream, name, declared[name]) for name in sorted(declared)}
        if stream.read(1):
            raise _mismatch(f"it holds more than the program's {len(declared)} parameters")
        return tensors


def read_separate(folder: Path, declared: Mapping[str, Declared]) -> dict[str, Array]:
    tensors = {}
    for name, expected in declared.items():
        if not name.isprintable() or Path(name).anchor or ".." in Path(name).parts:
            raise damaged(f"parameter {name!r} does not name a file in the model's folder")
        with blame(name):
            path = folder / name
            if not _resolved(path).is_relative_to(_resolved(folder)):
                raise ModelError("it links to a file outside the model's folder; copy that in")
            tensors[name] = _tensor(io.BytesIO(_read(path)), name, expected)
    return tensors


def _resolved(path: Path) -> Path:
    return Path(os.path.realpath(path))  # unlike Path.resolve, it never raises


def _read(path: Path) -> bytes:
    return read_file(path, remedy="keep the parameters beside the program")


def _tensor(stream: io.BytesIO, name: str, expected: Declared) -> Array:
    def take(size: int) -> bytes:
        if size > len(stream.getbuffer()) - stream.tell():
            raise damaged(f"it ends inside parameter {name!r}")
        return stream.read(size)

    def number(size: int) -> int:
        return int.from_bytes(take(size), "little")

    if number(4):
        raise damaged(f"parameter {name!r} does not start as a tensor does")
    for _ in range(number(8)):  # levels of sequence offsets, which mean nothing for weights
        take(number(8))
    number(4)  # a second version
    found = read_declared(Message(take(number(4))))
    # Quantizers store other types than they declare, and their scales in other shapes.
    are_vectors = all(sum(size != 1 for size in each.shape) <= 1 for each in (found, expected))
    is_scale = are_vectors and any(word in name for word in ("scale", "zero_point"))
    is_open = min(expected.shape, default=0) < 0
    same_size = math.prod(found.shape) == math.prod(expected.shape)
    if found.shape != expected.shape and not (is_scale or is_open or (are_vectors and same_size)):
        raise _mismatch(f"parameter {name!r} has shape {found.shape}, not {expected.shape}")
    if min(found.shape, default=0) < 0 or len(found.shape) > 9:
        raise damaged(f"parameter {name!r} has shape {found.shape}")
    data = take(math.prod(found.shape) * found.dtype.itemsize)
    return np.frombuffer(data, found.dtype).reshape(found.shape if data else (0,))


def _mismatch(cause: str) -> ModelError:
    return ModelError(f"{cause}; use the parameters that were exported with this program")
