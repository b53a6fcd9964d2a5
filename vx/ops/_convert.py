"""Changes of element type."""

from vx.ops._pointwise import Unary


class DataConvert(Unary):
    """Store the same real values in the output's type and quantization, saturating."""

    kind = "DATACONVERT"
    keeps_scale = True
