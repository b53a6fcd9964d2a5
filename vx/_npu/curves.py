"""The activations as the driver computes them for its tables, and the tables' number format."""

import math
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np
import numpy.typing as npt

from vx._core.program import Node
from vx._core.types import Array
from vx._npu.kinds import Kind
from vx._npu.ranges import TABLE_STEP

Rounding: TypeAlias = Callable[[npt.ArrayLike], Array]

SHORT_BITS = 16
"""The significant bits of a table's entries, and of the tensor processor's floats."""

# erf(x) = x * P(x^2) / Q(x^2) for |x| up to 4, highest power first.
_ERF_P = (
    *(-2.72614225801306e-10, 2.77068142495902e-08, -2.10102402082508e-06, -5.69250639462346e-05),
    *(-7.34990630326855e-04, -2.95459980854025e-03, -1.60960333262415e-02),
)
_ERF_Q = (
    *(-1.45660718464996e-05, -2.13374055278905e-04, -1.68282697438203e-03),
    *(-7.37332916720468e-03, -1.42647390514189e-02),
)


def single(x: npt.ArrayLike) -> Array:
    """Round to float32, and keep the result in float64."""
    return np.asarray(x, np.float32).astype(np.float64)


def double(x: npt.ArrayLike) -> Array:
    return np.asarray(x, np.float64)


class Precision(NamedTuple):
    """How the first step of a formula is rounded, and how the others are."""

    first: Rounding
    rest: Rounding


SINGLE, MIXED, DOUBLE = (
    Precision(single, single),
    Precision(single, double),
    Precision(double, double),
)


def shorten(x: npt.ArrayLike, bits: int, to_integer: Callable[[Array], Array] = np.rint) -> Array:
    """Keep so many significant bits."""
    fraction, exponent = np.frexp(double(x))
    return np.asarray(np.ldexp(to_integer(fraction * 2.0**bits), exponent - bits))


def round_away(x: Array) -> Array:
    return np.asarray(np.trunc(x + np.copysign(0.5, x)))


def as_entry(x: npt.ArrayLike) -> Array:
    """Round a float32 as a table stores it: ties away from zero, and no subnormals."""
    short = shorten(single(x), SHORT_BITS, round_away)
    return np.where(np.abs(short) < TABLE_STEP, 0, short)


def knots_around(x: Array, bits: int) -> tuple[Array, Array, Array]:
    """The two numbers with `bits` significant bits round `x`, and how far it is past the nearer."""
    fraction, exponent = np.frexp(x)
    below, place = np.divmod(np.abs(fraction) * 2**bits, 1)
    spacing = np.ldexp(np.sign(fraction), exponent - bits)
    return below * spacing, (below + 1) * spacing, place


def knot_bits(node: Node) -> int:
    return 6 if node.kind == Kind.TANH else 5


def evaluate(node: Node, x: Array, precision: Precision = SINGLE) -> Array:
    """The node's function of the float32 values `x`."""
    return single(_FUNCTIONS[node.kind](single(x), precision, **node.params))


def _sigmoid(x: Array, p: Precision) -> Array:
    return np.asarray(1 / p.rest(1 + p.first(np.exp(-x))))


def _swish(x: Array, p: Precision, type: str, beta: float) -> Array:
    if type == "VSI_NN_HSWISH":
        return np.asarray(p.rest(x * p.first(x + 3).clip(0, 6)) / 6)
    return np.asarray(x / p.rest(1 + p.first(np.exp(single(-single(beta) * x)))))


def _tanh(x: Array, p: Precision, scale_a: float, scale_b: float) -> Array:
    """As the C library has it, from `expm1`."""
    size, r = np.abs(single(single(scale_b) * x)), p.rest
    large, small = r(np.expm1(2 * size)), r(np.expm1(-2 * size))
    result = np.where(size >= 1, r(1 - r(2 / r(large + 2))), r(-small / r(small + 2)))
    return np.asarray(single(scale_a) * np.copysign(result, scale_b * x))


def _gelu(x: Array, _: Precision, approximate: bool) -> Array:
    """Always in float32, whose last bits show where the two terms of the gate cancel."""
    x = x.astype(np.float32)
    if approximate:
        inner = np.float32(math.sqrt(2 / math.pi)) * (x + np.float32(0.044715) * x * x * x)
        odd = np.tanh(double(inner)).astype(np.float32)
    else:
        inner = (x / np.float32(math.sqrt(2))).clip(-4, 4)
        above, below = (
            np.polyval(np.array(c, np.float32), inner * inner) for c in (_ERF_P, _ERF_Q)
        )
        odd = np.asarray(inner * above / below)
    return np.asarray(x / 2 * (1 + odd))


def _sampled(x: Array, slope: float, offset: float, least: float, most: float) -> Array:
    """A clamped line as ovxlib hands it to the driver: as a table, which cuts its corners."""
    knots = np.arange(0x400, 0x7C00, 0x40, dtype=np.uint16).view(np.float16).astype(np.float32)
    knots = np.concatenate([-knots[::-1], np.zeros(1, np.float32), knots])
    values = np.clip(np.float32(slope) * knots + np.float32(offset), least, most)
    return np.asarray(np.interp(x, knots, values))


_FUNCTIONS: dict[str, Callable[..., Array]] = {
    Kind.CLIP: lambda x, _, min, max: _sampled(x, 1, 0, min, max),
    Kind.GELU: _gelu,
    Kind.HARD_SIGMOID: lambda x, _, alpha, beta: _sampled(x, alpha, beta, 0, 1),
    Kind.LEAKY_RELU: lambda x, _, leaky_ratio: np.where(x > 0, x, x * single(leaky_ratio)),
    Kind.RELU: lambda x, _: np.maximum(x, 0),
    Kind.RELU1: lambda x, _: np.clip(x, -1, 1),
    Kind.RELU6: lambda x, _: np.clip(x, 0, 6),
    Kind.SIGMOID: _sigmoid,
    Kind.SWISH: _swish,
    Kind.TANH: _tanh,
}
