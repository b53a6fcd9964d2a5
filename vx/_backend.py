"""What a backend provides, and how one is found by name."""

import importlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Protocol, cast

from vx._core.builder import GraphBuilder
from vx._core.errors import UnsupportedError
from vx._core.program import Executable, Program, Value
from vx._core.types import Array
from vx._npu.chips import Target

SIMULATOR, DRIVER = "sim", "driver"
_MODULES = {SIMULATOR: "vx.sim.interface", DRIVER: "vx.ffi._backend"}
BACKENDS = tuple(_MODULES)


@dataclass(frozen=True)
class Capabilities:
    """What a backend can do besides running a program for a listed chip."""

    takes_any_chip: bool = False
    """Whether it needs no model of the chip."""
    finds_chip: bool = False
    """Whether it has `find_chip`."""
    has_binaries: bool = False
    """Whether it runs network binaries, and has `compile_binary`."""
    reaches_hosts: bool = False
    """Whether it can work on another machine."""
    runs_in_parallel: bool = False
    """Whether several processes on one machine are faster than one. They would share an NPU."""


@dataclass(frozen=True)
class Options:
    """A context's settings, as `Context` documents them."""

    target: Target
    isolate: bool | None
    timeout: float
    threads: int = 1
    disabled_workarounds: frozenset[str] = frozenset()
    host: str | None = None
    sdk: str | None = None
    caches: bool = True
    """Whether the compile cache may stand in for the compiler."""
    binary: bytes | None = field(default=None, repr=False)
    """One that the model's file holds for the program, which a backend may run in its place."""
    buffers: Mapping[Value, Array] = field(default_factory=dict, compare=False)
    """The arrays of `Tensor.map`. A backend may run in them, and return them as results."""


class Backend(Protocol):
    """A module. It has the last two functions only where its capabilities say so."""

    CAPABILITIES: Capabilities

    def compile_program(self, program: Program, options: Options) -> Executable: ...

    def compile_binary(self, options: Options, program: Program) -> bytes: ...

    def find_chip(self, options: Options) -> Target | None: ...


class _Configured(Protocol):
    @property
    def _options(self) -> Options: ...


def options_of(graph: GraphBuilder) -> Options:
    """The settings of a graph's or an IR's context."""
    return cast("_Configured", graph.context)._options  # noqa: SLF001  (its one reader)


def capabilities_of(graph: GraphBuilder) -> Capabilities:
    return load_backend(graph.context.backend).CAPABILITIES


def check_backend(name: str) -> str:
    if str(name).lower() not in _MODULES:
        raise UnsupportedError(f"unknown backend {name!r}; use one of {', '.join(BACKENDS)}")
    return name.lower()


def load_backend(name: str) -> Backend:
    return cast("Backend", importlib.import_module(_MODULES[name]))
