"""Faults of a change of type."""

import numpy as np

from vx import ops
from vx._core.ir import OpNode
from vx._core.quantization import Quantization
from vx._core.spec import TensorSpec, is_per_channel
from vx._core.tensor import Tensor
from vx._core.types import DataType
from vx._passes.legalize.conversions import Unclipped
from vx._passes.workarounds.example import IMAGE, Example
from vx._passes.workarounds.registry import workaround
from vx.ops._retyping import FLOAT32

_INT32 = TensorSpec(DataType.INT32)
_BIASED = TensorSpec(DataType.UINT8, quantization=Quantization.asymmetric(1.0, 128))


def _quantized_int32(g: Example) -> Tensor:
    x = g.input((64,), "int32", data=np.arange(-32, 32))
    return ops.DataConvert()(
        x, out=TensorSpec("uint8", quantization=Quantization.asymmetric(3, 99))
    )


@workaround("int32-half-step", [ops.DataConvert], _quantized_int32, symptom="bits")
def quantize_from_float32(node: OpNode) -> bool:
    """Cast to float32 first.

    The driver adds half a step as it quantizes plain int32.
    """
    x, y = node.input(0), node.output
    if x.datatype is not DataType.INT32 or x.quantization or not y.quantization:
        return False
    node.op(ops.Cast()(x, out=FLOAT32), out=y)
    return True


def _free_scale_int16(g: Example) -> Tensor:
    out = TensorSpec("int16", quantization=Quantization.asymmetric(0.01, 5))
    return ops.DataConvert()(g.input(IMAGE, "float32"), out=out)


@workaround("int16-quantized-on-cpu", [Unclipped], _free_scale_int16, symptom="binary")
def quantize_by_arithmetic(node: OpNode) -> bool:
    """Divide, round and cast.

    The driver converts float32 to int16 with a free scale on the CPU, so that the graph fits no
    binary.

        x ─ DataConvert ─ y     becomes     x ─ Div ─ Round ─ Add ─ Cast ─ y
    """
    x, y = node.input(0), node.output
    if x.datatype is not DataType.FLOAT32:
        return False
    stored = ops.Round()(ops.Div()(x, np.array([y.spec.scale], np.float32)))
    if y.spec.zero_point:
        stored = ops.Add()(stored, np.array([y.spec.zero_point], np.float32))
    ops.Cast()(stored, out=y)
    return True


@workaround(
    "int16-dequantized-on-cpu",
    [Unclipped],
    lambda g: ops.DataConvert()(
        g.input(IMAGE, "int16", Quantization.asymmetric(0.01, 5)), out=FLOAT32
    ),
    chips=("a733",),
    symptom="binary",
)
def dequantize_by_arithmetic(node: OpNode) -> bool:
    """Cast, subtract and multiply.

    The driver converts int16 with a free scale to float32 on the CPU.
    """
    x, y = node.input(0), node.output
    if y.datatype is not DataType.FLOAT32:
        return False
    centred = ops.Cast()(ops.Cast()(x, out=TensorSpec(DataType.INT16)), out=FLOAT32)
    if x.spec.zero_point:
        centred = ops.Sub()(centred, np.array([x.spec.zero_point], np.float32))
    ops.Multiply()(centred, np.array([x.spec.scale], np.float32), out=y)
    return True


@workaround(
    "cast-asymmetric-int8",
    [ops.Cast],
    lambda g: ops.Cast()(g.input(IMAGE, "int8", Quantization.asymmetric(0.05, 20)), out=_INT32),
)
def cast_as_uint8(node: OpNode) -> bool:
    """Cast from or to uint8, and shift by 128.

    The driver casts asymmetric int8 as if it were uint8, 128 off.
    """
    op, x, y = node.op, node.input(0), node.output
    if unsigned := _as_unsigned(x.spec):
        biased = op(ops.DataConvert()(x, out=unsigned), out=_BIASED)
        op(ops.DataConvert()(biased, out=_INT32), out=y)
    elif unsigned := _as_unsigned(y.spec):
        biased = ops.DataConvert()(op(x, out=_INT32), out=_BIASED)
        ops.DataConvert()(op(biased, out=unsigned), out=y)
    else:
        return False
    return True


def _as_unsigned(spec: TensorSpec) -> TensorSpec | None:
    """The uint8 form in which the driver may keep asymmetric int8."""
    quantization = spec.quantization
    if spec.datatype is not DataType.INT8 or quantization is None:
        return None
    if quantization.fl is not None or is_per_channel(spec):
        return None
    shifted = Quantization.asymmetric(spec.scale, spec.zero_point + 128)
    return TensorSpec(DataType.UINT8, quantization=shifted)


def _narrowed_floats(g: Example) -> Tensor:
    """Compare with a rounded copy, so that the last bit counts."""
    x, half = g.input(IMAGE, "float32"), TensorSpec("float16")
    return ops.Equal()(ops.Cast()(x, out=half), g.input(IMAGE, "float16", data=g.feeds[0]))


@workaround("cast-between-floats", [ops.Cast], _narrowed_floats, symptom="bits")
def convert_floats(node: OpNode) -> bool:
    """Use `DataConvert`, which rounds.

    The driver cuts the last bits off in a `Cast` between floats.
    """
    x, y = node.input(0), node.output
    if not (x.datatype.is_float and y.datatype.is_float):
        return False
    ops.DataConvert()(x, out=y)
    return True


@workaround(
    "cast-float16-rounds-down",
    [ops.Cast],
    lambda g: ops.Cast()(g.input(IMAGE, "float16"), out=TensorSpec("int8")),
)
def cast_from_float32(node: OpNode) -> bool:
    """Convert to float32 first.

    The driver rounds down, and not towards zero, as it casts float16 to int8 or int16.
    """
    x, y = node.input(0), node.output
    if x.datatype is not DataType.FLOAT16 or y.datatype not in (DataType.INT8, DataType.INT16):
        return False
    node.op(ops.DataConvert()(x, out=FLOAT32), out=y)
    return True
