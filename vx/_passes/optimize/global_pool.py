"""Write a global average pool as a mean."""

from vx import ops
from vx._core.ir import OpNode
from vx.ops._enums import PoolType


def global_pool_as_mean(node: OpNode) -> bool:
    """A mean may have a finer scale than its input. In TFLite a pool may not."""
    op, x = node.op, node.inputs[0]
    if not isinstance(op, ops.Pool2d) or op.type not in (PoolType.AVG, PoolType.AVG_ANDROID):
        return False
    if tuple(node.params["ksize"]) != x.shape[:2] or any(node.params["pad"]):
        return False
    ops.ReduceMean([0, 1], keep_dims=True)(x, out=node.output)
    return True
