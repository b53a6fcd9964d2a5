"""Bases of ops that compute each element on its own, in any layout."""

from collections.abc import Sequence
from typing import Self

from vx._core.operation import DirectMapOp
from vx._core.spec import TensorSpec
from vx._core.traits import Trait
from vx._core.types import DataType, Perm, Shape
from vx.ops._checks import broadcast_shape, require


class Pointwise(DirectMapOp):
    def permuted(self, perm: Perm) -> Self | None:
        return self


class Unary(Pointwise):
    def infer(self, x: TensorSpec) -> Shape:
        require_numbers(x=x)
        return x.shape


class Activation(Unary):
    traits = Trait.SUITS_8_BITS


class Binary(Pointwise):
    def infer(self, a: TensorSpec, b: TensorSpec) -> Shape | TensorSpec:
        require_numbers(a=a, b=b)
        require_alike([a, b])
        return broadcast_shape(a, b)


def require_alike(specs: Sequence[TensorSpec]) -> None:
    types = sorted({spec.datatype.value for spec in specs})
    is_alike = len(types) == 1 or all(map(_is_affine_byte, specs))
    require(is_alike, f"the inputs mix {' and '.join(types)}; match them with DataConvert")


def require_numbers(**inputs: TensorSpec) -> None:
    for name, spec in inputs.items():
        require(
            spec.datatype is not DataType.BOOL8, f"input {name!r} is bool; Cast it to a number type"
        )


def require_booleans(**inputs: TensorSpec) -> None:
    for name, spec in inputs.items():
        require(
            spec.datatype is DataType.BOOL8,
            f"input {name!r} is {spec.datatype.value}; Cast it to bool",
        )


def _is_affine_byte(spec: TensorSpec) -> bool:
    """Whether it is int8 or uint8 with a zero point. On the chip both are uint8."""
    quantization = spec.quantization
    return spec.datatype.bits == 8 and quantization is not None and quantization.fl is None
