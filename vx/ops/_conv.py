"""Convolutions."""

from collections.abc import Sequence

from vx._core.operation import DirectMapOp
from vx._core.program import Params
from vx._core.spec import TensorSpec
from vx._core.traits import Trait
from vx._core.types import DataLayout, Shape
from vx.ops._checks import require, require_rank
from vx.ops._enums import PadType
from vx.ops._one_row import OneRowConvolution, row_pad
from vx.ops._weighted import check_weights
from vx.ops._window import Window, slide


class Conv2d(DirectMapOp):
    """2-D convolution, or a depthwise one when `multiplier` is 1 or more.

    Inputs: `x` (W, H, C, N); `kernel` (W, H, C, Oc), or (W, H, C * multiplier, 1) when
    depthwise; an optional `bias` (Oc). Lists are (W, H), and `pad` is (left, right, top, bottom).
    `weights` and `ksize` repeat the kernel's Oc and (W, H), and may stay 0.
    A constant bias is rescaled to the input's scale times the kernel's.
    """

    kind, member = "CONV2D", "conv2d"
    traits = Trait.LAYER | Trait.PRODUCT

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
        return (*self.window(x, kernel).output, channels, x.shape[3])

    def nn_param(self, x: TensorSpec, kernel: TensorSpec) -> Params:
        return {**self.window(x, kernel).params, "group": 1, "multiplier": self.multiplier}

    def window(self, x: TensorSpec, kernel: TensorSpec) -> Window:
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
    traits = Trait.LAYER | Trait.PRODUCT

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
        return (*self.window(x, kernel).output, channels, x.shape[4])

    def nn_param(self, x: TensorSpec, kernel: TensorSpec) -> Params:
        return {**self.window(x, kernel).params, "weights": kernel.shape[4]}

    def window(self, x: TensorSpec, kernel: TensorSpec) -> Window:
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
