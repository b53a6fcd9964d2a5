"""Faults of one shader, at particular sizes."""

from vx import ops
from vx._backend import options_of
from vx._core.ir import NodeOf
from vx._core.tensor import Tensor
from vx._core.types import DataType
from vx._npu.chips import WITH_TENSOR_PROCESSOR
from vx._passes.workarounds.example import WIDE, Example
from vx._passes.workarounds.registry import workaround
from vx.ops._enums import PoolType

_LONGEST_SHADER_SIDE = 13
_LARGE_PLANE = 256  # from here on the driver itself makes a global pool a mean


def _attention_scores(g: Example) -> Tensor:
    queries, keys = g.input((12, 8, 1)), g.input((12, 8, 1))
    return ops.Matmul(transpose_b=True)(queries, keys, out=WIDE)


@workaround("matmul-transposed-depth", [ops.Matmul], _attention_scores, chips=WITH_TENSOR_PROCESSOR)
def transpose_first(node: NodeOf[ops.Matmul]) -> bool:
    """Transpose `b` with an op of its own.

    The driver gets an 8- or 16-bit `Matmul` with `transpose_b` wrong, if its depth is 4 more than
    a multiple of 8, and its result has a multiple of 4 columns. On t527 and v853, 8 bits are safe.
    """
    op, (a, b), y = node.op, node.inputs, node.output
    if op.transpose_b == op.adjoint_b or a.datatype.bits > 16 or min(a.spec.rank, b.spec.rank) < 2:
        return False
    is_on_core = options_of(y.graph).target.adds_on_core and a.datatype.bits == 8
    if is_on_core or b.shape[0] % 8 != 4 or b.shape[1] % 4:
        return False
    ops.Matmul()(a, ops.Transpose((1, 0, *range(2, b.spec.rank)))(b), out=y)
    return True


@workaround(
    "wide-global-average",
    [ops.Pool2d],
    lambda g: ops.Pool2d(PoolType.AVG, ksize=(14, 2))(g.input((14, 2, 8, 1), "float16")),
)
def take_the_mean(node: NodeOf[ops.Pool2d]) -> bool:
    """Take the mean over the plane.

    The driver leaves values out of a global average pool of under 256 values and a side above 13:
    in float16, and in fixed-point int8 where the core does not take it.
    """
    op, x, y = node.op, node.input(0), node.output
    fields, plane = op.nn_param(x.spec), x.shape[:2]
    is_global = (fields["ksize"], fields["pad"]) == (plane, (0,) * 4)
    if not is_global or op.type not in (PoolType.AVG, PoolType.AVG_ANDROID):
        return False
    is_fixed = x.datatype is DataType.INT8 and x.quantization and x.quantization.fl is not None
    if not (is_fixed or x.datatype is DataType.FLOAT16) or plane[0] * plane[1] >= _LARGE_PLANE:
        return False
    on_core = options_of(x.graph).target.longest_pool_side if is_fixed else 0
    if max(plane) <= max(on_core, _LONGEST_SHADER_SIDE):
        return False
    ops.ReduceMean((0, 1), keep_dims=True)(x, out=y)
    return True
