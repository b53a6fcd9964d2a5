"""Faults of one op that takes indices."""

import math
from dataclasses import replace

import numpy as np

from vx import ops
from vx._core.errors import UnsupportedError
from vx._core.ir import NodeOf, OpNode
from vx._core.limits import MAX_AXIS_SIZE
from vx._core.spec import TensorSpec
from vx._core.tensor import Tensor
from vx._core.types import DataType, invert
from vx._passes.legalize.gathering import Adjoin, Alias, gather_rows, in_chunks, row_numbers, take
from vx._passes.legalize.refolding import is_oversized
from vx._passes.legalize.retyping import converted
from vx._passes.workarounds.editing import transient_like
from vx._passes.workarounds.example import FIXED, LONG, Example
from vx._passes.workarounds.registry import workaround
from vx.ops._checks import fold_around, splice
from vx.ops._enums import ReductionType
from vx.ops._indices import split_coordinates
from vx.ops._moving import Take
from vx.ops._retyping import FLOAT32, reshaped, to_float32

_REDUCTIONS = {
    ReductionType.MUL: (ops.ReduceProd, 1.0),
    ReductionType.MAX: (ops.ReduceMax, -math.inf),
    ReductionType.MIN: (ops.ReduceMin, math.inf),
}


def _indices(g: Example, size: int, *shape: int) -> Tensor:
    return g.input(shape, "int32", data=g.rng.integers(0, size, shape[::-1]))


@workaround(
    "long-narrow-gather",
    [Take],
    lambda g: ops.Gather(1)(g.input((LONG, 2)), np.array([1], np.int32)),
)
def gather_in_float32(node: OpNode) -> bool:
    """Gather in float32.

    The driver ends a `Gather` of one constant index, or of over 65,535, in copies. On an axis above
    65,535 those are right only for 32-bit elements.
    """
    x, indices = node.inputs
    is_long = indices.spec.size > MAX_AXIS_SIZE
    is_plain_copy = indices.spec.size == 1 and indices.is_const_tensor
    if x.datatype.bits >= 32 or not (is_long or (is_plain_copy and is_oversized(x))):
        return False
    ops.DataConvert()(node.op(converted(x, FLOAT32), indices), out=node.output)
    return True


@workaround(
    "many-indices", [Take], lambda g: ops.Gather(0)(g.input((7,), "float32"), _indices(g, 7, LONG))
)
def gather_in_chunks(node: NodeOf[Take]) -> bool:
    """Gather in parts, and join them.

    The driver reads only 65,535 indices in a `Gather`.
    """
    (x, indices), y = node.inputs, node.output
    if indices.spec.size <= MAX_AXIS_SIZE:
        return False
    width, size, outer = fold_around(x.shape, node.op.axis % x.spec.rank)
    count = indices.spec.size * outer
    rows = Alias((width, size * outer))(x)
    if indices.is_const_tensor:
        own = indices.copy_data_from_tensor() % size
        places = np.add.outer(size * np.arange(outer), own).ravel()
        parts = [take(rows, 1, chunk) for chunk in in_chunks(places)]
    else:
        listed = Alias((count,))(indices)
        parts = [Take(1)(rows, take(listed, 0, chunk)) for chunk in in_chunks(np.arange(count))]
    Alias(y.shape)(Adjoin()(*parts), out=y)
    return True


@workaround(
    "gather-elements-shapes",
    [ops.GatherElements],
    lambda g: ops.GatherElements(0)(g.input((5, 4, 3), "float32"), _indices(g, 5, 3, 2, 2)),
)
def slice_to_indices(node: NodeOf[ops.GatherElements]) -> bool:
    """Slice the data to the shape of the indices.

    The driver assumes that the inputs of a `GatherElements` agree on the other axes.
    """
    op, (x, indices) = node.op, node.inputs
    rank, axis = x.spec.rank, op.axis % x.spec.rank
    reached = splice(indices.shape, axis, x.shape[axis])
    if reached == x.shape:
        return False
    op(ops.Slice(rank, (0,) * rank, reached)(x), indices, out=node.output)
    return True


@workaround(
    "gather-elements-int32-or-long",
    [ops.GatherElements],
    lambda g: ops.GatherElements(0)(g.input((5, 3), "int32"), _indices(g, 5, 4, 3)),
)
def gather_lines(node: NodeOf[ops.GatherElements]) -> bool:
    """Use a `Gather` whose batch is the lines along the axis.

    The driver gets a `GatherElements` wrong on int32, or on an axis above 65,535.
    """
    x, y = node.input(0), node.output
    if y.datatype is not DataType.INT32 and not is_oversized(x, y):
        return False
    rank, axis = x.spec.rank, node.op.axis % x.spec.rank
    if x.shape[axis] > MAX_AXIS_SIZE:
        raise UnsupportedError(
            f"it gathers along {x.shape[axis]:,} elements, and the driver takes up to "
            f"{MAX_AXIS_SIZE:,}; split the axis, or use a Gather"
        )
    perm = (axis, *splice(tuple(range(rank)), axis))
    lines = ops.Gather(0, rank - 1)(*map(ops.Transpose(perm), node.inputs))
    ops.Transpose(invert(perm))(lines, out=y)
    return True


