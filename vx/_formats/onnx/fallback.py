"""Choose what the CPU runs, beyond the nodes that have no converter."""

from vx._core.errors import UnsupportedError, origin_of_error
from vx._core.graph import Graph
from vx._core.ir import IR, OpNode
from vx._core.operation import HostOp
from vx._core.tensor import Tensor, computed
from vx._core.traits import Trait
from vx._formats.common.onnx_nodes import OnnxRuntime
from vx._passes.pipeline import lower


def also_on_host(graph: Graph) -> dict[str, str]:
    """Nodes that convert, and that the fallback should still have, with the reasons.

    Those are one that the chip lacks, or else light ones that would be a segment of their own.
    """
    try:
        lower(graph)
    except UnsupportedError as error:
        origin = origin_of_error(error)
        return {origin.layer: str(error).removeprefix(f"{origin}: ")} if origin else {}
    ir, _ = IR.from_graph(graph)
    after: set[Tensor] = set()
    for node in ir.nodes:
        is_light = not node.has(Trait.PRODUCT) and not after.isdisjoint(node.inputs)
        if isinstance(node.op, OnnxRuntime) or (is_light and after >= set(computed(node.inputs))):
            after.update(node.outputs)
    between: set[OpNode] = set()
    for node in reversed(ir.nodes):
        readers = [reader for y in node.outputs for reader in ir.consumers(y)]
        feeds_host = any(each in between or isinstance(each.op, OnnxRuntime) for each in readers)
        if node.output in after and feeds_host and not isinstance(node.op, HostOp):
            between.add(node)
    return {node.origin.layer: "it lies between nodes on the CPU" for node in between}
