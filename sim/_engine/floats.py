"""Pointwise ops on float32, in the operations and the order of their reference kernels."""

import math
from collections.abc import Callable

import numpy as np

from vx._core.spec import same_encoding
from vx._npu.jobs import Job
from vx._npu.kinds import Kind
from vx.sim._engine.lowering import Lowering, lowers
from vx.sim._engine.views import FLOAT, View, element_of, need


class _Real:
    """A float32 tensor whose arithmetic adds steps."""

    def __init__(self, lowering: Lowering, view: View) -> None:
        self._lowering, self.view = lowering, view

    def apply(self, function: str, other: "_Real | float", *, swap: bool = False) -> "_Real":
        b = other.view if isinstance(other, _Real) else View.of(np.array([other], FLOAT))
        operands = (b, self.view) if swap else (self.view, b)
        return _Real(self._lowering, self._lowering.compute(function, FLOAT, *operands))

    def __add__(self, other: "_Real | float") -> "_Real":
        return self.apply("ADD", other)

    def __mul__(self, other: "_Real | float") -> "_Real":
        return self if other == 1 else self.apply("MULTIPLY", other)

    def clip(self, low: float, high: float) -> "_Real":
        return self.apply("MAXIMUM", low).apply("MINIMUM", high)

    def root(self) -> "_Real":
        return self.apply("SQUARE_ROOT", self)

    def near(self, function: str) -> "_Real":
        """A function whose last bits are not NumPy's."""
        need(self._lowering.may_round_otherwise)
        return self.apply(function, self)


def _swish(x: _Real, type: str, beta: float) -> _Real:
    is_hard = type == "VSI_NN_HSWISH"
    return x * ((x + 3).clip(0, 6).apply("DIVIDE", 6) if is_hard else (x * beta).near("SIGMOID"))


def _gelu(x: _Real, approximate: bool) -> _Real:
    if approximate:
        return x * ((x * x * 0.044715 + 1) * x * math.sqrt(8 / math.pi)).near("SIGMOID")
    return x * ((x * math.sqrt(0.5)).near("ERF") + 1) * 0.5


_FORMULAS: dict[str, Callable[..., _Real]] = {
    Kind.ADD: lambda a, b: a + b,
    Kind.SUBTRACT: lambda a, b: a.apply("SUBTRACT", b),
    Kind.MULTIPLY: lambda a, b, scale: a * b * scale,
    Kind.DIVIDE: lambda a, b, scale: a.apply("DIVIDE", b) * scale,
    Kind.MINIMUM: lambda a, b: a.apply("MINIMUM", b),
    Kind.MAXIMUM: lambda a, b: a.apply("MAXIMUM", b),
    Kind.PRELU: lambda x, alpha, **_: x.apply("PRELU", alpha),
    Kind.LEAKY_RELU: lambda x, leaky_ratio: x.apply("PRELU", leaky_ratio),
    Kind.RELU: lambda x: x.apply("MAXIMUM", 0),
    Kind.RELU6: lambda x: x.clip(0, 6),
    Kind.CLIP: lambda x, min, max: x.clip(min, max),
    Kind.LINEAR: lambda x, a, b: x * a + b,
    Kind.HARD_SIGMOID: lambda x, alpha, beta: (x * alpha + beta).clip(0, 1),
    Kind.SWISH: _swish,
    Kind.GELU: _gelu,
    Kind.SIGMOID: lambda x: x.near("SIGMOID"),
    Kind.TANH: lambda x, scale_a, scale_b: (x * scale_b).near("TANH") * scale_a,
    "ERF": lambda x: x.near("ERF"),
    "SQUARE": lambda x: x * x,
    "SQRT": _Real.root,
    "RSQRT": lambda x: x.root().apply("DIVIDE", 1, swap=True),
}


def _operands(lowering: Lowering, job: Job) -> list[_Real]:
    values = [x for x in job.op.inputs if x]
    need(all(element_of(x.spec) == FLOAT for x in (*values, job.op.output)))
    return [_Real(lowering, lowering.view(x)) for x in values]


@lowers(*_FORMULAS)
def formula(lowering: Lowering, job: Job) -> View:
    return _FORMULAS[job.op.kind](*_operands(lowering, job), **job.op.params).view


@lowers("POW")
def cube(lowering: Lowering, job: Job) -> View:
    """As Gelu has it. The reference kernel rounds only once."""
    exponent = job.op.input(1).data
    need(lowering.may_round_otherwise and exponent is not None and exponent.ravel().tolist() == [3])
    x, _ = _operands(lowering, job)
    return (x * x * x).view


@lowers(Kind.DATACONVERT)
def convert(lowering: Lowering, job: Job) -> View:
    need(same_encoding(job.op.input(0).spec, job.op.output.spec))
    return lowering.view(job.op.input(0))
