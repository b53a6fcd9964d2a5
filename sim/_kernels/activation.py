import numpy as np

from vx._core.types import Array
from vx.sim._registry import kernel


@kernel("RELU", moves_data=True)
def relu(x: Array) -> Array:
    return np.maximum(x, 0)


@kernel("RELU6")
def relu6(x: Array) -> Array:
    return np.clip(x, 0, 6)


@kernel("SOFTMAX")
def softmax(x: Array, *, beta: float, axis: int) -> Array:
    logits = beta * x.astype(np.float64)
    powers = np.exp(logits - logits.max(~axis, keepdims=True))
    return np.asarray(powers / powers.sum(~axis, keepdims=True))
