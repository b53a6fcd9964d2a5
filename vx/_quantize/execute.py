"""Run a graph a node at a time, on all samples before the next node."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from vx import ops
from vx._context import Context
from vx._core.ir import IR, OpNode
from vx._core.quantization import Quantization
from vx._core.tensor import Tensor, computed
from vx._core.types import Array, DataType, TensorAttribute

Batches: TypeAlias = dict[Tensor, Array]
"""For each tensor, its stored values on every sample, stacked along a new first axis."""


class Isolated:
    """A node, or a chain of them, compiled as a graph of its own. The last gives the results.

    With `virtual`, it reads uint8 inputs as if from inside the NPU, which some fusions need.
    """

    def __init__(self, nodes: Sequence[OpNode], context: Context, virtual: bool = False) -> None:
        self._graph = graph = context.create_graph()
        written = [y for node in nodes for y in node.outputs]
        self._inputs = computed([x for node in nodes for x in node.inputs if x not in written])
        self._outputs = computed(nodes[-1].outputs)
        self._is_shifted = [virtual and x.datatype is DataType.UINT8 for x in self._inputs]
        copies = dict(
            zip(self._inputs, map(self._add_input, self._inputs, self._is_shifted), strict=True)
        )
        for node in nodes:
            for x in (*node.inputs, *node.outputs):
                if x.is_placeholder:
                    copies[x] = graph.create_tensor_placeholder()
                elif x.is_const_tensor:
                    copies[x] = graph.create_tensor(x.spec, node.ir.data(x))
                elif x not in copies:
                    role = (
                        TensorAttribute.OUTPUT if x in self._outputs else TensorAttribute.TRANSIENT
                    )
                    copies[x] = graph.create_tensor(replace(x.spec, attr=role))
            op = replace(node.op, name=node.origin.layer).clone(graph)
            op.bind_inputs(map(copies.__getitem__, node.inputs))
            op.bind_outputs(map(copies.__getitem__, node.outputs))
        graph.compile()

    def __call__(self, live: Mapping[Tensor, Array], count: int) -> Batches:
        results = {y: np.empty((count, *y.spec.array_shape), y.spec.dtype) for y in self._outputs}
        for sample in range(count):
            feeds = [
                (live[x][sample] ^ 0x80).view(np.int8) if is_shifted else live[x][sample]
                for x, is_shifted in zip(self._inputs, self._is_shifted, strict=True)
            ]
            for batch, array in zip(results.values(), self._graph(*feeds), strict=True):
                batch[sample] = array
        return results

    def _add_input(self, x: Tensor, is_shifted: bool) -> Tensor:
        """ovxlib makes a virtual uint8 copy of an int8 input."""
        spec = replace(x.spec, attr=TensorAttribute.INPUT)
        if not is_shifted:
            return self._graph.create_tensor(spec, name=x.name)
        shifted = Quantization.asymmetric(spec.scale, spec.zero_point - 128)
        given = self._graph.create_tensor(
            replace(spec, datatype=DataType.INT8, quantization=shifted)
        )
        return ops.DataConvert()(given, out=spec.as_transient_spec())


def count_of(batches: Batches) -> int:
    return len(next(iter(batches.values())))


def walk(ir: IR, feeds: Batches, context: Context) -> Iterator[tuple[OpNode, Batches]]:
    """Each node, just after it has run, and the tensors that are still live."""
    live, count, dying = dict(feeds), count_of(feeds), last_uses(ir)
    for node in ir.nodes:
        live |= Isolated([node], context)(live, count)
        yield node, live
        for x in dying[node]:
            del live[x]


def last_uses(ir: IR) -> dict[OpNode, list[Tensor]]:
    """The tensors that nothing needs after each node."""
    last = {x: node for node in ir.nodes for x in computed((*node.inputs, *node.outputs))}
    dying: dict[OpNode, list[Tensor]] = {node: [] for node in ir.nodes}
    interface = ir.interface
    for x, node in last.items():
        if x not in interface:
            dying[node].append(x)
    return dying


def peak_elements(ir: IR) -> int:
    """The most values that `walk` holds at once for one sample."""
    live = peak = sum(x.spec.size for x in ir.inputs)
    for node, dying in last_uses(ir).items():
        live += sum(y.spec.size for y in computed(node.outputs))
        peak = max(peak, live)
        live -= sum(x.spec.size for x in dying)
    return peak
