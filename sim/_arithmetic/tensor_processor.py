"""Activations and rescaling on the tensor processor, whose floats have 16 significant bits."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import numpy.typing as npt

from vx._core.program import Node, Value
from vx._core.spec import TensorSpec
from vx._core.targets import Target
from vx._core.types import Array
from vx.sim._arithmetic.forms import MOVES, all_bytes, keeps_steps, same_steps
from vx.sim._arithmetic.requantize import round_stored, unsigned_zero_point
from vx.sim._registry import Step, plan_step, rule
from vx.sim._values import step_limits

_FLOAT_BITS = 16
_KNOT_BITS = 5
_TANH_KNOT_BITS = 6
_KNOT_ERROR = 2e-7  # twice the greatest that was seen


def _sigmoid(x: Array) -> Array:
    return 0.5 + 0.5 * np.tanh(x / 2)


def _swish(x: Array, *, type: str, beta: float) -> Array:
    gate = np.clip(x + 3, 0, 6) / 6 if type == "VSI_NN_HSWISH" else _sigmoid(beta * x)
    return np.asarray(x * gate)


# These take float64, unlike the kernels, whose float32 would misplace a knot now and then.
_CURVES: dict[str, Callable[..., Any]] = {
    "RELU1": lambda x: np.clip(x, -1, 1),
    "RELU6": lambda x: np.clip(x, 0, 6),
    "SIGMOID": _sigmoid,
    "SWISH": _swish,
    "TANH": lambda x, scale_a, scale_b: scale_a * np.tanh(scale_b * x),
}


def _fits(node: Node, target: Target) -> bool:
    return all_bytes(node, target) and node.output.spec.size > 1


def _curve(node: Node, target: Target, error: float = 0) -> Array:
    """The result for each input, if the knots are off by a relative `error`."""
    x, y, curve = node.input(0).spec, node.output.spec, _CURVES[node.kind]
    bits = _TANH_KNOT_BITS if node.kind == "TANH" else _KNOT_BITS

    def at(knots: Array) -> Array:
        return np.asarray(curve(knots * x.scale, **node.params) * (1 + error))

    return scale_to(_interpolate(at, _every_step(x), bits, target), 1 / y.scale, y)


def _is_beyond_doubt(node: Node, target: Target) -> bool:
    """Whether the last bits of the driver's exponential, which are not known, change nothing."""
    if not _fits(node, target):
        return False
    return node.kind in ("RELU1", "RELU6") or np.array_equal(
        _curve(node, target, -_KNOT_ERROR), _curve(node, target, _KNOT_ERROR)
    )


@rule(*_CURVES, engine="TP", when=_is_beyond_doubt)
def curve_from_a_table(node: Node, target: Target) -> Step:
    return _look_up(node.input(0).spec, _curve(node, target))


@rule(*_CURVES, engine="TP", when=_fits, approximate=True)
def curve_with_a_doubtful_knot(node: Node, target: Target) -> Step:
    return curve_from_a_table(node, target)


@rule("RELU", "LEAKY_RELU", engine="TP", when=_fits)
def rectifier_from_a_table(node: Node, target: Target) -> Step:
    """Such a function commutes with scaling, so its table holds steps."""
    x, y = node.input(0).spec, node.output.spec
    slope = float(np.float32(node.params.get("leaky_ratio", 0)))
    steps = _interpolate(
        lambda q: np.where(q > 0, q, q * slope), _every_step(x), _KNOT_BITS, target
    )
    return _look_up(x, scale_to(steps, x.scale / y.scale, y))


def _rescales(node: Node, target: Target) -> bool:
    return _fits(node, target) and not keeps_steps(node, target)


@rule(*MOVES, engine="TP", when=_rescales)
def rescale(node: Node, target: Target) -> Step:
    """Each input is brought to the output's scale, and then only moves."""
    y = node.output.spec
    inputs = [value for value in node.inputs if value]
    rescalers = [_rescaler(x.spec, y) for x in inputs]
    alike = tuple(Value(x.name, replace(y, shape=x.spec.shape)) for x in inputs)
    move = plan_step(replace(node, inputs=alike), target)
    return lambda *held: move(*(f(x) for f, x in zip(rescalers, held, strict=True)))


def _rescaler(x: TensorSpec, y: TensorSpec) -> Callable[[Array], Array]:
    if same_steps(x, y):
        return lambda steps: steps
    return _look_up(x, scale_to(_every_step(x), x.scale / y.scale, y))


def _every_step(x: TensorSpec) -> Array:
    least, most = step_limits(x)
    return np.arange(least, most + 1, dtype=np.float64)


def _interpolate(
    function: Callable[[Array], Array], steps: Array, knot_bits: int, target: Target
) -> Array:
    """The knots are the numbers with `knot_bits` significant bits."""
    fraction, exponent = np.frexp(steps)
    below, place = np.divmod(np.abs(fraction) * 2**knot_bits, 1)
    spacing = np.ldexp(np.sign(fraction), exponent - knot_bits)
    near, far = (short_float(function(knot * spacing)) for knot in (below, below + 1))
    terms = near * (1 - place), far * place
    return short_float(np.add(*(terms if target.interpolates_exactly else map(short_float, terms))))


def scale_to(values: Array, gain: float, y: TensorSpec) -> Array:
    stored = short_float(short_float(values * short_float(gain)) + float(unsigned_zero_point(y)))
    return round_stored(stored.astype(np.float32), y)


def _look_up(x: TensorSpec, results: Array) -> Callable[[Array], Array]:
    table = np.roll(results, step_limits(x)[0])
    return lambda steps: table[steps.astype(np.intp) & 255]  # even a NaN, from absurd scales


def short_float(x: npt.ArrayLike) -> Array:
    """Round to the tensor processor's floats."""
    fraction, exponent = np.frexp(np.asarray(x, np.float64))
    return np.asarray(np.ldexp(np.rint(fraction * 2**_FLOAT_BITS), exponent - _FLOAT_BITS))
