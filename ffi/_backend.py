"""The entry point that the core loads by name."""

import os

from vx._core.backend import Executable, Options
from vx._core.errors import DriverError
from vx._core.program import Program
from vx.ffi._graph import DriverGraph
from vx.ffi._installation import Installation, find_installation
from vx.ffi._isolation import IsolatedGraph
from vx.ffi._ovxlib import LOCK, Ovxlib, open_ovxlib

_loaded: tuple[Installation, str] | None = None


def compile_program(program: Program, options: Options) -> Executable:
    installation = find_installation()
    if installation.is_emulator if options.isolate is None else options.isolate:
        return IsolatedGraph(installation, program, options)
    return DriverGraph(_load_here(installation, options), program)


def _load_here(installation: Installation, options: Options) -> Ovxlib:
    """A process gets one driver and one chip, for good."""
    global _loaded
    wanted = (installation, options.target.name)
    with LOCK:
        if _loaded and _loaded != wanted:
            raise DriverError(
                f"this process already runs {_loaded[0].library} as {_loaded[1]}; "
                f"pass isolate=True to use {options.target.name} beside it"
            )
        os.environ.update(installation.environment(options.target))
        ovxlib = open_ovxlib(installation.library)
        _loaded = wanted
        return ovxlib
