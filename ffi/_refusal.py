"""Name the layer for which the driver refuses a graph, by compiling cuts of the graph.

This needs a worker, since any cut may crash the driver.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from vx._backend import Options
from vx._core.cutting import cut, first_failing
from vx._core.errors import DriverError
from vx._core.program import Node, Program
from vx._npu.kinds import Kind
from vx.ffi._diagnosis import check_shader_files
from vx.ffi._installation import Installation
from vx.ffi._isolation import IsolatedGraph, worker_for

# An error that names a layer starts with it. SIGKILL comes from outside, as when memory runs out.
_UNNAMED_REFUSAL = re.compile(
    r"the driver (failed to (set up|verify)|crashed \(SIG(?!KILL)|exited)"
)


@contextmanager
def naming_refused_layer(
    installation: Installation, program: Program, options: Options, *, export: bool = False
) -> Iterator[None]:
    """Put the layer in front of a refusal of `program` that is raised inside."""
    try:
        yield
    except DriverError as error:
        if _is_refusal(error) and all(node.kind != Kind.NBG for node in program.nodes):
            with suppress(DriverError):  # the search broke down, and the first error stands
                if node := _find_refused(installation, program, options, export):
                    error.args = (_explain(str(error), node, installation),)
        raise


def _is_refusal(error: DriverError) -> bool:
    return bool(_UNNAMED_REFUSAL.match(str(error)))


def _find_refused(
    installation: Installation, program: Program, options: Options, export: bool
) -> Node | None:
    """The last node of the shortest cut that is refused. None if the refusal does not recur."""
    worker_for(installation, options).request("facts", timeout=options.timeout)  # does it load?

    def fails(count: int) -> bool:
        part = cut(program, count).program if count < total else program
        try:
            IsolatedGraph(installation, part, options, export=export).close()
        except DriverError as error:
            if not _is_refusal(error):
                raise
            return True
        return False

    total = len(program.nodes)
    count = first_failing(range(1, total + 1), fails)
    return program.nodes[count - 1] if count < total or fails(total) else None


def _explain(message: str, node: Node, installation: Installation) -> str:
    cause, newline, log = message.partition("\n")
    shaders = check_shader_files(installation)
    remedy = "change this layer or those that feed it, and please report this as a bug in vx"
    if shaders.status != "ok":
        remedy = f"if this one needs a shader, the cause is that {shaders.detail}"
    return f"{node.origin}: {cause}. It compiles the layers before this one; {remedy}{newline}{log}"
