"""The ranges of the chip's number formats. Outside them, the driver is wrong in silence."""

from vx._core.spec import TensorSpec
from vx._npu.predicates import real_range

MULTIPLIERS = (2.0**-45, 2.0**19)
"""The least and the greatest requantizing multiplier that every convolution core gets right."""

TABLE_STEP = 2.0**-14
"""The least normal number in a table of the tensor processor."""
TABLE_VALUE = 1e5
"""About the greatest."""

LEAST_GAIN = 2.0**-60
"""The least `sx / sy` that the tensor processor is known to rescale rightly."""

LEAST_MATMUL_SCALE = 1e-8
"""A Matmul in a shader needs all its scales above this."""

SCALE_TOLERANCE = 1e-5
"""The driver takes two scales for the same if they differ by less, however small they are."""

LEAST_REACH = 1e-4
"""Where sums pass through float16, the driver drops a channel whose real sums span less."""

LONGEST_SIDE = 8191
"""Of an image on the convolution core, its padding included, and of its channels."""

SHORTENED_WIDTHS = (8190, 8191)
"""The newer cores lose the end of such a row as they add, copy or rescale."""

ADDER_VALUE = 511.5
"""The greatest magnitude in the core's adder, in steps of the output."""


def fits_a_table(x: TensorSpec, y: TensorSpec, is_bounded: bool = False) -> bool:
    """Whether a table holds an activation's results. Unless bounded, those grow as `x` does."""
    return y.scale >= TABLE_STEP and (is_bounded or real_range(x)[1] <= TABLE_VALUE)
