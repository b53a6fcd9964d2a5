"""Tell apart what a model has joined into one output, such as boxes and scores."""

import numpy as np

from vx import ops
from vx._core.ir import IR
from vx._core.operation import HostOp
from vx._core.spec import transpose_array
from vx._core.tensor import Tensor
from vx._core.traits import Trait
from vx._core.types import Array


def judged_tensors(ir: IR) -> list[Tensor]:
    """The outputs, but for a host op that sorts its inputs: one swap would change every row."""
    judged: list[Tensor] = []
    for y in ir.outputs:
        node = ir.producer(y)
        if node and isinstance(node.op, HostOp) and node.op.selects:
            sources = list(filter(ir.producer, node.inputs))
            judged += [x for x in sources if x.quantization or x.datatype.is_float] or sources
        else:
            judged.append(y)
    return list(dict.fromkeys(judged))


def find_parts(y: Tensor, ir: IR) -> dict[str, Array]:
    """A mask of `y` for each class of op whose results are joined in it."""
    names: dict[str, int] = {}

    def labels(x: Tensor) -> Array:
        node = ir.producer(x)
        if node and isinstance(node.op, ops.Concat):
            axis = ~(node.op.axis % x.spec.rank)
            return np.concatenate([labels(part) for part in node.inputs], axis)
        if node and isinstance(node.op, ops.Transpose):
            return transpose_array(labels(node.input(0)), node.op.perm)
        if node and node.has(Trait.KEEPS_ORDER):
            return labels(node.input(0)).reshape(x.spec.array_shape)
        name = type(node.op).__name__ if node else x.spec.attr.value
        return np.full(x.spec.array_shape, names.setdefault(name, len(names)), np.uint8)

    found = labels(y)
    return {name: found == number for name, number in names.items()}


def sorted_axis(y: Tensor, ir: IR) -> int | None:
    """NumPy's axis along which a TopK has ordered the rows of `y`, if one has."""
    pending, seen = [y], set[Tensor]()
    while pending:
        node = ir.producer(pending.pop())
        if node and isinstance(node.op, ops.Topk) and node.op.k in y.spec.array_shape:
            return y.spec.array_shape.index(node.op.k)
        if node and not node.has(Trait.LAYER):
            pending += [x for x in node.inputs if x not in seen]
            seen.update(node.inputs)
    return None


def matched_rows(actual: Array, expected: Array, axis: int | None) -> Array:
    """For each expected row along a sorted `axis`, the nearest actual one."""
    if axis is None:
        return actual
    ours, theirs = (np.moveaxis(x, axis, 0).reshape(x.shape[axis], -1) for x in (actual, expected))
    ours, theirs = ours.astype(np.float64), theirs.astype(np.float64)
    nearest = (np.square(ours).sum(1) - 2 * theirs @ ours.T).argmin(1)
    return np.asarray(actual.take(nearest, axis))
