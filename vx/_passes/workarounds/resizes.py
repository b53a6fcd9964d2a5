"""Faults of one Resize."""

import math

import numpy as np

from vx import ops
from vx._core.ir import NodeOf, OpNode
from vx._core.quantization import Quantization
from vx._core.spec import TensorSpec
from vx._core.tensor import Tensor
from vx._core.types import Array
from vx._npu.predicates import is_asymmetric_8bit
from vx._passes.legalize.retyping import through_float32
from vx._passes.legalize.sampling import is_nearest_with_both_flags
from vx._passes.workarounds.example import IMAGE, Example
from vx._passes.workarounds.registry import workaround
from vx.ops._enums import ResizeType
from vx.ops._shape import reshaped_result

_SAME_SCALE = 1.1e-5  # ovxlib takes scales within 1e-5 of each other for one
_LEAST_SCALE = 2.0**-15  # from here on, float16 loses under two steps as it flushes subnormals


def _both_flags(g: Example) -> Tensor:
    return ops.Resize(ResizeType.NEAREST_NEIGHBOR, 0, True, True, 16, 20)(g.input(IMAGE))


@workaround("nearest-both-flags", [ops.Resize], _both_flags)
def gather_nearest(node: NodeOf[ops.Resize]) -> bool:
    """Gather the columns, then the rows.

    The driver picks other pixels at some sizes in a nearest `Resize` with both `align_corners`
    and `half_pixel_centers`.
    """
    x, y = node.input(0), node.output
    if not is_nearest_with_both_flags(node.op):
        return False
    columns, rows = map(_nearest_positions, x.shape[:2], y.shape[:2])
    ops.Gather(1)(ops.Gather(0)(x, columns), rows, out=y)
    return True


def _nearest_positions(size: int, target: int) -> Array:
    scale = np.float32(size - 1) / np.float32(target - 1) if target > 1 else np.float32(size)
    places = (np.arange(target, dtype=np.float32) + 0.5) * scale
    return np.asarray(np.minimum(places + 0.5, size - 1), np.int32)


@workaround(
    "resize-between-types",
    [ops.Resize],
    lambda g: ops.Resize(ResizeType.BILINEAR, 2)(
        g.input(IMAGE, "float32"),
        out=TensorSpec("int8", quantization=Quantization.asymmetric(0.5, 3)),
    ),
)
def convert_around_resize(node: OpNode) -> bool:
    """Resize in float32.

    The driver accepts a `Resize` from one type to another, then fails to verify some.
    """
    types = {node.input(0).datatype, node.output.datatype}
    return len(types) > 1 and through_float32(node, also=types)


@workaround(
    "bilinear-half-pixel",
    [ops.Resize],
    lambda g: ops.Resize(ResizeType.BILINEAR, 0, False, True, 12, 25)(g.input(IMAGE)),
)
def avoid_widening_shader(node: NodeOf[ops.Resize]) -> bool:
    """Resize in float32.

    The driver reads the wrong columns in an 8-bit bilinear `Resize` with `half_pixel_centers` that
    widens and keeps the scale, unless both sides grow by 2, 3, 4 or 8.
    """
    op, x, y = node.op, node.input(0).spec, node.output.spec
    growth = {after / before for before, after in zip(x.shape[:2], y.shape, strict=False)}
    has_own_shader = growth in ({2}, {3}, {4}, {8}) and not op.align_corners
    misreads = _has_half_pixel_shader(op, x, y) and y.shape[0] > x.shape[0] and not has_own_shader
    return misreads and through_float32(node, also={x.datatype})


@workaround(
    "bilinear-half-pixel-narrowing",
    [ops.Resize],
    lambda g: ops.Resize(ResizeType.BILINEAR, 0, False, True, 8, 17)(g.input((24, 8, 3, 1))),
)
def avoid_narrowing_shader(node: NodeOf[ops.Resize]) -> bool:
    """Resize in float32.

    The driver also reads the wrong columns where such a `Resize` narrows by less than half.
    """
    x, y = node.input(0).spec, node.output.spec
    misreads = _has_half_pixel_shader(node.op, x, y) and x.shape[0] / 2 < y.shape[0] < x.shape[0]
    return misreads and through_float32(node, also={x.datatype})


def _has_half_pixel_shader(op: ops.Resize, x: TensorSpec, y: TensorSpec) -> bool:
    is_affine = x.datatype.bits == 8 and not (x.quantization and x.quantization.fl is not None)
    keeps_scale = x.zero_point == y.zero_point and abs(x.scale - y.scale) < _SAME_SCALE
    is_bilinear = op.type is not ResizeType.NEAREST_NEIGHBOR
    return is_bilinear and op.half_pixel_centers and is_affine and keeps_scale


@workaround(
    "bilinear-through-float16",
    [ops.Resize],
    lambda g: ops.Resize(ResizeType.BILINEAR, 2, align_corners=True)(
        g.input(IMAGE, quantization=Quantization.asymmetric(1e-6, 123))
    ),
)
def avoid_float16_shader(node: NodeOf[ops.Resize]) -> bool:
    """Resize in float32.

    The driver holds real values in float16 in an 8-bit bilinear `Resize` with `align_corners`, and
    so loses those of a very fine or very coarse scale.
    """
    op, x = node.op, node.input(0)
    if op.type is ResizeType.NEAREST_NEIGHBOR or not (op.align_corners and is_asymmetric_8bit(x)):
        return False
    fits = _LEAST_SCALE <= x.spec.scale <= np.finfo(np.float16).max / 255
    return not fits and through_float32(node)


@workaround(
    "bilinear-batch",
    [ops.Resize],
    lambda g: ops.Resize(ResizeType.BILINEAR, 2, align_corners=True)(g.input()),
)
def fold_batch(node: NodeOf[ops.Resize]) -> bool:
    """Fold the batch into the channels.

    The driver misplaces the later images of a bilinear `Resize`.

        x ─ Resize ─ y     becomes     x ─ Reshape ─ Resize ─ Reshape ─ y
    """
    op, x, y = node.op, node.input(0), node.output
    if op.type is ResizeType.NEAREST_NEIGHBOR or x.shape[3] == 1:
        return False
    with reshaped_result(y, (*y.shape[:2], math.prod(y.shape[2:]), 1)) as planes:
        op(ops.Reshape((*x.shape[:2], -1, 1))(x), out=planes)
    return True
