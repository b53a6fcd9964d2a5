"""What `vx quantize` says of its result: the errors, the types, and what they cost."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TypedDict

from vx import ops
from vx._analysis.estimate import rough_milliseconds
from vx._analysis.fidelity.verdict import Fidelity, compare_layers
from vx._backend import options_of
from vx._core.graph import Graph, metadata_of, with_metadata
from vx._core.ir import IR, OpNode
from vx._core.operation import HostOp
from vx._formats.common.cut import without_decoding
from vx._npu.work import count_macs
from vx._passes.dequantize import as_graph
from vx._passes.pipeline import lower
from vx._quantize.execute import count_of
from vx._quantize.plan import Plan, describe_plan
from vx._quantize.precision import has_8_bit_form
from vx._quantize.raw_head import find_raw_head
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
    clamps: list[str]
    """The curves that were traded for clamps."""
    estimated_ms: float | None
    detector_ms: float | None
    """Without the head's decoding, where `Detector` does that on the host."""
    plan: Plan
    warnings: list[str]


def make_report(search: Search, result: Result, protected: Mapping[OpNode, str]) -> Report:
    """The float model is used up."""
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
    if result.is_source:
        notes = ["The source is faster than what vx made of it, so the result is the source."]
    raised = _describe_raised(search, result)
    if raised:
        notes.append(
            f"{len(raised)} layer(s) or output(s) get more than 8 bits, since rounding there cost "
            f"the most accuracy for the time: {_list([each['layer'] for each in raised])}."
        )
    if clamps := [curve.origin.layer for curve in result.clamps]:
        notes.append(
            f"{len(clamps)} curve(s) became clamps, which cost no time: {_list(clamps)}. "
            "`--trade none` keeps them."
        )
    if inexact := [claim.layer for claim in graph.exactness() if claim.status != "exact"]:
        notes.append(
            f"For {_list(list(dict.fromkeys(inexact)))}, the simulator is not known to give the "
            "chip's very bits; `vx inspect` has the claim for each layer."
        )
    plan = describe_plan(problem.model, result.encodings, result.raised, result.clamps)
    problem.model.context = problem.reference
    floats = as_graph(problem.model)
    if metadata_of(graph).family:
        raw_head = find_raw_head(floats, problem.source, search.held_out)
        names = Counter(y.name for node in nodes for y in node.outputs)
        is_clear = all(names[name] == 1 for name in raw_head)
        with_metadata(graph, replace(metadata_of(graph), raw_head=raw_head * is_clear))
    return {
        **fidelity,
        "layers": compare_layers(graph, floats, problem.source, search.held_out),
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
        "clamps": clamps,
        "estimated_ms": _time(graph),
        "detector_ms": _time(without_decoding(graph)) if metadata_of(graph).raw_head else None,
        "plan": plan,
        "warnings": [
            f"{node.origin} is dead: it gives only zeros on these samples, so its range is a "
            "guess. Check that they are typical, and scaled as the model expects."
            for node in search.calibration.dead
        ],
    }


def _time(graph: Graph) -> float | None:
    return rough_milliseconds(lower(graph).program, options_of(graph).target)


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
