"""Faults of tensors that the driver lays inside one another, which need memory of their own."""

from vx import ops
from vx._core.ir import OpNode
from vx._core.tensor import Tensor
from vx._core.types import TensorAttribute
from vx._npu.chips import WITH_ADDER
from vx._npu.kinds import Kind
from vx._npu.predicates import is_one_stretch
from vx._passes.workarounds.barriers import materialize
from vx._passes.workarounds.example import Example
from vx._passes.workarounds.registry import workaround


@workaround(
    "batch-cut-in-place",
    [Kind.STRIDED_SLICE],
    lambda g: g.grouped_conv(g.conv(g.input((5, 5, 4, 2))), strides=(1, 2)),
    chips=WITH_ADDER,
    shown_on="a733",
)
def materialize_cut_batch(node: OpNode) -> bool:
    """Materialize the batch.

    The driver overwrites images of a transient batch that slices take apart.
    """
    x, y = node.input(0), node.output
    return x.spec.rank == 4 and x.shape[3:] != y.shape[3:] and materialize(node, [x])


def _shuffled_rows(g: Example) -> Tensor:
    rows = ops.Slice(4, (0, 4, 0, 0), (20, 8, 4, 1))(ops.Relu()(g.input((20, 12, 4, 1))))
    return ops.SpaceToDepth((2, 2))(rows)


@workaround("slice-read-in-place", [Kind.STRIDED_SLICE], _shuffled_rows, chips=("a733",))
def materialize_scattered_slice(node: OpNode) -> bool:
    """Materialize the slice, unless it is one stretch of memory.

    The driver lets ops read a slice where it lies, and many of them ignore its gaps.
    """
    y = node.output
    if y.spec.attr is not TensorAttribute.TRANSIENT or is_one_stretch(node):
        return False
    node.ir.set_role(y, TensorAttribute.VARIABLE)
    return True
