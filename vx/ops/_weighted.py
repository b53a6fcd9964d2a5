"""What ops with weights and a bias have in common."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from vx._core.errors import UnsupportedError
from vx._core.quantization import Quantization
from vx._core.spec import TensorSpec, broadcast_quantization, is_per_channel
from vx._core.tensor import Tensor
from vx._core.types import Array, DataType, Shape, TensorAttribute
from vx.ops._checks import require
from vx.ops._shape import Reshape


def check_weights(
    x: TensorSpec, weights: TensorSpec, bias: TensorSpec | None, channels: int, channel_dim: int
) -> None:
    """`channels` is the number of output channels, and `channel_dim` their axis in `weights`."""
    require(
        x.datatype.is_float == weights.datatype.is_float,
        f"input 'x' is {x.datatype.value} but the weights are {weights.datatype.value}; "
        "make both float or both quantized",
    )
    for name, spec in (("input 'x' is", x), ("the weights are", weights)):
        require(
            spec.datatype.is_float or (spec.datatype.is_integer and spec.datatype.bits <= 16),
            f"{name} {spec.datatype.value}; use floats, or integers of up to 16 bits",
        )
    require(not is_per_channel(x), "input 'x' is quantized per channel; only weights may be")
    if weights.quantization and is_per_channel(weights):
        require(
            weights.quantization.channel_dim == channel_dim,
            "the weights' scales must run along their output channels; correct channel_dim",
        )
    if bias is not None:
        require(
            bias.size == channels,
            f"the bias has {bias.size} values; give one for each of {channels} output channels",
        )
        require(
            bias.datatype.is_float or not x.datatype.is_float,
            f"input 'x' is float but the bias is {bias.datatype.value}; make the bias float32",
        )


def respec_weights(weights: TensorSpec, shape: Shape, channel_dim: int) -> TensorSpec:
    """The spec of the same weights in another shape, with output channels on `channel_dim`."""
    quantization = weights.quantization
    if quantization and is_per_channel(weights):
        quantization = replace(quantization, channel_dim=channel_dim)
    return replace(weights, shape=shape, quantization=quantization)


def rearrange_weights(
    weights: Tensor, change: Callable[[Array], Array], channel_dim: int, purpose: str
) -> Tensor:
    """A new constant. `change` moves the values about, and may put zeros among them."""
    if not weights.is_const_tensor:
        raise UnsupportedError(f"the driver needs constant weights {purpose}; make them constant")
    data = weights.copy_data_from_tensor()
    steps = change(data - broadcast_quantization(weights.spec)[1].astype(np.float64))
    spec = respec_weights(weights.spec, steps.shape[::-1], channel_dim)
    data = (steps + broadcast_quantization(spec)[1]).astype(spec.dtype)
    return weights.graph.create_tensor(spec, data, name=weights.name)


def reshape_weights(weights: Tensor, shape: Shape, channel_dim: int) -> Tensor:
    if not (weights.is_const_tensor or is_per_channel(weights.spec)):
        return Reshape(shape)(weights)
    return rearrange_weights(
        weights, lambda steps: steps.reshape(shape[::-1]), channel_dim, "for per-channel scales"
    )


def bias_spec(x: TensorSpec, weights: TensorSpec, channels: int) -> TensorSpec:
    quantization = None
    if x.quantization and weights.quantization:
        scales = np.float32(x.scale) * np.array(weights.quantization.scales, np.float32)
        if is_per_channel(weights):
            quantization = Quantization.per_channel(0, scales.tolist())
        elif x.quantization.fl is not None and weights.quantization.fl is not None:
            quantization = Quantization.fixed_point(x.quantization.fl + weights.quantization.fl)
        else:
            quantization = Quantization.asymmetric(scales.item())
    datatype = DataType.FLOAT32 if x.datatype.is_float else DataType.INT32
    return TensorSpec(datatype, (channels,), TensorAttribute.CONSTANT, quantization)
