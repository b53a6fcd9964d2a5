"""Cross-layer equalization: even out the channels between two layers, where that lessens noise.

A channel that one layer divides by `s`, and the next multiplies by it, gives the same float result
across a Relu. One scale then suits the channels, and both kernels, better or worse: each choice of
`s` is judged by the noise, from rounding and saturation, that it would put into the second layer.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np

from vx import ops
from vx._backend import options_of
from vx._core.ir import IR, OpNode
from vx._core.tensor import computed
from vx._core.traits import Trait
from vx._core.types import Array
from vx._quantize.calibrate import Calibration, Channels
from vx._quantize.patches import count_groups

_CONVOLUTIONS = (ops.Conv2d, ops.GroupedConv2d)
_SLOPED = (ops.LeakyRelu, ops.Prelu)
_EXPONENTS = np.linspace(0, 1, 5)
_GREATEST_FACTOR = 16  # a channel that is quiet on the samples may not be on others
_LEAST_GAIN = 1.25
_PEAK_WIDTH = 4  # values around a peak that saturate with it


def equalize(ir: IR, calibration: Calibration) -> None:
    """Rescale the channels of each pair of layers that gains by it."""
    channels = dict(calibration.channels)
    weights_share_a_scale = not options_of(ir).target.per_channel_on_core
    for first in ir.nodes:
        if not _is_plain_convolution(first) or not (chain := _chain_after(first)):
            continue
        second, limits = chain[-1], [node for node in chain if isinstance(node.op, ops.Minimum)]
        between = channels[second.input(0)]
        if any(isinstance(node.op, _SLOPED) for node in chain):  # their inputs are rounded too
            peaks, runners_up = np.maximum(between[:2], channels[first.output][:2])
            between = between._replace(peaks=peaks, runners_up=runners_up)
        if limits:  # one limit for all channels is a range, and costs nothing
            limit = ir.data(limits[0].input(1)).ravel()
            factors = limit / limit.max()
            ir.rewire(limits[0], [limits[0].input(0), ir.create_constant(limit.max(keepdims=True))])
        else:
            pair = _Pair.of(first, second, channels[first.input(0)], between, weights_share_a_scale)
            factors = pair.best_factors()
        if (factors != 1).any():
            _rescale(first, second, factors.astype(np.float32))
            channels[second.input(0)] = between.divided(np.where(factors, factors, np.inf))


def _is_plain_convolution(node: OpNode) -> bool:
    is_float = isinstance(node.op, _CONVOLUTIONS) and node.output.datatype.is_float
    return is_float and not computed(node.inputs[1:])


def _chain_after(first: OpNode) -> list[OpNode]:
    """The nodes up to the next convolution, if a gain on each channel passes through them."""
    ir, chain, node = first.ir, [], first
    while len(readers := ir.consumers(node.output)) == 1 and node.output not in ir.interface:
        (node,) = readers
        chain.append(node)
        if _is_plain_convolution(node):
            return chain if sum(isinstance(each.op, ops.Minimum) for each in chain) < 2 else []
        if not _passes_gains(node):
            break
    return []


def _passes_gains(node: OpNode) -> bool:
    op = node.op
    if isinstance(op, ops.Pad):
        return op.const_val == 0 and node.output.shape[2] == node.input(0).shape[2]
    if isinstance(op, ops.Minimum):
        x, limit = node.inputs
        is_per_channel = limit.shape[:3] == (1, 1, x.shape[2]) and limit.spec.size == x.shape[2]
        if not (limit.is_const_tensor and is_per_channel):
            return False
        limits, source = node.ir.data(limit), node.ir.producer(x)
        is_rectified = source is not None and isinstance(source.op, ops.Relu)
        return bool(limits.min() > 0 or (is_rectified and limits.min() == 0 < limits.max()))
    return node.has(Trait.PASSES_GAINS) and len(computed(node.inputs)) == 1


def _grouped(layer: OpNode) -> Array:
    """The kernel as (groups, outputs, inputs, taps)."""
    kernel, groups = layer.input(1), count_groups(layer)
    shape = groups, layer.output.shape[2] // groups, layer.input(0).shape[2] // groups, -1
    return layer.ir.data(kernel).reshape(shape)


def _rescale(first: OpNode, second: OpNode, factors: Array) -> None:
    """A factor of 0 is for a channel that is always zero, and takes it out of both layers."""
    ir, divisors = first.ir, np.where(factors, factors, np.float32(np.inf))
    outputs = divisors.reshape(count_groups(first), -1, 1, 1)
    inputs = factors.reshape(count_groups(second), 1, -1, 1)
    for layer, data in ((first, _grouped(first) / outputs), (second, _grouped(second) * inputs)):
        x, kernel, *bias = layer.inputs
        kernel = ir.create_constant(data.reshape(kernel.spec.array_shape), name=kernel.name)
        if layer is first:
            bias = [
                ir.create_constant(ir.data(b).ravel() / divisors) for b in bias if b.is_const_tensor
            ]
        ir.rewire(layer, [x, kernel, *bias])


@dataclass(frozen=True)
class _Pair:
    """Each array has one number for each channel between the two layers."""

    between: Channels
    first_peaks: Array
    first_inputs: Array
    """The summed variance of the values that the channel is computed from."""
    second_peaks: Array
    second_gains: Array
    """The summed squares of the weights that read the channel."""
    second_count: int
    """How many those are."""
    weights_share_a_scale: bool

    @classmethod
    def of(
        cls, first: OpNode, second: OpNode, before: Channels, between: Channels, shared: bool
    ) -> "_Pair":
        a, b = (_grouped(layer).astype(np.float64) for layer in (first, second))
        inputs = np.repeat(before.variances.reshape(len(a), -1).sum(1) * a.shape[3], a.shape[1])
        peaks = np.abs(a).max((2, 3)).ravel(), np.abs(b).max((1, 3)).ravel()
        gains, count = np.square(b).sum((1, 3)).ravel(), b.shape[1] * b.shape[3]
        return cls(between, peaks[0], inputs, peaks[1], gains, count, shared)

    def best_factors(self) -> Array:
        """Each choice is tried as if the samples that have the channels' peaks were unseen."""
        choices = list(product(_EXPONENTS, _EXPONENTS))  # the first changes nothing
        noises = [self._noise(self._factors(self.between.runners_up, *each)) for each in choices]
        best = int(np.argmin(noises)) if min(noises) * _LEAST_GAIN < noises[0] else 0
        return self._factors(self.between.peaks, *choices[best])

    def _factors(self, peaks: Array, for_values: float, for_weights: float) -> Array:
        weights = _relative(self.first_peaks) / _relative(self.second_peaks)
        return _relative(_relative(peaks) ** for_values * weights ** (for_weights / 2))

    def _noise(self, factors: Array) -> float:
        between, gains = self.between.divided(factors), self.second_gains * factors**2
        top = between.runners_up.max()
        spans = top**2 * gains.sum()  # each squared, times what its rounding error is multiplied by
        if self.weights_share_a_scale:
            spans += (2 * (self.first_peaks / factors).max()) ** 2 * (gains @ self.first_inputs)
        inputs = between.variances.sum() * self.second_count
        spans += (2 * (self.second_peaks * factors).max()) ** 2 * inputs
        saturated = gains @ np.maximum(between.peaks - top, 0) ** 2 * _PEAK_WIDTH / between.size
        return float(spans / 255**2 / 12 + saturated)


def _relative(sizes: Array) -> Array:
    """As shares of the greatest, with a floor."""
    return np.asarray(np.maximum(sizes / max(sizes.max(), 1e-30), 1 / _GREATEST_FACTOR))
