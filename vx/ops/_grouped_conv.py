"""Convolutions whose channels fall into groups."""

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


class GroupedConv2d(DirectMapOp):
    """2-D convolution in which each of `group_number` groups of channels is convolved on its own.

    Inputs: `x` (W, H, C, N); `kernel` (W, H, C / group_number, Oc); an optional `bias` (Oc).
    Lists are (W, H), and `pad` is (left, right, top, bottom). Groups of one input channel run as
    one depthwise `Conv2d`.
    """

    kind, member = "GROUPED_CONV2D", "grouped_conv2d"
    traits = Trait.LAYER | Trait.PRODUCT

    padding: PadType = PadType.AUTO
    strides: Sequence[int] = (1, 1)
    dilation: Sequence[int] = (1, 1)
    group_number: int = 1
    input_layout: DataLayout = DataLayout.WHCN
    kernel_layout: DataLayout = DataLayout.WHIcOc
    pad: Sequence[int] = (0, 0, 0, 0)

    def infer(self, x: TensorSpec, kernel: TensorSpec, bias: TensorSpec | None = None) -> Shape:
        require_rank("x", x, 4, "(W, H, C, N)")
        require_rank("kernel", kernel, 4, "(W, H, Ic, Oc)")
        groups, depth, channels = self.group_number, x.shape[2], kernel.shape[3]
        require(
            groups > 0 and depth % groups == channels % groups == 0,
            f"{depth} input and {channels} output channels do not make {groups} equal groups; "
            "give a number of groups that divides both",
        )
        require(
            kernel.shape[2] == depth // groups,
            f"the kernel's Ic is {kernel.shape[2]}, but each group has {depth // groups} input "
            "channels; check the kernel and its layout",
        )
        check_weights(x, kernel, bias, channels, channel_dim=3)
        return (*self.window(x, kernel).output, channels, x.shape[3])

    def nn_param(self, x: TensorSpec, kernel: TensorSpec) -> Params:
        return {**self.window(x, kernel).params, "group": self.group_number}

    def window(self, x: TensorSpec, kernel: TensorSpec) -> Window:
        return slide(
            x.shape[:2], kernel.shape[:2], self.strides, self.padding, self.pad, self.dilation
        )


class GroupedConv1d(OneRowConvolution):
    """1-D convolution in which each of `group` groups of channels is convolved on its own.

    Inputs: `x` (W, C, N); `kernel` (W, C / group, Oc); an optional `bias` (Oc).
    `pad` is (left, right).
    """

    padding: PadType = PadType.AUTO
    pad: Sequence[int] = (0, 0)
    stride: int = 1
    dilation: int = 1
    group: int = 1
    input_layout: DataLayout = DataLayout.WCN
    kernel_layout: DataLayout = DataLayout.WIcOc

    def _in_2d(self) -> GroupedConv2d:
        strides, dilation = (self.stride, 1), (self.dilation, 1)
        return GroupedConv2d(self.padding, strides, dilation, self.group, pad=row_pad(self.pad))
