"""What `vx quantize` says of its result: the errors, the types, and what they cost."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TypedDict

from vx import ops
from vx._analysis.fidelity.verdict import Fidelity
from vx._core.graph import Graph
from vx._core.ir import IR, OpNode
from vx._core.operation import HostOp
from vx._npu.work import count_macs
from vx._quantize.build import Problem
from vx._quantize.calibrate import Calibration
from vx._quantize.execute import count_of
from vx._quantize.precision import has_8_bit_form

_MOST_NAMED = 3
_INT16_WORK = 4  # the core multiplies 16 bits by 16 as four products of 8 by 8


class Input(TypedDict):
    name: str
    type: str
    scale: float
    zero_point: int


class Report(Fidelity):
    fitted_samples: int
    inputs: list[Input]
    macs: dict[str, int]
    """By the type in which they are done."""
    conversions: int
    raised: list[str]
    """The layers that were raised to meet the goal."""
    warnings: list[str]


def make_report(
    graph: Graph,
    fidelity: Fidelity,
    problem: Problem,
    calibration: Calibration,
    protected: Mapping[OpNode, str],
    raised: Sequence[OpNode],
) -> Report:
    nodes = IR.from_graph(graph)[0].nodes
    macs = Counter[str]()
    for node in nodes:
        if count := count_macs(node):
            macs[node.input(0).datatype.value] += count
    notes = [
        f"To protect an output, {_list([n.origin for n in protected if protected[n] == why])} "
        f"stays above 8 bits: {why}."
        for why in dict.fromkeys(protected.values())
    ]
    if unfit := [node.origin for node in problem.model.nodes if _stays_in_float(node)]:
        notes.append(
            f"With no useful 8-bit form, {_list(unfit)} stays in float32 on the shader cores, as "
            "do the ops from there to the next layer."
        )
    if raised:
        notes.append(_describe_cost(raised, macs))
    if inexact := [claim.layer for claim in graph.exactness() if claim.status != "exact"]:
        notes.append(
            f"For {_list(list(dict.fromkeys(inexact)))}, the simulator is not known to give the "
            "chip's very bits; `vx inspect` has the claim for each layer."
        )
    return {
        **fidelity,
        "notes": [*fidelity["notes"], *notes],
        "fitted_samples": count_of(problem.feeds),
        "inputs": [
            Input(
                name=x.name, type=x.datatype.value, scale=x.spec.scale, zero_point=x.spec.zero_point
            )
            for x in graph.inputs
        ],
        "macs": dict(macs),
        "conversions": sum(isinstance(node.op, ops.DataConvert) for node in nodes),
        "raised": list(dict.fromkeys(node.origin.layer for node in raised)),
        "warnings": [
            f"{node.origin} is dead: it gives only zeros on these samples, so its range is a "
            "guess. Check that they are typical, and scaled as the model expects."
            for node in calibration.dead
        ],
    }


def _stays_in_float(node: OpNode) -> bool:
    reads_floats = any(x.datatype.is_float for x in node.inputs if not x.is_placeholder)
    return reads_floats and not has_8_bit_form(node) and not isinstance(node.op, HostOp)


def _describe_cost(raised: Sequence[OpNode], macs: Counter[str]) -> str:
    share = sum(map(count_macs, raised)) / max(macs.total(), 1)
    cost = (
        f"The convolution core has about {1 + (_INT16_WORK - 1) * share:.2f} times the work"
        if not macs["float16"]
        else "Those in float16 leave the convolution core"
    )
    return (
        f"For the goal, {len(raised)} op(s) with {share:.1%} of the MACs are raised to 16 bits. "
        f"{cost}; `vx profile` gives the time."
    )


def _list(layers: Sequence[object]) -> str:
    rest = len(layers) - _MOST_NAMED
    named = ", ".join(map(str, layers[:_MOST_NAMED]))
    return f"{named} and {rest} more" if rest > 0 else named
