"""Convolutions, pools, resizing and products of matrices."""

from dataclasses import replace
from typing import Any

import numpy as np

from vx import ops
from vx._core.errors import UnsupportedError
from vx._core.operation import Operation
from vx._core.tensor import Tensor
from vx._core.types import DataLayout
from vx._formats.common.importer import static_value
from vx._formats.tflite.converters.movement import spread
from vx._formats.tflite.converters.table import Call, converts, integers, weights_for
from vx.ops._enums import PadType, PoolType, ResizeType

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
    window: dict[str, Any] = _sliding(call) | {
        "dilation": (call.options["dilation_w_factor"], call.options["dilation_h_factor"]),
        "input_layout": DataLayout.CWHN,
        "kernel_layout": DataLayout.IcWHOc,
    }
    op: Operation
    if call.name == "DEPTHWISE_CONV_2D":
        # TFLite also goes by the shapes, since converters leave depth_multiplier wrong.
        op = ops.Conv2d(**window, multiplier=kernel.shape[0] // x.shape[0])
    elif (groups := x.shape[0] // kernel.shape[0]) > 1:
        op = ops.GroupedConv2d(strides=window.pop("stride"), **window, group_number=groups)
    else:
        op = ops.Conv2d(**window)
    return call.activate(op(x, weights_for(x.spec, kernel), bias, out=call.out))


def _cropping(call: Call, size: int, wanted: int, reach: int, stride: int) -> tuple[int, int]:
    """What a transposed convolution drops at each end. Less than 0 adds zeros."""
    same = call.options["padding"] == "SAME"
    windows = (wanted + stride - (1 if same else reach)) // stride
    front = max((windows - 1) * stride + reach - wanted, 0) // 2
    return front, (size - 1) * stride + reach - front - wanted


@converts("TRANSPOSE_CONV")
def transpose_conv(
    call: Call, shape: Tensor, kernel: Tensor, x: Tensor, bias: Tensor | None = None
) -> Tensor:
    wanted, stride = integers(shape, "output shape")[::-1], _sliding(call)["stride"]
    (left, right), (top, bottom) = (
        _cropping(call, x.shape[axis], wanted[axis], kernel.shape[axis], stride[axis - 1])
        for axis in (1, 2)
    )
    op = ops.DeConv2d(
        oc_count=kernel.shape[3],
        pad_type=PadType.AUTO,
        ksize=kernel.shape[1:3],
        stride=stride,
        output_padding=(max(-right, 0), max(-bottom, 0)),
        pad=(left, max(right, 0), top, max(bottom, 0)),
        input_layout=DataLayout.CWHN,
        kernel_layout=DataLayout.IcWHOc,
    )
    return call.activate(op(x, weights_for(x.spec, kernel), bias, out=call.out))


def _conv_3d(call: Call) -> ops.Conv3d:
    return ops.Conv3d(
        padding=PadType(call.options["padding"]),
        stride=[call.options[f"stride_{axis}"] for axis in "whd"],
        dilation=[call.options[f"dilation_{axis}_factor"] for axis in "whd"],
        input_layout=DataLayout.CWHDN,
        kernel_layout=DataLayout.OcIcWHD,
    )


@converts("CONV_3D")
def conv_3d(call: Call, x: Tensor, kernel: Tensor, bias: Tensor | None = None) -> Tensor:
    return call.activate(_conv_3d(call)(x, weights_for(x.spec, kernel), bias, out=call.out))


@converts("CONV_3D_TRANSPOSE")
def conv_3d_transpose(
    call: Call, shape: Tensor, kernel: Tensor, x: Tensor, bias: Tensor | None = None
) -> Tensor:
    """Only with constant weights."""
    wanted, conv, pad = integers(shape, "output shape")[::-1], _conv_3d(call), []
    for axis, (stride, dilation) in enumerate(zip(conv.stride, conv.dilation, strict=True), 1):
        reach = (kernel.shape[axis + 1] - 1) * dilation + 1
        pad += [reach - 1 - n for n in _cropping(call, x.shape[axis], wanted[axis], reach, stride)]
    # It equals a convolution of the spread input with the mirrored kernel.
    mirrored = np.flip(static_value(kernel, "kernel"), (0, 1, 2)).swapaxes(3, 4)
    op = replace(conv, padding=PadType.AUTO, stride=(1, 1, 1), pad=pad)
    return call.activate(op(spread(x, [1, *conv.stride], 0), mirrored, bias, out=call.out))


@converts(*_POOLS)
def pool_2d(call: Call, x: Tensor) -> Tensor:
    ksize = (call.options["filter_width"], call.options["filter_height"])
    op = ops.Pool2d(_POOLS[call.name], **_sliding(call), ksize=ksize, layout=DataLayout.CWHN)
    return call.activate(op(x, out=call.out))


@converts("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR")
def resize(call: Call, x: Tensor, size: Tensor) -> Tensor:
    height, width = integers(size, "size")
    kind = ResizeType(call.name.removeprefix("RESIZE_"))
    corners, centers = (bool(call.options[key]) for key in ("align_corners", "half_pixel_centers"))
    return ops.Resize(kind, 0, corners, centers, height, width, DataLayout.CWHN)(x, out=call.out)


@converts("FULLY_CONNECTED")
def fully_connected(call: Call, x: Tensor, kernel: Tensor, bias: Tensor | None = None) -> Tensor:
    """Not with shuffled weights."""
    if call.options["weights_format"] != "DEFAULT":
        raise UnsupportedError("its weights are shuffled; convert with the default format")
    if len(call.options.get("quant_spec", ())):
        raise UnsupportedError(
            "it has a quant_spec, which only LiteRT's own kernels read; "
            "export the model in float, and run `vx quantize` on that"
        )
    if not call.options["keep_num_dims"] and x.shape[:-1] != kernel.shape[:1]:
        x = ops.Reshape((*kernel.shape[:1], -1))(x)
    return call.activate(ops.FullyConnected()(x, weights_for(x.spec, kernel), bias, out=call.out))


@converts("BATCH_MATMUL")
def batch_matmul(call: Call, a: Tensor, b: Tensor) -> Tensor:
    op = ops.Matmul(bool(call.options["adj_x"]), bool(call.options["adj_y"]))
    return op(a, weights_for(a.spec, b), out=call.out)
