"""Give plain integer tensors the quantization that their producers and consumers agree on."""

from collections import defaultdict
from dataclasses import replace

from vx import ops
from vx._core.ir import IR, OpNode
from vx._core.tensor import Tensor
from vx._core.traits import Trait
from vx.ops._pad import Padding


def label_integers(ir: IR) -> None:
    """Remove the Casts that only put a quantization on, or take it off.

        ─ Quantize ─ Cast ─ Transpose ─ Cast ─ Dequantize ─     becomes
        ─ Quantize ─ Transpose ─ Dequantize ─

    They stay where the integers are also used as numbers, or are read with two different scales.
    """
    plain = {y for node in ir.nodes for y in node.outputs if not y.quantization}
    labelled = _label_regions(ir)
    for node in ir.nodes:
        op, y = node.op, node.output
        if y in labelled and _only_labels(node):
            if y in plain:  # it is the model's own tensor, and so has the model's name
                node.input(0).name = y.name
            ir.replace_all_uses(y, node.input(0))
            ir.erase(node)
        elif y in labelled and isinstance(op, ops.Pad | ops.PadV2):
            real = y.spec.dequantize(op.const_val).item()
            with ir.before(node):
                ops.PadV2(op.front_size, op.back_size, real, op.mode)(*node.inputs, out=y)
            ir.erase(node)


def _label_regions(ir: IR) -> set[Tensor]:
    """Spread a quantization over each region of data movement that has just one."""
    neighbours: defaultdict[Tensor, list[Tensor]] = defaultdict(list)
    numbers: set[Tensor] = set()
    for node in ir.nodes:
        passes_through = (
            _only_labels(node)
            or node.has(Trait.SELECTS)
            or isinstance(node.op, Padding | ops.Resize)
        )
        joined = [*node.data_inputs, *node.outputs] if passes_through else []
        for tensor in joined[1:]:
            neighbours[tensor].append(joined[0])
            neighbours[joined[0]].append(tensor)
        others = node.inputs[len(node.data_inputs) :] if joined else node.inputs + node.outputs
        numbers.update(tensor for tensor in others if not tensor.quantization)

    plain = {tensor for tensor in neighbours if not tensor.quantization}
    seen: set[Tensor] = set()
    labelled: set[Tensor] = set()
    for start in neighbours.keys() - plain:
        region = set() if start in seen else _connected(start, neighbours)
        seen |= region
        if len({tensor.quantization for tensor in region - plain}) == 1 and not region & numbers:
            labelled |= region
            for tensor in region:
                ir.set_spec(tensor, replace(tensor.spec, quantization=start.quantization))
    return labelled


def _only_labels(node: OpNode) -> bool:
    return isinstance(node.op, ops.Cast) and node.input(0).datatype is node.output.datatype


def _connected(start: Tensor, neighbours: dict[Tensor, list[Tensor]]) -> set[Tensor]:
    region, frontier = {start}, [start]
    while frontier:
        new = set(neighbours[frontier.pop()]) - region
        region |= new
        frontier += new
    return region
