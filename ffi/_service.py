"""The board's end of `--host`: answer a PC's requests on standard input and output."""

import itertools
import os
import queue
import sys
import threading
import typing
from typing import IO, NoReturn

from vx._backend import Options
from vx._core.errors import Error
from vx._core.program import Executable, Program
from vx._core.types import Array
from vx.ffi import _backend
from vx.ffi._protocol import GREETING, IDENTITY, Message, ProtocolError, receive, send
from vx.ffi._remote import SERVED


class Service:
    """The graphs that a PC has compiled here. A request is decoded by these annotations."""

    def __init__(self) -> None:
        self._graphs: dict[int, Executable] = {}
        self._numbers = itertools.count()

    def compile(self, options: Options, program: Program) -> int:
        number = next(self._numbers)
        self._graphs[number] = _backend.compile_program(program, options)
        return number

    def run(self, number: int, inputs: list[Array]) -> list[Array]:
        return self._graphs[number].run(inputs)

    def release(self, numbers: list[int]) -> None:
        for number in numbers:
            self._graphs.pop(number).close()


def serve() -> NoReturn:
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "wb", 0)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # a stray print must not pass for a reply
    replies.write(f"\n{GREETING} {IDENTITY}\n".encode())
    service, requests = Service(), queue.SimpleQueue[Message]()
    threading.Thread(target=_listen, args=(sys.stdin.buffer, requests), daemon=True).start()
    methods = {name: getattr(service, name) for name in vars(Service) if not name.startswith("_")}
    methods |= SERVED
    hints = {name: list(typing.get_type_hints(f).values())[:-1] for name, f in methods.items()}
    while True:
        request = requests.get()
        try:
            send(replies, ["ok", methods[request.word](*request.decode(*hints[request.word]))])
        except (Error, ProtocolError) as error:
            send(replies, [type(error).__name__, str(error)])


def _listen(stream: IO[bytes], requests: "queue.SimpleQueue[Message]") -> None:
    """The main thread may be waiting for the driver when the PC goes, so this one ends it all."""
    try:
        while True:
            requests.put(receive(stream))
    finally:
        os._exit(0)  # the driver's own process follows its parent
