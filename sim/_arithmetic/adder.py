"""The adder of newer convolution cores, which adds a tensor to a result before that is rounded.

It works in short floats: 10 significant bits, cut and not rounded, from 2^-6 up to 2^9.
Each remembers whether it lost any bits.
"""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from vx._core.program import Node
from vx._core.spec import TensorSpec
from vx._core.targets import Target
from vx._core.types import Array
from vx.sim._arithmetic import conv
from vx.sim._arithmetic.requantize import (
    outgrows_float32,
    range_in_steps,
    round_cut,
    scale_of,
    unsigned_zero_point,
)
from vx.sim._registry import Step, rule
from vx.sim._values import step_limits

GAIN_LIMIT = 2
"""Each term's scale may be up to this many times the sum's."""
_BITS = 10
_LEAST, _GREATEST = 2.0**-6, 511.5


class FirstTerm(NamedTuple):
    """The range to which the convolution's result is clamped, before the sum."""

    spec: TensorSpec
    relu: bool


class _Short(NamedTuple):
    value: Array
    is_cut: Array

    @classmethod
    def of(cls, exact: Array, was_cut: Array | bool = False) -> Self:
        value = _cut(exact, _BITS).clip(-_GREATEST, _GREATEST)
        value[np.abs(value) < _LEAST] = 0
        return cls(value, (value != exact) | was_cut)

    def plus(self, other: Self) -> Self:
        return self.of(self._against(other) + other._against(self), self.is_cut | other.is_cut)

    def _against(self, other: Self) -> Array:
        """The lesser of two that cancel borrows a last place for the bits that it lost."""
        borrows = self.is_cut & (self.value * other.value < 0)
        borrows = borrows & (np.abs(self.value) < np.abs(other.value))
        bits: Array = self.value.view(np.uint64) + borrows * _last_place(_BITS)
        return bits.view(np.float64)


def _last_place(bits: int) -> np.uint64:
    return np.uint64(1 << 53 - bits)


def _cut(exact: Array, bits: int) -> Array:
    """float64 values with only their first `bits` significant bits."""
    return (exact.view(np.uint64) & ~(_last_place(bits) - np.uint64(1))).view(np.float64)


def _adder(node: Node, first: FirstTerm, second: TensorSpec) -> Callable[[Array, Array], Array]:
    """Maps the first term, in steps of the sum, and the second, in its own, to the sum."""
    y = node.output.spec
    least, most = range_in_steps(first.spec, y)
    gain = float(scale_of(second) / scale_of(y)) * node.params["second_sign"]
    zero_point = int(unsigned_zero_point(second))
    fraction, exponent = np.frexp(np.array([-zero_point * gain], np.float32))
    offset = _Short.of(np.ldexp(round_cut(fraction * np.float64(2**_BITS), True), exponent - _BITS))
    floor, ceiling = step_limits(y)

    def add(a: Array, b: Array) -> Array:
        a = np.maximum(a, 0) if first.relu else a
        total = _Short.of(a.clip(least, most), outgrows_float32(a)).plus(offset)
        total = total.plus(_Short.of((b.astype(np.float64) + zero_point) * gain))
        return (
            round_cut(*total).clip(0 if "relu" in node.params else floor, ceiling).astype(b.dtype)
        )

    return add


@rule("CONV2D", engine="NN", when=lambda node, _: "first_term" in node.params)
def convolution_and_add(node: Node, target: Target) -> Step:
    accumulate = conv.plan(node, target)
    multiplier = conv.multipliers(node, target).astype(np.float64)[:, None, None]
    add = _adder(node, node.params["first_term"], node.input(3).spec)
    return lambda x, weights, bias, b: add(np.asarray(accumulate(x, weights, bias)) * multiplier, b)


@rule("ADD", "SUBTRACT", engine="NN", when=lambda node, _: "second_sign" in node.params)
def add_on_the_core(node: Node, target: Target) -> Step:
    """The driver makes up a convolution that only copies the first term."""
    first = node.input(0).spec
    gain = float(scale_of(first) / scale_of(node.output.spec))
    add = _adder(node, FirstTerm(first, relu=False), node.input(1).spec)
    return lambda a, b: add(a.astype(np.float64) * gain, b)
