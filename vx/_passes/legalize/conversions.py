"""Legalize changes of type."""

from vx import ops
from vx._core.errors import UnsupportedError
from vx._core.ir import OpNode
from vx._core.program import Params
from vx._core.spec import TensorSpec
from vx._core.tensor import Tensor
from vx._core.types import DataType
from vx._passes.legalize.registry import legalizes
from vx._passes.legalize.retyping import in_whole_bytes
from vx.ops._convert import Conversion
from vx.ops._retyping import FLOAT32

_FLOAT32_MAX = 3.4e38
_NEAR_INT16 = {DataType.FLOAT16, DataType.BOOL8}


class Unclipped(Conversion):
    """Convert between float32 and int16 with a free scale, which DATACONVERT refuses.

    On 8 bits t527 gets it wrong.
    """

    kind, member = "CLIP", "clip"

    def nn_param(self) -> Params:
        return {"min": -_FLOAT32_MAX, "max": _FLOAT32_MAX}


@legalizes(ops.DataConvert, ops.Cast)
def convert_through_bytes(node: OpNode) -> bool:
    """The driver converts 4-bit data only to and from 8 bits, and casts none."""
    op, x, y = node.op, node.input(0), node.output
    pairs = [(packed, other) for packed, other in ((x, y), (y, x)) if packed.datatype.bits == 4]
    is_taken = all(other.datatype is _as_bytes(packed).datatype for packed, other in pairs)
    if not pairs or (is_taken and isinstance(op, ops.DataConvert)):
        return False
    if x.datatype.bits == 4:
        op(ops.DataConvert()(x, out=_as_bytes(x)), out=y)
    else:
        ops.DataConvert()(op(x, out=_as_bytes(y)), out=y)
    return True


@legalizes(ops.DataConvert)
def convert_refused_types(node: OpNode) -> bool:
    x, y = node.input(0), node.output
    types = (x.datatype, y.datatype)
    if DataType.BOOL8 in types and any(datatype.is_float for datatype in types):
        ops.Cast()(x, out=y)
    elif _is_affine_int16(x) == _is_affine_int16(y) or not _NEAR_INT16.isdisjoint(types):
        return False
    elif DataType.FLOAT32 in types:
        Unclipped()(x, out=y)
    else:
        node.op(node.op(x, out=FLOAT32), out=y)
    return True


def _is_affine_int16(tensor: Tensor) -> bool:
    quantization = tensor.quantization
    return tensor.datatype is DataType.INT16 and bool(quantization and quantization.fl is None)


def _as_bytes(packed: Tensor) -> TensorSpec:
    """The 8-bit type in which a 4-bit tensor's stored values mean the same."""
    if packed.quantization is None:
        raise UnsupportedError(
            f"the driver takes {packed.datatype.value} only quantized; "
            f"give {packed} vx.Quantization.asymmetric(1.0, 0)"
        )
    return TensorSpec(in_whole_bytes(packed.spec).datatype, quantization=packed.quantization)
