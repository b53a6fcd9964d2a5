"""The largest input that vx takes. `docs/inputs.md` gives the reasons."""

import math
from collections.abc import Sequence

from vx._core.errors import UnsupportedError

GIB = 2**30
MAX_RANK = 8  # ovxlib's VSI_NN_MAX_DIM_NUM
MAX_DRIVER_RANK = 6
MAX_TENSOR_BYTES = 2 * GIB - 1  # ovxlib counts bytes in 32 bits
MAX_LIVE_BYTES = 4 * GIB
MAX_FILE_BYTES = 2 * GIB
MAX_CONSTANT_BYTES = 2 * GIB
MAX_COMPUTED_ELEMENTS = 2**26
MAX_OPS = 200_000
MAX_STEPS = 10_000  # of a sequence, each of which becomes ops of its own
MAX_AXIS_SIZE = 65_535  # of the images through which shaders address a tensor


def check_computable(shape: Sequence[int]) -> None:
    """Refuse a huge constant, which a few bytes of a file can ask for."""
    if math.prod(max(size, 1) for size in shape) > MAX_COMPUTED_ELEMENTS:
        raise UnsupportedError(
            f"it makes a constant of shape {tuple(shape)}, past the limit of "
            f"{MAX_COMPUTED_ELEMENTS} elements; store that constant in the model"
        )
