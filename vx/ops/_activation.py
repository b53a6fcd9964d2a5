"""Activation functions."""

import math
from collections.abc import Sequence
from typing import Self

from vx._core.operation import CompositeOp
from vx._core.program import Params
from vx._core.spec import TensorSpec
from vx._core.tensor import Tensor
from vx._core.traits import Range, Trait
from vx._core.types import Perm, Shape
from vx.ops._checks import require, resolve_axis
from vx.ops._pointwise import Activation, Pointwise, Unary, require_numbers


class Relu(Activation):
    """`max(x, 0)`."""

    kind = "RELU"
    keeps_scale = True
    traits = Trait.PASSES_GAINS

    def clamp_bounds(self, *inputs: Tensor) -> Range:
        return 0, math.inf


class Relu1(Activation):
    """`clip(x, -1, 1)`."""

    kind = "RELU1"
    keeps_scale = True


class Relu6(Activation):
    """`clip(x, 0, 6)`. On quantized data the NPU interpolates a table, so it may miss a step."""

    kind = "RELU6"
    keeps_scale = True

    def clamp_bounds(self, *inputs: Tensor) -> Range:
        return 0, 6


class Clip(Activation):
    """`x`, held between `min` and `max`.

    On quantized data the NPU interpolates a table, so near a bound it may miss by a step of `x`.
    """

    kind, member = "CLIP", "clip"
    keeps_scale = True

    min: float
    max: float

    def infer(self, x: TensorSpec) -> Shape:
        require(self.min <= self.max, f"min {self.min} is not at most max {self.max}; swap them")
        return super().infer(x)

    def nn_param(self) -> Params:
        return {"min": self.min, "max": self.max}

    def clamp_bounds(self, *inputs: Tensor) -> Range:
        return self.min, self.max


class LeakyRelu(Activation):
    """`x` where it is positive, and `alpha * x` elsewhere."""

    kind, member = "LEAKY_RELU", "activation"
    traits = Trait.PASSES_GAINS

    alpha: float

    def nn_param(self) -> Params:
        return {"leaky_ratio": self.alpha}


class Prelu(Pointwise):
    """`x` where it is positive, and `alpha * x` elsewhere.

    Inputs: `x` and `alpha`. An `alpha` of rank 1 runs along `axis`. Any other broadcasts to `x`,
    lined up at the innermost axis.
    """

    kind, member = "PRELU", "prelu"
    traits = Trait.SUITS_8_BITS | Trait.PASSES_GAINS

    axis: int

    def infer(self, x: TensorSpec, alpha: TensorSpec) -> Shape:
        require_numbers(x=x, alpha=alpha)
        shape = _aligned_shape(self, x, alpha)
        require(
            len(shape) == x.rank and all(n in (1, m) for n, m in zip(shape, x.shape, strict=True)),
            f"'alpha' does not fit 'x'; give one value for each index of axis {self.axis}, "
            "or a shape that broadcasts",
        )
        return x.shape

    def nn_param(self, x: TensorSpec) -> Params:
        return {"axis": resolve_axis(self.axis, x.rank)}

    def permuted(self, perm: Perm) -> Self | None:
        # Layout inference lines `alpha` up at axis 0.
        return self if self.axis == 0 else None


def slope_shape(op: Prelu, x: TensorSpec, alpha: TensorSpec) -> Shape:
    """The shape in which the driver must get `alpha`: one axis for each of `x`, or one value."""
    return _aligned_shape(op, x, alpha) if alpha.size > 1 else (1,)


def _aligned_shape(op: Prelu, x: TensorSpec, alpha: TensorSpec) -> Shape:
    axis = resolve_axis(op.axis, x.rank)
    shape = (1,) * axis + alpha.shape if alpha.rank == 1 else alpha.shape
    return shape + (1,) * (x.rank - len(shape))


class Linear(Activation):
    """`a * x + b`."""

    kind, member = "LINEAR", "linear"

    a: float
    b: float = 0.0

    def nn_param(self) -> Params:
        return {"a": self.a, "b": self.b}


class Dropout(CompositeOp):
    """`ratio * x`. Nothing is dropped at inference."""

    ratio: float

    def infer(self, x: TensorSpec) -> Shape:
        return Linear(self.ratio).infer(x)

    def permuted(self, perm: Perm) -> Self:
        return self

    def expand(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        Linear(self.ratio)(*inputs, out=outputs[0])


class Sigmoid(Activation):
    """`1 / (1 + exp(-x))`."""

    kind = "SIGMOID"
    flat_beyond, fixed_range = (-8, 8), (0, 1)


class HardSigmoid(Activation):
    """`clip(alpha * x + beta, 0, 1)`."""

    kind, member = "HARD_SIGMOID", "hard_sigmoid"

    alpha: float
    beta: float

    def nn_param(self) -> Params:
        return {"alpha": self.alpha, "beta": self.beta}


class Tanh(Activation):
    """The hyperbolic tangent of `x`."""

    kind, member = "TANH", "tanh"
    flat_beyond, fixed_range = (-4, 4), (-1, 1)

    def nn_param(self) -> Params:
        return {"scale_a": 1.0, "scale_b": 1.0}


class Swish(Activation):
    """`x * sigmoid(x)`, also called SiLU."""

    kind, member = "SWISH", "swish"
    flat_beyond = (-10, math.inf)

    def nn_param(self) -> Params:
        return {"type": "VSI_NN_SWISH", "beta": 1.0}


class HardSwish(Activation):
    """`x * clip(x + 3, 0, 6) / 6`."""

    kind, member = "SWISH", "swish"
    flat_beyond = (-3, math.inf)

    def nn_param(self) -> Params:
        return {"type": "VSI_NN_HSWISH", "beta": 1.0}


class SoftRelu(Unary):
    """`log(1 + exp(x))`, also called softplus."""

    kind = "SOFTRELU"


class SoftSign(Unary):
    """`x / (1 + |x|)`."""

    kind = "SOFTSIGN"


class Mish(Activation):
    """`x * tanh(log(1 + exp(x)))`."""

    kind = "MISH"
    flat_beyond = (-10, math.inf)


class Gelu(Activation):
    """`x * (1 + erf(x / sqrt(2))) / 2`, or with `approximate` the usual form in `tanh`."""

    kind, member = "GELU", "gelu"
    flat_beyond = (-4, math.inf)

    approximate: bool = True

    def nn_param(self) -> Params:
        return {"approximate": self.approximate}


class Elu(Activation):
    """`x` where it is positive, and `alpha * (exp(x) - 1)` elsewhere."""

    kind, member = "ELU", "elu"

    alpha: float = 1.0

    def nn_param(self) -> Params:
        return {"alpha": self.alpha}


class Selu(Unary):
    """`gamma * x` where `x` is positive, and `gamma * alpha * (exp(x) - 1)` elsewhere."""

    kind, member = "SELU", "selu"

    alpha: float = 1.67326
    gamma: float = 1.0507

    def nn_param(self) -> Params:
        return {"alpha": self.alpha, "gamma": self.gamma}


class Celu(Unary):
    """`x` where it is positive, and `alpha * (exp(x / alpha) - 1)` elsewhere."""

    kind, member = "CELU", "celu"

    alpha: float

    def infer(self, x: TensorSpec) -> Shape:
        require(self.alpha != 0, "alpha is 0, and x is divided by it; use Relu")
        return super().infer(x)

    def nn_param(self) -> Params:
        return {"alpha": self.alpha}
