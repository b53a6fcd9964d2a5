"""Padding. Each op lists its sizes in an order of its own."""

from collections.abc import Sequence

import numpy as np

from vx._core.errors import GraphError
from vx._core.limits import check_computable
from vx._formats.common import movement
from vx._formats.common.values import Expr, constant, rank_of, shape_of
from vx._formats.paddle.converters.table import Call, converts
from vx.ops._enums import PadMode

_MODES = {
    "constant": PadMode.CONSTANT,
    "reflect": PadMode.REFLECT,
    "edge": PadMode.EDGE,
    "replicate": PadMode.EDGE,
    "circular": None,
}


def _pairs(call: Call, count: int) -> list[tuple[int, int]]:
    sizes = call.ints("Paddings", "paddings")
    if len(sizes) != 2 * count:
        raise GraphError(f"it has {len(sizes)} paddings, and needs two for each of {count} axes")
    return list(zip(sizes[::2], sizes[1::2], strict=True))


@converts("pad")
def pad(call: Call) -> Expr:
    before, after = zip(*_pairs(call, rank_of(call["X"])), strict=True)
    return movement.pad(call["X"], before, after, value=call.number("pad_value", default=0))


@converts("pad_grad")
def pad_grad(call: Call) -> Expr:
    gradient = call["Out@GRAD"]
    crops = [(-before, -after) for before, after in _pairs(call, rank_of(gradient))]
    before, after = zip(*crops, strict=True)
    return movement.pad(gradient, before, after)


@converts("pad2d")
def pad2d(call: Call) -> Expr:
    return _pad_spatial(call, _pairs(call, 2), call.number("pad_value", default=0))


@converts("pad3d")
def pad3d(call: Call) -> Expr:
    return _pad_spatial(call, _pairs(call, 3)[::-1], call.number("value", default=0))


def _pad_spatial(call: Call, pairs: Sequence[tuple[int, int]], value: float) -> Expr:
    x, mode = call["X"], call.choice("mode", _MODES, "constant")
    if rank_of(x) != len(pairs) + 2:
        raise GraphError(f"its input has rank {rank_of(x)}, not {len(pairs) + 2}")
    pairs = [(0, 0), *pairs, (0, 0)] if call.is_channels_last else [(0, 0), (0, 0), *pairs]
    if mode is not None:
        before, after = zip(*pairs, strict=True)
        return movement.pad(x, before, after, mode, value if mode is PadMode.CONSTANT else 0)
    for axis, (size, (front, back)) in enumerate(zip(shape_of(x), pairs, strict=True)):
        if front or back:
            check_computable([front + size + back])
            x = movement.gather(x, constant(np.arange(-front, size + back) % size), axis)
    return x
