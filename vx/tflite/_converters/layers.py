"""Convolutions, pools and fully connected layers."""

from typing import Any

from vx import ops
from vx._core.errors import UnsupportedError
from vx._core.tensor import Tensor
from vx._core.types import DataLayout
from vx.ops._enums import PadType, PoolType
from vx.tflite._converters.table import Call, converts

_POOLS = {
    "AVERAGE_POOL_2D": PoolType.AVG_ANDROID,
    "L2_POOL_2D": PoolType.L2,
    "MAX_POOL_2D": PoolType.MAX,
}


def _sliding(call: Call) -> dict[str, Any]:
    stride = (call.options["stride_w"], call.options["stride_h"])
    return {"padding": PadType(call.options["padding"]), "stride": stride}


@converts("CONV_2D", "DEPTHWISE_CONV_2D")
def conv_2d(call: Call, x: Tensor, kernel: Tensor, bias: Tensor | None = None) -> Tensor:
    depthwise = call.name == "DEPTHWISE_CONV_2D" and x.shape and kernel.shape
    op = ops.Conv2d(
        **_sliding(call),
        dilation=(call.options["dilation_w_factor"], call.options["dilation_h_factor"]),
        # TFLite also goes by the shapes, since converters leave depth_multiplier wrong.
        multiplier=kernel.shape[0] // x.shape[0] if depthwise else 0,
        input_layout=DataLayout.CWHN,
        kernel_layout=DataLayout.IcWHOc,
    )
    return call.activate(op(x, kernel, bias, out=call.out))


@converts(*_POOLS)
def pool_2d(call: Call, x: Tensor) -> Tensor:
    ksize = (call.options["filter_width"], call.options["filter_height"])
    op = ops.Pool2d(_POOLS[call.name], **_sliding(call), ksize=ksize, layout=DataLayout.CWHN)
    return call.activate(op(x, out=call.out))


@converts("FULLY_CONNECTED")
def fully_connected(call: Call, x: Tensor, kernel: Tensor, bias: Tensor | None = None) -> Tensor:
    if call.options["weights_format"] != "DEFAULT":
        raise UnsupportedError("its weights are shuffled; convert with the default format")
    if not call.options["keep_num_dims"] and x.shape[:-1] != kernel.shape[:1]:
        x = ops.Reshape((*kernel.shape[:1], -1))(x)
    return call.activate(ops.FullyConnected()(x, kernel, bias, out=call.out))
