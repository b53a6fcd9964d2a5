"""A tensor as ovxlib describes and stores it."""

from typing import Any

import numpy as np

from vx._core.limits import MAX_RANK
from vx._core.quantization import QuantType
from vx._core.spec import TensorSpec
from vx._core.types import Array, TensorAttribute

_QUANT_TYPES = {
    QuantType.ASYMMETRIC: "VSI_NN_QNT_TYPE_AFFINE_ASYMMETRIC",
    QuantType.SYMMETRIC_PER_CHANNEL: "VSI_NN_QNT_TYPE_AFFINE_PERCHANNEL_SYMMETRIC",
    QuantType.ASYMMETRIC_PER_CHANNEL: "VSI_NN_QNT_TYPE_AFFINE_PERCHANNEL_ASYMMETRIC",
    QuantType.DYNAMIC_FIXED_POINT: "VSI_NN_QNT_TYPE_DFP",
}


def shape_fields(spec: TensorSpec) -> dict[str, Any]:
    return {"size": spec.shape + (0,) * (MAX_RANK - spec.rank), "dim_num": spec.rank}


def type_fields(spec: TensorSpec) -> dict[str, Any]:
    """The fields of `vsi_nn_tensor_attr_t` other than the shape."""
    fields: dict[str, Any] = {
        "vtl": spec.attr is TensorAttribute.TRANSIENT,
        "is_const": spec.attr is TensorAttribute.CONSTANT,
        "dtype.vx_type": f"VSI_NN_TYPE_{spec.datatype.name}",
    }
    quantization = spec.quantization
    if quantization is None:
        return fields
    fields["dtype.qnt_type"] = _QUANT_TYPES[quantization.type]
    if quantization.fl is not None:
        return fields | {"dtype.fl": quantization.fl}
    if quantization.channel_dim is None:
        return fields | {"dtype.scale": spec.scale, "dtype.zero_point": spec.zero_point}
    return fields | {
        "dtype.channel_dim": quantization.channel_dim,
        "dtype.scales": quantization.scales,
        "dtype.scale_dim": len(quantization.scales),
        "dtype.zero_points": quantization.zero_points,
        "dtype.zero_points_dim": len(quantization.zero_points),
    }


def packed_form(spec: TensorSpec) -> tuple[tuple[int, ...], np.dtype[Any]]:
    """The shape and dtype in which ovxlib hands a tensor back: 4-bit rows go two to a byte.

    On the way in it packs them itself.
    """
    if spec.datatype.bits != 4:
        return spec.array_shape, spec.dtype
    return (spec.size // spec.shape[0], (spec.shape[0] + 1) // 2), np.dtype(np.uint8)


def unpack(packed: Array, spec: TensorSpec) -> Array:
    if spec.dtype == np.bool_:
        return np.asarray(packed.view(np.uint8) != 0)
    # Shifting down from the top half extends the sign of a signed type.
    halves: Array = np.stack([packed << 4, packed], axis=-1).view(spec.dtype) >> 4
    return halves.reshape(len(packed), -1)[:, : spec.shape[0]].reshape(spec.array_shape)
