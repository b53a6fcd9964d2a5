"""Run a program with the driver's layer dump, which shows inner tensors and changes no fusion."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from vx._backend import Options
from vx._core.errors import DriverError
from vx._core.locks import new_lock
from vx._core.program import Program
from vx._core.types import Array
from vx.ffi._installation import find_installation
from vx.ffi._profile import REPORTING, LoggedJob, compile_and_list
from vx.ffi._remote import check_outputs, on_host
from vx.ffi._viplite import viplite_runtime

_FILE = re.compile(r"layerOut_.*NodeID_(\d+)_")
_one_at_a_time = new_lock()  # runs on one chip share a folder


@dataclass(frozen=True, eq=False)
class Dumped:
    """A result of one of the driver's own layers."""

    group: str
    """That of the layer's `LoggedJob`s."""
    real: Array
    """float32, flat. The dump gives no shape, and no scale."""


@dataclass(frozen=True)
class Dump:
    outputs: list[Array]
    jobs: list[LoggedJob]
    tensors: list[Dumped]


def run_with_dump(program: Program, inputs: Sequence[Array], options: Options) -> Dump:
    if viplite_runtime(options):
        raise DriverError("VIPLite writes none")
    dump = _dump(options, program, list(inputs))
    check_outputs(dump.outputs, program, options)
    return dump


@on_host
def _dump(options: Options, program: Program, inputs: list[Array]) -> Dump:
    dumping = find_installation(options.sdk).with_variables(REPORTING | {"NN_LAYER_DUMP": "1"})
    with _one_at_a_time, compile_and_list(dumping, program, options) as (worker, number, listing):
        folder = Path(worker.folder, "LayerDump")
        _empty(folder)  # the self-test has left its own
        try:
            outputs = worker.request("run", number, list(inputs), timeout=options.timeout)
            return Dump(outputs, listing.jobs, _read(folder))
        finally:
            _empty(folder)


def _empty(folder: Path) -> None:
    for path in folder.glob("*.txt"):
        path.unlink()


def _read(folder: Path) -> list[Dumped]:
    names = {path: _FILE.match(path.name) for path in sorted(folder.glob("*.txt"))}
    try:
        return [
            Dumped(name[1], np.loadtxt(path, np.float32, ndmin=1).ravel())
            for path, name in names.items()
            if name and path.stat().st_size
        ]
    except ValueError as error:
        raise DriverError(f"the driver's layer dump cannot be read ({error})") from None
