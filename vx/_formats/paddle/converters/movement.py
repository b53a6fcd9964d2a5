"""Ops that move data. Their `XShape` outputs serve only training, and are left out."""

import math
from collections.abc import Sequence

from vx import ops
from vx._core.errors import GraphError
from vx._formats.common import movement
from vx._formats.common.movement import broadcast_to, expand_dims, reshape, size_along, take_slices
from vx._formats.common.values import Expr, apply, numpy_axis, rank_of, shape_of, vx_axis
from vx._formats.paddle.converters.table import Call, converts
from vx.ops._enums import DepthToSpaceMode


@converts("reshape", "reshape2")
def reshape_(call: Call) -> Expr:
    x, sizes = call["X"], call.ints("ShapeTensor", "Shape", "shape")
    return reshape(x, [size or size_along(x, axis) for axis, size in enumerate(sizes)])


@converts("flatten", "flatten2")
def flatten(call: Call) -> Expr:
    return movement.flatten(call["X"], call.axis(default=1))


@converts("flatten_contiguous_range")
def flatten_range(call: Call) -> Expr:
    shape = shape_of(call["X"]) or (1,)
    start, stop = (numpy_axis(call.integer(f"{e}_axis"), len(shape)) for e in ("start", "stop"))
    merged = math.prod(shape[start : stop + 1])
    return reshape(call["X"], (*shape[:start], merged, *shape[stop + 1 :]))


@converts("squeeze", "squeeze2")
def squeeze(call: Call) -> Expr:
    x = call["X"]
    axes = call.ints("axes") or range(rank_of(x))
    ones = [axis for axis in axes if rank_of(x) and size_along(x, axis) == 1]
    return movement.squeeze(x, ones)


@converts("unsqueeze", "unsqueeze2")
def unsqueeze(call: Call) -> Expr:
    shape = list(shape_of(call["X"]))
    for axis in call.ints("axes", "AxesTensorList", "AxesTensor"):  # each counts the ones before
        shape.insert(numpy_axis(axis, len(shape) + 1), 1)
    return reshape(call["X"], shape)


@converts("transpose", "transpose2")
def transpose(call: Call) -> Expr:
    return movement.transpose(call["X"], call.ints("axis"))


@converts("concat")
def concat(call: Call) -> Expr:
    return movement.concat(call.several("X"), call.axis("AxisTensor", default=0))


@converts("stack")
def stack(call: Call) -> Expr:
    axis = call.axis(default=0)
    return movement.concat([expand_dims(x, [axis]) for x in call.several("X")], axis)


@converts("split")
def split(call: Call) -> Sequence[Expr]:
    x, axis = call["X"], call.axis("AxisTensor", default=0)
    length, count = size_along(x, axis), len(call.node.outputs.get("Out", ()))
    if not count:
        raise GraphError("it has no output Out")
    sizes = call.ints("SectionsTensorList", "sections") or [length // count] * count
    rest = length - sum(size for size in sizes if size != -1)
    return movement.split(x, [rest if size == -1 else size for size in sizes], axis)


@converts("unbind", "unstack")
def unstack(call: Call) -> Sequence[Expr]:
    axis, count = call.axis(default=0), sum(map(len, call.node.outputs.values()))
    return [movement.squeeze(part, [axis]) for part in movement.split(call["X"], [1] * count, axis)]


@converts("slice", "strided_slice")
def slice_(call: Call) -> Expr:
    x, axes = call["Input"], call.ints("axes")
    starts, ends, steps = (
        call.ints(f"{name}Tensor", f"{name}TensorList", name.lower())
        for name in ("Starts", "Ends", "Strides")
    )
    dropped, slices = call.ints("decrease_axis"), {}
    for axis, start, end, step in zip(axes, starts, ends, steps or [1] * len(axes), strict=True):
        # Paddle 2 writes x[-1] as -1:0, and ends a backward slice to the very start at -1.
        is_last = (start, end) == (-1, 0) and axis in dropped
        is_to_start = step < 0 and end == -1 and not call.node.is_json
        slices[axis] = slice(start, None if is_last or is_to_start else end, step)
    return movement.squeeze(take_slices(x, slices), dropped)


@converts("flip")
def flip(call: Call) -> Expr:
    return take_slices(call["X"], dict.fromkeys(call.ints("axis"), slice(None, None, -1)))


@converts("roll")
def roll(call: Call) -> Expr:
    axes = call.ints("axis")
    x = call["X"] if axes else reshape(call["X"], [-1])
    for axis, shift in zip(axes or [0], call.ints("ShiftsTensor", "shifts"), strict=True):
        length = size_along(x, axis)
        head, tail = movement.split(x, [length - shift % length, shift % length], axis)
        x = movement.concat([tail, head], axis)
    return reshape(x, shape_of(call["X"]))


@converts("tile", "expand")
def tile(call: Call) -> Expr:
    if call.op == "tile":
        counts = call.ints("RepeatTimes", "repeat_times_tensor", "repeat_times")
    else:
        counts = call.ints("ExpandTimes", "expand_times_tensor", "expand_times")
    x = expand_dims(call["X"], range(len(counts) - rank_of(call["X"])))
    return apply(ops.Tile([*counts[::-1], *[1] * (rank_of(x) - len(counts))]), x)


@converts("expand_v2")
def expand(call: Call) -> Expr:
    sizes = call.ints("Shape", "expand_shapes_tensor", "shape")
    x = expand_dims(call["X"], range(len(sizes) - rank_of(call["X"])))
    axes = zip(shape_of(x), sizes, strict=True)
    return broadcast_to(x, [old if new == -1 else new for old, new in axes])


@converts("expand_as_v2")
def expand_as(call: Call) -> Expr:
    model = call.optional("Y")
    return broadcast_to(call["X"], shape_of(model) if model else call.ints("target_shape"))


@converts("meshgrid")
def meshgrid(call: Call) -> Sequence[Expr]:
    vectors = call.several("X")
    shape = [math.prod(shape_of(vector)) for vector in vectors]
    return [
        broadcast_to(reshape(vector, [-1, *[1] * (len(shape) - 1 - axis)]), shape)
        for axis, vector in enumerate(vectors)
    ]


@converts("pixel_shuffle")
def pixel_shuffle(call: Call) -> Expr:
    op = ops.DepthToSpace(call.integer("upscale_factor"), mode=DepthToSpaceMode.CRD)
    return call.in_own_layout(apply(op, call.channels_first()))


@converts("channel_shuffle", "shuffle_channel")
def shuffle_channels(call: Call) -> Expr:
    x = call.channels_first()
    op = ops.ShuffleChannel(call.number("group", "groups"), vx_axis(1, x))
    return call.in_own_layout(apply(op, x))
