"""Convolutions."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from vx._core.operation import DirectMapOp
from vx._core.program import Params
from vx._core.spec import TensorSpec, is_per_channel
from vx._core.tensor import Tensor
from vx._core.types import Array, DataLayout, Shape
from vx.ops._checks import require, require_rank
from vx.ops._enums import PadType
from vx.ops._layer_types import rewrite_layer
from vx.ops._one_row import OneRowConvolution, row_pad
from vx.ops._slice import StridedSlice
from vx.ops._weighted import block_diagonal, check_weights, rearrange_weights
from vx.ops._window import Window, slide


class Conv2d(DirectMapOp):
    """2-D convolution, or a depthwise one when `multiplier` is 1 or more.

    Inputs: `x` (W, H, C, N); `kernel` (W, H, C, Oc), or (W, H, C * multiplier, 1) when
    depthwise; an optional `bias` (Oc). Lists are (W, H), and `pad` is (left, right, top, bottom).
    `weights` and `ksize` repeat the kernel's Oc and (W, H), and may stay 0.
    A constant bias is rescaled to the input's scale times the kernel's.
    """

    kind, member = "CONV2D", "conv2d"

    padding: PadType = PadType.AUTO
    stride: Sequence[int] = (1, 1)
    dilation: Sequence[int] = (1, 1)
    multiplier: int = 0
    input_layout: DataLayout = DataLayout.WHCN
    kernel_layout: DataLayout = DataLayout.WHIcOc
    pad: Sequence[int] = (0, 0, 0, 0)
    weights: int = 0
    ksize: Sequence[int] = (0, 0)

    def infer(self, x: TensorSpec, kernel: TensorSpec, bias: TensorSpec | None = None) -> Shape:
        require_rank("x", x, 4, "(W, H, C, N)")
        require_rank("kernel", kernel, 4, "(W, H, Ic, Oc)")
        channels = _output_channels(x, kernel, bias, self.multiplier)
        return (*self._window(x, kernel).output, channels, x.shape[3])

    def rewrite(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> bool:
        if self.multiplier and is_per_channel(inputs[1].spec) and len(set(self.stride)) > 1:
            return self._stride_evenly(inputs, outputs[0])
        if self.multiplier and max(self.dilation) > 1:
            widest = outputs[0].graph.context._options.target.depthwise_dilation
            if widest and max(self.dilation) > widest:
                return self._spread_kernel(inputs, outputs[0])
        if rewrite_layer(self, inputs, outputs, channels=outputs[0].shape[2]):
            return True
        return self._leaves_the_core(inputs[1]) and self._widen_kernel(inputs, outputs[0])

    def nn_param(self, x: TensorSpec, kernel: TensorSpec) -> Params:
        return {**self._window(x, kernel).params, "group": 1, "multiplier": self.multiplier}

    def _leaves_the_core(self, kernel: Tensor) -> bool:
        """Whether only its width sends the kernel to a shader, which is slow to compile."""
        return (
            kernel.shape[:2] == (2, 1)
            and max(self.stride[0], self.dilation[0]) == 1
            and kernel.is_const_tensor
            and kernel.datatype.is_integer
            and not is_per_channel(kernel.spec)
            and not kernel.graph.context._options.target.two_by_one_on_core
        )

    def _widen_kernel(self, inputs: Sequence[Tensor], y: Tensor) -> bool:
        x, kernel, *bias = inputs
        left, right, top, bottom = self._window(x.spec, kernel.spec).pad
        column = [(0, 0), (0, 0), (0, 0), (0, 1)]
        wide = rearrange_weights(kernel, lambda steps: np.pad(steps, column), 3, "on this chip")
        padded = replace(self, padding=PadType.AUTO, pad=(left, right + 1, top, bottom))
        padded(x, wide, *bias, out=y)
        return True

    def _spread_kernel(self, inputs: Sequence[Tensor], y: Tensor) -> bool:
        x, kernel, *bias = inputs
        purpose = "for so wide a dilation on this chip"
        full = rearrange_weights(kernel, lambda steps: _dilated(steps, self.dilation), 2, purpose)
        replace(self, dilation=(1, 1))(x, full, *bias, out=y)
        return True

    def _stride_evenly(self, inputs: Sequence[Tensor], y: Tensor) -> bool:
        """With unequal strides, the per-channel depthwise shader reads the wrong pixels."""
        step, pad = math.gcd(*self.stride), self._window(inputs[0].spec, inputs[1].spec).pad
        even = replace(self, padding=PadType.AUTO, pad=pad, stride=(step, step))
        surplus = even(*inputs, out=TensorSpec(y.datatype, quantization=y.quantization))
        strides = (*(stride // step for stride in self.stride), 1, 1)
        StridedSlice((0,) * 4, surplus.shape, strides, 0, 0, 0)(surplus, out=y)
        return True

    def _window(self, x: TensorSpec, kernel: TensorSpec) -> Window:
        return slide(
            x.shape[:2], kernel.shape[:2], self.stride, self.padding, self.pad, self.dilation
        )


class Conv1d(OneRowConvolution):
    """1-D convolution, or a depthwise one when `multiplier` is 1 or more.

    Inputs: `x` (W, C, N); `kernel` (W, C, Oc), or (W, C * multiplier, 1) when depthwise; an
    optional `bias` (Oc). `pad` is (left, right). The rest is as for `Conv2d`.
    """

    padding: PadType = PadType.AUTO
    stride: int = 1
    dilation: int = 1
    multiplier: int = 0
    input_layout: DataLayout = DataLayout.WCN
    kernel_layout: DataLayout = DataLayout.WIcOc
    pad: Sequence[int] = (0, 0)
    weights: int = 0
    ksize: int = 0

    def _in_2d(self) -> Conv2d:
        stride, dilation = (self.stride, 1), (self.dilation, 1)
        return Conv2d(self.padding, stride, dilation, self.multiplier, pad=row_pad(self.pad))


class Conv3d(DirectMapOp):
    """3-D convolution, or a depthwise one when `multiplier` is 1 or more.

    Inputs: `x` (W, H, D, C, N); `kernel` (W, H, D, C, Oc), or (W, H, D, C * multiplier, 1) when
    depthwise; an optional `bias` (Oc). Lists are (W, H, D), and `pad` is (left, right, top,
    bottom, front, back). A dilated or depthwise kernel must be constant, and costs as much as
    the full kernel that it stands for. The rest is as for `Conv2d`.
    """

    kind, member = "CONV3D", "conv3d"

    padding: PadType = PadType.AUTO
    stride: Sequence[int] = (1, 1, 1)
    dilation: Sequence[int] = (1, 1, 1)
    multiplier: int = 0
    input_layout: DataLayout = DataLayout.WHDCN
    kernel_layout: DataLayout = DataLayout.WHDIcOc
    pad: Sequence[int] = (0, 0, 0, 0, 0, 0)
    weights: int = 0
    ksize: Sequence[int] = (0, 0, 0)

    def infer(self, x: TensorSpec, kernel: TensorSpec, bias: TensorSpec | None = None) -> Shape:
        require_rank("x", x, 5, "(W, H, D, C, N)")
        require_rank("kernel", kernel, 5, "(W, H, D, Ic, Oc)")
        channels = _output_channels(x, kernel, bias, self.multiplier)
        return (*self._window(x, kernel).output, channels, x.shape[4])

    def rewrite(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> bool:
        x, kernel, *bias = inputs
        if not self.multiplier and max(self.dilation) <= 1:
            return rewrite_layer(self, inputs, outputs, channels=outputs[0].shape[3])

        def in_full(steps: Array) -> Array:
            if self.multiplier:
                steps = block_diagonal(steps.swapaxes(0, 1), groups=x.shape[3])
            return _dilated(steps, self.dilation)

        # ovxlib has only the plain form.
        full = rearrange_weights(kernel, in_full, 4, "for a dilated or depthwise Conv3d")
        replace(self, dilation=(1, 1, 1), multiplier=0)(x, full, *bias, out=outputs[0])
        return True

    def nn_param(self, x: TensorSpec, kernel: TensorSpec) -> Params:
        return {**self._window(x, kernel).params, "weights": kernel.shape[4]}

    def _window(self, x: TensorSpec, kernel: TensorSpec) -> Window:
        return slide(
            x.shape[:3], kernel.shape[:3], self.stride, self.padding, self.pad, self.dilation
        )


def _output_channels(
    x: TensorSpec, kernel: TensorSpec, bias: TensorSpec | None, multiplier: int
) -> int:
    require(multiplier >= 0, f"multiplier is {multiplier}; give 0 or more")
    depth = x.shape[-2]
    channels = depth * multiplier or kernel.shape[-1]
    expected = (channels, 1) if multiplier else (depth, channels)
    require(
        kernel.shape[-2:] == expected,
        f"the kernel's (Ic, Oc) is {kernel.shape[-2:]}, but {depth} input channels need "
        f"{expected}; check the kernel and its layout",
    )
    check_weights(x, kernel, bias, channels, channel_dim=kernel.rank - (2 if multiplier else 1))
    return channels


def _dilated(kernel: Array, dilation: Sequence[int]) -> Array:
    """Put zeros between the taps of an array (Oc, Ic, ...)."""
    gaps = [1, 1, *(max(gap, 1) for gap in reversed(dilation))]
    spans = [(size - 1) * gap + 1 for size, gap in zip(kernel.shape, gaps, strict=True)]
    spread = np.zeros(spans, kernel.dtype)
    spread[tuple(slice(None, None, gap) for gap in gaps)] = kernel
    return spread
