"""Faults of a window that slides along thousands of values, as over a stretch of sound."""

import math
from dataclasses import replace
from itertools import pairwise

import numpy as np

from vx import ops
from vx._core.errors import UnsupportedError
from vx._core.ir import NodeOf, OpNode
from vx._core.tensor import Tensor
from vx._npu.chips import WITH_ADDER
from vx._npu.ranges import LONGEST_SIDE, SHORTENED_WIDTHS
from vx._passes.legalize.refolding import fits
from vx._passes.workarounds.editing import transient_like
from vx._passes.workarounds.example import FINE, WIDE, Example
from vx._passes.workarounds.registry import workaround
from vx.ops._checks import splice
from vx.ops._enums import PadType, RoundType
from vx.ops._pointwise import Pointwise

_TILE = LONGEST_SIDE - 128  # the driver pads a strided or transposed layer further


def _vocoder_block(g: Example) -> Tensor:
    x = g.input((8190, 1, 4, 1))
    return ops.Add()(g.conv(x, (3, 1), pad=(1, 1, 0, 0)), x, out=FINE)


@workaround("long-rows", (ops.Conv2d, ops.GroupedConv2d, ops.Pool2d), _vocoder_block)
def slide_in_tiles(node: NodeOf[ops.Conv2d | ops.GroupedConv2d | ops.Pool2d]) -> bool:
    """Compute overlapping tiles of up to 8,063, and join them.

    The driver has 13 bits for the side of a padded image on the core. From 8,192 on it is wrong at
    the seams of its own tiles, or in an op that it fuses into them, or falls back to a shader.

        x ─ Conv2d ─ y     becomes     x ═ Slice ═ Conv2d ═ Concat ─ y
    """
    op, (x, *others), y = node.op, node.inputs, node.output
    window = op.window(*(each.spec for each in node.inputs[:2]))
    sides = [x.shape[axis] + sum(window.pad[2 * axis : 2 * axis + 2]) for axis in (0, 1)]
    axis = sides.index(max(sides))
    if sides[axis] <= _TILE or not x.quantization or y.shape[axis] == 1:
        return False
    step, span = window.stride[axis], (window.ksize[axis] - 1) * window.dilation[axis] + 1
    if max(window.pad[2 * axis : 2 * axis + 2]) >= span or span > _TILE:
        raise UnsupportedError(
            f"the driver takes a padded side of up to {_TILE:,}, and this window cannot be cut "
            "into such tiles; pad less, or use a smaller window"
        )
    plain = replace(op, padding=PadType.AUTO)
    if isinstance(plain, ops.Pool2d):
        fields = {"ksize": window.ksize, "stride": window.stride, "input_size": None}
        plain = replace(plain, round_type=RoundType.FLOOR, **fields)  # type: ignore[arg-type]
    tiles = []
    for first, last in _even_parts(y.shape[axis], (_TILE - span) // step + 1):
        start = first * step - window.pad[2 * axis]
        end = start + (last - first - 1) * step + span
        pad = list(window.pad)
        pad[2 * axis : 2 * axis + 2] = max(-start, 0), max(end - x.shape[axis], 0)
        part = _stretch(x, axis, max(start, 0), min(end, x.shape[axis]))
        tiles.append(replace(plain, pad=pad)(part, *others, out=transient_like(y)))
    ops.Concat(axis)(*tiles, out=y)
    return True


def _long_upsampling(g: Example) -> Tensor:
    return ops.DeConv2d(stride=(2, 1))(g.input((8189, 1, 2, 1)), g.weights(4, 1, 2, 2), out=FINE)


@workaround("long-transposed-rows", [ops.DeConv2d], _long_upsampling)
def spread_in_tiles(node: NodeOf[ops.DeConv2d]) -> bool:
    """Compute overlapping tiles, and join them.

    The driver has the same limit on the input of a `DeConv2d`, in floats too.
    """
    op, (x, kernel, *bias), y = node.op, node.inputs, node.output
    sides = [x.shape[axis] + 2 * kernel.shape[axis] for axis in (0, 1)]
    axis = sides.index(max(sides))
    step, size = op.stride[axis], kernel.shape[axis]
    if sides[axis] <= _TILE:
        return False
    if 4 * size > _TILE:
        raise UnsupportedError(
            f"the driver takes a padded side of up to {_TILE:,}, and this kernel cannot be cut "
            "into such tiles; use a smaller kernel"
        )
    tiles = []
    for first, last in _even_parts(y.shape[axis], (_TILE - 3 * size - 2) * step):
        # Places are those of the result before `pad` crops it.
        first, last = first + op.pad[2 * axis], last + op.pad[2 * axis]
        start = min(max((first - size) // step + 1, 0), first // step, x.shape[axis] - 1)
        end = min((last - 1) // step + 1, x.shape[axis])
        surplus = (end - 1) * step + size - last
        pad, extra = list(op.pad), list(op.output_padding)
        pad[2 * axis : 2 * axis + 2] = first - start * step, max(surplus, 0)
        extra[axis] = max(-surplus, 0)
        tile = replace(op, pad=pad, output_padding=extra)
        tiles.append(tile(_stretch(x, axis, start, end), kernel, *bias, out=transient_like(y)))
    ops.Concat(axis)(*tiles, out=y)
    return True


@workaround(
    "row-loses-its-end",
    (ops.DataConvert, ops.Relu, ops.LeakyRelu, ops.Add, ops.Sub),
    lambda g: ops.DataConvert()(g.input((8191, 1, 2, 1)), out=WIDE),
    chips=WITH_ADDER,
    shown_on="a733",
)
def compute_in_halves(node: OpNode) -> bool:
    """Compute each half of the rows, and join them.

    The driver leaves out the end of a row of 8,190 or 8,191 that its core adds or rescales.
    """
    y = node.output
    is_plain = all(x.quantization and x.shape == y.shape for x in node.inputs)
    if not (is_plain and y.shape and y.shape[0] in SHORTENED_WIDTHS):
        return False
    return _compute_in_parts(node)


@workaround(
    "long-float-rows",
    [Pointwise],
    lambda g: ops.Prelu(2)(g.input((20_000, 1, 2, 1), "float32"), np.array([0.1, 0.2], np.float32)),
    chips=("a733",),
)
def compute_floats_in_parts(node: NodeOf[Pointwise]) -> bool:
    """Compute each part of the rows, and join them.

    The driver crashes on a float `Prelu` along a row of over 16,384. Older ones do on other ops.
    """
    y = node.output
    is_long = y.datatype.is_float and fits(y.shape) and max(y.shape[:1], default=1) > 2**14
    return is_long and _compute_in_parts(node)


def _compute_in_parts(node: OpNode) -> bool:
    op, inputs, y = node.op, node.inputs, node.output
    parts = (
        [_stretch(x, 0, *ends) if x.shape[:1] == y.shape[:1] else x for x in inputs]
        for ends in _even_parts(y.shape[0], _TILE)
    )
    ops.Concat(0)(*(op(*part, out=transient_like(y)) for part in parts), out=y)
    return True


def _even_parts(count: int, most: int) -> list[tuple[int, int]]:
    parts = max(math.ceil(count / most), 2)
    return list(pairwise(count * index // parts for index in range(parts + 1)))


def _stretch(x: Tensor, axis: int, start: int, end: int) -> Tensor:
    starts = splice((0,) * x.spec.rank, axis, start)
    return ops.Slice(x.spec.rank, starts, splice(x.shape, axis, end - start))(x)
