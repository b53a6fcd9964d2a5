"""The driver in this process, proven to work before it gets a graph."""

import functools
import threading
from collections.abc import Mapping
from concurrent.futures import Future
from contextlib import closing, suppress
from dataclasses import dataclass

import numpy as np

from vx._core.errors import DriverError, ModelError, blame
from vx._core.program import Program, Value
from vx._core.types import Array
from vx._npu.boards import chip_id, describe_chip, target_of_chip
from vx._npu.chips import Target
from vx._npu.kinds import Kind
from vx._npu.nbg import read_header
from vx.ffi import _selftest
from vx.ffi._compiling import ExportError
from vx.ffi._graph import DriverGraph
from vx.ffi._installation import Installation
from vx.ffi._ovxlib import LOCK, Ovxlib

# A driver with an older format aborts when a binary meets a tensor made from a handle.
_FIRST_FORMAT_WITH_HANDLES = 0x20000


@dataclass(frozen=True)
class Facts:
    """What only a loaded driver can tell."""

    ovxlib: str | None
    layout: str | None
    chip_id: int
    viplite: str | None = None


class Driver:
    def __init__(self, installation: Installation) -> None:
        with LOCK:
            self._ovxlib = Ovxlib(installation)
            self._ovxlib.probe_layout()
            layout = self._ovxlib.layout
            self.facts = Facts(layout.version, layout.origin, self._ovxlib.read_chip_id())
            self._test()

    def compile(
        self, program: Program, target: Target, buffers: Mapping[Value, Array], *, export: bool
    ) -> DriverGraph:
        found = self.facts.chip_id
        if found != chip_id(target):
            raise DriverError(
                f"the target is {describe_chip(chip_id(target))} but the driver has "
                f"{describe_chip(found)}; leave the target out, or choose "
                f"{target_of_chip(found).name}"
            )
        for node in program.nodes:
            if node.kind == Kind.NBG:
                with blame(node.origin):
                    self._check_format(read_header(node.params["url"]).format)
                if (self._binary_format or 0) < _FIRST_FORMAT_WITH_HANDLES:
                    buffers = {}
        if export:
            with suppress(ExportError):  # the caller finds `binary` empty
                return DriverGraph(self._ovxlib, program, buffers, export=True)
        return DriverGraph(self._ovxlib, program, buffers)

    def _check_format(self, given: int) -> None:
        """The driver would load a binary that is too new for it, and then misread it."""
        own = self._binary_format
        if own and given > own:
            raise ModelError(
                f"the binary has format {given:#x}, and this driver reads up to {own:#x}; "
                "compile the model with this driver or an older SDK (`vx sdk list`)"
            )

    @functools.cached_property
    def _binary_format(self) -> int | None:
        """The format that this driver writes, which is the newest that it reads."""
        chip = target_of_chip(self.facts.chip_id)
        with closing(self.compile(_selftest.convolution(), chip, {}, export=True)) as graph:
            return read_header(graph.binary).format if graph.binary else None

    def _test(self) -> None:
        program = _selftest.convolution()
        try:
            with closing(DriverGraph(self._ovxlib, program, {})) as graph:
                (result,) = graph.run([_selftest.INPUT])
        except DriverError as error:
            misfit = self._ovxlib.misfit("its self-test fails")
            raise DriverError(
                f"{error}. Either the vendor's libraries do not match the kernel's driver, "
                f"which `vx doctor` checks, or {misfit}"
            ) from None
        if not np.array_equal(result, _selftest.EXPECTED):
            raise self._ovxlib.misfit("the self-test gives wrong values")


@functools.cache
def open_driver(installation: Installation) -> Driver:
    """The driver stops working when the thread that ran its first graph ends, so that one stays."""
    opened: Future[Driver] = Future()

    def open_and_stay() -> None:
        try:
            opened.set_result(Driver(installation))
        except Exception as error:  # noqa: BLE001  (the caller raises it)
            opened.set_exception(error)
        else:
            threading.Event().wait()

    threading.Thread(target=open_and_stay, name="vx driver", daemon=True).start()
    return opened.result()
