"""Use the driver of another machine, through the user's own ssh. Nothing listens there."""

import atexit
import functools
import os
import shlex
import signal
import subprocess
import typing
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar, cast

from vx._backend import Options
from vx._core import errors
from vx._core.errors import DriverError
from vx._core.program import Program
from vx._core.text import printable
from vx._core.types import Array
from vx.ffi._process import Pool, ServedGraph, Server
from vx.ffi._protocol import GREETING, IDENTITY, Message, ProtocolError, receive, send

# Without these, a pulled cable would look like a hang.
_KEEP_ALIVE = ("-oServerAliveInterval=15", "-oServerAliveCountMax=4")
_SSH_OPTIONS = ("-T", "-oRemoteCommand=none", *_KEEP_ALIVE)
_LOGIN_SECONDS = 120
_MOST_BANNER_LINES = 1000
_SSH_FAILED, _NOT_FOUND = 255, (126, 127)
_REFUSALS = ("Permission denied", "Host key verification failed", "authentication failures")
_ERRORS = {name: getattr(errors, name) for name in ("GraphError", "ModelError", "UnsupportedError")}


class Link(Server):
    """ssh, with `vx worker` at its other end."""

    log_title = "ssh printed"

    def __init__(self, host: str, command: tuple[str, ...], timeout: float) -> None:
        super().__init__()
        self._host, self._is_greeted = host, False
        try:
            pipe = subprocess.PIPE
            self.process = subprocess.Popen(command, 0, stdin=pipe, stdout=pipe, stderr=self._log)
        except OSError as error:
            self._log.close()
            raise DriverError(
                f"cannot start {command[0]} ({error.strerror}); install OpenSSH, or set VX_SSH"
            ) from None
        assert self.process.stdin
        assert self.process.stdout
        self._to, self._from = self.process.stdin, self.process.stdout
        atexit.register(self.stop)
        self._within(min(timeout, _LOGIN_SECONDS), self._read_greeting)

    def stop(self) -> None:
        super().stop()  # the worker ends as its input does
        self._to.close()
        self._from.close()

    def _kill(self) -> None:
        """With what a wrapper has started. In a group of its own, ssh could not prompt."""
        family = _descendants(self.process.pid) if self.process.poll() is None else []
        super()._kill()
        for pid in family:
            with suppress(OSError):
                os.kill(pid, signal.SIGKILL)

    def _read_greeting(self) -> None:
        """A login script may print before the worker does."""
        for _ in range(_MOST_BANNER_LINES):
            if not (line := self._from.readline(1000)):
                raise EOFError
            _, found, identity = line.decode(errors="replace").partition(GREETING)
            if found and identity.strip() != IDENTITY:
                raise DriverError(
                    f"{self._host} has a different vx ({printable(identity.strip())}) from this "
                    f"one ({IDENTITY}); install the same on both"
                )
            if found:
                self._is_greeted = True
                return
        raise DriverError(f"{self._host} prints other things than vx does; check VX_HOST_COMMAND")

    def _transfer(self, name: str, arguments: tuple[object, ...]) -> object:
        send(self._to, [name, *arguments])
        try:
            reply = receive(self._from)
            if reply.word == "ok":
                return reply
            (text,) = reply.decode(str)
        except ProtocolError as error:
            raise _garbled(self._host, error) from None
        lines = "\n".join(map(printable, text.split("\n")))
        return _ERRORS.get(reply.word, DriverError)(f"on {self._host}: {lines}")

    def _why_ended(self, status: int, timeout: float | None) -> str:
        host, log = self._host, self._log_tail()
        if timeout:
            remedy = "raise Context(timeout=) if it is only slow"
            return f"{host} gave no answer in {timeout:g} s; {remedy}"
        if self._is_greeted:
            return f"the link to {host} dropped; check that it is up, and run again"
        if status == _SSH_FAILED and any(refusal in log for refusal in _REFUSALS):
            return f"the login to {host} was refused; make `ssh {host}` work, best with a key"
        if status == _SSH_FAILED:
            return f"cannot reach {host}; check its name, and that `ssh {host}` works"
        if status in _NOT_FOUND:
            return f"{host} has no vx; install it there, or set VX_HOST_COMMAND to how it starts"
        return f"vx did not start on {host} (status {status}); run `vx doctor` there"

    def _log_tail(self) -> str:
        return "\n".join(map(printable, super()._log_tail().split("\n")))


def _descendants(root: int) -> list[int]:
    children = defaultdict(list)
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):  # it has just ended
            parent = stat.read_bytes().rpartition(b")")[2].split()[1]
            children[int(parent)].append(int(stat.parent.name))
    family = [root]
    for pid in family:
        family += children[pid]
    return family[1:]


_links = Pool[Link]()
SERVED: dict[str, Callable[..., object]] = {}
"""What a PC may ask of `vx worker`, besides running graphs."""
Function = TypeVar("Function", bound=Callable[..., Any])


def link_to(options: Options) -> Link:
    """The remote shell reads only VX_HOST_COMMAND. The host's name is one argument of ssh's."""
    host = options.host
    assert host
    try:
        ssh = shlex.split(os.environ.get("VX_SSH", "")) or ["ssh"]
    except ValueError as error:
        raise DriverError(f"VX_SSH is malformed ({error}); write it as a command") from None
    command = (
        *ssh,
        *_SSH_OPTIONS,
        "--",
        host,
        f"{os.environ.get('VX_HOST_COMMAND') or 'vx'} worker",
    )
    return _links.get(command, lambda: Link(host, command, options.timeout))


def on_host(function: Function) -> Function:
    """Run it where the driver is. Its first argument is the options, and its annotations decode."""

    @functools.wraps(function)
    def call(options: Options, *arguments: object) -> Any:
        if not options.host:
            return function(options, *arguments)
        returns = typing.get_type_hints(function)["return"]
        return _ask(link_to(options), options, function.__name__, arguments, returns)

    SERVED[function.__name__] = function
    return cast("Function", call)


def _ask(
    link: Server, options: Options, name: str, arguments: tuple[object, ...], returns: object
) -> Any:
    there = replace(options, host=None, isolate=True)
    return _decoded(
        link.request(name, there, *arguments, timeout=options.timeout), returns, options
    )


def _decoded(reply: Message, returns: object, options: Options) -> Any:
    try:
        return reply.decode(returns)[0]
    except ProtocolError as error:
        raise _garbled(options.host, error) from None


def _garbled(host: str | None, cause: object) -> DriverError:
    return DriverError(
        f"{host} sent something that is no answer of vx's ({printable(str(cause))}); "
        "check that nothing else there writes to standard output"
    )


def check_outputs(outputs: list[Array], program: Program, options: Options) -> list[Array]:
    wanted = [(y.spec.size, y.spec.dtype) for y in program.outputs]
    if [(array.size, array.dtype) for array in outputs] != wanted:
        raise _garbled(options.host, "outputs of other sizes")
    return outputs


class RemoteGraph(ServedGraph):
    def __init__(self, program: Program, options: Options) -> None:
        self._program, self._options = program, options
        super().__init__(options.timeout)

    def _compile(self) -> tuple[Server, int]:
        link = link_to(self._options)
        return link, _ask(link, self._options, "compile", (self._program,), int)

    def _run(self, server: Server, number: int, inputs: list[Array]) -> list[Array]:
        reply = server.request("run", number, inputs, timeout=self._timeout)
        outputs = _decoded(reply, list[Array], self._options)
        return check_outputs(outputs, self._program, self._options)
