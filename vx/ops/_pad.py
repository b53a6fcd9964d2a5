"""Padding."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Self

from vx._core.operation import CompositeOp, Operation
from vx._core.program import Params
from vx._core.spec import TensorSpec
from vx._core.tensor import Tensor
from vx._core.traits import Trait
from vx._core.types import Perm, Shape
from vx.ops._checks import permute_list, require, require_per_axis, require_sizes
from vx.ops._enums import PadMode
from vx.ops._moving import Move
from vx.ops._slice import Slice


class _Borders(Operation):
    keeps_scale = True

    front_size: Sequence[int]
    back_size: Sequence[int]

    def permuted(self, perm: Perm) -> Self:
        front, back = permute_list(self.front_size, perm), permute_list(self.back_size, perm)
        return replace(self, front_size=front, back_size=back)

    def _checked_sizes(self, x: TensorSpec) -> dict[str, Sequence[int]]:
        named = {"front_size": self.front_size, "back_size": self.back_size}
        for name, sizes in named.items():
            require_per_axis(name, sizes, x)
            require_sizes(name, sizes, x.rank, least=0)
        return named


class Padding(_Borders, Move):
    traits = Trait.PADS

    const_val: float = 0
    mode: PadMode = PadMode.CONSTANT

    def infer(self, x: TensorSpec) -> Shape:
        require(
            not (math.isnan(self.const_val) and x.datatype.is_integer),
            f"const_val is NaN, which {x.datatype.value} cannot hold; give a number",
        )
        for name, sizes in self._checked_sizes(x).items():
            if self.mode in (PadMode.REFLECT, PadMode.SYMMETRIC):
                most = tuple(size - (self.mode is PadMode.REFLECT) for size in x.shape)
                require(
                    all(size <= limit for size, limit in zip(sizes, most, strict=True)),
                    f"{name} is {sizes}, but {self.mode.name} mirrors {most} at most; pad twice",
                )
        return tuple(map(sum, zip(self.front_size, x.shape, self.back_size, strict=True)))

    def nn_param(self) -> Params:
        return {
            "front_size": self.front_size,
            "back_size": self.back_size,
            "dim_num": len(self.front_size),
            "const_val": self.const_val,
            "mode": self.mode.value,
        }


class Pad(Padding):
    """Grow each axis at both ends. Sizes are listed innermost axis first.

    `const_val` is a real value, not a stored one, and a whole number; `PadV2` takes any.
    """

    kind, member = "PAD", "pad"

    const_val: int = 0


class PadV2(Padding):
    """`Pad`, with any real number as `const_val`."""

    kind, member = "PAD2", "pad2"


class PadGrad(_Borders, CompositeOp):
    """The gradient of `Pad` in constant mode: crop the padding off the output's gradient.

    The sizes are `Pad`'s, innermost axis first.
    """

    def infer(self, x: TensorSpec) -> Shape:
        self._checked_sizes(x)
        axes = zip(self.front_size, x.shape, self.back_size, strict=True)
        return tuple(size - front - back for front, size, back in axes)

    def expand(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        (x,) = inputs
        Slice(x.spec.rank, self.front_size, self.infer(x.spec))(x, out=outputs[0])
