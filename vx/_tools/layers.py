"""A program's nodes, gathered under the source model's ops."""

import math
from collections import defaultdict
from dataclasses import dataclass
from typing import TypedDict

from vx._core.graph import Graph
from vx._core.program import Node, Program
from vx._core.spec import TensorSpec
from vx._core.tensor import Tensor

_FILTERS = ("CONV2D", "GROUPED_CONV2D", "CONV3D", "FCL2")
WEIGHTED = (*_FILTERS, "DECONVOLUTION")
"""The kinds of node whose second input is a kernel."""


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
        ops = dict.fromkeys(split_label(node.label)[0] for node in self.nodes)
        return {"layer": self.name, "op": "+".join(ops)}

    @property
    def macs(self) -> int:
        return sum(map(count_macs, self.nodes))


def find_layers(program: Program) -> list[Layer]:
    nodes: defaultdict[str, list[Node]] = defaultdict(list)
    for node in program.nodes:
        nodes[split_label(node.label)[1]].append(node)
    return [Layer(name, members) for name, members in nodes.items()]


def split_label(label: str) -> tuple[str, str]:
    """The class and the layer's name in `str(op)`, such as "Conv2d (TFLite node 3)"."""
    op, _, rest = label.partition(" (")
    return op, rest.removesuffix(")") or op


def layer_of(op: object) -> str:
    return split_label(str(op))[1]


def count_macs(node: Node) -> int:
    """Multiply-accumulates in products with weights or matrices."""
    if node.kind in _FILTERS:
        y = node.output.spec
        channels = y.shape[0] if node.kind == "FCL2" else y.shape[-2]
        return y.size // channels * node.input(1).spec.size
    if node.kind == "DECONVOLUTION":
        x = node.input(0).spec
        return x.size // x.shape[-2] * node.input(1).spec.size
    if node.kind == "MATRIXMUL":
        a, b, y = node.input(0).spec, node.input(1).spec, node.output.spec
        # M x K times K x N is M x N, whichever way round each is stored.
        depth = math.isqrt(_matrix_size(a) * _matrix_size(b) // _matrix_size(y))
        return y.size * depth
    return 0


def _matrix_size(spec: TensorSpec) -> int:
    return math.prod(spec.shape[:2])


def crossing_tensors(graph: Graph) -> set[Tensor]:
    """The tensors that leave the layer which writes them."""
    writers = {tensor: layer_of(op) for op in graph.operations for tensor in op.outputs}
    read = {x for op in graph.operations for x in op.inputs if writers.get(x) != layer_of(op)}
    return (read | {*graph.outputs, *graph._carried.values()}) & writers.keys()
