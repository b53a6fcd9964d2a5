"""Give plain integer tensors the quantization that their writers and readers agree on.

    ─ Quantize ─ Cast ─ Transpose ─ Cast ─ Dequantize ─
    ─ Quantize ─ Transpose ─ Dequantize ─

A `Cast` within one type only puts a quantization on, or takes it off. It stays where the integers
are also used as numbers, or are read with two different scales.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from vx import ops
from vx._core.tensor import Tensor
from vx._frontend.steps import Step, substitute


def label_integers(steps: Sequence[Step], outputs: list[Tensor]) -> list[Step]:
    neighbours: defaultdict[Tensor, list[Tensor]] = defaultdict(list)
    numbers: set[Tensor] = set()
    for step in steps:
        passes_through = _is_relabel(step) or _is_transparent(step)
        joined = [*step.data_inputs, *step.outputs] if passes_through else []
        for tensor in joined[1:]:
            neighbours[tensor].append(joined[0])
            neighbours[joined[0]].append(tensor)
        others = step.inputs[len(step.data_inputs) :] if joined else step.inputs + step.outputs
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
                tensor._spec = replace(tensor.spec, quantization=start.quantization)

    kept: list[Step] = []
    same: dict[Tensor, Tensor] = {}
    for step in steps:
        y = step.outputs[0]
        if y in labelled and _is_relabel(step):
            source = same[y] = same.get(step.inputs[0], step.inputs[0])
            if y in plain:  # it is the model's own tensor, and so has the model's name
                source.name = y.name
            continue
        if y in labelled and isinstance(step.op, ops.Pad | ops.PadV2):
            pad, real = step.op, y.spec.dequantize(step.op.const_val).item()
            step.op = ops.PadV2(pad.front_size, pad.back_size, real, pad.mode, name=pad.name)
        kept.append(step)
    substitute(kept, outputs, same)
    return kept


def _is_relabel(step: Step) -> bool:
    return isinstance(step.op, ops.Cast) and step.inputs[0].datatype is step.outputs[0].datatype


def _is_transparent(step: Step) -> bool:
    return step.only_picks or isinstance(step.op, ops.Pad | ops.PadV2 | ops.Resize)


def _connected(start: Tensor, neighbours: dict[Tensor, list[Tensor]]) -> set[Tensor]:
    region, frontier = {start}, [start]
    while frontier:
        new = set(neighbours[frontier.pop()]) - region
        region |= new
        frontier += new
    return region
