"""Between the engine's elements, and stored or centred arrays. What comes out is a copy."""

import numpy as np

from vx._core.spec import TensorSpec
from vx._core.types import Array, DataType
from vx._npu.predicates import unsigned_zero_point
from vx.sim._engine.views import BYTE, View, element_of
from vx.sim._values import working_dtype

_SIGN = np.uint8(0x80)


def centred_to_elements(centred: Array, spec: TensorSpec) -> Array:
    if spec.datatype.is_float:
        return centred
    return (centred + np.float32(unsigned_zero_point(spec))).astype(element_of(spec))


def put_stored(view: View, stored: Array, spec: TensorSpec) -> None:
    stored = stored.astype(spec.dtype, copy=False)
    if spec.datatype is DataType.INT8:
        np.bitwise_xor(stored.view(np.uint8), _SIGN, out=view.array)
    else:
        view.array[...] = stored


def put_centred(view: View, centred: Array, spec: TensorSpec) -> None:
    view.array[...] = centred_to_elements(centred, spec).reshape(view.shape)


def get_stored(view: View, spec: TensorSpec) -> Array:
    if spec.datatype is DataType.INT8:
        return np.bitwise_xor(view.array, _SIGN, order="C").view(np.int8)
    return view.array.copy()


def get_centred(view: View, spec: TensorSpec) -> Array:
    centred = view.array.astype(working_dtype(spec))
    if view.dtype == BYTE:
        centred -= unsigned_zero_point(spec)
    return centred
