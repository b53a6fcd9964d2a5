"""The choice of backend and chip."""

import importlib
import os
from dataclasses import replace
from functools import cached_property

from vx._core.backend import Executable, Options, check_backend, load_backend, load_driver
from vx._core.errors import UnsupportedError
from vx._core.exactness import LayerExactness
from vx._core.graph import Graph, Lowered
from vx._core.targets import DEFAULT_TARGET, TARGETS, find_target
from vx._passes.binary import check_fits_binary
from vx._passes.lowering import lower
from vx._passes.segments import Segment, compile_in_segments, split


class Context:
    """Where graphs run.

    Args:
        backend: "sim" or "driver". The default is `$VX_BACKEND`, then "sim".
        target: The chip, by vx's name or the emulator's. The default is `$VX_TARGET`, then on a
            board's driver the chip found, and otherwise "imx8mp".
        isolate: Whether the driver lives in a worker process, where its crash is only an
            exception. By default it does on the emulator, and does not on a board.
        timeout: Seconds after which an isolated driver counts as hung.
        threads: How many cores the simulator may use for one graph. Results do not depend on it.
    """

    def __init__(
        self,
        backend: str | None = None,
        target: str | None = None,
        *,
        isolate: bool | None = None,
        timeout: float = 1800.0,
        threads: int = 1,
    ) -> None:
        if not 0 < timeout <= 1e6:
            raise UnsupportedError(
                f"timeout must be above 0 and at most 1e6 seconds, not {timeout}"
            )
        if threads not in range(1, 1025):
            raise UnsupportedError(f"threads must be an integer from 1 to 1024, not {threads!r}")
        self._backend = check_backend(backend or os.environ.get("VX_BACKEND") or "sim")
        target = target or os.environ.get("VX_TARGET")
        chip = find_target(target or DEFAULT_TARGET)
        if self._backend == "sim" and chip.name not in TARGETS:
            raise UnsupportedError(
                f"the simulator does not know the arithmetic of {chip.name}; check the spelling, "
                f"or use backend 'driver' or one of {', '.join(TARGETS)}"
            )
        self._has_target = bool(target)
        self._settings = Options(chip, isolate, timeout, threads=threads)

    @property
    def backend(self) -> str:
        return self._backend

    @property
    def target(self) -> str:
        return self._options.target.name

    def create_graph(self) -> Graph:
        return Graph(self)

    @cached_property
    def _options(self) -> Options:
        """Finding a board's chip loads the driver, so it waits until the target is needed."""
        asks_chip = self._backend == "driver" and not self._has_target
        chip = load_driver().find_chip(self._settings) if asks_chip else None
        return replace(self._settings, target=chip) if chip else self._settings

    def _compile(self, graph: Graph) -> tuple[Lowered, Executable]:
        lowered = lower(graph)
        backend = load_backend(self._backend)
        options = replace(self._options, buffers=lowered.buffers())
        return lowered, compile_in_segments(lowered.program, backend, options)

    def _compile_to_binary(self, graph: Graph) -> bytes:
        if self._backend != "driver":
            raise UnsupportedError("only the driver makes network binaries; use backend 'driver'")
        lowered = lower(graph)
        check_fits_binary(graph, lowered)
        return load_driver().compile_binary(lowered.program, self._options)

    def _exactness(self, graph: Graph) -> tuple[LayerExactness, ...]:
        assess = importlib.import_module("vx.sim._claims").assess
        layers: list[LayerExactness] = []
        for part in split(lower(graph).program):
            if isinstance(part, Segment):
                layers += assess(part.program, self._options.target)
            else:  # both backends run the same NumPy code
                layers.append(LayerExactness(part.label, part.kind, "host", "exact", 0))
        return tuple(layers)

    def __repr__(self) -> str:
        return f"Context(backend={self.backend!r}, target={self.target!r})"
