"""Pooling."""

from collections.abc import Sequence

from vx._core.operation import CompositeOp, DirectMapOp
from vx._core.program import Params
from vx._core.spec import TensorSpec
from vx._core.tensor import Tensor
from vx._core.traits import Trait
from vx._core.types import DataLayout, Shape
from vx.ops._checks import require, require_rank, require_sizes
from vx.ops._enums import PadType, PoolType, RoundType
from vx.ops._one_row import OneRow, row_pad
from vx.ops._shape import Reshape, reshaped_result
from vx.ops._window import Window, require_filled, slide


class Pool2d(DirectMapOp):
    """Reduce each window of `x` (W, H, C, N) to one value.

    Lists are (W, H), and `pad` is (left, right, top, bottom). Give `ksize` and `stride`, or
    `input_size` for a global pool, or `input_size` and `output_size` for an adaptive one, whose
    windows are all of one size. Every window must hold some of the input.
    """

    kind, member = "POOL", "pool"
    keeps_scale = True
    traits = Trait.RESAMPLES

    type: PoolType
    padding: PadType = PadType.AUTO
    ksize: Sequence[int] | None = None
    stride: Sequence[int] = (1, 1)
    round_type: RoundType = RoundType.FLOOR
    layout: DataLayout = DataLayout.WHCN
    pad: Sequence[int] = (0, 0, 0, 0)
    input_size: Sequence[int] | None = None
    output_size: Sequence[int] = (1, 1)

    def infer(self, x: TensorSpec) -> Shape:
        require_rank("x", x, 4, "(W, H, C, N)")
        window = self.window(x)
        require_filled(window)
        return (*window.output, *x.shape[2:])

    def traits_in_use(self) -> Trait:
        is_max = self.type is PoolType.MAX
        return self.traits | Trait.SELECTS | Trait.PASSES_GAINS if is_max else self.traits

    def nn_param(self, x: TensorSpec) -> Params:
        window = self.window(x)
        return {
            "type": self.type.value,
            "round_type": RoundType.FLOOR.value,
            "ksize": window.ksize,
            "stride": window.stride,
            "pad": window.pad,
        }

    def window(self, x: TensorSpec) -> Window:
        ksize, stride = self.ksize, self.stride
        require((ksize is None) != (self.input_size is None), "give either ksize or input_size")
        if ksize is None:
            require(
                self.input_size == x.shape[:2],
                f"input_size is {self.input_size}; give the input's (W, H), {x.shape[:2]}",
            )
            require_sizes("output_size", self.output_size, 2, least=1)
            pairs = list(zip(x.shape, self.output_size, strict=False))
            stride = [size // count for size, count in pairs]
            ksize = [size - (count - 1) * (size // count) for size, count in pairs]
        return slide(x.shape[:2], ksize, stride, self.padding, self.pad, None, self.round_type)


class Pool1d(OneRow):
    """Reduce each window of `x` (W, C, N) to one value.

    `pad` is (left, right). The rest is as for `Pool2d`, with a number in place of each list.
    """

    keeps_scale = True

    type: PoolType
    padding: PadType = PadType.AUTO
    ksize: int | None = None
    stride: int = 1
    round_type: RoundType = RoundType.FLOOR
    layout: DataLayout = DataLayout.WCN
    pad: Sequence[int] = (0, 0)
    input_size: int | None = None
    output_size: int = 1

    def infer(self, x: TensorSpec) -> Shape:
        return self._infer_in_2d(x)

    def _in_2d(self) -> Pool2d:
        return Pool2d(
            self.type,
            self.padding,
            None if self.ksize is None else (self.ksize, 1),
            (self.stride, 1),
            self.round_type,
            pad=row_pad(self.pad),
            input_size=None if self.input_size is None else (self.input_size, 1),
            output_size=(self.output_size, 1),
        )


class MaxPool3d(CompositeOp):
    """The greatest value in each window of `x` (W, H, D, C, N).

    Lists are (W, H, D), and `pad` is (left, right, top, bottom, front, back).
    """

    keeps_scale = True

    round_type: RoundType
    ksize: Sequence[int]
    stride: Sequence[int]
    pad: Sequence[int] = (0, 0, 0, 0, 0, 0)
    pad_type: PadType = PadType.AUTO
    layout: DataLayout = DataLayout.WHDCN

    def infer(self, x: TensorSpec) -> Shape:
        require_rank("x", x, 5, "(W, H, D, C, N)")
        window = self._window(x)
        require_filled(window)
        return (*window.output, *x.shape[3:])

    def expand(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        (x,), (y,) = inputs, outputs
        window = self._window(x.spec)
        ksize, stride, pad = window.ksize, window.stride, window.pad
        across = Pool2d(PoolType.MAX, ksize=ksize[:2], stride=stride[:2], pad=pad[:4])
        deep = Pool2d(
            PoolType.MAX, ksize=(1, ksize[2]), stride=(1, stride[2]), pad=(0, 0, *pad[4:])
        )
        planes = across(Reshape((*x.shape[:2], -1, x.shape[4]))(x))
        columns = Reshape((-1, *x.shape[2:]))(planes)
        with reshaped_result(y, (columns.shape[0], *y.shape[2:])) as result:
            deep(columns, out=result)

    def _window(self, x: TensorSpec) -> Window:
        return slide(
            x.shape[:3], self.ksize, self.stride, self.pad_type, self.pad, None, self.round_type
        )
