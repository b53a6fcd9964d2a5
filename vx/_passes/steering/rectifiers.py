"""Apply a rectifier before the moves that part it from a convolution.

x ─ CONV2D ─ PERMUTE ─ RELU ─ y     becomes     x ─ CONV2D ─ RELU ─ PERMUTE ─ y

The driver makes that change itself, whatever memory the tensors have, and then crashes or leaves
the result unwritten.
"""

from collections.abc import Sequence
from dataclasses import replace

from vx._core.program import Node, Value
from vx._core.spec import same_encoding
from vx._passes.steering.patterns import Writers, copy, real_range

_RECTIFIERS = ("RELU", "LEAKY_RELU", "ABS")
_SHUFFLES = ("PERMUTE", "DEPTH2SPACE")
_MOVES = (*_SHUFFLES, "RESHAPE2")


def replace_idle_relus(nodes: Sequence[Node]) -> list[Node]:
    """The driver drops a Relu that can change nothing, and may leave its input unwritten."""
    return [
        copy(node.input(0), node.output, node.label) if _is_idle_relu(node) else node
        for node in nodes
    ]


def _is_idle_relu(node: Node) -> bool:
    if node.kind != "RELU":
        return False
    return real_range(node.input(0))[0] == 0 and same_encoding(node.input(0).spec, node.output.spec)


def rectify_first(nodes: Sequence[Node]) -> list[Node]:
    """The moves are repeated, since others may read them. Those left unread are dropped later."""
    writers = Writers(nodes)
    result = []
    for node in nodes:
        moves = _moves_from_convolution(node, writers) if node.kind in _RECTIFIERS else []
        if not any(move.kind in _SHUFFLES for move in moves):
            result.append(node)
            continue
        x, y = moves[0].input(0), node.output
        for step in (node, *moves):
            shape = (x if step is node else step.output).spec.shape
            spec = replace(y.spec.as_transient_spec(), shape=shape)
            output = y if step is moves[-1] else Value(y.name, spec)
            result.append(replace(step, inputs=(x,), outputs=(output,)))
            x = output
    return result


def _moves_from_convolution(node: Node, writers: Writers) -> list[Node]:
    moves: list[Node] = []
    before = writers.get(node.input(0))
    while before and before.kind in _MOVES:
        moves.insert(0, before)
        before = writers.get(before.input(0))
    return moves if before and before.kind == "CONV2D" else []
