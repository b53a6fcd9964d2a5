"""Builders that move data. Each means what its namesake in NumPy means."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from vx import ops
from vx._core.errors import GraphError
from vx._core.limits import check_computable
from vx._core.spec import transpose_spec
from vx._core.tensor import Tensor
from vx._formats.common.values import (
    Constant,
    Expr,
    apply,
    apply_many,
    constant,
    dtype_of,
    like,
    numpy_axis,
    rank_of,
    shape_of,
    vx_axis,
)
from vx.ops._enums import PadMode


def size_along(x: Expr, axis: int) -> int:
    """The size of an axis that a file names, and that `x` may lack."""
    return shape_of(x)[numpy_axis(axis, rank_of(x))]


def reshape(x: Expr, shape: Sequence[int]) -> Expr:
    if tuple(shape) == shape_of(x):
        return x
    if isinstance(x, Tensor):
        return ops.Reshape(shape[::-1])(x)
    stored = x.stored.reshape(shape)
    if not x.quantization or x.quantization.channel_dim is None:
        return replace(x, stored=stored)
    channels, inner = len(x.quantization.scales), x.spec.shape[: x.quantization.channel_dim]
    sizes = stored.shape[::-1]
    for axis, size in enumerate(sizes):
        if (size, math.prod(sizes[:axis])) == (channels, math.prod(inner)):
            return Constant(stored, replace(x.quantization, channel_dim=axis), x.name)
    return Constant(x.real.reshape(shape), name=x.name)


def flatten(x: Expr, axis: int) -> Expr:
    """A matrix whose rows are the axes from `axis` on."""
    shape = shape_of(x)
    return reshape(x, (math.prod(shape[:axis]), math.prod(shape[axis:])))


def expand_dims(x: Expr, axes: Sequence[int]) -> Expr:
    shape, rank = list(shape_of(x)), rank_of(x) + len(axes)
    for axis in sorted(numpy_axis(axis, rank) for axis in axes):
        shape.insert(axis, 1)
    return reshape(x, shape)


def squeeze(x: Expr, axes: Sequence[int]) -> Expr:
    dropped = {numpy_axis(axis, rank_of(x)) for axis in axes}
    return reshape(x, [size for axis, size in enumerate(shape_of(x)) if axis not in dropped])


def transpose(x: Expr, perm: Sequence[int]) -> Expr:
    if list(perm) == list(range(rank_of(x))):
        return x
    flipped = tuple(vx_axis(axis, x) for axis in reversed(perm))
    if isinstance(x, Tensor):
        return ops.Transpose(flipped)(x)
    stored = x.stored.transpose(perm)
    return Constant(stored, x.quantization and transpose_spec(x.spec, flipped).quantization, x.name)


def swap_axes(x: Expr, first: int, second: int) -> Expr:
    perm = list(range(rank_of(x)))
    first, second = numpy_axis(first, len(perm)), numpy_axis(second, len(perm))
    perm[first], perm[second] = perm[second], perm[first]
    return transpose(x, perm)


def concat(parts: Sequence[Expr], axis: int) -> Expr:
    known = [part.real for part in parts if isinstance(part, Constant)]
    if len(known) == len(parts):
        check_computable([sum(data.size for data in known)])
        return constant(np.concatenate(known, axis))
    parts = [part for part in parts if 0 not in shape_of(part)]
    return apply(ops.Concat(vx_axis(axis, parts[0])), *parts) if parts[1:] else parts[0]


def split(x: Expr, sizes: Sequence[int], axis: int) -> Sequence[Expr]:
    length = size_along(x, axis)
    if sum(sizes) != length or min(sizes) < 0:
        raise GraphError(f"parts of {list(sizes)} do not make up an axis of {length}")
    if isinstance(x, Tensor) and len(sizes) > 1 and all(sizes):
        return apply_many(ops.Split(vx_axis(axis, x), sizes), x)
    edges = itertools.pairwise([0, *itertools.accumulate(sizes)])
    return [take_slices(x, {axis: slice(start, stop)}) for start, stop in edges]


def take_slices(x: Expr, slices: Mapping[int, slice]) -> Expr:
    """`slices` are by axis."""
    index = [slice(None)] * rank_of(x)
    for axis, taken in slices.items():
        index[numpy_axis(axis, rank_of(x))] = taken
    if isinstance(x, Constant):
        return constant(x.real[tuple(index)])
    ranges = [range(size)[taken] for size, taken in zip(shape_of(x), index, strict=True)]
    if not all(ranges):
        return constant(np.empty([len(taken) for taken in ranges], dtype_of(x)))
    if ranges == [range(size) for size in shape_of(x)]:
        return x
    begin = [taken[0] for taken in reversed(ranges)]
    steps = [taken.step if len(taken) > 1 else 1 for taken in reversed(ranges)]
    end = [taken[-1] + np.sign(step) for taken, step in zip(ranges[::-1], steps, strict=True)]
    open_ends = sum(1 << axis for axis, stop in enumerate(end) if stop < 0)
    return ops.StridedSlice(begin, end, steps, end_mask=open_ends)(x)


def gather(x: Expr, indices: Expr, axis: int) -> Expr:
    """`np.take`."""
    shape, axis = shape_of(x), numpy_axis(axis, rank_of(x))
    result = (*shape[:axis], *shape_of(indices), *shape[axis + 1 :])
    indices = wrap_indices(indices, shape[axis])
    if isinstance(x, Constant) and isinstance(indices, Constant):
        check_computable(result)
        return constant(x.real.take(indices.stored, axis))
    if isinstance(indices, Constant) and indices.stored.size == 1:
        start = indices.stored.item()
        return reshape(take_slices(x, {axis: slice(start, start + 1)}), result)
    return reshape(apply(ops.Gather(vx_axis(axis, x)), x, reshape(indices, [-1])), result)


def wrap_indices(indices: Expr, sizes: int | Sequence[int]) -> Expr:
    """Count negative indices from the end, which the NPU does not."""
    if isinstance(indices, Tensor):
        negative = apply(ops.Less(), indices, like(indices, 0))
        wrapped = apply(ops.Add(), indices, like(indices, sizes))
        return apply(ops.Select(), negative, wrapped, indices)
    data, limits = indices.real, np.asarray(sizes)
    if data.dtype.kind not in "biu":
        raise GraphError(f"its indices are {data.dtype}, not integers")
    if (outside := data[(data < -limits) | (data >= limits)]).size:
        raise GraphError(f"index {outside[0]} is outside an axis of {sizes}")
    return constant(np.where(data < 0, data + limits, data))


def broadcast_to(x: Expr, shape: Sequence[int]) -> Expr:
    if tuple(shape) == shape_of(x):
        return x
    if isinstance(x, Tensor):
        return ops.Broadcast(shape[::-1])(x)
    check_computable(shape)
    return constant(np.broadcast_to(x.real, shape))


def pad(
    x: Expr,
    before: Sequence[int],
    after: Sequence[int],
    mode: PadMode = PadMode.CONSTANT,
    value: float = 0,
) -> Expr:
    """A negative size crops."""
    crops = {
        axis: slice(max(-front, 0), min(back, 0) or None)
        for axis, (front, back) in enumerate(zip(before, after, strict=True))
    }
    x = take_slices(x, crops)
    front, back = ([max(size, 0) for size in reversed(sizes)] for sizes in (before, after))
    if not any(front + back):
        return x
    if value == 0 or dtype_of(x).kind != "f":
        return apply(ops.Pad(front, back, int(value), mode), x)
    return apply(ops.PadV2(front, back, value, mode), x)
