"""Changes of element type."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from vx._core.errors import UnsupportedError
from vx._core.operation import DirectMapOp
from vx._core.program import Params
from vx._core.quantization import Quantization
from vx._core.spec import TensorSpec, is_per_channel
from vx._core.tensor import Tensor
from vx._core.types import DataType, Perm, Shape

_FLOAT32 = TensorSpec(DataType.FLOAT32)
_FLOAT32_MAX = 3.4e38
_NEAR_INT16 = {DataType.FLOAT16, DataType.BOOL8}
_INT32 = TensorSpec(DataType.INT32)
_BIASED = TensorSpec(DataType.UINT8, quantization=Quantization.asymmetric(1.0, 128))
_BYTE_TYPES = {DataType.INT4: DataType.INT8, DataType.UINT4: DataType.UINT8}


class _Conversion(DirectMapOp):
    keeps_scale = True

    def infer(self, x: TensorSpec) -> Shape:
        return x.shape

    def permuted(self, perm: Perm) -> Self:
        return self

    def _through_bytes(self, x: Tensor, y: Tensor) -> bool:
        """The driver converts 4-bit data only to and from 8-bit data."""
        if x.datatype.bits == 4:
            self(DataConvert()(x, out=_as_bytes(x)), out=y)
        else:
            DataConvert()(self(x, out=_as_bytes(y)), out=y)
        return True


class DataConvert(_Conversion):
    """Store the same real values in the output's type and quantization.

    Values saturate, and a tie goes to the even stored value. As bool, all but zero are true.
    A 4-bit tensor must be quantized.
    """

    kind = "DATACONVERT"

    def rewrite(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> bool:
        (x,), (y,) = inputs, outputs
        for packed, other in ((x, y), (y, x)):
            if packed.datatype.bits == 4 and other.datatype is not _as_bytes(packed).datatype:
                return self._through_bytes(x, y)
        types = (x.datatype, y.datatype)
        if DataType.BOOL8 in types and any(datatype.is_float for datatype in types):
            Cast()(x, out=y)  # the driver's DATACONVERT refuses
            return True
        if x.datatype is DataType.INT32 and not x.quantization and y.quantization:
            self(Cast()(x, out=_FLOAT32), out=y)  # the driver would add half a step
            return True
        if _is_affine_int16(x) != _is_affine_int16(y) and _NEAR_INT16.isdisjoint(types):
            if x.datatype is DataType.FLOAT32:
                _quantize_in_steps(x, y)
            elif y.datatype is DataType.FLOAT32:
                _Unclipped()(x, out=y)
            else:
                self(self(x, out=_FLOAT32), out=y)
            return True
        return False


class _Unclipped(_Conversion):
    """Converts int16 to float32, which DATACONVERT refuses. On 8 bits t527 gets it wrong."""

    kind, member = "CLIP", "clip"

    def nn_param(self) -> Params:
        return {"min": -_FLOAT32_MAX, "max": _FLOAT32_MAX}


class Cast(_Conversion):
    """Convert stored values to the output's type, whatever the scales and zero points.

    Values saturate, and floats become integers by rounding towards zero.
    As bool, all but zero are true.
    """

    kind = "CAST"

    def rewrite(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> bool:
        (x,), (y,) = inputs, outputs
        if 4 in (x.datatype.bits, y.datatype.bits):
            return self._through_bytes(x, y)
        if unsigned := _as_unsigned(x.spec):
            biased = self(DataConvert()(x, out=unsigned), out=_BIASED)
            self(DataConvert()(biased, out=_INT32), out=y)
        elif unsigned := _as_unsigned(y.spec):
            biased = DataConvert()(self(x, out=_INT32), out=_BIASED)
            DataConvert()(self(biased, out=unsigned), out=y)
        elif x.datatype.is_float and y.datatype.is_float:
            DataConvert()(x, out=y)  # CAST would cut the last bits off
        elif x.datatype is DataType.FLOAT16 and y.datatype in (DataType.INT8, DataType.INT16):
            self(DataConvert()(x, out=_FLOAT32), out=y)  # CAST would round down
        else:
            return False
        return True


def _quantize_in_steps(x: Tensor, y: Tensor) -> None:
    """Any one op from float32 to such int16 runs on the CPU, and then the graph fits no binary."""
    from vx.ops import Add, Div, Round  # here, since they import this module

    stored = Round()(Div()(x, np.array([y.spec.scale], np.float32)))
    if y.spec.zero_point:
        stored = Add()(stored, np.array([y.spec.zero_point], np.float32))
    Cast()(stored, out=y)


def _is_affine_int16(tensor: Tensor) -> bool:
    quantization = tensor.quantization
    return tensor.datatype is DataType.INT16 and bool(quantization and quantization.fl is None)


def _as_unsigned(spec: TensorSpec) -> TensorSpec | None:
    """The uint8 form in which the driver may hold asymmetric int8, where CAST would be 128 off."""
    quantization = spec.quantization
    if spec.datatype is not DataType.INT8 or quantization is None:
        return None
    if quantization.fl is not None or is_per_channel(spec):
        return None
    shifted = Quantization.asymmetric(spec.scale, spec.zero_point + 128)
    return TensorSpec(DataType.UINT8, quantization=shifted)


def _as_bytes(packed: Tensor) -> TensorSpec:
    """The 8-bit type in which a 4-bit tensor's stored values mean the same."""
    if packed.quantization is None:
        raise UnsupportedError(
            f"the driver takes {packed.datatype.value} only quantized; "
            f"give {packed} vx.Quantization.asymmetric(1.0, 0)"
        )
    return TensorSpec(_BYTE_TYPES[packed.datatype], quantization=packed.quantization)
