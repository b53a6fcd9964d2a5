"""What the rewrites of a float model share."""

from dataclasses import replace

import numpy as np

from vx import ops
from vx._core.graph import metadata_of, with_metadata
from vx._core.ir import IR, OpNode
from vx._core.tensor import Tensor
from vx._core.types import Array
from vx.ops._checks import splice


def like(constant: Tensor, data: Array) -> Tensor:
    """A float constant that takes the place of another."""
    return constant.graph.create_constant(
        np.ascontiguousarray(data, np.float32), name=constant.name
    )


def note_rearranged(x: Tensor, node: OpNode, how: str = "rearranged") -> None:
    """Record that `x` holds the node's result in another form, which the source does not have."""
    x.name, metadata = f"{node.output.name}:{how}", metadata_of(node.ir)
    with_metadata(node.ir, replace(metadata, rearranged=(*metadata.rearranged, x.name)))


def stretch_of(part: Tensor, axis: int) -> tuple[Tensor, int]:
    """The tensor that `part` was cut from along `axis` alone, and where in it `part` starts."""
    cut = part.graph.producer(part) if isinstance(part.graph, IR) else None
    if cut is None or not isinstance(cut.op, ops.Split | ops.StridedSlice | ops.Slice):
        return part, 0
    whole = cut.input(0)
    if splice(part.shape, axis, 0) != splice(whole.shape, axis, 0):
        return part, 0
    if isinstance(cut.op, ops.Split):
        return whole, sum(cut.op.slices[: cut.outputs.index(part)])
    if isinstance(cut.op, ops.Slice):
        return (part, 0) if any(step != 1 for step in cut.op.step) else (whole, cut.op.start[axis])
    is_plain = set(cut.params["stride_dims"]) == {1}
    return (whole, cut.params["begin_dims"][axis]) if is_plain else (part, 0)
