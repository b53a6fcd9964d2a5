"""Faults of one op that only moves data."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from vx import ops
from vx._core.ir import NodeOf
from vx._core.spec import is_per_channel, same_encoding, transpose_array
from vx._core.tensor import Tensor
from vx._core.types import Array, DataType, TensorAttribute
from vx._npu.chips import WITH_TENSOR_PROCESSOR
from vx._passes.legalize.gathering import (
    Alias,
    copy_by_gather,
    regroup_by_gather,
    take,
    take_on_each_axis,
)
from vx._passes.legalize.moves import with_fewest_axes
from vx._passes.legalize.refolding import fits, is_oversized
from vx._passes.workarounds.editing import transient_like
from vx._passes.workarounds.example import FINE, FIXED, IMAGE, LONG, WIDE
from vx._passes.workarounds.registry import workaround
from vx.ops._checks import resolve_axes, splice
from vx.ops._enums import DepthToSpaceMode, PadMode, PoolType
from vx.ops._moving import Move
from vx.ops._pad import Padding
from vx.ops._slice import ranges_of

_COPYING = (
    *(ops.Reshape, ops.Transpose, ops.StridedSlice, ops.Reverse, ops.Tile, ops.SignalFrame),
    *(ops.ShuffleChannel, Padding),
)
"""The driver runs them as copies."""


@workaround(
    "move-requantization",
    (Move, ops.Pool2d),
    lambda g: ops.Reshape((-1,))(ops.Neg()(g.input(), out=FINE), out=WIDE),
)
def convert_after_move(node: NodeOf[Move | ops.Pool2d]) -> bool:
    """Move, then convert.

    The driver may make a move's output a view of its input, and then does not requantize. In a
    max pool it ignores the input's range, or rounds in a way of its own.

        x ─ Reshape ─ y     becomes     x ─ Reshape ─ DataConvert ─ y
    """
    op, y = node.op, node.output
    if isinstance(op, ops.Pool2d) and op.type is not PoolType.MAX:
        return False
    if same_encoding(node.input(0).spec, y.spec) or is_per_channel(y.spec):
        return False
    ops.DataConvert()(op(*node.inputs), out=y)
    return True


@workaround(
    "pad-negative-constant", [Padding], lambda g: ops.Pad((1, 0, 0, 0), (0, 2, 0, 0), -3)(g.input())
)
def join_negative_borders(node: NodeOf[Padding]) -> bool:
    """Concatenate constant borders.

    The driver crashes as it pads 8-bit data with a constant below real zero.
    """
    op, x, y = node.op, node.input(0), node.output
    return op.const_val < 0 and y.datatype.bits == 8 and _join_borders(op, x, y)


@workaround("int32-move", _COPYING, lambda g: ops.Reshape((3, 5))(g.input((5, 3), "int32")))
def gather_int32(node: NodeOf[Move]) -> bool:
    """Gather, which is exact.

    The driver rounds int32 to float32 in copies.
    """
    x, y = node.input(0), node.output
    return y.datatype is DataType.INT32 and _move_without_copy(node.op, x, y)


@workaround("oversized-move", _COPYING, lambda g: ops.Reverse([1])(g.input((LONG, 2), "float32")))
def gather_oversized(node: NodeOf[Move]) -> bool:
    """Gather.

    The driver leaves the output of a copy unwritten above 4 axes, or on an axis above 65,535.
    """
    x, y = node.input(0), node.output
    if is_per_channel(y.spec) or (fits(y.shape) and not is_oversized(x)):
        return False
    return _move_without_copy(node.op, x, y)


@workaround(
    "distant-slice",
    [ops.StridedSlice],
    lambda g: ops.Slice(4, (40_000, 0, 0, 0), (100, 1, 2, 1))(g.input((48_000, 1, 2, 1))),
    chips=WITH_TENSOR_PROCESSOR,
)
def gather_distant_slice(node: NodeOf[ops.StridedSlice]) -> bool:
    """Gather.

    The driver misplaces a slice of 8- or 16-bit data past column or row 32,767.
    """
    x, y = node.input(0), node.output
    bounds = zip(node.params["begin_dims"][:2], node.params["end_dims"], strict=False)
    is_distant = any(begin and end >= 2**15 for begin, end in bounds)
    return is_distant and x.datatype.bits <= 16 and _move_without_copy(node.op, x, y)


def _move_without_copy(op: Move, x: Tensor, y: Tensor) -> bool:
    if isinstance(op, ops.Reshape):
        return _reshape_by_gather(x, y)
    if isinstance(op, ops.Transpose):
        return _transpose_by_gather(op, x, y)
    if isinstance(op, Padding) and op.mode is PadMode.CONSTANT:
        return _join_borders(op, x, y)
    if isinstance(op, ops.SignalFrame | ops.ShuffleChannel):
        return regroup_by_gather(op, x, y)
    return take_on_each_axis(x, _positions(op, x, y), y)


def _positions(op: Move, x: Tensor, y: Tensor) -> Sequence[Array | range]:
    """For each axis, the places in `x` that `y` is read from."""
    if isinstance(op, ops.StridedSlice):
        return ranges_of(op, x.spec)
    if isinstance(op, ops.Reverse):
        axes = resolve_axes(op.axis, x.spec.rank)
        return [range(size)[:: -1 if axis in axes else 1] for axis, size in enumerate(x.shape)]
    if isinstance(op, Padding):
        sides = zip(op.front_size, x.shape, op.back_size, strict=True)
        mode: Any = op.mode.name.lower()
        return [np.pad(np.arange(size), (front, back), mode) for front, size, back in sides]
    assert isinstance(op, ops.Tile)
    return [np.arange(full) % size for size, full in zip(x.shape, y.shape, strict=True)]


def _reshape_by_gather(x: Tensor, y: Tensor) -> bool:
    # A transient result is a view of the input. Any other may have to be a copy.
    if y.spec.attr is TensorAttribute.TRANSIENT:
        return False
    shape = y.shape or (1,)
    if is_oversized(x, y):
        Alias(shape)(copy_by_gather(x), out=y)
    elif y.datatype is DataType.INT32:
        take(Alias(shape)(x), -1, range(shape[-1]), y)
    else:
        return False
    return True


def _transpose_by_gather(op: ops.Transpose, x: Tensor, y: Tensor) -> bool:
    _, perm = with_fewest_axes(x.shape, op.perm)
    if len(perm) < 2:  # only this one is a copy
        ops.Reshape(y.shape)(x, out=y)
    elif is_oversized(x):
        places = transpose_array(np.arange(x.spec.size).reshape(x.spec.array_shape), op.perm)
        take(ops.Reshape([-1])(x), 0, places, y)
    else:
        return False
    return True


def _join_borders(op: Padding, x: Tensor, y: Tensor) -> bool:
    def borders(axis: int, size: int) -> list[Tensor]:
        if not size:
            return []
        spec = transient_like(x, splice(x.shape, axis, size))
        return [x.graph.create_tensor(spec, spec.quantize(np.full(spec.array_shape, op.const_val)))]

    axes = [axis for axis in range(x.spec.rank) if x.shape[axis] != y.shape[axis]]
    for axis in axes:
        parts = [*borders(axis, op.front_size[axis]), x, *borders(axis, op.back_size[axis])]
        x = ops.Concat(axis)(*parts, out=y if axis == axes[-1] else None)
    return True


@workaround(
    "pad-constant-range",
    [Padding],
    lambda g: ops.PadV2((1, 0), (0, 2), 1e12)(g.input((4, 3), "int16", FIXED)),
)
def clamp_constant(node: NodeOf[Padding]) -> bool:
    """Clamp the constant first.

    The driver may not saturate a padding constant that is far outside the output's range.
    """
    op, y = node.op, node.output
    if not y.datatype.is_integer:
        return False
    least, most = y.spec.dequantize(y.datatype.limits).tolist()
    fill = float(min(max(op.const_val, least), most))
    if fill == op.const_val:
        return False
    ops.PadV2(op.front_size, op.back_size, fill, op.mode)(*node.inputs, out=y)
    return True


@workaround("tile-outer-axis", [ops.Tile], lambda g: ops.Tile((1, 1, 2, 1))(g.input(IMAGE)))
def gather_tiles(node: NodeOf[ops.Tile]) -> bool:
    """Gather.

    The driver repeats each slice, and not the whole, in a `Tile` along one outer axis.
    """
    op, x, y = node.op, node.input(0), node.output
    first, *others = [axis for axis, count in enumerate(op.multiples) if count > 1]
    return not others and first > 0 and x.shape[first] > 1 and _move_without_copy(op, x, y)


@workaround(
    "int32-blocks",
    (ops.DepthToSpace, ops.SpaceToDepth, ops.Reorg),
    lambda g: ops.DepthToSpace(2)(g.input((3, 2, 8, 1), "int32")),
)
def transpose_blocks(node: NodeOf[ops.DepthToSpace | ops.SpaceToDepth | ops.Reorg]) -> bool:
    """Transpose on 6 axes, which is exact.

    The driver may round int32 to float32 in `DepthToSpace` (DCR), `SpaceToDepth` and `Reorg`.
    """
    op, x, y = node.op, node.input(0), node.output
    if y.datatype is not DataType.INT32:
        return False
    (width, height, _, batch), perm = x.shape, (1, 3, 4, 0, 2, 5)
    if isinstance(op, ops.SpaceToDepth):
        blocks = (op.block_size[0], y.shape[0], op.block_size[1], y.shape[1], -1, batch)
    elif isinstance(op, ops.Reorg):
        blocks = (op.stride, width, op.stride, height, -1, batch)
    elif op.mode is DepthToSpaceMode.DCR:
        blocks, perm = (width, height, -1, op.block_size, op.block_size, batch), (3, 0, 4, 1, 2, 5)
    else:
        return False
    ops.Reshape(y.shape)(ops.Transpose(perm)(ops.Reshape(blocks)(x)), out=y)
    return True
