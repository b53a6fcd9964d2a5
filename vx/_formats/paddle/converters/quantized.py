"""Quantization. Paddle's scale is the largest real value, and its integers are kept in floats.

These converters give real integers, which QDQ fusion takes into the ops between them.
"""

import numpy as np

from vx import ops
from vx._core.errors import GraphError
from vx._core.ir import IR
from vx._core.tensor import Tensor
from vx._core.types import Array
from vx._formats.common.arithmetic import along, cast, clip
from vx._formats.common.quantize import dequantize, quantize
from vx._formats.common.refusals import expect_count, refuse_if
from vx._formats.common.values import Constant, Expr, apply, constant, numpy_axis, rank_of, static
from vx._formats.paddle.converters.table import Call, Results, converts

_LIMITS = [2**bits - 1 for bits in range(1, 16)]


def _limit(call: Call) -> int:
    """The integer that stands for the scale."""
    bits = call.number("quant_bits", "bit_length", default=8)
    refuse_if(not 2 <= bits <= 16, f"it has {bits} bits; vx has 2 to 16")
    limit = call.real("qmax", 2 ** (bits - 1) - 1)
    refuse_if(limit not in _LIMITS, f"its largest value is {limit}, which no signed integer's is")
    return int(limit)


def _steps(call: Call, scales: Array) -> Array:
    return np.asarray(scales, np.float32).ravel() / np.float32(_limit(call))


def _quantized(call: Call, scales: Array) -> Expr:
    x, steps, limit = call["X"], _steps(call, scales), _limit(call)
    zero = constant(0, np.int8 if limit <= 127 else np.int16)
    stored = quantize(x, constant(np.where(steps, steps, 1)), zero, call.integer("quant_axis", 0))
    least = -limit - 1 if call.integer("round_type", 1) == 0 else -limit
    # A clamp at -127 would cost every layer an op, to move the few values beyond it by a step.
    is_whole_range = isinstance(x, Tensor) and limit == np.iinfo(zero.stored.dtype).max
    return stored if is_whole_range else clip(stored, least, limit)


def _real(x: Expr, steps: Array, axis: int) -> Expr:
    if not steps.size:
        raise GraphError("it has no scale")
    stored = _integers(x)
    if stored is None:
        factors = along(constant(steps), axis, x) if steps.size > 1 else constant(steps[0])
        return apply(ops.Multiply(), x, factors)
    if isinstance(stored, Constant) and steps.any() and not steps.all():
        # A pruned channel has a scale of 0, which no tensor can carry.
        stored = apply(ops.Multiply(), stored, along(constant(steps != 0), axis, stored))
        steps = np.where(steps, steps, steps.max())
    return dequantize(stored, constant(steps), constant(0), axis)


def _integers(x: Expr) -> Expr | None:
    """`x` in an integer type, if it is known to hold small integers."""
    if isinstance(x, Constant):
        forms = (cast(x, dtype) for dtype in (np.int8, np.int16))
        return next((form for form in forms if np.array_equal(static(form, "X"), x.real)), None)
    if not x.datatype.is_float:
        return x
    assert isinstance(x.graph, IR)
    producer = x.graph.producer(x)
    if producer is None or not isinstance(producer.op, ops.Cast):
        return None
    return producer.input(0) if producer.input(0).spec.dtype in (np.int8, np.int16) else None


@converts("quantize_linear", "dequantize_linear")
def linear_quantizer(call: Call) -> Expr:
    """Signed integers of 2 to 16 bits, with no zero point."""
    if call.flag("only_observer", False):
        return call["X"]
    refuse_if(any(call.numbers("ZeroPoint")), "it has a zero point, which Paddle itself ignores")
    scales = np.asarray(call.numbers("Scale"))
    if call.op == "quantize_linear":
        return cast(_quantized(call, scales), np.float32)
    return _real(call["X"], _steps(call, scales), call.integer("quant_axis", 0))


@converts(
    "fake_channel_wise_quantize_dequantize_abs_max",
    "fake_quantize_dequantize_abs_max",
    "fake_quantize_dequantize_moving_average_abs_max",
    "fake_quantize_moving_average_abs_max",
    "fake_quantize_range_abs_max",
)
def fake_quantize(call: Call) -> Results:
    """With a stored scale, or on constants."""
    x, axis = call["X"], call.integer("quant_axis", 0)
    if call.optional("InScale"):
        scales = static(call["InScale"], "scale")
    else:
        kept = numpy_axis(axis, rank_of(x)) if "channel_wise" in call.op else None
        others = tuple(other for other in range(rank_of(x)) if other != kept)
        scales = np.abs(static(x, "scale")).max(axis=others).ravel()
    stored = _quantized(call, scales)
    if "dequantize" in call.op:
        return {"Out": _real(stored, _steps(call, scales), axis), "OutScale": constant(scales)}
    return {"Out": cast(stored, np.float32), "OutScale": constant(scales)}


@converts("fake_dequantize_max_abs")
def fake_dequantize(call: Call) -> Expr:
    step = call.number("Scale") / call.real("max_range")
    return _real(call["X"], np.array([step], np.float32), 0)


@converts("fake_channel_wise_dequantize_max_abs")
def fake_dequantize_channels(call: Call) -> Expr:
    scales = [static(scale, "scale") for scale in call.several("Scales")]
    steps, axis = _steps(call, scales[0]), call.integer("quant_axis", 0)
    if len(scales) == 2:  # it follows a layer, and the second is the scale of that one's input
        expect_count("quant_bits", bits := call.ints("quant_bits"), 2)
        steps = steps * scales[1].item() / (2.0 ** (bits[1] - 1) - 1)
        axis = call.integer("x_num_col_dims", 1)
    return _real(call["X"], steps, axis)
