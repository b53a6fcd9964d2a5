"""Tell which release of TFLite calls the delegate. Its structs have grown, and do not say so."""

import re
import sys
from pathlib import Path
from typing import Any

from vx._core.errors import UnsupportedError
from vx._formats.tflite.delegate.abi import ffi, text

Version = tuple[int, int]

# The releases whose structs are known. LiteRT numbers its own, and began at TFLite 2.17.
_KNOWN = {"tflite_runtime": (2, 10), "tensorflow": (2, 10), "ai_edge_litert": (1, 0)}
_NEXT_MAJOR, _FIRST_LITERT = (3, 0), (2, 17)

ffi.cdef("""
typedef struct { const char *file; void *base; const char *name; void *address; } Dl_info;
int dladdr(void *, Dl_info *);
""")
_libc = ffi.dlopen(None)


def find_version(context: Any) -> Version:
    """The version of TFLite that owns a `TfLiteContext`."""
    info = ffi.new("Dl_info *")
    _libc.dladdr(ffi.cast("void *", context.GetExecutionPlan), info)
    loaded = [package for package in _KNOWN if package in sys.modules]
    # A board's package may use a library of the system's, outside its own folder.
    owners = [package for package in loaded if package in Path(text(info.file)).parts] or loaded
    if len(owners) != 1:
        raise UnsupportedError(
            f"cannot tell which TFLite {text(info.file)} is; import just one of {', '.join(_KNOWN)}"
        )
    return check_version(owners[0], getattr(sys.modules[owners[0]], "__version__", "unknown"))


def check_version(package: str, release: str) -> Version:
    found = re.match(r"(\d+)\.(\d+)", release)
    version = (int(found[1]), int(found[2])) if found else _NEXT_MAJOR
    if not _KNOWN[package] <= version < _NEXT_MAJOR:
        raise UnsupportedError(
            f"the delegate does not know the structs of {package} {release}; use TFLite 2.10 or "
            "a later 2.x, or LiteRT 1 or 2, or open the model with vx.load, which needs neither"
        )
    return _FIRST_LITERT if package == "ai_edge_litert" else version
