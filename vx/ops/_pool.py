"""Pooling."""

from collections.abc import Sequence

from vx._core.operation import DirectMapOp
from vx._core.program import Params
from vx._core.spec import TensorSpec
from vx._core.types import DataLayout, Shape
from vx.ops._checks import require, require_rank, require_sizes
from vx.ops._enums import PadType, PoolType, RoundType
from vx.ops._window import Window, slide


class Pool2d(DirectMapOp):
    """Reduce each window of `x` (W, H, C, N) to one value.

    Lists are (W, H), and `pad` is (left, right, top, bottom). Give `ksize` and `stride`, or
    `input_size` for a global pool, or `input_size` and `output_size` for an adaptive one, whose
    windows are all of one size. Every window must hold some of the input.
    """

    kind, member = "POOL", "pool"
    keeps_scale = True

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
        window = self._window(x)
        require(
            all(pad < window.ksize[index // 2] for index, pad in enumerate(window.pad)),
            f"with pad {window.pad}, some windows of {window.ksize} hold only padding; pad less",
        )
        return (*window.output, *x.shape[2:])

    def nn_param(self, x: TensorSpec) -> Params:
        window = self._window(x)
        return {
            "type": self.type.value,
            "round_type": RoundType.FLOOR.value,
            "ksize": window.ksize,
            "stride": window.stride,
            "pad": window.pad,
        }

    def _window(self, x: TensorSpec) -> Window:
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
