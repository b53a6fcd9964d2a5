"""Steer round the faults of the adder that some chips have in their convolution core."""

import math
from collections.abc import Sequence
from dataclasses import replace

from vx._core.errors import UnsupportedError
from vx._core.limits import MAX_AXIS_SIZE
from vx._core.program import Node, Value
from vx._passes.steering.patterns import (
    Writers,
    behind_copies,
    is_relabelling,
    reshape,
    transient_like,
)
from vx.ops._folding import fits


def copy_sliced_terms(nodes: Sequence[Node]) -> list[Node]:
    """The adder misreads a slice that is a view of its tensor."""
    writers = Writers(nodes)

    def is_sliced(x: Value) -> bool:
        writer = writers.get(x)
        if writer and is_relabelling(writer):
            writer = writers.source_of(writer, across=is_relabelling)
        return writer is not None and writer.kind == "STRIDED_SLICE"

    result = []
    for node in nodes:
        terms = node.inputs if node.kind in ("ADD", "SUBTRACT") and _suits_adder(node) else ()
        result += behind_copies(node, [x for x in terms if x and is_sliced(x)])
    return result


def keep_signs(nodes: Sequence[Node]) -> list[Node]:
    """Of an Add and a Sub whose first inputs share a zero point, the later takes the other's sign.

    So the Sub runs on 2 axes, which the adder does not take.
    """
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
            f"to {MAX_AXIS_SIZE:,}; change that zero point, or split the tensors"
        )
    a, b, flat_y = (transient_like(value, shape) for value in (*operands, y))
    return [
        *(reshape(x, flat, node.label) for x, flat in zip(operands, (a, b), strict=True)),
        replace(node, inputs=(a, b), outputs=(flat_y,)),
        reshape(flat_y, y, node.label),
    ]
