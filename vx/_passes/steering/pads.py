"""Keep a Pad out of the window after it, where the driver would fold it in wrongly.

x ─ PAD ─ POOL ─ y     becomes     x ─ RESHAPE2 ─ PAD ─ RESHAPE2 ─ POOL ─ y

Once folded, the padded values are skipped by a pool that skips padding, and a window's own padding
is lost. The driver folds only a Pad of 4 axes, whatever memory its output has.
"""

from collections.abc import Sequence
from dataclasses import replace

from vx._core.errors import UnsupportedError
from vx._core.limits import MAX_AXIS_SIZE
from vx._core.program import Node
from vx._passes.steering.patterns import reshape, transient_like

_SKIP_PADDING = ("VX_NN_POOLING_MAX", "VX_NN_POOLING_AVG_ANDROID")
_SIDES = ("front_size", "back_size")


def keep_pads_apart(nodes: Sequence[Node]) -> list[Node]:
    """The Pad is repeated, since others may read it. One left unread is dropped later."""
    pads = {node.output: node for node in nodes if _pads_only_planes(node)}
    result = []
    for node in nodes:
        if _mistakes_padding(node) and (pad := pads.get(node.input(0))):
            result += _on_three_axes(pad)
            result.append(replace(node, inputs=(result[-1].output, *node.inputs[1:])))
        else:
            result.append(node)
    return result


def _pads_only_planes(node: Node) -> bool:
    if node.kind not in ("PAD", "PAD2") or node.output.spec.rank != 4:
        return False
    return not any(any(node.params[side][2:]) for side in _SIDES)


def _mistakes_padding(node: Node) -> bool:
    if node.kind not in ("CONV2D", "POOL"):
        return False
    return node.params.get("type") in _SKIP_PADDING or any(node.params["pad"])


def _on_three_axes(pad: Node) -> list[Node]:
    x, y = pad.input(0), pad.output
    planes = x.spec.shape[2] * x.spec.shape[3]
    if planes > MAX_AXIS_SIZE:
        raise UnsupportedError(
            f"{pad.label}: before this window the driver pads up to {MAX_AXIS_SIZE:,} planes, and "
            f"channels times batch is {planes:,}; use a smaller batch"
        )
    flat_x, flat_y = (transient_like(value, (*value.spec.shape[:2], planes)) for value in (x, y))
    params = {**pad.params, "dim_num": 3} | {side: pad.params[side][:3] for side in _SIDES}
    return [
        reshape(x, flat_x, pad.label),
        replace(pad, params=params, inputs=(flat_x,), outputs=(flat_y,)),
        reshape(flat_y, transient_like(y, y.spec.shape), pad.label),
    ]
