import numpy as np

from vx._core.program import Node
from vx._core.targets import Target
from vx._core.types import Array
from vx.sim._registry import Sizes, Step, kernel, planner
from vx.sim._values import from_real, step_limits


@kernel("MATRIXMUL")
def matmul(a: Array, b: Array, *, transpose: Sizes) -> Array:
    a, b = (x.swapaxes(-1, -2) if swap else x for x, swap in zip((a, b), transpose, strict=True))
    product: Array = a @ b
    return product


@planner("MATRIXMUL")
def plan_quantized(node: Node, target: Target) -> Step | None:
    """Sum products of steps, in a type that holds every partial sum exactly."""
    a, b, transpose = node.input(0).spec, node.input(1).spec, node.params["transpose"]
    if not (a.quantization and b.quantization):
        return None
    peak_a, peak_b = (max(map(abs, step_limits(spec))) for spec in (a, b))
    dtype = np.float32 if a.shape[transpose[0]] * peak_a * peak_b <= 1 << 24 else np.float64

    def step(*held: Array) -> Array:
        sums = matmul(*(x.astype(dtype, copy=False) for x in held), transpose=transpose)
        sums *= a.scale * b.scale
        return from_real(sums, node.output.spec)

    return step
