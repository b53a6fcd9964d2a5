"""Write a file whole, or not at all."""

import io
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TypeAlias

from vx._core.errors import Error

PathLike: TypeAlias = str | os.PathLike[str]


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """Collect the contents, and then put them in the place of the file that `path` leads to."""
    contents = io.BytesIO()
    yield contents
    try:
        if path.exists() and not path.is_file():  # a pipe or a device cannot be replaced
            path.write_bytes(contents.getbuffer())
        else:
            _replace(Path(os.path.realpath(path)), contents.getbuffer())
    except OSError as error:
        raise Error(
            f"cannot write {path}: {error.strerror or error}; choose another place"
        ) from None


def _replace(path: Path, contents: memoryview) -> None:
    partial = path.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        with partial.open("xb") as file:
            if path.exists():
                shutil.copymode(path, partial)
            file.write(contents)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
