"""A child process that answers requests: the driver's worker, or ssh on the way to one."""

import atexit
import os
import subprocess
import tempfile
import threading
import weakref
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from typing import Any, Generic, TypeVar

from vx._core.errors import DriverError
from vx._core.locks import new_lock
from vx._core.types import Array

_LOG_LINES = 12


class Server:
    """It serves one request at a time. A subclass starts `process`, and carries the messages."""

    process: "subprocess.Popen[bytes]"
    log_title = "The driver's log ends"

    def __init__(self) -> None:
        self.dropped: list[int] = []
        """Graphs to release. The garbage collector must not talk to the process itself."""
        self._lock = new_lock()
        self._parent = os.getpid()
        self._log = tempfile.TemporaryFile("a+b", buffering=0)  # noqa: SIM115

    @property
    def is_alive(self) -> bool:
        """False also in a forked child, which must not share its parent's process."""
        return self._parent == os.getpid() and self.process.poll() is None

    def request(self, name: str, *arguments: object, timeout: float) -> Any:
        with self._lock:
            self.release_dropped(timeout)
            return self._exchange(name, arguments, timeout)

    def release_dropped(self, timeout: float) -> None:
        with self._lock:
            if numbers := [self.dropped.pop() for _ in range(len(self.dropped))]:
                self._exchange("release", (numbers,), timeout)

    def stop(self) -> None:
        if self._parent == os.getpid():
            self._kill()
            self.process.wait()
        self._log.close()
        atexit.unregister(self.stop)

    def _kill(self) -> None:
        self.process.kill()

    def _transfer(self, name: str, arguments: tuple[object, ...]) -> object:
        """The reply, which may be an exception for the caller."""
        raise NotImplementedError

    def _why_ended(self, status: int, timeout: float | None) -> str:
        """`timeout` is given if that is why."""
        raise NotImplementedError

    def _exchange(self, name: str, arguments: tuple[object, ...], timeout: float) -> Any:
        if self._log.closed:
            raise DriverError("the driver's process ended while it served another graph; try again")
        reply = self._within(timeout, lambda: self._transfer(name, arguments))
        if isinstance(reply, Exception):
            raise reply
        return reply

    def _within(self, timeout: float, talk: Callable[[], object]) -> object:
        # Sending blocks too if the process is stuck, so the deadline is a timer, not a poll.
        expired = threading.Event()

        def expire() -> None:
            expired.set()
            self._kill()

        deadline = threading.Timer(timeout, expire)
        deadline.daemon = True
        deadline.start()
        try:
            try:
                return talk()
            except (EOFError, OSError):
                cause = self._why_ended(self.process.wait(), timeout if expired.is_set() else None)
                raise DriverError(f"{cause}{self._log_tail()}") from None
        except BaseException:
            self.stop()  # a late reply would be taken for the next request's
            raise
        finally:
            deadline.cancel()

    def _log_tail(self) -> str:
        self._log.seek(max(0, self._log.seek(0, os.SEEK_END) - 8192))
        lines = [line for line in self._log.read().decode(errors="replace").splitlines() if line]
        tail = "".join(f"\n  {line[:300]}" for line in lines[-_LOG_LINES:])
        return f"\n{self.log_title}:{tail}" if tail else ""


Kept = TypeVar("Kept", bound=Server)


class Pool(Generic[Kept]):
    """Servers by their settings. They stay, since starting takes seconds and they cache shaders."""

    def __init__(self) -> None:
        self.servers: dict[Hashable, Kept] = {}
        self._lock = new_lock()

    def get(self, key: Hashable, start: Callable[[], Kept]) -> Kept:
        with self._lock:
            if key in self.servers and not self.servers[key].is_alive:
                self.servers.pop(key).stop()
            if key not in self.servers:
                self.servers[key] = start()
            return self.servers[key]


class ServedGraph:
    """A graph in a server. If that dies, the next run compiles it in a new one."""

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._start()

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        if not self._place[0].is_alive:
            self._start()
        server, number, _ = self._place
        return self._run(server, number, list(inputs))

    def close(self) -> None:
        server, _, drop = self._place
        drop()
        if server.is_alive:
            with suppress(DriverError):  # a server that has ended holds nothing
                server.release_dropped(self._timeout)

    def _compile(self) -> tuple[Server, int]:
        raise NotImplementedError

    def _run(self, server: Server, number: int, inputs: list[Array]) -> list[Array]:
        outputs: list[Array] = server.request("run", number, inputs, timeout=self._timeout)
        return outputs

    def _start(self) -> None:
        server, number = self._compile()
        # In one step: after a Ctrl-C, a new server with the old number would run another graph.
        self._place = server, number, weakref.finalize(self, server.dropped.append, number)
