"""What a backend provides, and how one is found by name."""

import importlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from vx._core.errors import UnsupportedError
from vx._core.program import Program, Value
from vx._core.targets import Target
from vx._core.types import Array

_MODULES = {"sim": "vx.sim._backend", "driver": "vx.ffi._backend"}
BACKENDS = tuple(_MODULES)


@dataclass(frozen=True)
class Options:
    """A context's settings, as `Context` documents them."""

    target: Target
    isolate: bool | None
    timeout: float
    threads: int = 1
    buffers: Mapping[Value, Array] = field(default_factory=dict, compare=False)
    """The arrays of `Tensor.map`. A backend may run in them, and return them as results."""


class Executable(Protocol):
    def run(self, inputs: Sequence[Array]) -> list[Array]:
        """Map stored values to stored values, in the program's order. Results are new arrays."""

    def close(self) -> None: ...


class Backend(Protocol):
    def compile_program(self, program: Program, options: Options) -> Executable: ...


class DriverBackend(Backend, Protocol):
    def compile_binary(self, program: Program, options: Options) -> bytes: ...

    def find_chip(self, options: Options) -> Target | None: ...


def check_backend(name: str) -> str:
    if str(name).lower() not in _MODULES:
        raise UnsupportedError(f"unknown backend {name!r}; use one of {', '.join(BACKENDS)}")
    return name.lower()


def load_backend(name: str) -> Backend:
    backend: Backend = importlib.import_module(_MODULES[name])
    return backend


def load_driver() -> DriverBackend:
    backend: DriverBackend = importlib.import_module(_MODULES["driver"])
    return backend
