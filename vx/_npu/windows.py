"""Which convolutions and averages the convolution core takes."""

import math

from vx._core.limits import MAX_AXIS_SIZE
from vx._core.program import Node
from vx._core.quantization import QuantType
from vx._core.types import DataType, Shape
from vx._npu.chips import Target
from vx._npu.kinds import Kind
from vx._npu.predicates import MappedOp, is_asymmetric_8bit, is_native_integer, skips_padding
from vx._npu.ranges import LONGEST_SIDE

_LONGEST_SIDE = 15
_MOST_STRIDES = 7  # that a kernel's side may span
_FEWEST_FEATURES = 8
_LARGE_PLANE = 256


def is_per_tensor_on_core(layer: Node) -> bool:
    is_8bit = is_asymmetric_8bit(layer.input(0), layer.input(1))
    return is_8bit and is_native_integer(layer.output) and suits_core(layer)


def has_int8_channel_weights(layer: MappedOp) -> bool:
    w = layer.input(1).spec
    symmetric = w.quantization and w.quantization.type is QuantType.SYMMETRIC_PER_CHANNEL
    return bool(symmetric) and w.datatype is DataType.INT8


def is_per_channel_8bit(layer: Node) -> bool:
    is_usual = has_int8_channel_weights(layer) and _is_ordinary(layer)
    return is_usual and is_asymmetric_8bit(layer.input(0)) and is_native_integer(layer.output)


def suits_core(layer: Node) -> bool:
    """Whether every chip keeps it on the core. Some move a wide or odd kernel to a shader."""
    if not _is_ordinary(layer):
        return False
    shape = layer.input(1).spec.shape
    if layer.kind == Kind.FCL2:
        return _FEWEST_FEATURES <= shape[0] <= MAX_AXIS_SIZE  # a longer one goes to the TP
    if max(*layer.input(0).spec.shape[:3], *layer.output.spec.shape[2:3]) > LONGEST_SIDE:
        return False
    if layer.kind == Kind.CONV2D and is_wide(layer) and layer.input(0).spec.shape[1] > 1:
        return False
    is_oblong = shape[0] != shape[1]
    if is_oblong and layer.params.get("multiplier") and max(layer.params["stride"]) > 1:
        return False
    return bool(max(shape[:2]) <= _MOST_STRIDES * min(layer.params["stride"]))


def spans_of(convolution: MappedOp) -> list[int]:
    """The width and the height of its window, with the gaps of a dilation."""
    sides = zip(convolution.params["ksize"], convolution.params["dilation"], strict=True)
    return [(size - 1) * gap + 1 for size, gap in sides]


def is_wide(convolution: MappedOp) -> bool:
    """Whether its window is too wide for the core to take as it is."""
    return max(spans_of(convolution)) > _LONGEST_SIDE


def _is_ordinary(layer: Node) -> bool:
    weights, bias = layer.input(1), layer.input(2)
    is_small = layer.kind == Kind.FCL2 or max(weights.spec.shape[:2]) <= _LONGEST_SIDE
    # Chips differ in how they run a depthwise convolution with wide gaps.
    is_sparse = layer.params.get("multiplier") and max(layer.params["dilation"]) > 2
    return is_small and not is_sparse and weights.data is not None and bias.data is not None


def window_of(average: Node) -> tuple[Shape, Shape, Shape]:
    """The size, stride and padding of a pool's window, or of a mean over width and height."""
    if average.kind == Kind.REDUCE:
        return average.input(0).spec.shape[:2], (1, 1), (0, 0, 0, 0)
    ksize, stride, pad = (tuple(average.params[name]) for name in ("ksize", "stride", "pad"))
    return ksize, stride, pad


def average_suits_core(average: Node, target: Target) -> bool:
    if skips_padding(average):
        return False
    is_plane = average.input(0).spec.rank == 4 and sorted(average.params.get("axis", ())) == [0, 1]
    if average.kind == Kind.REDUCE and not is_plane:
        return False
    ksize, stride, _ = window_of(average)
    if (ksize, stride) == ((2, 1), (2, 2)) or average.input(0).spec.shape[2] > LONGEST_SIDE:
        return False
    return stride in ((1, 1), (2, 2)) and max(ksize) <= target.longest_pool_side


def is_global(pool: Node) -> bool:
    ksize, _, pad = window_of(pool)
    return ksize == pool.input(0).spec.shape[:2] and not any(pad)


def is_shader_mean(average: Node) -> bool:
    """Whether it is a mean within the planes, or a global pool so large that it becomes one."""
    x = average.input(0).spec
    if average.kind == Kind.POOL:
        return is_global(average) and math.prod(x.shape[:2]) >= _LARGE_PLANE
    axes = set(average.params["axis"])
    may_use_the_core = x.rank == 3 and axes == {0} and x.shape[0] <= _LONGEST_SIDE
    return axes <= {0, 1} and not may_use_the_core
