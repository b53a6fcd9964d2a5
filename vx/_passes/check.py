"""Everything that can be said of a graph before a backend sees it."""

from vx._core.errors import GraphError
from vx._core.graph import Graph
from vx._core.inference import resolve
from vx._core.operation import Operation
from vx._core.schedule import schedule
from vx._core.spec import same_encoding


def check(graph: Graph) -> list[Operation]:
    """Check the wiring and every op, infer all shapes, and return the ops in running order."""
    ops = schedule(graph)
    for op in ops:
        resolve(op)
    for variable, update in graph._carried.items():
        if variable.shape != update.shape or not same_encoding(variable.spec, update.spec):
            raise GraphError(
                f"{variable} is {variable.spec} but is carried from {update}, which is "
                f"{update.spec}; give both the same type and shape"
            )
    if not graph.outputs:
        raise GraphError("the graph has no output; create an OUTPUT tensor or call mark_output()")
    return ops
