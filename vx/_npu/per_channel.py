"""What the driver makes of a layer with per-channel weights.

A core that takes only one scale can still run such a layer, in the mode "core". The driver merges
the scales into one if the weights are even enough. Otherwise the core writes its sums as float16,
and a shader scales them.
"""

import weakref
from enum import Enum, auto

import numpy as np

from vx._core.errors import UnsupportedError
from vx._core.program import Node, Program, Value
from vx._core.spec import broadcast_quantization, is_per_channel
from vx._core.types import Array
from vx._npu.chips import SHADER, Target
from vx._npu.kinds import WEIGHTED
from vx._npu.predicates import MappedOp, is_asymmetric_8bit, is_batched_fully_connected, real_range
from vx._npu.windows import has_int8_channel_weights

_DOUBT = 1e-3  # the driver's float32 sums are not reproduced

_unevenness: weakref.WeakKeyDictionary[Value, float] = weakref.WeakKeyDictionary()


class Route(Enum):
    NATIVE = auto()
    """The core has a multiplier for each channel."""
    SHADER = auto()
    MERGED = auto()
    """The weights are quantized again, to one scale. It is then a layer like any other."""
    FLOAT16 = auto()
    """Two jobs of the driver's: the sums on the core, and then their scaling in a shader."""


def route_of(op: Node, target: Target) -> Route | None:
    """None if the op has no per-channel weights."""
    if op.kind not in WEIGHTED or not is_per_channel(op.input(1).spec):
        return None
    if target.per_channel_on_core:
        return Route.NATIVE
    if not _is_rebuilt(op, target):
        return Route.SHADER
    if unevenness(op.input(1)) < target.merge_limit:
        return Route.MERGED
    return Route.FLOAT16 if target.sums_to_float16 else Route.SHADER


def is_transforming(target: Target) -> bool:
    """Whether the driver rebuilds per-channel layers, for a core that takes only one scale."""
    return not target.per_channel_on_core and target.per_channel != SHADER


def is_transformed(layer: MappedOp, target: Target) -> bool:
    """Whether the mode "core" offers the layer to a core that takes only one scale."""
    if not is_transforming(target):
        return False
    is_usual = has_int8_channel_weights(layer) and is_asymmetric_8bit(layer.input(0))
    return is_usual and not is_batched_fully_connected(layer)


def ends_in_a_shader(op: Node, target: Target) -> bool:
    """Whether a shader writes the result of a per-channel layer, which then takes no Relu."""
    return route_of(op, target) in (Route.SHADER, Route.FLOAT16)


def has_certain_route(op: Node, target: Target) -> bool:
    if not _is_rebuilt(op, target):
        return True
    if route_of(op, target) is Route.MERGED and _has_dead_extreme(op):
        return False
    return abs(unevenness(op.input(1)) - target.merge_limit) > _DOUBT or target.merge_limit <= 0


def _has_dead_extreme(op: Node) -> bool:
    """Whether a channel that never leaves the output's floor has the least or the greatest weight.

    The driver leaves such a channel out of the range that it merges the scales for.
    """
    weights, bias = op.input(1), op.input(2)
    assert weights.spec.quantization
    assert bias.data is not None
    real = np.moveaxis(_real(weights), ~(weights.spec.quantization.channel_dim or 0), 0)
    rows, ends = real.reshape(len(real), -1), real_range(op.input(0).spec)
    peaks = np.maximum(rows * ends[0], rows * ends[1]).sum(1) + bias.spec.dequantize(bias.data)
    live = rows[peaks > real_range(op.output.spec)[0]]
    return not live.size or (live.min(), live.max()) != (rows.min(), rows.max())


def check_biases(program: Program, target: Target) -> None:
    """Refuse a computed bias that the driver would read as it compiles, and so get wrong."""
    for node in program.nodes:
        if node.kind not in WEIGHTED or not is_transformed(node, target):
            continue
        if node.input(1).data is not None and node.input(2).data is None:
            raise UnsupportedError(
                f"{node.origin}: with per_channel='core' the driver needs a constant bias beside "
                "per-channel weights; make it constant, or use per_channel='shader'"
            )


def unevenness(weights: Value) -> float:
    """The Gini coefficient of the real magnitudes that are not zero, as the driver has it."""
    if weights not in _unevenness:
        sizes = np.abs(_real(weights)).ravel()
        sizes = np.sort(sizes[sizes > 0]).astype(np.float64)
        count = len(sizes)
        # The 1 is the driver's. It makes small layers of small weights count as uneven.
        spread = np.arange(1.0 - count, count, 2) @ sizes + 1
        _unevenness[weights] = float(spread / (count * sizes.sum())) if count else np.inf
    return _unevenness[weights]


def merge_scales(weights: Value) -> tuple[np.float32, Array]:
    """The one scale that spreads the weights over uint8, and their centred integers in it."""
    real = _real(weights)
    least, most = real.min(initial=0), real.max(initial=0)
    scale = (most - least) / np.float32(255)
    zero_point = np.rint(-least / scale)
    return scale, np.rint(real / scale + zero_point).clip(0, 255) - zero_point


def reach_of(weights: Value, steps: Array) -> Array:
    """The span of each channel's real sums, given the real value of one step of them."""
    assert weights.data is not None
    shape = broadcast_quantization(weights.spec)[0].shape
    sizes = (1,) * (weights.data.ndim - len(shape)) + shape
    others = tuple(axis for axis, size in enumerate(sizes) if size == 1)
    return np.asarray(255 * steps * np.abs(weights.data.astype(np.int16)).sum(others).ravel())


def _is_rebuilt(op: Node, target: Target) -> bool:
    is_constant = op.input(1).data is not None and op.input(2).data is not None
    return is_constant and is_transformed(op, target)


def _real(weights: Value) -> Array:
    assert weights.data is not None
    scales = broadcast_quantization(weights.spec)[0]
    return np.asarray(weights.data * scales.astype(np.float32), np.float32)
