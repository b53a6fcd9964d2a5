"""Keep the driver in a worker process, where its log, crashes and hangs cannot reach the user."""

import atexit
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from vx._backend import Options
from vx._core.errors import DriverError
from vx._core.program import Program
from vx._core.types import Array
from vx._npu.chips import Target
from vx.ffi._graph import OUT_OF_MEMORY
from vx.ffi._installation import Installation, library_path
from vx.ffi._process import Pool, ServedGraph, Server

# The driver does not check every allocation.
_SIGNS_OF_FULL_MEMORY = (OUT_OF_MEMORY, "the driver crashed (SIGSEGV)")


class Worker(Server):
    """One process with the driver loaded for one chip."""

    def __init__(self, library: str, environment: Mapping[str, str]) -> None:
        super().__init__()
        self.folder = tempfile.mkdtemp(prefix="vx-")  # the driver writes into its working folder
        ours, theirs = socket.socketpair()
        with theirs:
            arguments = [library, str(theirs.fileno()), str(self._parent), self.folder]
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", "vx.ffi._worker", *arguments],
                cwd=self.folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # Ctrl-C is for the parent to handle
            )
        self._connection = Connection(ours.detach())
        atexit.register(self.stop)

    def request_with_log(self, name: str, *arguments: object, timeout: float) -> tuple[Any, str]:
        """The reply, and all that the driver printed while it worked."""
        with self._lock:
            reply = self.request(name, *arguments, timeout=timeout)
            self._log.seek(0)
            return reply, self._log.read().decode(errors="replace")

    def retire(self) -> None:
        """Stop once another thread's request is answered."""
        with self._lock:
            self.stop()

    def stop(self) -> None:
        super().stop()
        if self._parent == os.getpid():
            shutil.rmtree(self.folder, ignore_errors=True)
        self._connection.close()

    def _transfer(self, name: str, arguments: tuple[object, ...]) -> object:
        self._log.truncate(self._log.seek(0))  # the worker shares the file's position
        self._connection.send((name, arguments))
        reply = self._connection.recv()
        return (
            DriverError(f"{reply}{self._log_tail()}") if isinstance(reply, DriverError) else reply
        )

    def _why_ended(self, status: int, timeout: float | None) -> str:
        if timeout:
            return (
                f"the driver gave no answer in {timeout:g} s; "
                "raise Context(timeout=) if it is only slow"
            )
        if "FL16_IsInfinity" in self._log_tail():
            return (
                "a float16 infinity reached the tensor processor, which has no such number, and "
                "the emulator stopped; keep float16 values within 65,504, or use float32"
            )
        if status < 0:
            return f"the driver crashed ({signal.Signals(-status).name})"
        return f"the driver exited with status {status}"


_workers = Pool[Worker]()


def worker_for(installation: Installation, options: Options) -> Worker:
    """The worker for a chip and the driver's settings."""
    key = (installation.library, frozenset(installation.environment(options.target).items()))
    return _workers.get(key, lambda: start_worker(installation, options.target))


def compile_in_worker(
    installation: Installation,
    program: Program,
    options: Options,
    export: bool,
    clean_log: bool = False,
) -> tuple[Worker, int, bytes | None, str]:
    """The worker, the graph's number there, its binary if it is to be exported, and the log."""

    def attempt() -> tuple[Worker, int, bytes | None, str]:
        worker = worker_for(installation, options)
        if clean_log:  # the self-test prints jobs too
            worker.request("facts", timeout=options.timeout)
        (number, binary), log = worker.request_with_log(
            "compile", program, options.target, export, timeout=options.timeout
        )
        return worker, number, binary, log

    try:
        return attempt()
    except DriverError as error:
        if not str(error).startswith(_SIGNS_OF_FULL_MEMORY):
            raise
    # The driver keeps some of what closed graphs took. Open ones compile again as they next run.
    worker_for(installation, options).retire()
    return attempt()


def start_worker(installation: Installation, target: Target) -> Worker:
    installation.check_reachable(target)
    environment = os.environ | installation.environment(target)
    folders = [str(installation.library.parent), *library_path()]
    environment["LD_LIBRARY_PATH"] = os.pathsep.join(folders)
    environment["PYTHONPATH"] = os.pathsep.join(str(Path(p).absolute()) for p in sys.path)
    return Worker(str(installation.library), environment)


class IsolatedGraph(ServedGraph):
    """A graph in a worker. With `export`, `binary` is that graph as a network binary, if any."""

    def __init__(
        self, installation: Installation, program: Program, options: Options, *, export: bool
    ) -> None:
        self._installation, self._program, self._options = installation, program, options
        self._export = export
        self.binary: bytes | None = None
        super().__init__(options.timeout)
        self._export = False

    def _compile(self) -> tuple[Server, int]:
        with self._naming_node():
            worker, number, self.binary, _ = compile_in_worker(
                self._installation, self._program, self._options, self._export
            )
        return worker, number

    def _run(self, server: Server, number: int, inputs: list[Array]) -> list[Array]:
        with self._naming_node():
            return super()._run(server, number, inputs)

    @contextmanager
    def _naming_node(self) -> Iterator[None]:
        try:
            yield
        except DriverError as error:
            # ovxlib logs a failing node by its place in the program.
            found = re.search(r"node\[(\d+)\] \w+ fail", str(error))
            if found and int(found[1]) < len(self._program.nodes):
                error.args = (f"{self._program.nodes[int(found[1])].origin}: {error}",)
            raise
