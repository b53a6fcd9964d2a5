"""Convolutions and fully connected layers."""

from collections.abc import Callable

import numpy as np

from vx._core.program import Node
from vx._core.quantization import QuantType
from vx._core.spec import is_per_channel
from vx._core.targets import Target
from vx._core.types import Array, DataType
from vx.sim._arithmetic.accumulate import Dense, Depthwise, exact_dtype
from vx.sim._arithmetic.forms import CORE_KERNEL, are_bytes
from vx.sim._arithmetic.requantize import (
    CoreRequantizer,
    FloatBias,
    ShaderRequantizer,
    core_multiplier,
)
from vx.sim._registry import Step, planner, rule
from vx.sim._values import from_real, hold, step_limits
from vx.sim._windows import Geometry, channel_first, channel_last

Layer = Callable[[Array], Array]
_FEWEST_FEATURES = 8
_WIDEST_KERNEL = 7  # in strides


@planner("CONV2D", "FCL2")
def plan(node: Node, target: Target) -> Step:
    pack = _pack_conv if node.kind == "CONV2D" else _pack_fully_connected
    weights, bias = node.input(1), node.input(2)
    if weights.data is None or bias.data is None:
        return lambda x, weights, bias: pack(node, target, weights, bias)(x)
    layer = pack(node, target, hold(weights.data, weights.spec), hold(bias.data, bias.spec))
    return lambda x, *_: layer(x)


def is_finished_elsewhere(node: Node) -> bool:
    """Whether `plan` gives only the sums, for the rule of a fusion to scale and round."""
    return "first_term" in node.params or "slopes" in node.params


def _is_per_tensor(node: Node, target: Target) -> bool:
    return are_bytes([node.input(0), node.input(1), node.output]) and suits_core(node)


def suits_core(node: Node) -> bool:
    return _is_ordinary(node) and _stays_on_the_core(node)


def _is_per_channel(node: Node, target: Target) -> bool:
    w = node.input(1).spec
    symmetric = w.quantization and w.quantization.type is QuantType.SYMMETRIC_PER_CHANNEL
    usual = bool(symmetric) and w.datatype is DataType.INT8
    return usual and _is_ordinary(node) and are_bytes([node.input(0), node.output])


def _core_takes_per_channel(node: Node, target: Target) -> bool:
    return target.per_channel_on_core and _is_per_channel(node, target) and _stays_on_the_core(node)


def _shader_takes_per_channel(node: Node, target: Target) -> bool:
    return not target.per_channel_on_core and _is_per_channel(node, target)


def _stays_on_the_core(node: Node) -> bool:
    """Some chips move a very wide or odd kernel, or a layer with few features, to a shader."""
    shape = node.input(1).spec.shape
    if node.kind == "FCL2":
        return shape[0] >= _FEWEST_FEATURES
    is_oblong = shape[0] != shape[1]
    if is_oblong and node.params.get("multiplier") and max(node.params["stride"]) > 1:
        return False
    return bool(max(shape[:2]) <= _WIDEST_KERNEL * min(node.params["stride"]))


def _is_ordinary(node: Node) -> bool:
    if is_finished_elsewhere(node):
        return False
    weights, bias = node.input(1), node.input(2)
    is_small = node.kind == "FCL2" or max(weights.spec.shape[:2]) <= CORE_KERNEL
    # Chips differ in how they run a depthwise convolution with wide gaps.
    is_sparse = node.params.get("multiplier") and max(node.params["dilation"]) > 2
    return is_small and not is_sparse and weights.data is not None and bias.data is not None


@rule("CONV2D", "FCL2", engine="NN", when=_is_per_tensor)
def convolution(node: Node, target: Target) -> Step:
    return plan(node, target)


@rule("CONV2D", "FCL2", engine="NN", when=_core_takes_per_channel)
def per_channel_on_the_core(node: Node, target: Target) -> Step:
    return plan(node, target)


@rule("CONV2D", "FCL2", engine="SH", when=_shader_takes_per_channel)
def per_channel_in_a_shader(node: Node, target: Target) -> Step:
    return plan(node, target)


def _pack_conv(node: Node, target: Target, weights: Array, bias: Array) -> Layer:
    params = node.params
    geometry = Geometry(params["ksize"], params["stride"], params["pad"], params["dilation"])
    if params["multiplier"]:
        weights = _widen(node, weights[0])
        layer = _finish(node, target, Depthwise(weights, geometry, params["multiplier"]), bias)
    else:
        layer = _finish(node, target, Dense(_widen(node, weights), geometry), bias)
    return lambda x: channel_first(layer(channel_last(x)))


def _pack_fully_connected(node: Node, target: Target, weights: Array, bias: Array) -> Layer:
    dense = Dense(_widen(node, weights)[:, :, None, None], Geometry((1, 1), (1, 1), (0, 0, 0, 0)))
    layer = _finish(node, target, dense, bias)
    return lambda x: layer(x[:, None, None]).reshape(len(x), -1)


def _widen(node: Node, weights: Array) -> Array:
    x = node.input(0).spec
    if x.datatype.is_float:
        return weights
    return weights.astype(exact_dtype(weights, step_limits(x)), copy=False)


def _finish(node: Node, target: Target, accumulate: Dense | Depthwise, bias: Array) -> Layer:
    """Add the bias to the sums and bring them to the output's type, as the chip would."""
    x, w, y = node.input(0).spec, node.input(1).spec, node.output.spec
    relu, bias = node.params.get("relu", False), bias.reshape(-1)
    w_scales = np.array(w.quantization.scales if w.quantization else [1.0])
    if "addend" in node.params:
        bias = bias + np.rint(node.params["addend"] / (x.scale * w_scales))

    if x.datatype.is_float and y.dtype == np.float32:
        add_bias = FloatBias(bias, 1, y, relu, node.params.get("ceiling", np.inf))
        return lambda image: accumulate(image, add_bias)

    if not (x.datatype.is_integer and y.datatype.is_integer):
        scales = (x.scale * w_scales).astype(np.float32)

        def in_floats(image: Array) -> Array:
            real = accumulate(image)
            real += bias
            if x.datatype.is_integer:
                real *= scales
            return from_real(np.maximum(real, 0, out=real) if relu else real, y)

        return in_floats

    if is_finished_elsewhere(node):
        return lambda image: accumulate(image) + bias
    on_core = target.per_channel_on_core or not is_per_channel(w)
    engine = CoreRequantizer if on_core else ShaderRequantizer
    requantize = engine(bias, multipliers(node, target), y, relu)
    return lambda image: accumulate(image, requantize)


def multipliers(node: Node, target: Target) -> Array:
    """`sx * sw / sy`, once or for each channel, as the engine that runs the layer computes it."""
    x, w, y = node.input(0).spec, node.input(1).spec, node.output.spec
    if not (w.quantization and is_per_channel(w)):
        return core_multiplier(x.scale, w.scale, y.scale, target)
    w_scales = np.array(w.quantization.scales)
    if target.per_channel_on_core:
        return np.asarray(x.scale * w_scales / y.scale, np.float32)
    return np.asarray(np.float32(x.scale) * w_scales.astype(np.float32) / np.float32(y.scale))


def _is_plain_transposed(node: Node, target: Target) -> bool:
    usual = _is_per_tensor(node, target) or _is_per_channel(node, target)
    return usual and node.params["group"] == 1 and tuple(node.params["stride"]) in ((1, 1), (2, 2))


@rule("DECONVOLUTION", engine=None, when=_is_plain_transposed)
def transposed_convolution(node: Node, target: Target) -> None:
    """Its planner makes plain convolutions of it, as the driver does."""
