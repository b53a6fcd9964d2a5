"""What `vx quantize` says of its result: the errors, the types, and what they cost."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TypedDict

from vx import ops
from vx._analysis.estimate import rough_milliseconds
from vx._analysis.fidelity.verdict import Fidelity
from vx._backend import options_of
from vx._core.ir import IR, OpNode
from vx._core.operation import HostOp
from vx._npu.work import count_macs
from vx._passes.pipeline import lower
from vx._quantize.execute import count_of
from vx._quantize.plan import Plan, describe_plan
from vx._quantize.precision import has_8_bit_form
from vx._quantize.search import Result, Search

_MOST_NAMED = 3


class Input(TypedDict):
    name: str
    type: str
    scale: float
    zero_point: int


class Reason(TypedDict):
    layer: str
    type: str
    noise_share: float | None
    """Its part of all the error in 8 bits. A plan that a user gave has none."""


class Report(Fidelity):
    fitted_samples: int
    inputs: list[Input]
    macs: dict[str, int]
    """By the type in which they are done."""
    conversions: int
    raised: list[str]
    """The layers and outputs that get more than 8 bits to meet the goal."""
    reasons: list[Reason]
    estimated_ms: float | None
    plan: Plan
    warnings: list[str]


def make_report(search: Search, result: Result, protected: Mapping[OpNode, str]) -> Report:
    problem, graph, fidelity = search.problem, result.graph, result.fidelity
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
    raised = _describe_raised(search, result)
    if raised:
        notes.append(
            f"{len(raised)} layer(s) or output(s) get more than 8 bits, since rounding there cost "
            f"the most accuracy for the time: {_list([each['layer'] for each in raised])}."
        )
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
        "raised": list(dict.fromkeys(each["layer"] for each in raised)),
        "reasons": raised,
        "estimated_ms": rough_milliseconds(lower(graph).program, options_of(graph).target),
        "plan": describe_plan(problem.model, result.encodings, result.raised),
        "warnings": [
            f"{node.origin} is dead: it gives only zeros on these samples, so its range is a "
            "guess. Check that they are typical, and scaled as the model expects."
            for node in search.calibration.dead
        ],
    }


def _stays_in_float(node: OpNode) -> bool:
    reads_floats = any(x.datatype.is_float for x in node.inputs if not x.is_placeholder)
    return reads_floats and not has_8_bit_form(node) and not isinstance(node.op, HostOp)


def _describe_raised(search: Search, result: Result) -> list[Reason]:
    edges = search.sensitivities
    total = sum(edge.severity for edge in edges.values())
    return [
        Reason(
            layer=reader.origin.layer if isinstance(reader, OpNode) else f"output {reader.name}",
            type=precision.name.lower(),
            noise_share=edges[reader].severity / total if total else None,
        )
        for reader, precision in result.raised.items()
    ]


def _list(layers: Sequence[object]) -> str:
    rest = len(layers) - _MOST_NAMED
    named = ", ".join(map(str, layers[:_MOST_NAMED]))
    return f"{named} and {rest} more" if rest > 0 else named
