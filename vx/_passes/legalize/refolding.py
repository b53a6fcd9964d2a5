"""Refold tensors into shapes that the driver computes rightly.

Its shaders address a tensor as an image of up to 4 axes, each of up to 65,535 elements. Past
either limit, many of them leave part of the output unwritten and report success.
"""

from collections.abc import Sequence
from dataclasses import replace

from vx import ops
from vx._core.errors import UnsupportedError
from vx._core.limits import MAX_AXIS_SIZE
from vx._core.operation import Operation
from vx._core.tensor import Tensor
from vx._core.types import Shape
from vx.ops._retyping import reshaped

MAX_AXES = 4


def fits(shape: Shape) -> bool:
    return len(shape) <= MAX_AXES and max(shape, default=1) <= MAX_AXIS_SIZE


def factors(size: int) -> Shape:
    """Sizes within the limit whose product is `size`."""
    if size <= MAX_AXIS_SIZE:
        return (size,)
    first = next((n for n in range(MAX_AXIS_SIZE, 1, -1) if size % n == 0), None)
    if first is None:
        raise UnsupportedError(
            f"the driver takes axes of up to {MAX_AXIS_SIZE:,} elements, and {size:,} does not "
            "split into such factors; pad the axis to a rounder size"
        )
    return (first, *factors(size // first))


def in_shapes(
    op: Operation, inputs: Sequence[Tensor], shapes: Sequence[Shape], outputs: Sequence[Tensor]
) -> bool:
    """Apply `op` to the inputs in `shapes`, and reshape its results into `outputs`."""
    results = op.apply(
        *map(reshaped, inputs, shapes),
        out=[replace(y.spec.as_transient_spec(), shape=()) for y in outputs],
    )
    for result, y in zip(results, outputs, strict=True):
        if not y.is_placeholder:
            ops.Reshape(y.shape)(result, out=y)
    return True


def is_oversized(*tensors: Tensor) -> bool:
    return any(size > MAX_AXIS_SIZE for tensor in tensors for size in tensor.shape)


def refuse_oversized(*tensors: Tensor) -> None:
    for tensor in filter(is_oversized, tensors):
        raise UnsupportedError(
            f"{tensor} has shape {tensor.shape}, and the driver takes sizes up to "
            f"{MAX_AXIS_SIZE:,} for this op; split the tensor"
        )


def image_by_image(
    op: Operation, batches: Sequence[Tensor], shared: Sequence[Tensor], output: Tensor
) -> bool:
    """Apply `op` to each image of its first inputs, which `shared` follow unchanged."""
    split = ops.Split(3, (1,) * output.shape[3])
    one = replace(output.spec.as_transient_spec(), shape=(*output.shape[:3], 1))
    results = [op(*images, *shared, out=one) for images in zip(*map(split, batches), strict=True)]
    ops.Concat(3)(*results, out=output)
    return True
