"""Keep the driver from fusing two ops, or from choosing where a tensor lies.

Memory between two ops is no barrier: most drivers fuse across it, and drop a plain copy too.
"""

from collections.abc import Iterable

from vx import ops
from vx._core.ir import OpNode
from vx._core.quantization import Quantization
from vx._core.spec import TensorSpec
from vx._core.tensor import Tensor
from vx._core.types import DataType, TensorAttribute
from vx._npu.kinds import SUMS
from vx._npu.predicates import is_asymmetric_8bit, unsigned_zero_point
from vx._passes.legalize.gathering import Barrier
from vx._passes.legalize.retyping import converted


def barrier(x: Tensor, out: Tensor | None = None) -> Tensor:
    """A copy of `x` that the driver keeps: reversed along an axis of size 1, or else twice."""
    if not x.shape:
        return ops.Reshape(())(barrier(ops.Reshape((1,))(x)), out=out)
    axis = max(range(x.spec.rank), key=lambda axis: (x.shape[axis] == 1, axis))
    reverse = Barrier([axis])
    y = reverse(x if x.shape[axis] == 1 else reverse(x), out=out)
    y.name = y.name if out else x.name
    return y


def separate(node: OpNode, inputs: Iterable[Tensor] | None = None) -> bool:
    """Put a barrier between `node` and those inputs, by default all that an op computes.

    A sum's term is materialized too, so that the sum does not turn into a convolution.
    """
    ir = node.ir
    chosen = dict.fromkeys(filter(ir.producer, node.inputs) if inputs is None else inputs)
    with ir.before(node):
        copies = {x: barrier(x) for x in chosen if not _is_behind_a_barrier(node, x)}
        ir.rewire(node, [copies.get(x, x) for x in node.inputs])
        if node.kind in SUMS:
            materialize(node, copies.values())
    return bool(copies)


def _is_behind_a_barrier(node: OpNode, x: Tensor) -> bool:
    producer = node.ir.producer(x)
    return producer is not None and isinstance(producer.op, Barrier)


def materialize(node: OpNode, inputs: Iterable[Tensor]) -> bool:
    """Give those inputs memory of their own. A sum gets int8 as uint8, which ovxlib leaves be."""
    ir = node.ir
    stored = {x: _as_uint8(x) if node.kind in SUMS else x for x in dict.fromkeys(inputs)}
    ir.rewire(node, [stored.get(x, x) for x in node.inputs])
    virtual = [x for x in stored.values() if x.spec.attr is TensorAttribute.TRANSIENT]
    for x in virtual:
        ir.set_role(x, TensorAttribute.VARIABLE)
    return bool(virtual)


def _as_uint8(x: Tensor) -> Tensor:
    if x.datatype is not DataType.INT8 or not is_asymmetric_8bit(x):
        return x
    shifted = Quantization.asymmetric(x.spec.scale, unsigned_zero_point(x.spec))
    return converted(x, TensorSpec(DataType.UINT8, quantization=shifted))
