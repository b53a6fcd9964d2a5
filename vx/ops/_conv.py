"""Convolutions."""

from collections.abc import Sequence

from vx._core.operation import DirectMapOp
from vx._core.program import Params
from vx._core.spec import TensorSpec
from vx._core.tensor import Tensor
from vx._core.types import DataLayout, Shape
from vx.ops._checks import require, require_rank
from vx.ops._enums import PadType
from vx.ops._weighted import check_weights, rewrite_bias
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
        require(self.multiplier >= 0, f"multiplier is {self.multiplier}; give 0 or more")
        depth = x.shape[2]
        channels = depth * self.multiplier or kernel.shape[3]
        expected = (channels, 1) if self.multiplier else (depth, channels)
        require(
            kernel.shape[2:] == expected,
            f"the kernel's (Ic, Oc) is {kernel.shape[2:]}, but {depth} input channels need "
            f"{expected}; check the kernel and its layout",
        )
        check_weights(x, kernel, bias, channels, channel_dim=2 if self.multiplier else 3)
        return (*self._window(x, kernel).output, channels, x.shape[3])

    def rewrite(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> bool:
        return rewrite_bias(self, inputs, outputs, channels=outputs[0].shape[2])

    def nn_param(self, x: TensorSpec, kernel: TensorSpec) -> Params:
        window = self._window(x, kernel)
        return {
            "ksize": window.ksize,
            "stride": window.stride,
            "dilation": window.dilation,
            "pad": window.pad,
            "group": 1,
            "multiplier": self.multiplier,
        }

    def _window(self, x: TensorSpec, kernel: TensorSpec) -> Window:
        return slide(
            x.shape[:2], kernel.shape[:2], self.stride, self.padding, self.pad, self.dilation
        )
