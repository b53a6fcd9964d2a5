"""Run the float model on the samples, and record what its tensors hold."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from vx import ops
from vx._context import Context
from vx._core.errors import GraphError
from vx._core.ir import IR, OpNode
from vx._core.tensor import Tensor, computed
from vx._core.traits import Trait
from vx._core.types import Array
from vx._passes.simplify.fold_affine import channel_axis
from vx._quantize.execute import Batches, walk
from vx._quantize.ranges import Histogram

MASKED = -1000
"""A logit below this has been masked."""


class Channels(NamedTuple):
    peaks: Array
    """The greatest magnitude in each."""
    runners_up: Array
    """The same, without the sample that has it."""
    variances: Array
    means: Array
    size: int
    """How many values each has had."""

    def divided(self, factors: Array) -> "Channels":
        sizes = self.peaks / factors, self.runners_up / factors, self.variances / factors**2
        return Channels(*sizes, self.means / factors, self.size)


@dataclass
class Calibration:
    histograms: dict[Tensor, Histogram] = field(default_factory=dict)
    """For each float tensor that is not constant."""
    channels: dict[Tensor, Channels] = field(default_factory=dict)
    """For the output of each layer and layer norm, and each convolution's input."""
    least_peaks: dict[Tensor, float] = field(default_factory=dict)
    """For each Softmax's input, the lowest of its rows' greatest values."""
    dead: list[OpNode] = field(default_factory=list)
    """The layers and activations that make zeros of inputs that are not."""


def calibrate(
    ir: IR, feeds: Batches, context: Context, advance: Callable[[], object]
) -> Calibration:
    found = Calibration()
    found.histograms |= {x: Histogram.of(a) for x, a in feeds.items() if x.datatype.is_float}
    for node, live in walk(ir, feeds, context):
        for y in computed(node.outputs):
            if y.datatype.is_float:
                found.histograms[y] = Histogram.of(live[y])
                _check_is_number(node, found.histograms[y])
        if node.output in found.histograms:
            _record_layer(node, live, found)
        advance()
    return found


def _check_is_number(node: OpNode, histogram: Histogram) -> None:
    if np.isnan(histogram.low):
        raise GraphError(
            f"{node.origin}: it gives NaN on these samples, even in float; check the model's "
            "weights, and that the samples are scaled as it expects"
        )


def _measure_channels(batch: Array, axis: int) -> Channels:
    lines = batch.reshape(-1, batch.shape[~axis], math.prod(batch.shape[batch.ndim - axis :]))
    by_sample = np.maximum(lines.max(2), -lines.min(2)).reshape(len(batch), -1, lines.shape[1])
    highest = np.sort(by_sample.max(1), 0)[-2:].astype(np.float64)
    count = lines.size // lines.shape[1]
    squares = np.einsum("ncs,ncs->nc", lines, lines).sum(0, np.float64) / count
    means = lines.sum(2).sum(0, np.float64) / count
    return Channels(highest[-1], highest[0], np.maximum(squares - means**2, 0), means, count)


def _record_layer(node: OpNode, live: Batches, found: Calibration) -> None:
    y, is_layer = node.output, node.has(Trait.LAYER)
    if is_layer:
        found.channels[y] = _measure_channels(live[y], channel_axis(node))
    if isinstance(node.op, ops.Conv2d | ops.GroupedConv2d) and node.input(0) in live:
        found.channels[node.input(0)] = _measure_channels(live[node.input(0)], 2)
    if isinstance(node.op, ops.LayerNormalization):
        found.channels[y] = _measure_channels(live[y], node.params["axis"])
    if isinstance(node.op, ops.Softmax) and node.input(0) in live:
        peaks = live[node.input(0)].max(~node.params["axis"])
        found.least_peaks[node.input(0)] = float(peaks.min(initial=np.inf, where=peaks > MASKED))
    if (is_layer or node.clamp_bounds) and found.histograms[y].range == (0, 0):
        source = found.histograms.get(node.input(0))
        if source and source.range != (0, 0):
            found.dead.append(node)
