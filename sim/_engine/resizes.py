"""Nearest and bilinear resizing."""

from typing import Any

import numpy as np

from vx._core.types import Array
from vx._npu.jobs import Job
from vx._npu.kinds import Kind
from vx._npu.predicates import unsigned_zero_point
from vx.sim._arithmetic.requantize import cut_to_16_bits, scale_of
from vx.sim._arithmetic.resize import short_weights
from vx.sim._engine.lowering import Lowering, are_finite, arithmetic_of, lowers
from vx.sim._engine.moves import keeps_elements
from vx.sim._engine.steps import pieces
from vx.sim._engine.views import CHANNEL_LAST, FLOAT, SHORT, View, element_of, need
from vx.sim._engine.windows import windows_of
from vx.sim._kernels.resize import NEAREST, neighbours
from vx.sim._windows import Geometry

_BAND = 16
_METHODS = {
    "bilinear_by_powers_of_two": "BILINEAR",
    "rescaled_bilinear": "BILINEAR",
    "bilinear_with_wrong_pixels": "BILINEAR",
    "resample": "BILINEAR",
    "rescaled_bilinear_by_2_or_4": "BILINEAR_IN_HALVES",
    "bilinear_with_short_weights": "SHORT_WEIGHTS",
}


@lowers(Kind.RESIZE)
def resize(lowering: Lowering, job: Job) -> View:
    op, x_spec, y_spec = job.op, job.op.input(0).spec, job.op.output.spec
    x = lowering.image(op.input(0))
    need(element_of(y_spec) == x.dtype and tuple(op.params["size"]) == y_spec.shape[:2])
    method = "BILINEAR" if x.dtype == FLOAT else _METHODS.get(arithmetic_of(job) or "")
    if op.params["type"] == NEAREST:
        need(keeps_elements(op.input(0), op.output))
        method = "NEAREST"
    gain = scale_of(x_spec) / scale_of(y_spec)
    need(method and are_finite(gain) and (x.dtype != SHORT or method == "NEAREST"))
    y = View.new(y_spec.array_shape, x.dtype, CHANNEL_LAST)
    source = windows_of(x, Geometry((1, 1), (1, 1), (0, 0, 0, 0)), unsigned_zero_point(x_spec))
    fields: dict[str, Any] = {
        "method": getattr(lowering.c, str(method)),
        "x": source | {"across": (0, y.shape[3]), "down": (0, y.shape[2])},
        "y": y,
        "gain": cut_to_16_bits(gain) if method == "BILINEAR_IN_HALVES" else gain,
        "zero_point": unsigned_zero_point(y_spec),
    }
    for axis, (sources, shares) in enumerate((("columns", "across"), ("rows", "down"))):
        near, far, share = neighbours(x_spec.shape[axis], y_spec.shape[axis], **op.params)
        fields[sources] = View.of(np.stack([near, far], 1).astype(np.int32))
        fields[shares] = View.of(share)
    if method == "SHORT_WEIGHTS":
        fields["weights"] = View.of(_in_last_places(short_weights(job)))
    (batch, channels, height, width), panel = y.shape, lowering.instruction_set.panel
    scratch_bytes = 2 * FLOAT.itemsize * (width * channels + panel)
    lowering.add("resize", {**fields, "band": _BAND}, batch * pieces(height, _BAND), scratch_bytes)
    return y


def _in_last_places(weights: Array) -> Array:
    """float16 weights of (column, row, corner), as integers of (row, column, corner)."""
    return (weights.swapaxes(0, 1).astype(np.float32) * 2**24).astype(np.uint32)
