"""Move data with the driver's gather, which is exact where its copies are not."""

import math
from collections.abc import Sequence

import numpy as np
import numpy.typing as npt

from vx import ops
from vx._core.errors import UnsupportedError
from vx._core.limits import MAX_AXIS_SIZE
from vx._core.operation import DirectMapOp
from vx._core.program import Params
from vx._core.spec import TensorSpec
from vx._core.tensor import Tensor
from vx._core.types import Array, DataType, Shape
from vx._passes.legalize.retyping import converted
from vx.ops._checks import require, splice
from vx.ops._indices import split_coordinates
from vx.ops._moving import Take
from vx.ops._retyping import reshaped


class Adjoin(DirectMapOp):
    """The driver's concat of matrices, row after row. It copies no transient made for it."""

    kind, member = "CONCAT", "concat"
    keeps_scale = True

    def infer(self, *parts: TensorSpec) -> Shape:
        return (parts[0].shape[0], sum(part.shape[1] for part in parts))

    def nn_param(self) -> Params:
        return {"axis": 1}


def in_chunks(positions: Array) -> list[Array]:
    """Parts of about one size, each short enough for one gather."""
    return np.array_split(positions, math.ceil(positions.size / MAX_AXIS_SIZE))


def take_on_each_axis(x: Tensor, positions: Sequence[npt.ArrayLike], y: Tensor) -> bool:
    """Write `y` with the elements of `x` at `positions[i]` along each axis `i`."""
    *first, last = [
        axis
        for axis, size in enumerate(x.shape)
        if not np.array_equal(positions[axis], np.arange(size))
    ] or [x.spec.rank - 1]
    for axis in first:
        x = take(x, axis, positions[axis])
    take(x, last, positions[last], y)
    return True


class Alias(DirectMapOp):
    """The driver's reshape. It copies nothing if one side is a transient made for it."""

    kind, member = "RESHAPE2", "reshape2"
    keeps_scale = True

    shape: Sequence[int]

    def infer(self, x: TensorSpec) -> Shape:
        return tuple(self.shape)

    def nn_param(self) -> Params:
        return {"size": self.shape or (1,), "dim_num": len(self.shape) or 1}


def take(x: Tensor, axis: int, positions: npt.ArrayLike, out: Tensor | None = None) -> Tensor:
    return Take(axis)(x, np.asarray(positions, np.int32), out=out)


def copy_by_gather(x: Tensor) -> Tensor:
    """Copy the elements into a new transient matrix.

    It takes two rows or more, since the driver turns the gather of one into a plain copy.
    """
    size = x.spec.size
    fewest = max(2, math.ceil(size / MAX_AXIS_SIZE))
    rows = next((n for n in range(fewest, MAX_AXIS_SIZE) if size % n == 0), size)
    return take(Alias((size // rows, rows))(x), 1, range(rows))


def as_int32(indices: Tensor) -> Tensor:
    """Convert indices to int32, the only type that the driver takes for them."""
    if indices.datatype is DataType.INT64 and not indices.is_const_tensor:
        raise UnsupportedError(f"the driver cannot read {indices}, which is int64; make it int32")
    return converted(indices, TensorSpec(DataType.INT32))


def row_numbers(coordinates: Tensor, sizes: Shape, outermost_first: bool = False) -> Tensor:
    """Where each list of coordinates points once the axes of `sizes` are merged into one."""
    strides = [math.prod(sizes[:axis]) for axis in range(len(sizes))]
    if outermost_first:
        sizes, strides = sizes[::-1], strides[::-1]
    lists = reshaped(coordinates, (len(sizes), coordinates.spec.size // len(sizes)))
    if lists.is_const_tensor:
        data = lists.copy_data_from_tensor()
        require(
            ((data >= 0) & (data < sizes)).all(),
            f"{coordinates} points outside axes of sizes {sizes}; give coordinates within them",
        )
        return lists.graph.create_constant((data @ strides).astype(np.int32))
    if len(sizes) == 1:
        return ops.Reshape([-1])(lists)
    if math.prod(sizes) > 2**24:  # the driver multiplies in float32
        raise UnsupportedError(f"axes of sizes {sizes} hold over 2**24 slices; index fewer axes")
    return ops.ReduceSum([0], False)(ops.Multiply()(lists, np.array(strides, np.int32)))


def gather_rows(x: Tensor, coordinates: Tensor, y: Tensor) -> bool:
    """Write the result of `GatherNd` by a plain gather, with the indexed axes merged into one."""
    block, _ = split_coordinates(x.shape, coordinates.spec)
    sizes = x.shape[len(block) :]
    rows = reshaped(x, (math.prod(block), math.prod(sizes)))
    ops.Reshape(y.shape)(Take(1)(rows, row_numbers(coordinates, sizes)), out=y)
    return True


class Barrier(ops.Reverse):
    """A `Reverse` that stays even along an axis of size 1. No driver looks through it."""


def regroup_by_gather(op: ops.SignalFrame | ops.ShuffleChannel, x: Tensor, y: Tensor) -> bool:
    if isinstance(op, ops.ShuffleChannel):
        groups = np.arange(x.shape[op.index_axis]).reshape(op.num_groups, -1)
        take(x, op.index_axis, groups.T.ravel(), y)
        return True
    axis, none = op.axis % x.spec.rank, (0,) * x.spec.rank
    positions = np.add.outer(op.step * np.arange(y.shape[axis + 1]), range(y.shape[axis]))
    if (excess := int(positions.max()) + 1 - x.shape[axis]) > 0:
        x = ops.Pad(none, splice(none, axis, excess))(x)
    take(x, axis, positions, y)
    return True
