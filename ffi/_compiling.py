"""The driver's compiler, and its habits."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from vx._core.errors import DriverError
from vx.ffi._layout import ffi

_DUMP = "dump_core_graph.json"


class ExportError(DriverError):
    """The graph fits no binary. The attempt has spoilt it: to verify it now corrupts the heap."""


def export_binary(c: Any, graph: Any) -> bytes:
    """This does the work of verifying, so it costs next to nothing. Afterwards it would crash."""
    size = ffi.new("size_t *")
    if c.vsi_nn_GenerateNBG(graph, ffi.NULL, size) or not size[0]:
        raise ExportError("the driver cannot size the graph's binary")
    buffer = ffi.new("char[]", size[0])
    if c.vsi_nn_GenerateNBG(graph, buffer, size):
        raise ExportError("the driver cannot write the graph's binary")
    return bytes(ffi.buffer(buffer, size[0]))


@contextmanager
def room_for_dump() -> Iterator[None]:
    """Some drivers write a file into the working folder as they compile, and crash if they cannot.

    Changing folder is the last resort, since the user's other threads would see it.
    """
    with ExitStack() as undo:
        here = os.open(".", os.O_PATH)
        undo.callback(os.close, here)
        try:
            Path(_DUMP).touch(exist_ok=False)
            undo.callback(os.unlink, _DUMP, dir_fd=here)
        except OSError:
            os.chdir(undo.enter_context(_scratch_folder()))
            undo.callback(os.fchdir, here)
        yield


def _scratch_folder() -> tempfile.TemporaryDirectory[str]:
    try:
        return tempfile.TemporaryDirectory()
    except OSError as error:
        raise DriverError(
            f"the driver needs a folder to write in ({error}); set TMPDIR to one"
        ) from None
