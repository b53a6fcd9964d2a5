"""Keep the driver from cancelling two conversions, and with them their rounding and saturation.

float ─ DATACONVERT ─ integer ─ DATACONVERT ─ float     becomes
float ─ DATACONVERT ─ integer ─ CLIP to no bounds ─ float
"""

from collections.abc import Sequence
from dataclasses import replace

from vx._core.program import Node
from vx._passes.type_rules import find_refused
from vx.ops._convert import Unclipped
from vx.ops._folding import fits


def keep_round_trips(nodes: Sequence[Node]) -> tuple[Node, ...]:
    conversions = {node.output: node for node in nodes if node.kind == "DATACONVERT"}

    def kept(node: Node) -> Node:
        first = conversions.get(node.input(0)) if node.kind == "DATACONVERT" else None
        if first is None or not _is_cancelled(first, node):
            return node
        clip = replace(
            node, kind=Unclipped.kind, member=Unclipped.member, params=Unclipped().nn_param()
        )
        return clip if fits(node.output.spec.shape) and not find_refused(clip) else node

    return tuple(map(kept, nodes))


def _is_cancelled(first: Node, second: Node) -> bool:
    ends, middle = (first.input(0), second.output), first.output
    return (
        middle.is_transient
        and middle.spec.datatype.is_integer
        and all(end.spec.datatype.is_float for end in ends)
        and any(end.is_transient for end in ends)
    )
