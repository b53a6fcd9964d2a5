"""Faults of one pool."""

from vx import ops
from vx._core.ir import IR, OpNode
from vx._npu.kinds import WEIGHTED, Kind
from vx._npu.predicates import is_average_pool, is_max_pool, is_view
from vx._passes.workarounds.editing import source_of
from vx._passes.workarounds.example import IMAGE
from vx._passes.workarounds.registry import workaround
from vx.ops._enums import PadMode, PadType, PoolType


@workaround("pool-of-one-element", [Kind.POOL], lambda g: g.pool(g.input((1,) * 4), "avg", 1, 1))
def copy_the_element(pool: OpNode) -> bool:
    """Copy in the pool's place.

    The driver crashes on an average pool of a tensor of one element.

        x ─ POOL ─ y     becomes     x ─ DATACONVERT ─ y
    """
    return _only_samples(pool) and pool.input(0).spec.size == 1 and _sample(pool)


@workaround(
    "convolution-after-1x1-pool",
    [Kind.POOL],
    lambda g: g.conv(g.conv(g.pool(g.input(IMAGE), "max", 1, 2), (3, 3))),
)
def slice_in_place_of_pool(pool: OpNode) -> bool:
    """Slice in the pool's place.

    The driver gets convolutions wrong after a 1x1 pool with a stride.

        POOL(1x1, stride 2) ─ CONV2D     becomes     STRIDED_SLICE ─ CONV2D
    """
    return _only_samples(pool) and pool in pool.ir.analysis(_feeding_layers) and _sample(pool)


@workaround(
    "max-pool-with-unread-edge",
    [Kind.POOL],
    lambda g: ops.Pool2d(PoolType.MAX, ksize=(2, 2), stride=(2, 2), pad=(1, 0, 1, 0))(
        g.input(IMAGE)
    ),
)
def repeat_the_edge(pool: OpNode) -> bool:
    """Repeat the first column or row in place of the padding.

    The driver ignores the padding in front of a max pool of 2 with a stride of 2, or fails to
    verify it, where that leaves the output's size the same.
    """
    x, y, op = pool.input(0), pool.output, pool.op
    if not is_max_pool(pool) or not isinstance(op, ops.Pool2d) or x.spec.rank != 4:
        return False
    ksize, stride, pad = (tuple(pool.params[name]) for name in ("ksize", "stride", "pad"))
    unread = (pad[2 * axis] and 2 * y.shape[axis] <= x.shape[axis] for axis in (0, 1))
    if max(ksize) != 2 or max(stride) != 2 or not any(unread):
        return False
    padded = ops.Pad((*pad[::2], 0, 0), (*pad[1::2], 0, 0), mode=PadMode.EDGE)(x)
    ops.Pool2d(op.type, ksize=ksize, stride=stride, round_type=op.round_type)(padded, out=y)
    return True


@workaround(
    "average-along-one-row",
    [Kind.POOL],
    lambda g: ops.Pool2d(PoolType.AVG, ksize=(2, 1), stride=(2, 2))(g.input((20, 1, 2, 1))),
)
def stride_along_the_row(pool: OpNode) -> bool:
    """Stride along the width alone.

    The driver crashes on a 2x1 average pool with a stride of 2 down an image of one row.
    """
    op, stride = pool.op, tuple(pool.params["stride"])
    if not (isinstance(op, ops.Pool2d) and is_average_pool(pool) and stride == (2, 2)):
        return False
    if pool.input(0).shape[1] > 1 or pool.params["ksize"][1] > 1:
        return False
    window = {"ksize": pool.params["ksize"], "stride": (2, 1), "pad": pool.params["pad"]}
    ops.Pool2d(op.type, **window)(pool.input(0), out=pool.output)
    return True


@workaround(
    "max-pool-along-one-line",
    [Kind.POOL],
    lambda g: ops.Pool2d(PoolType.MAX, PadType.SAME, (1, 3), (1, 2))(g.input((1, 30, 2, 1))),
    chips=("a733",),
)
def pool_pairs_twice(pool: OpNode) -> bool:
    """Take the maximum of pairs twice.

    The driver crashes, or is wrong, on a max pool of 3 along an image of one row or one column.
    """
    x, ksize, pad = pool.input(0), tuple(pool.params["ksize"]), pool.params["pad"]
    if not is_max_pool(pool) or sorted(ksize) != [1, 3] or x.shape[ksize.index(1)] > 1:
        return False
    pair, inner = [min(side, 2) for side in ksize], [min(side, 1) for side in pad]
    outer = [side - used for side, used in zip(pad, inner, strict=True)]
    pairs = ops.Pool2d(PoolType.MAX, ksize=pair, stride=(1, 1), pad=inner)(x)
    last = ops.Pool2d(PoolType.MAX, ksize=pair, stride=pool.params["stride"], pad=outer)
    last(pairs, out=pool.output)
    return True


def _feeding_layers(ir: IR) -> set[OpNode | None]:
    return {source_of(node, across=is_view) for node in ir.nodes if node.kind in WEIGHTED}


def _only_samples(pool: OpNode) -> bool:
    is_plain = is_max_pool(pool) or is_average_pool(pool)
    return is_plain and max(pool.params["ksize"]) == 1 and not any(pool.params["pad"])


def _sample(pool: OpNode) -> bool:
    x, y = pool.input(0), pool.output
    if x.shape == y.shape:
        ops.DataConvert()(x, out=y)
    else:
        ops.StridedSlice((0,) * 4, x.shape, (*pool.params["stride"], 1, 1))(x, out=y)
    return True
