import numpy as np

from vx._core.spec import TensorSpec
from vx._core.types import Array
from vx.sim._registry import kernel


@kernel("DATACONVERT", moves_data=True)
def data_convert(x: Array) -> Array:
    return x


@kernel("CAST")
def cast(x: Array, *, out: TensorSpec) -> Array:
    return np.trunc(x) if x.dtype.kind == "f" and out.datatype.is_integer else x
