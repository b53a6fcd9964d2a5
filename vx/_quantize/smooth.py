"""Even out a layer norm's channels before the layers that read them, as SmoothQuant does.

The norm's own gain and offset divide each channel by a factor, and the layers undo that.
"""

import math
from collections.abc import Iterator

import numpy as np

from vx import ops
from vx._backend import options_of
from vx._core.ir import IR, OpNode
from vx._core.tensor import Tensor, computed
from vx._core.traits import Trait
from vx._core.types import Array
from vx._quantize.calibrate import Calibration, Channels

_STRENGTHS = (0, 0.25, 0.5, 0.75, 1)
_GREATEST_FACTOR = 32
_LEAST_GAIN = 1.25
_FEEDBACK = 0.5  # the share of the weights' rounding noise that fitting leaves


def smooth(ir: IR, calibration: Calibration) -> None:
    """Rescale each norm that only layers read, if that lessens the predicted noise."""
    is_per_channel = bool(options_of(ir).target.per_channel_on_core)
    for norm in ir.nodes:
        if not isinstance(norm.op, ops.LayerNormalization) or computed(norm.inputs[1:]):
            continue
        if norm.output not in calibration.channels:
            continue
        readers = list(_layers_after(ir, norm.output, norm.params["axis"]))
        layers = [layer for layer in readers if layer]
        if not layers or len(layers) < len(readers):
            continue
        channels, kernels = calibration.channels[norm.output], list(map(_kernel, layers))
        choices = [_factors(channels, kernels, strength) for strength in _STRENGTHS]
        noises = [_noise(channels, kernels, each, is_per_channel) for each in choices]
        if min(noises) * _LEAST_GAIN < noises[0]:
            _rescale(norm, layers, choices[int(np.argmin(noises))])


def _layers_after(ir: IR, x: Tensor, axis: int) -> Iterator[OpNode | None]:
    """Those that sum over that axis of `x`, past any moves. None stands for any other reader."""
    if x in ir.interface:
        yield None
    inner = math.prod(x.shape[:axis])
    for node in ir.consumers(x):
        y = node.output
        if isinstance(node.op, ops.Transpose):
            yield from _layers_after(ir, y, list(node.op.perm).index(axis))
        elif node.has(Trait.KEEPS_ORDER):
            same = [
                at
                for at, size in enumerate(y.shape)
                if (size, math.prod(y.shape[:at])) == (x.shape[axis], inner)
            ]
            yield from _layers_after(ir, y, same[0]) if same else [None]
        else:
            yield node if computed(node.inputs) == [x] and _sums_over(node, axis) else None


def _sums_over(node: OpNode, axis: int) -> bool:
    if isinstance(node.op, ops.FullyConnected):
        return axis == 0 and node.input(1).shape[0] == node.input(0).shape[0]
    return isinstance(node.op, ops.Conv2d) and axis == 2 and not node.op.multiplier


def _kernel(layer: OpNode) -> Array:
    """As (outputs, inputs, taps)."""
    data = layer.ir.data(layer.input(1))
    return data.reshape(*data.shape[:2], -1)


def _factors(channels: Channels, kernels: list[Array], strength: float) -> Array:
    weights = np.max([np.abs(kernel).max((0, 2)) for kernel in kernels], 0)
    values, weights = (
        np.maximum(x / max(x.max(), 1e-30), 1 / _GREATEST_FACTOR) for x in (channels.peaks, weights)
    )
    if not strength:
        return np.ones(len(values))
    factors = values**strength / weights ** (1 - strength)
    return np.asarray(factors / np.median(factors))


def _noise(channels: Channels, kernels: list[Array], factors: Array, is_per_channel: bool) -> float:
    """That which rounding the values and the weights puts into the layers' results."""
    scaled, found = channels.divided(factors), 0.0
    for kernel in kernels:
        weights = kernel * factors[:, None]
        peaks = np.abs(weights).max((1, 2))
        peaks = peaks if is_per_channel else np.full_like(peaks, np.quantile(peaks, 0.99))
        found += scaled.peaks.max() ** 2 * np.square(weights).sum()
        found += _FEEDBACK * np.square(peaks).sum() * scaled.variances.sum() * kernel.shape[2]
    return found


def _rescale(norm: OpNode, layers: list[OpNode], factors: Array) -> None:
    ir, (x, *affine) = norm.ir, norm.inputs

    def like(old: Tensor, data: Array) -> Tensor:
        return ir.create_constant(np.float32(data).reshape(old.spec.array_shape), name=old.name)

    ir.rewire(norm, [x, *(like(each, ir.data(each).ravel() / factors) for each in affine)])
    for layer in layers:
        data, kernel, *bias = layer.inputs
        ir.rewire(layer, [data, like(kernel, _kernel(layer) * factors[:, None]), *bias])
