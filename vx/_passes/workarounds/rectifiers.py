"""Faults in the driver's own moving and dropping of rectifiers."""

from vx import ops
from vx._backend import options_of
from vx._core.ir import OpNode
from vx._core.spec import same_encoding
from vx._core.tensor import Tensor
from vx._npu.kinds import SHUFFLES, Kind
from vx._npu.predicates import is_reshape, real_range
from vx._passes.workarounds.editing import repeat, transient_like
from vx._passes.workarounds.example import IMAGE, RECTIFIED, Example
from vx._passes.workarounds.registry import workaround


def _idle_relu(g: Example) -> Tensor:
    x = g.conv(g.input(IMAGE), (3, 3), out=RECTIFIED)
    return ops.Concat(2)(ops.Relu()(x), x)


@workaround("idle-relu", [Kind.RELU, Kind.RELU6], _idle_relu)
def copy_in_place_of_relu(relu: OpNode) -> bool:
    """Copy in the Relu's place.

    The driver drops a `Relu` whose input's range has nothing below zero, and then may leave that
    input unwritten. On a733 it also drops a `Relu6` whose range ends below 6.

        x ─ RELU ─ y     becomes     x ─ DATACONVERT ─ y
    """
    x, y = relu.input(0), relu.output
    if real_range(x.spec)[0] != 0 or not same_encoding(x.spec, y.spec):
        return False
    is_streamed = options_of(relu.ir).target.has_stream_processor
    is_below_6 = real_range(x.spec)[1] <= 6 + x.spec.scale / 2
    if relu.kind == Kind.RELU6 and not (is_streamed and is_below_6):
        return False
    ops.DataConvert()(x, out=y)
    return True


@workaround(
    "rectifier-after-shuffle",
    [Kind.RELU, Kind.LEAKY_RELU, Kind.ABS],
    lambda g: ops.Relu()(ops.Transpose((2, 0, 1, 3))(g.conv(g.input(), (3, 3)))),
)
def rectify_first(rectifier: OpNode) -> bool:
    """Apply the activation before the moves.

    The driver crashes, or leaves the result unwritten, when a `Transpose` or `DepthToSpace` lies
    between a `Conv2d` and a `Relu`, `LeakyRelu` or `Abs`.

        CONV2D ─ PERMUTE ─ RELU     becomes     CONV2D ─ RELU ─ PERMUTE
    """
    moves: list[OpNode] = []
    source = rectifier.ir.producer(rectifier.input(0))
    while source and (source.kind in SHUFFLES or is_reshape(source)):
        moves.insert(0, source)
        source = rectifier.ir.producer(source.input(0))
    if not source or source.kind != Kind.CONV2D or all(map(is_reshape, moves)):
        return False
    # The moves are repeated, since others may read them.
    y = rectifier.output
    x = rectifier.op(source.output, out=transient_like(y))
    for move in moves:
        x = repeat(move, x, out=y if move is moves[-1] else transient_like(y))
    return True
