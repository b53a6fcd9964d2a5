"""Ops that reshape, join, repeat or pad."""

import math

from vx import ops
from vx._core.tensor import Tensor
from vx._core.types import DataLayout
from vx._formats.tflite.converters.table import (
    Call,
    converts,
    flip_axes,
    flip_axis,
    integers,
    real_number,
)
from vx.ops._enums import PadMode
from vx.ops._retyping import reshaped


@converts("RESHAPE")
def reshape(call: Call, x: Tensor, shape: Tensor | None = None) -> Tensor:
    if shape is not None and shape.spec.rank == 1:
        sizes = integers(shape, "shape")
    else:
        sizes = list(call.options["new_shape"])
    return ops.Reshape([] if sizes == [0] else sizes[::-1])(x, out=call.out)  # [0] is a scalar


@converts("SQUEEZE")
def squeeze(call: Call, x: Tensor) -> Tensor:
    return ops.Squeeze(flip_axes(call.options["squeeze_dims"], x))(x, out=call.out)


@converts("EXPAND_DIMS")
def expand_dims(call: Call, x: Tensor, axis: Tensor) -> Tensor:
    place = flip_axis(integers(axis, "axis")[0], x.spec.rank + 1)
    return ops.Reshape((*x.shape[:place], 1, *x.shape[place:]))(x, out=call.out)


@converts("TRANSPOSE")
def transpose(call: Call, x: Tensor, perm: Tensor | None) -> Tensor:
    return ops.Transpose(flip_axes(integers(perm, "perm"), x)[::-1])(x, out=call.out)


@converts("REVERSE_V2")
def reverse(call: Call, x: Tensor, axes: Tensor) -> Tensor:
    return ops.Reverse(flip_axes(integers(axes, "axis"), x))(x, out=call.out)


@converts("CONCATENATION")
def concatenation(call: Call, *inputs: Tensor | None) -> Tensor:
    parts = [part for part in inputs if part]
    axis = flip_axis(call.options["axis"], parts[0].spec.rank)
    return call.activate(ops.Concat(axis)(*parts, out=call.out))


@converts("PACK")
def pack(call: Call, *parts: Tensor) -> Tensor:
    return ops.Stack(flip_axis(call.options["axis"], parts[0].spec.rank + 1))(*parts, out=call.out)


@converts("TILE")
def tile(call: Call, x: Tensor, multiples: Tensor) -> Tensor:
    return ops.Tile(integers(multiples, "multiples")[::-1])(x, out=call.out)


@converts("BROADCAST_TO")
def broadcast_to(call: Call, x: Tensor, shape: Tensor) -> Tensor:
    sizes = integers(shape, "shape")[::-1]
    x = reshaped(x, x.shape + (1,) * (len(sizes) - x.spec.rank))
    return ops.Broadcast(sizes)(x, out=call.out)


@converts("PAD", "PADV2", "MIRROR_PAD")
def pad(call: Call, x: Tensor, paddings: Tensor, value: Tensor | None = None) -> Tensor:
    sizes = integers(paddings, "paddings")
    front, back = sizes[-2::-2], sizes[::-2]
    if value is None:
        return ops.Pad(front, back, 0, PadMode(call.options.get("mode", "CONSTANT")))(
            x, out=call.out
        )
    return ops.PadV2(front, back, real_number(value, "pad value"))(x, out=call.out)


@converts("DILATE")
def dilate(call: Call, x: Tensor, dilations: Tensor, value: Tensor) -> Tensor:
    return spread(x, integers(dilations, "dilations")[::-1], real_number(value, "pad value"))


def spread(x: Tensor, steps: list[int], filler: float) -> Tensor:
    """Put `steps[axis] - 1` fillers between neighbours along each axis."""
    for axis, step in enumerate(steps):
        if step != 1:
            inner, size, outer = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
            rows = reshaped(x, (math.prod(inner), 1, size * math.prod(outer)))
            rows = ops.PadV2((0, 0, 0), (0, step - 1, 0), filler)(rows)
            x = reshaped(rows, (*inner, size * step, *outer))
            x = ops.Slice(0, (0,) * x.spec.rank, (*inner, (size - 1) * step + 1, *outer))(x)
    return x


@converts("SPACE_TO_DEPTH")
def space_to_depth(call: Call, x: Tensor) -> Tensor:
    return ops.SpaceToDepth([call.options["block_size"]] * 2, DataLayout.CWHN)(x, out=call.out)


@converts("DEPTH_TO_SPACE")
def depth_to_space(call: Call, x: Tensor) -> Tensor:
    return ops.DepthToSpace(call.options["block_size"], layout=DataLayout.CWHN)(x, out=call.out)


@converts("SPACE_TO_BATCH_ND", "BATCH_TO_SPACE_ND")
def space_and_batch(call: Call, x: Tensor, block: Tensor, margins: Tensor) -> Tensor:
    cls = ops.Space2Batch if call.name == "SPACE_TO_BATCH_ND" else ops.Batch2Space
    sizes, edges = integers(block, "block shape")[::-1], integers(margins, "paddings or crops")
    if x.spec.rank != 3:
        return cls(sizes, edges[2:] + edges[:2], DataLayout.CWHN)(x, out=call.out)
    y = cls([1, *sizes], [0, 0, *edges], DataLayout.CWHN)(
        reshaped(x, (x.shape[0], 1, *x.shape[1:]))
    )
    return ops.Squeeze([1])(y, out=call.out)
