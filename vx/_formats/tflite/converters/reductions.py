"""Ops that work along an axis."""

from collections.abc import Callable

from vx import ops
from vx._core.operation import Operation
from vx._core.tensor import Tensor
from vx._formats.tflite.converters.table import Call, converts, encoded, flip_axes, integers

_REDUCTIONS: dict[str, Callable[[list[int], bool], Operation]] = {
    "MEAN": ops.ReduceMean,
    "REDUCE_ALL": ops.ReduceAll,
    "REDUCE_ANY": ops.ReduceAny,
    "REDUCE_MAX": ops.ReduceMax,
    "REDUCE_MIN": ops.ReduceMin,
    "REDUCE_PROD": ops.ReduceProd,
    "SUM": ops.ReduceSum,
}


@converts(*_REDUCTIONS)
def reduce(call: Call, x: Tensor, axes: Tensor | None) -> Tensor:
    axis = flip_axes(integers(axes, "axis"), x) if x.shape else []
    if not axis:
        return encoded(x, call.out)
    return _REDUCTIONS[call.name](axis, bool(call.options["keep_dims"]))(x, out=call.out)


@converts("ARG_MAX", "ARG_MIN")
def arg_extreme(call: Call, x: Tensor, axes: Tensor) -> Tensor:
    (axis,) = flip_axes(integers(axes, "axis"), x)
    return (ops.ArgMax if call.name == "ARG_MAX" else ops.ArgMin)(axis)(x, out=call.out)


@converts("CUMSUM")
def cumsum(call: Call, x: Tensor, axes: Tensor) -> Tensor:
    (axis,) = flip_axes(integers(axes, "axis"), x)
    op = ops.CumSum(axis, int(call.options["exclusive"]), int(call.options["reverse"]))
    return op(x, out=call.out)


@converts("TOPK_V2")
def top_k(call: Call, x: Tensor, count: Tensor) -> tuple[Tensor, Tensor]:
    (k,) = integers(count, "k")
    values, indices = ops.Topk(k, 0).apply(x, out=[call.out])
    return values, encoded(indices, call.outputs[1])


@converts("SOFTMAX")
def softmax(call: Call, x: Tensor) -> Tensor:
    return ops.Softmax(call.options["beta"], axis=0)(x, out=call.out)


@converts("LOG_SOFTMAX")
def log_softmax(call: Call, x: Tensor) -> Tensor:
    return ops.LogSoftmax(axis=0)(x, out=call.out)


@converts("L2_NORMALIZATION")
def l2_normalization(call: Call, x: Tensor) -> Tensor:
    return call.activate(ops.L2Normalization(axis=0)(x, out=call.out))


@converts("LOCAL_RESPONSE_NORMALIZATION")
def local_response_normalization(call: Call, x: Tensor) -> Tensor:
    size, options = 2 * call.options["radius"] + 1, call.options
    op = ops.LocalResponseNormalization(size, options["alpha"], options["beta"], options["bias"], 0)
    return op(x, out=call.out)
