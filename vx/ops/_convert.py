"""Changes of element type."""

from typing import Self

from vx._core.operation import DirectMapOp
from vx._core.spec import TensorSpec
from vx._core.types import Perm, Shape


class _Conversion(DirectMapOp):
    keeps_scale = True

    def infer(self, x: TensorSpec) -> Shape:
        return x.shape

    def permuted(self, perm: Perm) -> Self:
        return self


class DataConvert(_Conversion):
    """Store the same real values in the output's type and quantization, saturating."""

    kind = "DATACONVERT"


class Cast(_Conversion):
    """Convert stored values to the output's type, whatever the scales and zero points."""

    kind = "CAST"
