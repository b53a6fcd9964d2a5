"""Keep the driver from merging two conversions, by giving the tensor between them memory.

It cancels float ─ integer ─ float, and with it the rounding and saturation. It makes one step of
int32 ─ float ─ quantized, and that step adds a half before it rounds.
"""

from collections.abc import Sequence

from vx._core.program import Node, Value
from vx._core.types import DataType


def find_round_trips(nodes: Sequence[Node]) -> list[Value]:
    """The values that must not be virtual."""
    conversions = {node.output: node for node in nodes if node.kind in ("DATACONVERT", "CAST")}
    return [
        first.output
        for second in conversions.values()
        if second.kind == "DATACONVERT" and (first := conversions.get(second.input(0)))
        if first.output.is_transient and (_is_cancelled(first, second) or _is_merged(first, second))
    ]


def _is_cancelled(first: Node, second: Node) -> bool:
    ends = first.input(0), second.output
    return (
        first.kind == "DATACONVERT"
        and first.output.spec.datatype.is_integer
        and all(end.spec.datatype.is_float for end in ends)
    )


def _is_merged(first: Node, second: Node) -> bool:
    return (
        first.input(0).spec.datatype is DataType.INT32
        and first.output.spec.datatype.is_float
        and second.output.spec.quantization is not None
    )
