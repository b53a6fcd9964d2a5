"""Keep the driver from a fusion that it gets wrong.

It makes a Pad the padding of the window after it. A pool that skips padding then skips the padded
values, and a depthwise convolution loses its own padding. It fuses only across a virtual tensor,
so the Pad's output is given memory of its own.
"""

from collections.abc import Sequence
from dataclasses import replace

from vx._core.program import Node, Value
from vx._core.types import TensorAttribute

_SKIP_PADDING = ("VX_NN_POOLING_MAX", "VX_NN_POOLING_AVG_ANDROID")


def find_fences(nodes: Sequence[Node]) -> dict[Value, Value]:
    """The values that must not be virtual, each with the one to use in its place."""
    padded = {node.output for node in nodes if _pads_an_image(node) and node.output.is_transient}
    return {
        value: replace(value, spec=replace(value.spec, attr=TensorAttribute.VARIABLE))
        for node in nodes
        if _mistakes_padding(node) and (value := node.input(0)) in padded
    }


def _pads_an_image(node: Node) -> bool:
    if node.kind not in ("PAD", "PAD2"):
        return False
    return any(any(node.params.get(side, ())[:2]) for side in ("front_size", "back_size"))


def _mistakes_padding(node: Node) -> bool:
    if node.kind not in ("CONV2D", "POOL"):
        return False
    return node.params.get("type") in _SKIP_PADDING or any(node.params["pad"])
