"""Arithmetic on two or more tensors."""

import math

from vx._core.program import Params
from vx._core.spec import TensorSpec
from vx._core.tensor import Tensor
from vx._core.traits import Range, Trait
from vx._core.types import Shape
from vx.ops._checks import broadcast_shape, require
from vx.ops._pointwise import Binary, Pointwise, require_alike, require_numbers


class Add(Binary):
    """`a + b`. Shapes broadcast, lined up at the innermost axis.

    The driver does int32 arithmetic in float32, here and in most other ops. It is exact while
    operands and results are within 2**23 of zero. The simulator is exact throughout.
    """

    kind = "ADD"
    traits = Trait.ARITHMETIC | Trait.SUITS_8_BITS


class Sub(Binary):
    """`a - b`. Shapes broadcast, as for `Add`."""

    kind = "SUBTRACT"
    traits = Trait.ARITHMETIC | Trait.SUITS_8_BITS


class Multiply(Binary):
    """`a * b * scale`. Shapes broadcast, as for `Add`."""

    kind, member = "MULTIPLY", "multiply"
    traits = Trait.ARITHMETIC | Trait.SUITS_8_BITS

    scale: float = 1.0

    def nn_param(self) -> Params:
        return {"scale": self.scale}


class Div(Binary):
    """`a / b * scale`. Shapes broadcast, as for `Add`.

    A quotient of integers goes to the nearest integer. `FloorDiv` rounds it down.
    """

    kind, member = "DIVIDE", "divide"

    scale: float = 1.0

    def nn_param(self) -> Params:
        return {"scale": self.scale}


class FloorDiv(Binary):
    """`floor(a / b)`. Shapes broadcast, as for `Add`."""

    kind = "FLOORDIV"
    traits = Trait.STEPPED


class Mod(Binary):
    """The remainder of `a / b`. Shapes broadcast, as for `Add`.

    It has the sign of `b`, as Python's `%` has, or with `fmod=1` the sign of `a`.
    """

    kind, member = "MOD", "mod"
    traits = Trait.STEPPED

    fmod: int = 0

    def infer(self, a: TensorSpec, b: TensorSpec) -> Shape | TensorSpec:
        require(self.fmod in (0, 1), f"fmod is {self.fmod}; give 0 or 1")
        return super().infer(a, b)

    def nn_param(self) -> Params:
        return {"fmod": self.fmod}


class Pow(Binary):
    """`a ** b`. Shapes broadcast, as for `Add`. A negative `a` needs a whole `b`."""

    kind = "POW"


class _Extreme(Binary):
    traits = Trait.SUITS_8_BITS

    def clamp_bounds(self, *inputs: Tensor) -> Range | None:
        x, limit = inputs
        if not limit.is_const_tensor or limit.spec.size > 1 or limit.spec.rank > x.spec.rank:
            return None
        if math.isnan(value := limit.copy_data_from_tensor().item()):
            return None
        return (-math.inf, value) if isinstance(self, Minimum) else (value, math.inf)


class Maximum(_Extreme):
    """The greater of `a` and `b`. Shapes broadcast, as for `Add`."""

    kind = "MAXIMUM"


class Minimum(_Extreme):
    """The lesser of `a` and `b`. Shapes broadcast, as for `Add`."""

    kind = "MINIMUM"


class AddN(Pointwise):
    """The sum of `num_inputs` tensors. Shapes broadcast, as for `Add`."""

    kind = "ADDN"
    traits = Trait.SUITS_8_BITS

    num_inputs: int

    def infer(self, first: TensorSpec, *others: TensorSpec | None) -> Shape:
        terms = [first, *filter(None, others)]
        require(
            len(terms) == len(others) + 1 == self.num_inputs,
            f"num_inputs is {self.num_inputs} but {len(terms)} tensors are bound; make them agree",
        )
        require_numbers(first=first)
        require_alike(terms)
        return broadcast_shape(*terms)
