import numpy as np

from vx._core.spec import TensorSpec
from vx._core.types import Array
from vx.sim._registry import kernel


@kernel("CONCAT", moves_data=True)
def concat(*parts: Array, axis: int, out: TensorSpec) -> Array:
    # The result takes the order in memory of the largest part, which is cheapest to copy.
    largest = max(parts, key=np.size)
    result = np.empty_like(
        largest, np.result_type(*{p.dtype for p in parts}), shape=out.array_shape
    )
    return np.concatenate(parts, ~axis, out=result)
