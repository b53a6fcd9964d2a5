"""Keep attention's masks, and logits too low to matter, from stretching a range."""

import math
from dataclasses import replace

import numpy as np

from vx import ops
from vx._core.ir import IR, OpNode
from vx._core.tensor import Tensor
from vx._quantize.calibrate import MASKED, Calibration
from vx._quantize.precision import Precision
from vx._quantize.ranges import Histogram
from vx._quantize.traits import adds_to_logits, head_of

_NEGLIGIBLE = 6  # logits this far below the peak, and further for a long row, weigh under 1/400


def limit_logits(ir: IR, calibration: Calibration, pinned: dict[OpNode, Precision]) -> None:
    """Clip each inner Softmax's range where it is flat, and make its mask just deep enough.

    scores + mask of -3.4e38 ─ Softmax     becomes     scores + Clip(mask, -40, 0) ─ Softmax
    """
    histograms, head = calibration.histograms, head_of(ir)
    sums: dict[Tensor, list[OpNode]] = {}
    depths: dict[Tensor, float] = {}
    for x, peak in calibration.least_peaks.items():
        (softmax, *others), adder = ir.consumers(x), ir.producer(x)
        if others or softmax in head or not math.isfinite(peak) or softmax.params["beta"] != 1:
            continue
        floor = peak - _NEGLIGIBLE - math.log(x.shape[softmax.params["axis"]])
        histograms[x] = histograms[x].clipped(floor, math.inf)
        if adder and adds_to_logits(adder):
            mask, scores = sorted(adder.inputs, key=lambda y: not _is_mask(ir, y, calibration))
            if _is_mask(ir, mask, calibration) and scores in histograms:
                histograms[x] = replace(histograms[x], low=floor)  # even if no sample was padded
                sums.setdefault(mask, []).append(adder)
                depths[mask] = max(depths.get(mask, 0), histograms[scores].high - floor)
    for mask, adders in sums.items():
        shallow = _clipped(ir, mask, depths[mask], adders[0])
        if clip := ir.producer(shallow):
            pinned[clip] = Precision.FLOAT32
            histograms[shallow] = Histogram.of(np.array([[-depths[mask], 0]], np.float32))
        for adder in adders:
            ir.rewire(adder, [shallow if x is mask else x for x in adder.inputs])


def _is_mask(ir: IR, x: Tensor, calibration: Calibration) -> bool:
    """Whether it holds only zeros and masked values."""
    if x.is_const_tensor:
        values = ir.data(x)
    else:
        histogram = calibration.histograms[x]
        values = np.append(histogram.values, histogram.high)
    return bool(((abs(values) < 1e-30) | (values < MASKED)).all())


def _clipped(ir: IR, mask: Tensor, depth: float, reader: OpNode) -> Tensor:
    if mask.is_const_tensor:
        return ir.create_constant(np.maximum(ir.data(mask), np.float32(-depth)))
    with ir.before(reader):
        return ops.Clip(-depth, 0, name=f"mask of {reader.origin.layer}")(mask)
