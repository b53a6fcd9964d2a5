"""A program's nodes, gathered under the source model's ops."""

from collections import defaultdict
from dataclasses import dataclass
from typing import TypedDict

from vx._core.graph import Graph, carried_state
from vx._core.operation import Operation, origin_of
from vx._core.program import Node, Program
from vx._core.tensor import Tensor
from vx._npu.work import count_macs


class LayerName(TypedDict):
    layer: str
    op: str


@dataclass(frozen=True)
class Layer:
    """One op of the source model, or a change of layout that vx has added."""

    name: str
    nodes: list[Node]

    @property
    def heading(self) -> LayerName:
        ops = dict.fromkeys(node.origin.op for node in self.nodes)
        return {"layer": self.name, "op": "+".join(ops)}

    @property
    def macs(self) -> int:
        return sum(map(count_macs, self.nodes))


def find_layers(program: Program) -> list[Layer]:
    nodes: defaultdict[str, list[Node]] = defaultdict(list)
    for node in program.nodes:
        nodes[node.origin.layer].append(node)
    return [Layer(name, members) for name, members in nodes.items()]


def layer_of(op: Operation) -> str:
    return origin_of(op).layer


def crossing_tensors(graph: Graph) -> set[Tensor]:
    """The tensors that leave the layer which writes them."""
    producers = {tensor: layer_of(op) for op in graph.operations for tensor in op.outputs}
    read = {x for op in graph.operations for x in op.inputs if producers.get(x) != layer_of(op)}
    return (read | {*graph.outputs, *carried_state(graph).values()}) & producers.keys()
