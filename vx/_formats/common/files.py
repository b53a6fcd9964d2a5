"""Read a model's file, and say what it is if it is no such thing."""

import re
import stat
from pathlib import Path

from vx._core.errors import ModelError
from vx._core.limits import GIB, MAX_FILE_BYTES

_LFS_POINTER = b"version https://git-lfs.github.com/spec/"
_ARCHIVES = {
    rb"\0{0,4}PK\x03\x04": "zip",
    rb"\x1f\x8b\x08": "gzip",
    rb"\xfd7zXZ": "xz",
    rb"BZh\d1AY": "bzip2",
    rb".{257}ustar(\x0000|  \0)": "tar",
}
_ZIPS = {
    ".task": "a MediaPipe bundle, which is a zip archive; unzip it, and give a .tflite inside",
    ".keras": "a Keras model, which is a zip archive; export it as TFLite",
    **dict.fromkeys((".pt", ".pth"), "a PyTorch file, which is a zip archive; export it as ONNX"),
}


def read_file(path: Path, remedy: str = "give the path of a model file") -> bytes:
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):  # a pipe may never open, and a device never end
            kind = "a folder" if stat.S_ISDIR(status.st_mode) else "a pipe or a device"
            raise ModelError(f"it is {kind}; {remedy}")
        if status.st_size > MAX_FILE_BYTES:
            raise ModelError(
                f"its {status.st_size} bytes are past the limit of {MAX_FILE_BYTES // GIB} GiB "
                "a file; quantize or split the model"
            )
        data = path.read_bytes()
    except OSError as error:
        raise ModelError(f"{error.strerror}; {remedy}") from None
    if not data:
        raise ModelError("the file is empty; download or export it again")
    if data.startswith(_LFS_POINTER):
        raise ModelError("it is a Git LFS pointer, not the file itself; run: git lfs pull")
    return data


def refuse_archive(path: Path, data: bytes) -> None:
    """Models are often handed out packed."""
    for pattern, kind in _ARCHIVES.items():
        if re.match(pattern, data, re.DOTALL):
            fallback = f"a {kind} archive; unpack it, and give the model inside"
            raise ModelError(f"it is {_ZIPS.get(path.suffix.lower(), fallback)}")
