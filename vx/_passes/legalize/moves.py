"""Legalize the ops that only move data."""

import math
from collections.abc import Sequence
from dataclasses import replace

from vx import ops
from vx._core.errors import UnsupportedError
from vx._core.ir import NodeOf, OpNode
from vx._core.limits import MAX_AXIS_SIZE
from vx._core.spec import is_per_channel, same_encoding
from vx._core.tensor import Tensor
from vx._core.types import DataType, Perm, Shape
from vx._passes.legalize.gathering import Alias, Barrier, copy_by_gather, regroup_by_gather
from vx._passes.legalize.refolding import refuse_oversized
from vx._passes.legalize.registry import legalizes
from vx._passes.legalize.retyping import converted, in_whole_bytes
from vx.ops._enums import PadMode
from vx.ops._moving import Move
from vx.ops._pad import Padding
from vx.ops._retyping import FLOAT32
from vx.ops._slice import ranges_of, slice_of


@legalizes(Padding)
def convert_before_padding(node: NodeOf[Padding]) -> bool:
    """Converting first keeps a `const_val` that only the output's range holds."""
    x, y = node.input(0), node.output
    carrier = in_whole_bytes(y.spec)
    if same_encoding(x.spec, y.spec) or same_encoding(x.spec, carrier):
        return False
    node.op(converted(x, carrier), out=y)
    return True


@legalizes(ops.Reshape)
def copy_between_4_bit_ends(node: OpNode) -> bool:
    """The driver crashes on a mere view between unpacking and packing."""
    x, y = node.input(0), node.output
    if not x.datatype.bits == y.datatype.bits == 4:
        return False
    ops.DataConvert()(node.op(copy_by_gather(converted(x, in_whole_bytes(x.spec)))), out=y)
    return True


@legalizes(Move)
def move_in_one_type(node: NodeOf[Move]) -> bool:
    op, (x, *others), y = node.op, node.inputs, node.output
    keeps_scales = isinstance(op, ops.Transpose) and same_encoding(op.infer(x.spec), y.spec)
    if keeps_scales and is_per_channel(x.spec):
        return False
    _refuse_per_channel(y)
    is_taken = x.datatype is DataType.BOOL8 and op.moves_bool
    carrier = FLOAT32 if is_per_channel(x.spec) else x.spec if is_taken else in_whole_bytes(x.spec)
    if not same_encoding(x.spec, carrier):
        op(converted(x, carrier), *others, out=y)
    elif x.datatype is not y.datatype:
        ops.DataConvert()(op(x, *others), out=y)
    else:
        return False
    return True


@legalizes(Padding, ops.Tile, ops.Reverse)
def reshape_if_idle(node: OpNode) -> bool:
    """ovxlib refuses to pad, repeat or reverse nothing."""
    op, x, y = node.op, node.input(0), node.output
    is_reversal = isinstance(op, ops.Reverse) and any(x.shape[axis] > 1 for axis in op.axis)
    if x.shape != y.shape or is_reversal or isinstance(op, Barrier):
        return False
    ops.Reshape(y.shape)(x, out=y)
    return True


@legalizes(Padding)
def drop_unused_constant(node: NodeOf[Padding]) -> bool:
    if node.op.mode is PadMode.CONSTANT or not node.op.const_val:
        return False
    replace(node.op, const_val=0)(*node.inputs, out=node.output)
    return True


@legalizes(ops.StridedSlice)
def slice_forwards(node: NodeOf[ops.StridedSlice]) -> bool:
    """Only forward slices that keep their rank reach the driver."""
    x, y = node.input(0), node.output
    ranges = ranges_of(node.op, x.spec)
    shape = tuple(map(len, ranges))
    backwards = [axis for axis, taken in enumerate(ranges) if taken.step < 0]
    if shape == x.shape and not backwards:
        ops.Reshape(y.shape)(x, out=y)
    elif shape != y.shape:
        ops.Reshape(y.shape)(slice_of(ranges)(x), out=y)
    elif backwards:
        forwards = [taken[::-1] if taken.step < 0 else taken for taken in ranges]
        ops.Reverse(backwards)(slice_of(forwards)(x), out=y)
    else:
        return False
    return True


@legalizes(ops.Transpose)
def transpose_on_fewer_axes(node: NodeOf[ops.Transpose]) -> bool:
    """Above four axes, the driver refuses some that could have been merged."""
    x, y = node.input(0), node.output
    shape, perm = with_fewest_axes(x.shape, node.op.perm)
    if x.spec.rank <= max(4, len(perm)) or is_per_channel(x.spec):
        return False
    if len(perm) < 2:
        ops.Reshape(y.shape)(x, out=y)
    elif max(shape) <= MAX_AXIS_SIZE:
        ops.Reshape(y.shape)(ops.Transpose(perm)(ops.Reshape(shape)(x)), out=y)
    else:
        return False
    return True


def with_fewest_axes(shape: Shape, perm: Sequence[int]) -> tuple[Shape, Perm]:
    """The same transposition without axes of size 1, and with neighbours that stay so merged."""
    kept = [axis for axis, size in enumerate(shape) if size > 1]
    runs: list[list[int]] = []
    for axis in (axis for axis in perm if axis in kept):
        if runs and kept.index(axis) == kept.index(runs[-1][-1]) + 1:
            runs[-1].append(axis)
        else:
            runs.append([axis])
    sources = sorted(runs)
    sizes = tuple(math.prod(shape[axis] for axis in run) for run in sources)
    return sizes, tuple(map(sources.index, runs))


@legalizes(ops.SignalFrame, ops.ShuffleChannel)
def regroup_int32(node: NodeOf[ops.SignalFrame | ops.ShuffleChannel]) -> bool:
    x, y = node.input(0), node.output
    return y.datatype is DataType.INT32 and regroup_by_gather(node.op, x, y)


@legalizes(ops.DepthToSpace, ops.SpaceToDepth, ops.Reorg, ops.Space2Batch, ops.Batch2Space)
def refuse_long_blocks(node: OpNode) -> bool:
    refuse_oversized(*node.tensors)
    return False


@legalizes(Alias)
def refuse_long_primes(node: OpNode) -> bool:
    """The driver handles a long axis as the product of short ones."""
    if (factor := _largest_prime_factor(node.output.spec.size)) > MAX_AXIS_SIZE:
        raise UnsupportedError(
            f"a size has the prime factor {factor}, and the driver takes factors up to "
            f"{MAX_AXIS_SIZE:,}; make that axis a little longer, or split it"
        )
    return False


@legalizes(ops.Concat)
def join_in_one_type(node: OpNode) -> bool:
    op, inputs, y = node.op, node.inputs, node.output
    _refuse_per_channel(y)
    if len(inputs) == 1:
        ops.Reshape(y.shape)(*inputs, out=y)
    elif y.datatype.bits == 4:  # the driver's rows would have to end on whole bytes
        ops.DataConvert()(op(*(converted(x, in_whole_bytes(y.spec)) for x in inputs)), out=y)
    elif any(x.datatype is not y.datatype or is_per_channel(x.spec) for x in inputs):
        op(*(converted(x, y.spec) for x in inputs), out=y)
    else:
        return False
    return True


def _refuse_per_channel(y: Tensor) -> None:
    if is_per_channel(y.spec):
        raise UnsupportedError(f"{y} has a scale per channel; give it a single scale")


def _largest_prime_factor(number: int) -> int:
    divisor = 2
    while divisor * divisor <= number:
        if number % divisor:
            divisor += 1
        else:
            number //= divisor
    return number
