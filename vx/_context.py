"""The choice of backend and chip."""

import os

from vx._core.backend import Executable, Options, check_backend, load_backend
from vx._core.errors import UnsupportedError
from vx._core.graph import Graph, Lowered
from vx._core.targets import DEFAULT_TARGET, find_target
from vx._passes.lowering import lower
from vx._passes.segments import compile_in_segments


class Context:
    """Where graphs run.

    Args:
        backend: "sim" or "driver". The default is `$VX_BACKEND`, then "sim".
        target: The chip. The default is `$VX_TARGET`, then "imx8mp".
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
        chip = find_target(target or os.environ.get("VX_TARGET") or DEFAULT_TARGET)
        self._options = Options(chip, isolate, timeout, threads=threads)

    @property
    def backend(self) -> str:
        return self._backend

    @property
    def target(self) -> str:
        return self._options.target.name

    def create_graph(self) -> Graph:
        return Graph(self)

    def _compile(self, graph: Graph) -> tuple[Lowered, Executable]:
        lowered = lower(graph)
        backend = load_backend(self._backend)
        return lowered, compile_in_segments(lowered.program, backend, self._options)

    def __repr__(self) -> str:
        return f"Context(backend={self.backend!r}, target={self.target!r})"
