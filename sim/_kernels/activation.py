import math

import numpy as np

from vx._core.types import Array
from vx.sim._kernels.functions import erf
from vx.sim._registry import kernel


@kernel("RELU", moves_data=True)
def relu(x: Array) -> Array:
    return np.maximum(x, 0)


@kernel("RELU1")
def relu1(x: Array) -> Array:
    return np.clip(x, -1, 1)


@kernel("RELU6")
def relu6(x: Array) -> Array:
    return np.clip(x, 0, 6)


@kernel("CLIP")
def clip(x: Array, *, min: float, max: float) -> Array:
    return np.clip(x, min, max)


@kernel("LEAKY_RELU")
def leaky_relu(x: Array, *, leaky_ratio: float) -> Array:
    return np.where(x > 0, x, leaky_ratio * x)


@kernel("PRELU")
def prelu(x: Array, alpha: Array) -> Array:
    return np.where(x > 0, x, alpha * x)


@kernel("LINEAR")
def linear(x: Array, *, a: float, b: float) -> Array:
    return a * x + b


@kernel("SIGMOID")
def sigmoid(x: Array) -> Array:
    small = np.exp(-np.abs(x))
    return np.asarray(np.where(x > 0, 1, small) / (1 + small))


@kernel("HARD_SIGMOID")
def hard_sigmoid(x: Array, *, alpha: float, beta: float) -> Array:
    return np.clip(alpha * x + beta, 0, 1)


@kernel("TANH")
def tanh(x: Array, *, scale_a: float, scale_b: float) -> Array:
    return np.asarray(scale_a * np.tanh(scale_b * x))


@kernel("SWISH")
def swish(x: Array, *, type: str, beta: float) -> Array:
    gate = np.clip(x + 3, 0, 6) / 6 if type == "VSI_NN_HSWISH" else sigmoid(beta * x)
    return np.asarray(x * gate)


@kernel("SOFTRELU")
def soft_relu(x: Array) -> Array:
    return np.asarray(np.logaddexp(x, 0))


@kernel("SOFTSIGN")
def soft_sign(x: Array) -> Array:
    return np.asarray(x / (1 + np.abs(x)))


@kernel("MISH")
def mish(x: Array) -> Array:
    return np.asarray(x * np.tanh(soft_relu(x)))


@kernel("GELU")
def gelu(x: Array, *, approximate: bool) -> Array:
    if approximate:
        gate = np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x))
    else:
        gate = erf(x / math.sqrt(2))
    return np.asarray(x * (1 + gate) / 2)


@kernel("ELU")
def elu(x: Array, *, alpha: float) -> Array:
    return np.where(x > 0, x, alpha * np.expm1(np.minimum(x, 0)))


@kernel("SELU")
def selu(x: Array, *, alpha: float, gamma: float) -> Array:
    return gamma * elu(x, alpha=alpha)


@kernel("CELU")
def celu(x: Array, *, alpha: float) -> Array:
    return np.where(x > 0, x, alpha * np.expm1(np.minimum(x, 0) / alpha))


@kernel("SOFTMAX")
def softmax(x: Array, *, beta: float, axis: int) -> Array:
    powers = np.exp(_shifted_logits(x, beta, axis))
    return np.asarray(powers / powers.sum(~axis, keepdims=True))


@kernel("LOG_SOFTMAX")
def log_softmax(x: Array, *, betaValue: float, axis: int) -> Array:
    logits = _shifted_logits(x, betaValue, axis)
    return np.asarray(logits - np.log(np.exp(logits).sum(~axis, keepdims=True)))


def _shifted_logits(x: Array, beta: float, axis: int) -> Array:
    logits = beta * x.astype(np.float64)
    return np.asarray(logits - logits.max(~axis, keepdims=True))
