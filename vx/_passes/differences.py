"""Keep a Sub off the core's adder where the driver would confuse it with an Add.

a, b ─ SUBTRACT ─ y     becomes     a, b ─ RESHAPE2 ─ SUBTRACT ─ RESHAPE2 ─ y

Where the first inputs of the two share a zero point, the later takes the sign of the earlier,
however far apart they are. The adder takes nothing on 2 axes.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

from vx._core.errors import UnsupportedError
from vx._core.program import Node
from vx._passes.patterns import reshape, transient_like
from vx.ops._folding import MAX_SIZE, fits


def keep_signs(nodes: Sequence[Node]) -> list[Node]:
    added = {_zero(node) for node in nodes if node.kind == "ADD" and _suits_adder(node)}
    result = []
    for node in nodes:
        is_confused = node.kind == "SUBTRACT" and _suits_adder(node) and _zero(node) in added
        result += _on_two_axes(node) if is_confused else [node]
    return result


def _suits_adder(node: Node) -> bool:
    a, b = node.input(0).spec, node.input(1).spec
    are_bytes = all(x.quantization and x.datatype.bits == 8 for x in (a, b, node.output.spec))
    return are_bytes and a.shape == b.shape and a.rank >= 3


def _zero(node: Node) -> float:
    """As in uint8, which ovxlib makes of int8."""
    first = node.input(0).spec
    return first.zero_point - first.datatype.limits[0]


def _on_two_axes(node: Node) -> list[Node]:
    operands, y = (node.input(0), node.input(1)), node.output
    cuts = [(math.prod(y.spec.shape[:i]), math.prod(y.spec.shape[i:])) for i in (2, 1, 3)]
    shape = next(filter(fits, cuts), None)
    if shape is None:
        raise UnsupportedError(
            f"{node.label}: on this chip the driver would give it the sign of an Add whose first "
            f"input has the same zero point, and {y.spec.shape} does not fold into 2 axes of up "
            f"to {MAX_SIZE:,}; change that zero point, or split the tensors"
        )
    a, b, flat_y = (transient_like(value, shape) for value in (*operands, y))
    return [
        *(reshape(x, flat, node.label) for x, flat in zip(operands, (a, b), strict=True)),
        replace(node, inputs=(a, b), outputs=(flat_y,)),
        reshape(flat_y, y, node.label),
    ]
