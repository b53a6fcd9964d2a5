"""Transposed convolutions."""

from collections.abc import Sequence

from vx._core.limits import MAX_AXIS_SIZE
from vx._core.operation import DirectMapOp, NativeForm
from vx._core.program import Params
from vx._core.spec import TensorSpec, is_per_channel
from vx._core.traits import Trait
from vx._core.types import DataLayout, Shape
from vx.ops._checks import require, require_rank, require_sizes
from vx.ops._enums import PadType
from vx.ops._one_row import OneRowConvolution, row_pad
from vx.ops._weighted import check_weights
from vx.ops._window import require_addressable


class DeConv2d(DirectMapOp):
    """2-D transposed convolution: each input pixel adds a scaled copy of the kernel to the output.

    Inputs: `x` (W, H, C, N); `kernel` (W, H, C, Oc / group), not flipped; an optional `bias` (Oc).
    As a NumPy array the kernel is ONNX's or PyTorch's with the first two axes swapped.
    Per-channel scales run along Oc, or along C where the kernel is (W, H, C, 1) with C groups.

    Each output size is `(size - 1) * stride + ksize + output_padding`, less `pad`, which is
    (left, right, top, bottom). As in TIM-VX, `pad_type` has no effect. `oc_count` and `ksize`
    repeat Oc and the kernel's (W, H), and may stay 0. The strides' product is at most 65,535.
    """

    kind, member = "DECONVOLUTION", "deconv"
    traits = Trait.LAYER | Trait.PRODUCT

    oc_count: int = 0
    pad_type: PadType = PadType.AUTO
    ksize: Sequence[int] = (0, 0)
    stride: Sequence[int] = (1, 1)
    output_padding: Sequence[int] = (0, 0)
    input_layout: DataLayout = DataLayout.WHCN
    kernel_layout: DataLayout = DataLayout.WHIcOc
    pad: Sequence[int] = (0, 0, 0, 0)
    group: int = 1

    def infer(self, x: TensorSpec, kernel: TensorSpec, bias: TensorSpec | None = None) -> Shape:
        require_rank("x", x, 4, "(W, H, C, N)")
        require_rank("kernel", kernel, 4, "(W, H, Ic, Oc)")
        require_sizes("stride", self.stride, 2, least=1)
        require_sizes("output_padding", self.output_padding, 2, least=0)
        require_sizes("pad", self.pad, 4, least=0)
        require(  # it runs as one convolution for each phase, however few of them the pad leaves
            self.stride[0] * self.stride[1] <= MAX_AXIS_SIZE,
            f"the product of the strides {tuple(self.stride)} is past the limit of "
            f"{MAX_AXIS_SIZE:,}; use smaller strides",
        )
        depth, channels = x.shape[2], kernel.shape[3] * self.group
        require(
            self.group > 0 and depth % self.group == 0,
            f"{depth} input channels do not make {self.group} equal groups; correct group",
        )
        require(
            kernel.shape[2] == depth,
            f"the kernel's Ic is {kernel.shape[2]}, but 'x' has {depth} channels; "
            "give (W, H, Ic, Oc / group), or check the kernel's layout",
        )
        channel_dim = 2 if is_depthwise(self, kernel) else 3
        require(
            self.group == 1 or channel_dim == 2 or not is_per_channel(kernel),
            "with these groups no axis of the kernel lists the output channels; use one scale",
        )
        check_weights(x, kernel, bias, channels, channel_dim)
        width, height = (
            (x.shape[axis] - 1) * self.stride[axis]
            + kernel.shape[axis]
            + self.output_padding[axis]
            - sum(self.pad[2 * axis : 2 * axis + 2])
            for axis in range(2)
        )
        require_addressable("the width or height", width, height, *x.shape[:2])
        return (width, height, channels, x.shape[3])

    def nn_param(self, x: TensorSpec, kernel: TensorSpec) -> Params:
        return {
            "ksize": kernel.shape[:2],
            "stride": self.stride,
            "pad": self.pad,
            "output_padding": self.output_padding,
            "weights": kernel.shape[3] * self.group,
            "group": self.group,
        }


def is_depthwise(op: DeConv2d, kernel: TensorSpec) -> bool:
    return op.group > 1 and kernel.shape[2:] == (op.group, 1)


class DeConv1d(OneRowConvolution):
    """1-D transposed convolution.

    Inputs: `x` (W, C, N); `kernel` (W, C, Oc / group); an optional `bias` (Oc). `pad` is (left,
    right). The layouts WHCN and WHIcOc mean WCN and WIcOc. The rest is as for `DeConv2d`.
    """

    pad_type: PadType = PadType.AUTO
    stride: int = 1
    output_padding: int = 0
    group: int = 1
    input_layout: DataLayout = DataLayout.WHCN
    kernel_layout: DataLayout = DataLayout.WHIcOc
    pad: Sequence[int] = (0, 0)
    oc_count: int = 0
    ksize: int = 0

    def native_form(self) -> NativeForm | None:
        require(
            self.input_layout.name in ("ANY", "WCN", "WHCN")
            and self.kernel_layout.name in ("ANY", "WIcOc", "WHIcOc"),
            "it takes only the layouts WCN and WIcOc; put a Transpose before it",
        )
        return None

    def _in_2d(self) -> DeConv2d:
        return DeConv2d(
            stride=(self.stride, 1),
            output_padding=(self.output_padding, 0),
            pad=row_pad(self.pad),
            group=self.group,
        )
