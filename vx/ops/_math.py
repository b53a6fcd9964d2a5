"""Mathematical functions of one tensor."""

from vx._core.traits import Trait
from vx.ops._pointwise import Activation, Unary


class Abs(Activation):
    """`|x|`."""

    kind = "ABS"


class Neg(Activation):
    """`-x`."""

    kind = "NEG"


class Sign(Unary):
    """-1, 0 or 1, by the sign of `x`."""

    kind = "SIGN"
    traits = Trait.STEPPED


class Floor(Unary):
    """The greatest whole number that is not above `x`."""

    kind = "FLOOR"
    traits = Trait.STEPPED


class Ceil(Unary):
    """The least whole number that is not below `x`."""

    kind = "CEIL"
    traits = Trait.STEPPED


class Round(Unary):
    """The nearest whole number. Ties go to even."""

    kind = "ROUND"
    traits = Trait.STEPPED


class Square(Unary):
    """`x * x`."""

    kind = "SQUARE"


class Sqrt(Unary):
    """The square root of `x`."""

    kind = "SQRT"


class Rsqrt(Unary):
    """`1 / sqrt(x)`."""

    kind = "RSQRT"


class Rcp(Unary):
    """`1 / x`."""

    kind = "RCP"


class Exp(Unary):
    """`e ** x`."""

    kind = "EXP"


class Log(Unary):
    """The natural logarithm of `x`."""

    kind = "LOG"


class Erf(Unary):
    """The Gauss error function of `x`."""

    kind = "ERF"


class Sin(Unary):
    """The sine of `x`, an angle in radians."""

    kind = "SIN"


class Cos(Unary):
    """The cosine of `x`, an angle in radians."""

    kind = "COS"


class Tan(Unary):
    """The tangent of `x`, an angle in radians."""

    kind = "TAN"


class ATan(Unary):
    """The inverse tangent of `x`, in radians. The driver's float32 result is within 1e-4."""

    kind = "ATAN"


class ATanh(Unary):
    """The inverse hyperbolic tangent of `x`."""

    kind = "ATANH"


class ACosh(Unary):
    """The inverse hyperbolic cosine of `x`."""

    kind = "ACOSH"
