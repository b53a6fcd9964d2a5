"""Activations and clamps that the driver fuses wrongly."""

from vx import ops
from vx._core.ir import OpNode
from vx._core.operation import HostOp
from vx._core.tensor import Tensor
from vx._core.types import TensorAttribute
from vx._npu.kinds import Kind
from vx._npu.predicates import is_max_pool, is_reshape
from vx._passes.workarounds.barriers import separate
from vx._passes.workarounds.editing import (
    consumers_of,
    runs_as_convolution,
    source_of,
)
from vx._passes.workarounds.example import RECTIFIED, WIDE, Example
from vx._passes.workarounds.registry import workaround


@workaround(
    "activation-after-conv3d",
    [Kind.CONV3D],
    lambda g: ops.Relu()(g.conv(g.input((5, 4, 4, 3, 2)), (3, 2, 2))),
)
def separate_conv3d(conv: OpNode) -> bool:
    """Separate the two.

    The driver crashes, or is wrong, as it moves an activation back across a reshape into a
    `Conv3d`. An activation on 5 axes always has that reshape.
    """
    readers = consumers_of(conv.ir, conv.output, across=is_reshape)
    activations = [node for node in readers if len(node.inputs) == 1 and _keeps_shape(node)]
    return sum(separate(node) for node in activations if node.input(0) is not conv.output) > 0


@workaround(
    "rectifier-after-reshape",
    [Kind.RELU, Kind.LEAKY_RELU],
    lambda g: ops.Relu()(ops.Reshape((-1, 2))(g.pool(g.conv(g.input(), (3, 3)), "max", 2, 2))),
)
def separate_reshaped_rectifier(rectifier: OpNode) -> bool:
    """Separate the activation from the reshape.

    The driver leaves a `Relu` or `LeakyRelu` unwritten when it follows a reshaped max pool, or
    lies between a reshaped `Conv2d` and a reshape to an output.
    """
    source = _reshaped_source(rectifier)
    if source is None:
        return False
    is_lost = is_max_pool(source) or (source.kind == Kind.CONV2D and _is_reshaped_out(rectifier))
    return is_lost and separate(rectifier)


def _reshaped_source(node: OpNode) -> OpNode | None:
    """The node from which one reshape or more lead to `node`."""
    first = source_of(node)
    return source_of(node, across=is_reshape) if first and is_reshape(first) else None


def _is_reshaped_out(node: OpNode) -> bool:
    """Whether the node's result leaves the driver through one reshape or more."""
    ir = node.ir
    return any(
        reshape.output.spec.attr is TensorAttribute.OUTPUT
        or any(isinstance(reader.op, HostOp) for reader in ir.consumers(reshape.output))
        for reshape in filter(is_reshape, consumers_of(ir, node.output, across=is_reshape))
    )


def _abs_between_reshapes(g: Example) -> Tensor:
    flat = ops.Reshape((-1,))(g.conv(g.input(), (3, 3)))
    return ops.Reshape((-1, 2))(ops.Abs()(flat, out=WIDE))


@workaround("abs-after-reshape", [Kind.ABS], _abs_between_reshapes)
def separate_reshaped_abs(node: OpNode) -> bool:
    """Separate the two.

    The driver leaves an `Abs` unwritten as it moves it back across a reshape.
    """
    return _reshaped_source(node) is not None and separate(node)


@workaround(
    "abs-after-convolution",
    [Kind.ABS],
    lambda g: ops.Abs()(g.conv(g.input(), (3, 3)), out=WIDE),
    chips=("t527", "v853"),
)
def separate_abs(node: OpNode) -> bool:
    """Separate the two.

    The driver gets an `Abs` wrong as part of a convolution, and many ops run as one.
    """
    source = source_of(node)
    return source is not None and not is_reshape(source) and separate(node)


def _prelu_after_transpose(g: Example) -> Tensor:
    slopes = g.constant([index / 10 for index in range(1, 9)], RECTIFIED)
    return ops.Prelu(2)(ops.Transpose((0, 2, 1, 3))(g.conv(g.input())), slopes, out=WIDE)


@workaround("prelu-after-moved-channels", [Kind.PRELU], _prelu_after_transpose)
def separate_prelu(prelu: OpNode) -> bool:
    """Separate the Prelu from the move.

    The driver applies a `Prelu`'s slopes along the wrong axis, when a `Transpose` or a reshape
    parts it from a convolution or an average pool.
    """

    def moves_axes(node: OpNode) -> bool:
        return node.kind == Kind.PERMUTE or is_reshape(node)

    first, source = source_of(prelu), source_of(prelu, across=moves_axes)
    if not (first and moves_axes(first)):
        return False
    return source is not None and runs_as_convolution(source) and separate(prelu)


@workaround(
    "max-pool-after-stride",
    [Kind.POOL],
    lambda g: g.pool(g.conv(g.input((20, 4, 3, 2)), (2, 2), stride=(2, 2)), "max", 2, 2),
)
def separate_max_pool(pool: OpNode) -> bool:
    """Separate the two.

    The driver gets a 2x2 or 4x4 max pool wrong after some convolutions and average pools of
    stride 2.
    """
    if not is_max_pool(pool) or tuple(pool.params["ksize"]) != tuple(pool.params["stride"]):
        return False
    source = source_of(pool, across=_keeps_shape)
    if source is None or source.kind not in (Kind.CONV2D, Kind.POOL) or is_max_pool(source):
        return False
    return tuple(source.params["stride"]) == (2, 2) and separate(pool)


def _keeps_shape(node: OpNode) -> bool:
    """Whether it may be an activation."""
    if node.kind in (Kind.RESHAPE2, Kind.CONV2D, Kind.POOL):
        return False
    shapes = {x.shape for x in node.inputs if not x.is_placeholder}
    return any(y.shape in shapes for y in node.outputs if not y.is_placeholder)
