"""Ops that the kernels already compute as the chip does, or nearly."""

from vx._core.program import Node
from vx._core.spec import same_encoding
from vx._core.targets import Target
from vx.sim._arithmetic.forms import all_bytes
from vx.sim._registry import rule

_MOVES = (
    "CONCAT",
    "DEPTH2SPACE",
    "PERMUTE",
    "RESHAPE2",
    "REVERSE",
    "SHUFFLECHANNEL",
    "SPACE2DEPTH",
    "STRIDED_SLICE",
)


def _keeps_bytes(node: Node, target: Target) -> bool:
    y = node.output.spec
    return all_bytes(node, target) and all(x and same_encoding(x.spec, y) for x in node.inputs)


def _is_max_pool(node: Node, target: Target) -> bool:
    return node.params["type"] == "VX_NN_POOLING_MAX" and _keeps_bytes(node, target)


@rule(*_MOVES, "PAD", "PAD2", engine=None, when=_keeps_bytes)
def move(node: Node, target: Target) -> None:
    """Stored values change place and nothing else."""


@rule("POOL", engine=None, when=_is_max_pool)
def max_pool(node: Node, target: Target) -> None:
    """The greatest stored value is the result."""


@rule("SOFTMAX", engine="SH", when=all_bytes)
def softmax(node: Node, target: Target) -> None:
    """The shader's exponential is not reproduced."""