@workaround(
    "gather-nd-int32-or-long",
    [ops.GatherNd],
    lambda g: ops.GatherNd()(
        g.input((300, 250, 2), "float32"), np.array([[249, 1], [3, 0]], np.int32)
    ),
)
def gather_merged_rows(node: OpNode) -> bool:
    """Merge the indexed axes, and use a `Gather`.

    The driver gets a `GatherNd` wrong on int32, or where the data or the result, seen as an image,
    has a side above 65,535.
    """
    (x, indices), y = node.inputs, node.output
    block, _ = split_coordinates(x.shape, indices.spec)
    sizes, width = x.shape[len(block) :], math.prod(block)
    sides = (width * sizes[0], *sizes[1:], y.spec.size // width)
    is_wrong = max(sides) > MAX_AXIS_SIZE or y.datatype is DataType.INT32
    return is_wrong and gather_rows(x, indices, y)


@workaround(
    "one-hot-middle-axis", [ops.OneHot], lambda g: ops.OneHot(4, axis=1)(_indices(g, 4, 3, 5))
)
def transpose_one_hot(node: NodeOf[ops.OneHot]) -> bool:
    """Put the new axis innermost, then transpose.

    The driver misplaces the axis of a `OneHot` that lies between others.
    """
    op, indices, y = node.op, node.input(0), node.output
    rank, axis = indices.spec.rank, op.axis
    if not 0 < axis < rank:
        return False
    hot = replace(op, axis=0)(indices, out=transient_like(y))
    ops.Transpose((*range(1, axis + 1), 0, *range(axis + 1, rank + 1)))(hot, out=y)
    return True


@workaround(
    "one-hot-int16",
    [ops.OneHot],
    lambda g: ops.OneHot(4, 2, -1)(_indices(g, 4, 5), out=TensorSpec("int16", quantization=FIXED)),
)
def convert_one_hot(node: OpNode) -> bool:
    """Write float32, then convert.

    The driver saturates the negative values of an int16 `OneHot` upwards.
    """
    if node.output.datatype is not DataType.INT16:
        return False
    ops.DataConvert()(node.op(*node.inputs), out=node.output)
    return True


@workaround(
    "scatter-zero-point",
    [ops.ScatterND],
    lambda g: ops.ScatterND((4, 5))(np.array([3, 0, 3], np.int32), g.input((4, 3))),
)
def scatter_in_float32(node: OpNode) -> bool:
    """Scatter in float32.

    The driver adds stored values in a `ScatterND`, and leaves out the zero point.
    """
    (indices, updates), y = node.inputs, node.output
    if not y.spec.zero_point:
        return False
    ops.DataConvert()(node.op(indices, to_float32(updates)), out=y)
    return True


def _scattered_sum(g: Example) -> Tensor:
    x, updates = g.input((4, 5), "float32"), g.input((4, 2), "float32")
    return ops.ScatterND_ONNX_V16(ReductionType.ADD)(x, np.array([3, 0], np.int32), updates)


@workaround("scatter-float32-reduction", [ops.ScatterND_ONNX_V16], _scattered_sum)
def reduce_in_layers(node: NodeOf[ops.ScatterND_ONNX_V16]) -> bool:
    """Scatter each update into a layer of its own, then reduce the layers and the data.

    The driver rounds float32 to whole numbers in the reductions of a `ScatterND_ONNX_V16`.
    """
    op, (x, indices, updates), y = node.op, node.inputs, node.output
    if op.reduction is ReductionType.NONE or y.datatype is not DataType.FLOAT32:
        return False
    x, updates = to_float32(x), to_float32(updates)
    if op.reduction is ReductionType.ADD:
        ops.Add()(x, ops.ScatterND(x.shape)(indices, updates), out=y)
        return True
    block, positions = split_coordinates(x.shape, indices.spec)
    sizes, width, count = x.shape[len(block) :], math.prod(block), math.prod(positions)
    rows = math.prod(sizes)
    if count * rows > MAX_AXIS_SIZE:
        raise UnsupportedError(
            f"reduction {op.reduction.name} takes {rows} slices for each of the {count} "
            f"updates, and the driver takes up to {MAX_AXIS_SIZE:,} in all; use float16"
        )
    reduce, neutral = _REDUCTIONS[op.reduction]
    firsts = np.arange(0, count * rows, rows, dtype=np.int32)
    places = ops.Add()(row_numbers(indices, sizes, outermost_first=True), firsts)
    blank = np.full((count * rows, width), neutral, np.float32)
    layers = ops.ScatterND_ONNX_V16()(blank, places, reshaped(updates, (width, count)))
    stack = ops.Concat(2)(reshaped(x, (width, rows, 1)), ops.Reshape((width, rows, count))(layers))
    ops.Reshape(y.shape)(reduce([2], False)(stack), out=y)
    return True
