"""The tensor processor's tables. Its floats have 16 significant bits."""

from collections.abc import Callable

import numpy as np
import numpy.typing as npt

from vx._core.program import Node
from vx._core.spec import TensorSpec
from vx._core.types import Array
from vx._npu.chips import Target
from vx._npu.curves import (
    MIXED,
    SHORT_BITS,
    SINGLE,
    as_entry,
    evaluate,
    knot_bits,
    knots_around,
    shorten,
)
from vx._npu.kinds import SAMPLED_CURVES, Kind
from vx._npu.predicates import all_native_integers, centred_limits, unsigned_zero_point

_KNOT_ERROR = 2e-7  # twice the greatest that was seen
_TANH_OF_ZERO = -(2.0**-15)


def suits_tensor_processor(op: Node) -> bool:
    return all_native_integers(op) and op.output.spec.size > 1


def curve_table(node: Node, target: Target, error: float = 0) -> Array:
    """The centred result for each input in turn, if the knots are off by a relative `error`."""
    x, y = node.input(0).spec, node.output.spec

    def at(knots: Array) -> Array:
        real = knots * x.scale
        values = evaluate(node, real, MIXED if target.interpolates_by_slope else SINGLE)
        # Where terms cancel, the error is in proportion to them and not to the result.
        terms = real if node.kind == Kind.GELU else 1 if node.kind == Kind.HARD_SIGMOID else values
        return as_entry(values + terms * error)

    values = _interpolate(at, node, target)
    if node.kind == Kind.TANH and target.interpolates_by_slope:
        values[every_value(x) == 0] = _TANH_OF_ZERO
    return _scale_to(values, 1 / y.scale, y)


def has_certain_table(node: Node, target: Target) -> bool:
    """Whether the last bits of the C library's `tanh`, or of ovxlib's table, change nothing.

    Every fixed-point input has the same real knots, so the probes have tried them all.
    """
    may_differ = node.kind in (Kind.TANH, *SAMPLED_CURVES) or node.params.get("approximate")
    if not may_differ or node.input(0).spec.datatype.bits == 16:
        return True
    return np.array_equal(
        curve_table(node, target, -_KNOT_ERROR), curve_table(node, target, _KNOT_ERROR)
    )


def rectifier_table(node: Node, target: Target) -> Array:
    """The table of a Relu or a LeakyRelu, which is built unscaled and scaled afterwards."""
    x, y = node.input(0).spec, node.output.spec
    values = _interpolate(lambda q: as_entry(evaluate(node, q)), node, target)
    return _scale_to(values, x.scale / y.scale, y)


def rescaling_table(x: TensorSpec, y: TensorSpec) -> Array:
    return _scale_to(every_value(x), x.scale / y.scale, y)


def every_value(x: TensorSpec) -> Array:
    least, most = centred_limits(x)
    return np.arange(least, most + 1, dtype=np.float64)


def _scale_to(values: Array, gain: float, y: TensorSpec) -> Array:
    """Multiply by `gain`, and round to the centred integers of `y`."""
    zero_point = unsigned_zero_point(y)
    product = _short(values * _short(np.float32(gain)))
    stored = _short(product + zero_point).astype(np.float32)
    return np.asarray(np.clip(np.rint(stored) - np.float32(zero_point), *centred_limits(y)))


def _short(x: npt.ArrayLike) -> Array:
    return shorten(x, SHORT_BITS)


def _interpolate(entry: Callable[[Array], Array], node: Node, target: Target) -> Array:
    near, far, place = knots_around(every_value(node.input(0).spec), knot_bits(node))
    first, last = entry(near), entry(far)
    if target.interpolates_by_slope:
        return _short(first + _short((last - first) * place))
    return _short(_short(first * (1 - place)) + _short(last * place))
