"""Bring a layer's data, weights and bias to types that the driver takes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from vx import ops
from vx._core.errors import UnsupportedError
from vx._core.ir import OpNode
from vx._core.quantization import Quantization
from vx._core.spec import TensorSpec, broadcast_quantization, is_per_channel, same_encoding
from vx._core.tensor import Tensor
from vx._core.traits import Trait
from vx._core.types import DataType
from vx._passes.legalize.registry import legalizes
from vx._passes.legalize.retyping import converted, in_whole_bytes
from vx.ops._retyping import FLOAT32, to_float32
from vx.ops._weighted import bias_spec

_SCALE_TOLERANCE = 1e-5  # relative; converters round the product of two scales differently


@legalizes(Trait.LAYER)
def retype_layer(node: OpNode) -> bool:
    op, (x, weights, *bias), y = node.op, node.inputs, node.output
    if y.datatype is DataType.BOOL8:
        raise UnsupportedError(f"{y} is bool; give it a number type, and Cast that")
    if is_per_channel(weights.spec) and broadcast_quantization(weights.spec)[1].any():
        # ovxlib takes no zero points per channel.
        if (symmetric := _without_zero_points(weights)) is None:
            return layer_in_float32(node)
        op(x, symmetric, *bias, out=y)
        return True

    x_spec, y_spec = _native(x.spec), _native(y.spec)
    weights_spec = x_spec if x.datatype.is_float else _native(weights.spec)
    if not (same_encoding(x.spec, x_spec) and same_encoding(weights.spec, weights_spec)):
        op(converted(x, x_spec), converted(weights, weights_spec), *bias, out=y)
    elif not same_encoding(y.spec, y_spec):
        ops.DataConvert()(op(*node.inputs, out=y_spec.as_transient_spec()), out=y)
    else:
        return _retype_bias(node)
    return True


def has_16_bit_zero_point(*tensors: Tensor) -> bool:
    return any(tensor.datatype.bits == 16 and tensor.spec.zero_point for tensor in tensors)


def real_bias(inputs: Sequence[Tensor]) -> list[Tensor]:
    """A layer's bias in float32, if it has one."""
    x, weights, *rest = inputs
    if not rest or (bias := rest[0]).is_placeholder:
        return []
    if bias.datatype.is_float or bias.quantization:
        return [to_float32(bias)]
    if not bias.is_const_tensor:
        raise UnsupportedError(f"the bias is plain {bias.datatype.value}; give it its scale")
    steps = bias_spec(x.spec, weights.spec, bias.spec.size)
    return [x.graph.create_constant(steps.dequantize(bias.copy_data_from_tensor().ravel()))]


def layer_in_float32(node: OpNode) -> bool:
    op, inputs, y = node.op, node.inputs, node.output
    operands = [*map(to_float32, inputs[:2]), *real_bias(inputs)]
    if y.datatype is DataType.FLOAT32:
        op(*operands, out=y)
    else:
        ops.DataConvert()(op(*operands, out=FLOAT32), out=y)
    return True


def _native(spec: TensorSpec) -> TensorSpec:
    """The driver's layers take neither 4-bit integers nor unquantized ones."""
    if spec.datatype.is_float or spec.datatype.bits > 16:
        return spec
    spec = in_whole_bytes(spec)
    return replace(spec, quantization=spec.quantization or Quantization.asymmetric(1.0))


def _without_zero_points(weights: Tensor) -> Tensor | None:
    """The same real values as int8 steps about 0, if they fit."""
    if not weights.is_const_tensor or weights.quantization is None:
        return None
    steps = weights.copy_data_from_tensor() - broadcast_quantization(weights.spec)[1]
    if not np.array_equal(steps, steps.astype(np.int8)):
        return None
    axis, scales = weights.quantization.channel_dim, weights.quantization.scales
    centred = Quantization.per_channel(axis or 0, scales)
    spec = replace(weights.spec, datatype=DataType.INT8, quantization=centred)
    return weights.graph.create_tensor(spec, steps.astype(np.int8), name=weights.name)


def _retype_bias(node: OpNode) -> bool:
    """Apply its op again with a bias of the one form that the driver takes, if it has another.

    That is float32 for float data, and otherwise integers in steps of `x scale * weight scale`:
    int32 where they fit.
    """
    (x, weights, *rest), y = node.inputs, node.output
    channels = y.shape[0 if isinstance(node.op, ops.FullyConnected) else -2]
    bias = rest[0] if rest and not rest[0].is_placeholder else None
    wanted = bias_spec(x.spec, weights.spec, channels)
    # With per-channel weights the driver misreads an int64 bias.
    takes_int64 = x.datatype.bits == 16 and not is_per_channel(weights.spec)
    wide = replace(wanted, datatype=DataType.INT64) if wanted.datatype.is_integer else wanted
    if bias is None:
        data = np.zeros(channels, wanted.dtype)
    elif not bias.is_const_tensor:
        fits = bias.datatype is wanted.datatype or (takes_int64 and bias.datatype is wide.datatype)
        if fits and _same_steps(bias.spec, wanted):
            return False
        raise UnsupportedError(
            f"the bias is {bias.spec}, but with input scale {x.spec.scale:.6g} and weight scale "
            f"{weights.spec.scale:.6g} the driver needs {wanted}; declare it so, "
            "or make it constant"
        )
    elif bias.spec == wanted:
        return False
    else:
        data = bias.copy_data_from_tensor().ravel()
        if bias.datatype.is_float or not _same_steps(bias.spec, wanted):
            data = wide.quantize(bias.spec.dequantize(bias.copy_data_from_tensor()).ravel())
        if wanted.datatype.is_integer and not np.array_equal(data, data.astype(np.int32)):
            if not takes_int64:
                return layer_in_float32(node)
            if bias.spec == wide:
                return False
            wanted = wide
    node.op(x, weights, x.graph.create_tensor(wanted, data.astype(wanted.dtype)), out=y)
    return True


def _same_steps(bias: TensorSpec, wanted: TensorSpec) -> bool:
    """Integers with no quantization of their own count in the wanted steps."""
    if bias.quantization is None or wanted.quantization is None:
        return bias.quantization is None
    return not any(bias.quantization.zero_points) and np.allclose(
        bias.quantization.scales, wanted.quantization.scales, rtol=_SCALE_TOLERANCE, atol=0
    )
