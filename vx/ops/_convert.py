"""Changes of element type."""

from typing import Self

from vx._core.operation import DirectMapOp
from vx._core.spec import TensorSpec
from vx._core.traits import Trait
from vx._core.types import Perm, Shape


class Conversion(DirectMapOp):
    keeps_scale = True

    def infer(self, x: TensorSpec) -> Shape:
        return x.shape

    def permuted(self, perm: Perm) -> Self:
        return self


class DataConvert(Conversion):
    """Store the same real values in the output's type and quantization.

    Values saturate, and a tie goes to the even stored value. As bool, all but zero are true.
    A 4-bit tensor must be quantized.
    """

    kind = "DATACONVERT"
    traits = Trait.KEEPS_ORDER


class Cast(Conversion):
    """Convert stored values to the output's type, whatever the scales and zero points.

    Values saturate, and floats become integers by rounding towards zero.
    As bool, all but zero are true.
    """

    kind = "CAST"
    traits = Trait.READS_STORED
