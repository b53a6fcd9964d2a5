"""Quantized average pools and means."""

import math

import numpy as np

from vx._core.program import Node
from vx._core.spec import TensorSpec
from vx._core.targets import Target
from vx._core.types import Array
from vx.sim._arithmetic.forms import CORE_KERNEL, all_bytes
from vx.sim._arithmetic.requantize import (
    CoreRequantizer,
    core_multiplier,
    round_stored,
    scale_of,
    shader_round,
    unsigned_zero_point,
)
from vx.sim._registry import Step, rule
from vx.sim._windows import Geometry, channel_first, channel_last

_WEIGHT = 255
_LARGE_PLANE = 256
_ONE = np.float32(1)


def _window(node: Node) -> Geometry:
    """The window of a pool, or of a mean over width and height."""
    if node.kind == "REDUCE":
        return Geometry(node.input(0).spec.shape[:2], (1, 1), (0, 0, 0, 0))
    return Geometry(node.params["ksize"], node.params["stride"], node.params["pad"])


def _sums(window: Geometry, image: Array) -> Array:
    sums: Array = window.windows(channel_last(image)).sum((3, 4), np.float64)
    return sums


def sum_windows(node: Node, image: Array) -> Array:
    return _sums(_window(node), image)


def _is_average(node: Node, target: Target) -> bool:
    kinds = ("VX_NN_POOLING_AVG", "VX_NN_POOLING_AVG_ANDROID", "VSI_NN_REDUCE_MEAN")
    return node.params["type"] in kinds and all_bytes(node, target)


def _skips_padding(node: Node) -> bool:
    return node.params["type"] == "VX_NN_POOLING_AVG_ANDROID" and any(node.params["pad"])


def _fits_the_core(node: Node, target: Target) -> bool:
    return _is_average(node, target) and suits_the_core(node)


def suits_the_core(node: Node) -> bool:
    if _skips_padding(node):
        return False
    x = node.input(0).spec
    if node.kind == "REDUCE" and (x.rank != 4 or sorted(node.params["axis"]) != [0, 1]):
        return False
    window = _window(node)
    return tuple(window.stride) in ((1, 1), (2, 2)) and max(window.ksize) <= CORE_KERNEL


@rule("POOL", "REDUCE", engine="NN", when=_fits_the_core)
def average_as_convolution(node: Node, target: Target) -> Step:
    x, y, window = node.input(0).spec, node.output.spec, _window(node)
    w_scale = np.float32(1 / math.prod(window.ksize)) / np.float32(_WEIGHT)
    multiplier = core_multiplier(x.scale, float(w_scale), y.scale, target)
    requantize = CoreRequantizer(0, multiplier, y, "relu" in node.params)

    def step(image: Array) -> Array:
        acc = np.ascontiguousarray(_sums(window, image) * _WEIGHT)
        return channel_first(requantize(acc)).reshape(y.array_shape)

    return step


def _is_global(node: Node, target: Target) -> bool:
    whole = tuple(node.params["ksize"]) == node.input(0).spec.shape[:2]
    return whole and not any(node.params["pad"]) and _is_average(node, target)


def _is_mean(node: Node, target: Target) -> bool:
    """A mean within the planes, or a global pool so large that the driver makes it one."""
    x = node.input(0).spec
    if node.kind == "POOL":
        return _is_global(node, target) and math.prod(x.shape[:2]) >= _LARGE_PLANE
    axes = set(node.params["axis"])
    may_use_the_core = x.rank == 3 and axes == {0} and x.shape[0] <= CORE_KERNEL
    return _is_average(node, target) and axes <= {0, 1} and not may_use_the_core


@rule("POOL", "REDUCE", engine="SH", when=_is_mean)
def mean_in_a_shader(node: Node, target: Target) -> Step:
    x, y = node.input(0).spec, node.output.spec
    axes = tuple(~axis for axis in node.params.get("axis", (0, 1)))
    count = np.float32(x.size // y.size)
    zeros = count * unsigned_zero_point(x)
    gain = _per_element(scale_of(x), count, y)
    offset = unsigned_zero_point(y) - _per_element(zeros * scale_of(x), count, y)

    def step(steps: Array) -> Array:
        stored = steps.sum(axes, np.float64, keepdims=True).astype(np.float32) + zeros
        return round_stored(stored * gain + offset, y).reshape(y.array_shape)

    return step


def _per_element(real: np.float32, count: np.float32, y: TensorSpec) -> np.float32:
    return real * (_ONE / count) / scale_of(y)


@rule("POOL", engine="SH", when=_is_global)
def global_average_in_a_shader(node: Node, target: Target) -> Step:
    x, y = node.input(0).spec, node.output.spec
    count = np.float32(math.prod(x.shape[:2]))
    zeros = count * unsigned_zero_point(x)
    gain = np.float32(1 / (y.scale * float(count)))

    def step(image: Array) -> Array:
        stored = image.sum((2, 3), np.float64, keepdims=True).astype(np.float32) + zeros
        return shader_round((stored * scale_of(x) - zeros * scale_of(x)) * gain, y)

    return step


@rule("POOL", engine="SH", when=lambda n, t: _is_average(n, t) and not _skips_padding(n))
def average_in_a_shader(node: Node, target: Target) -> Step:
    x, y, window = node.input(0).spec, node.output.spec, _window(node)
    gain = scale_of(x) / (np.float32(math.prod(window.ksize)) * scale_of(y))
    return lambda x: channel_first(shader_round(_sums(window, x).astype(np.float32) * gain, y))


@rule("POOL", engine="SH", when=_is_average)
def average_without_padding(node: Node, target: Target) -> Step:
    x, y, window = node.input(0).spec, node.output.spec, _window(node)
    counts = _sums(window, np.ones((1, 1, *x.array_shape[2:]))).astype(np.float32)
    gain = scale_of(x) / scale_of(y) / counts
    truncates = (*window.ksize, *window.stride) == (3, 3, 1, 1)

    def step(image: Array) -> Array:
        stored = _sums(window, image).astype(np.float32) * gain + unsigned_zero_point(y)
        return channel_first(round_stored(np.floor(stored) if truncates else stored, y))

    return step
