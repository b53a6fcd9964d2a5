"""What ops with weights and a bias have in common."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from vx._core.errors import UnsupportedError
from vx._core.operation import DirectMapOp
from vx._core.quantization import Quantization
from vx._core.spec import TensorSpec, broadcast_quantization, is_per_channel
from vx._core.tensor import Tensor
from vx._core.types import Array, DataType, Shape, TensorAttribute
from vx.ops._checks import require
from vx.ops._shape import Reshape

_SCALE_TOLERANCE = 1e-5  # relative; converters round the product of two scales differently


def check_weights(
    x: TensorSpec, weights: TensorSpec, bias: TensorSpec | None, channels: int, channel_dim: int
) -> None:
    """`channels` is the number of output channels, and `channel_dim` their axis in `weights`."""
    require(
        x.datatype.is_float == weights.datatype.is_float,
        f"input 'x' is {x.datatype.value} but the weights are {weights.datatype.value}; "
        "make both float or both quantized",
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


def block_diagonal(kernel: Array, groups: int) -> Array:
    """Spread an array (Oc, Ic / groups, ...) over (Oc, Ic, ...), with zeros between groups."""
    channels, depth, *window = kernel.shape
    dense = np.zeros((groups, channels // groups, groups, depth, *window), kernel.dtype)
    each = np.arange(groups)
    dense[each, :, each] = kernel.reshape(groups, -1, depth, *window)
    return dense.reshape(channels, groups * depth, *window)


def rewrite_bias(
    op: DirectMapOp, inputs: Sequence[Tensor], outputs: Sequence[Tensor], channels: int
) -> bool:
    """Apply `op` again with a bias of the one form that the driver takes, if it has another.

    That is float32 for float data, and otherwise integers in steps of `x scale * weight scale`.
    """
    x, weights, *rest = inputs
    bias = rest[0] if rest and not rest[0].is_placeholder else None
    wanted = _bias_spec(x.spec, weights.spec, channels)
    if bias is not None and bias.datatype is DataType.INT64:
        wanted = replace(wanted, datatype=bias.datatype) if x.datatype.bits == 16 else wanted
    if bias is None:
        data = np.zeros(channels, wanted.dtype)
    elif bias.datatype is wanted.datatype and _same_steps(bias.spec, wanted):
        if bias.spec == wanted or not bias.is_const_tensor:
            return False
        data = bias.copy_data_from_tensor()
    elif not bias.is_const_tensor:
        raise UnsupportedError(
            f"the bias is {bias.spec}, but with input scale {x.spec.scale:.6g} and weight scale "
            f"{weights.spec.scale:.6g} the driver needs {wanted}; declare it so, "
            "or make it constant"
        )
    else:
        real = bias.spec.dequantize(bias.copy_data_from_tensor()).ravel()
        data = wanted.quantize(real)
    op.apply(x, weights, x.graph.create_tensor(wanted, data.ravel()), out=outputs)
    return True


def _bias_spec(x: TensorSpec, weights: TensorSpec, channels: int) -> TensorSpec:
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


def _same_steps(bias: TensorSpec, wanted: TensorSpec) -> bool:
    """Integers with no quantization of their own count in the wanted steps."""
    if bias.quantization is None or wanted.quantization is None:
        return bias.quantization is None
    return not any(bias.quantization.zero_points) and np.allclose(
        bias.quantization.scales, wanted.quantization.scales, rtol=_SCALE_TOLERANCE, atol=0
    )
