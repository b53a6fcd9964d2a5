from vx._core.types import Array
from vx.sim._registry import kernel


@kernel("DATACONVERT", moves_data=True)
def data_convert(x: Array) -> Array:
    return x
