"""The worker process: it holds the driver, and answers its parent's requests."""

import itertools
import os
import sys
import threading
import time
from multiprocessing.connection import Connection
from typing import Any

from vx._core.errors import Error
from vx._core.program import Program
from vx._core.types import Array
from vx.ffi._graph import DriverGraph
from vx.ffi._layout import ffi
from vx.ffi._ovxlib import open_ovxlib

ffi.cdef("extern void *stdout; int setvbuf(void *stream, char *buffer, int mode, size_t size);")
_UNBUFFERED = 2  # _IONBF


class Requests:
    """What the parent may ask. Graphs are known by number."""

    def __init__(self, library: str) -> None:
        self._library = library
        self._graphs: dict[int, DriverGraph] = {}
        self._numbers = itertools.count()

    def compile(self, program: Program) -> int:
        number = next(self._numbers)
        self._graphs[number] = DriverGraph(open_ovxlib(self._library), program)
        return number

    def run(self, number: int, inputs: list[Array]) -> list[Array]:
        return self._graphs[number].run(inputs)

    def release(self, numbers: list[int]) -> None:
        for number in numbers:
            self._graphs.pop(number).close()


def _exit_with(parent: int) -> None:
    """The main thread may be deep in the driver when the parent dies, so another one watches."""
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(0)


def serve(library: str, descriptor: int, parent: int) -> None:
    threading.Thread(target=_exit_with, args=(parent,), daemon=True).start()
    libc: Any = ffi.dlopen(None)
    libc.setvbuf(libc.stdout, ffi.NULL, _UNBUFFERED, 0)  # or a crash loses the log's last lines
    connection, requests = Connection(descriptor), Requests(library)
    while True:
        try:
            name, arguments = connection.recv()
        except EOFError:
            os._exit(0)
        try:
            connection.send(getattr(requests, name)(*arguments))
        except Error as error:
            connection.send(error)


if __name__ == "__main__":
    serve(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
