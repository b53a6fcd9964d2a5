"""Elementwise ops and reductions."""

from vx import ops
from vx._core.operation import Operation
from vx._core.tensor import Tensor
from vx._frontend.importer import static_value
from vx.tflite._converters.table import Call, converts, flip_axes

_UNARY: dict[str, Operation] = {
    "DEQUANTIZE": ops.DataConvert(),
    "QUANTIZE": ops.DataConvert(),
    "RELU": ops.Relu(),
    "RELU6": ops.Relu6(),
}


@converts(*_UNARY)
def unary(call: Call, x: Tensor) -> Tensor:
    return _UNARY[call.name](x, out=call.out)


@converts("ADD")
def add(call: Call, a: Tensor, b: Tensor) -> Tensor:
    return call.activate(ops.Add()(a, b, out=call.out))


@converts("SOFTMAX")
def softmax(call: Call, x: Tensor) -> Tensor:
    return ops.Softmax(call.options["beta"], axis=0)(x, out=call.out)


@converts("MEAN")
def mean(call: Call, x: Tensor, axes: Tensor) -> Tensor:
    axis = flip_axes(static_value(axes, "axis").ravel().tolist(), x)
    return ops.ReduceMean(axis, bool(call.options["keep_dims"]))(x, out=call.out)
