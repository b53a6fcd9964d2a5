"""Ops that the kernels already compute as the chip does, or nearly. These rules add no code."""

from vx._core.program import Node
from vx._core.targets import Target
from vx.sim._arithmetic.forms import MOVES, all_bytes, keeps_steps
from vx.sim._registry import rule

_MORE_MOVES = (
    "DEPTH2SPACE",
    "PAD",
    "PAD2",
    "REVERSE",
    "SHUFFLECHANNEL",
    "SPACE2DEPTH",
    "STRIDED_SLICE",
)


def _is_max(node: Node, target: Target) -> bool:
    return node.params["type"] == "VX_NN_POOLING_MAX" and all_bytes(node, target)


@rule(*MOVES, *_MORE_MOVES, engine=None, when=keeps_steps)
def move(node: Node, target: Target) -> None:
    """Stored values change place and nothing else."""


@rule("POOL", engine=None, when=lambda node, chip: _is_max(node, chip) and keeps_steps(node, chip))
def max_pool(node: Node, target: Target) -> None:
    """The greatest stored value is the result."""


@rule("POOL", engine=None, when=_is_max, approximate=True)
def rescaled_max_pool(node: Node, target: Target) -> None:
    """Each engine rounds in its own way, and the driver's choice among them is not known."""


@rule("SOFTMAX", engine="SH", when=all_bytes, approximate=True)
def softmax(node: Node, target: Target) -> None:
    """The shader's exponential is not reproduced."""
