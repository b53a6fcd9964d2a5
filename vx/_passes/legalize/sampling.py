"""Legalize pools, and the ops that sample an image."""

from dataclasses import replace

import numpy as np

from vx import ops
from vx._core.errors import UnsupportedError
from vx._core.ir import NodeOf, OpNode
from vx._core.spec import same_encoding
from vx._core.tensor import Tensor
from vx._core.types import Array, DataType, Shape, TensorAttribute
from vx._passes.legalize.refolding import image_by_image
from vx._passes.legalize.registry import legalizes
from vx._passes.legalize.retyping import converted, in_whole_bytes, through_float32
from vx.ops._checks import require
from vx.ops._enums import PoolType, ResizeType
from vx.ops._retyping import to_float32

# The types of `x`, `grid` and the output for which ovxlib has a kernel.
_NATIVE_TYPES = {
    *((name,) * 3 for name in ("float32", "float16", "uint8", "int8", "int16")),
    *((name, "float32", name) for name in ("float16", "uint8")),
}


@legalizes(ops.Pool2d)
def pool_whole_bytes(node: OpNode) -> bool:
    op, x, y = node.op, node.input(0), node.output
    if x.datatype.is_integer and x.datatype.bits > 16:
        raise UnsupportedError(
            f"the driver does not pool {x.datatype.value}; convert to float32 or int16 first"
        )
    if x.datatype.bits < 8 or x.datatype is DataType.BOOL8:
        op(converted(x, in_whole_bytes(x.spec)), out=y)
    elif not same_encoding(y.spec, carrier := in_whole_bytes(y.spec)):
        ops.DataConvert()(op(x, out=replace(carrier.as_transient_spec(), shape=())), out=y)
    else:
        return False
    return True


@legalizes(ops.Resize)
def average_areas(node: NodeOf[ops.Resize]) -> bool:
    """ovxlib names AREA, but has no kernel for it."""
    x, y = node.input(0), node.output
    if node.op.type is not ResizeType.AREA:
        return False
    if x.shape[0] % y.shape[0] == x.shape[1] % y.shape[1] == 0:
        ops.Pool2d(PoolType.AVG, input_size=x.shape[:2], output_size=y.shape[:2])(x, out=y)
    elif x.datatype is y.datatype is DataType.FLOAT32:
        across, down = map(_overlaps, x.shape[:2], y.shape[:2])
        ops.Matmul()(down, ops.Matmul(transpose_b=True)(x, across), out=y)
    else:
        require(x.quantization or x.datatype.is_float, "AREA needs float or quantized data")
        through_float32(node)
    return True


def _overlaps(size: int, target: int) -> Array:
    """For each output pixel, the share of it that each input pixel covers."""
    edges = np.arange(target + 1) * size / target
    covered = np.clip(edges[:, None] - np.arange(size), 0, 1)
    return (np.diff(covered, axis=0) * target / size).astype(np.float32)


@legalizes(ops.Resize)
def copy_if_idle(node: NodeOf[ops.Resize]) -> bool:
    x, y = node.input(0), node.output
    if x.shape != y.shape or is_nearest_with_both_flags(node.op):  # which moves pixels even then
        return False
    ops.DataConvert()(x, out=y)
    return True


def is_nearest_with_both_flags(op: ops.Resize) -> bool:
    return op.type is ResizeType.NEAREST_NEIGHBOR and op.align_corners and op.half_pixel_centers


@legalizes(ops.RoiAlign)
def align_in_float32(node: OpNode) -> bool:
    """ovxlib has no kernel for other types."""
    types = [x.datatype.value for x in (*node.inputs[:2], node.output)]
    is_taken = types in (["float32"] * 3, ["float16"] * 3, ["uint8", "uint16", "uint8"])
    return not is_taken and through_float32(node)


@legalizes(ops.RoiPool)
def pool_regions_in_float32(node: OpNode) -> bool:
    """Other types crash, or come out wrong."""
    if node.input(1).spec.attr is TensorAttribute.TRANSIENT:
        raise UnsupportedError(
            "the driver crashes on rois that are computed or converted in the graph; make "
            "them a constant or a float32 graph input, or use RoiAlign"
        )
    is_taken = {x.datatype.value for x in node.tensors} in ({"float32"}, {"uint8"})
    return not is_taken and through_float32(node)


@legalizes(ops.GridSample)
def sample_one_image(node: NodeOf[ops.GridSample]) -> bool:
    op, (x, grid), y = node.op, node.inputs, node.output
    if op.mode is ResizeType.NEAREST_NEIGHBOR:  # the driver's truncates
        replace(op, mode=ResizeType.BILINEAR)(x, _snapped(op, grid, x.shape[:2]), out=y)
        return True
    if (x.datatype.value, grid.datatype.value, y.datatype.value) not in _NATIVE_TYPES:
        return through_float32(node)
    return x.shape[3] > 1 and image_by_image(op, node.inputs, [], y)  # it would sample the first


def _snapped(op: ops.GridSample, grid: Tensor, sizes: Shape) -> Tensor:
    """Move each point to the centre of the nearest pixel."""
    middle = (np.array(sizes, np.float32) - 1) / 2
    reach = np.maximum(middle, 0.5) if op.align_corners else middle + 0.5
    pixels = ops.Add()(
        ops.Multiply()(to_float32(grid), middle if op.align_corners else reach), middle
    )
    return ops.Multiply()(ops.Add()(ops.Round()(pixels), -middle), 1 / reach)
