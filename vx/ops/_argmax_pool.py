"""Max pooling that records where each maximum lay, and the ops that undo it."""

from collections.abc import Sequence
from typing import ClassVar

from vx._core.errors import UnsupportedError
from vx._core.operation import CompositeOp, DirectMapOp, ManyOutputs
from vx._core.program import Params
from vx._core.spec import TensorSpec
from vx._core.tensor import Tensor
from vx._core.types import DataLayout, DataType, Shape
from vx.ops._checks import require
from vx.ops._enums import PadType, PoolType, RoundType
from vx.ops._scatter import ScatterND
from vx.ops._shape import Reshape, reshaped_result
from vx.ops._window import Window, require_filled, slide


class _MaxpoolWithIndices(ManyOutputs, DirectMapOp):
    member = "pool"
    keeps_scale = True
    _index_type: ClassVar[DataType]

    padding: PadType
    ksize: Sequence[int]
    stride: Sequence[int]
    round_type: RoundType = RoundType.FLOOR
    layout: DataLayout = DataLayout.WHCN

    def infer(self, x: TensorSpec) -> list[TensorSpec]:
        _require_image(x)
        window = self._window(x)
        require_filled(window)
        shape = (*window.output, *x.shape[2:])
        values = TensorSpec(x.datatype, shape, quantization=x.quantization)
        return [values, TensorSpec(self._index_type, shape)]

    def check_outputs(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        if not outputs[1].is_placeholder:
            _require_indices(outputs[1].spec, self._index_type)

    def nn_param(self, x: TensorSpec) -> Params:
        window = self._window(x)
        return {
            "type": PoolType.MAX.value,
            "round_type": RoundType.FLOOR.value,
            "ksize": window.ksize,
            "stride": window.stride,
            "pad": window.pad,
        }

    def _window(self, x: TensorSpec) -> Window:
        return slide(
            x.shape[:2], self.ksize, self.stride, self.padding, (0,) * 4, None, self.round_type
        )


class MaxpoolWithArgmax(_MaxpoolWithIndices):
    """The maximum of each 2x2 block of `x` (W, H, C) or (W, H, C, N), and its place in the block.

    Outputs: the values, and uint8 indices from 0 to 3, row by row; the first of equals wins.
    `ksize` and `stride` must be (2, 2). `MaxpoolWithArgmax2` takes any window.
    """

    kind = "POOLWITHARGMAX"
    _index_type = DataType.UINT8

    def infer(self, x: TensorSpec) -> list[TensorSpec]:
        _require_blocks(self.ksize, self.stride, remedy="MaxpoolWithArgmax2")
        return super().infer(x)


class MaxpoolWithArgmax2(_MaxpoolWithIndices):
    """The maximum of each window of `x` (W, H, C) or (W, H, C, N), and its place in `x`.

    Outputs: the values, and int32 indices into the whole of `x`, flattened; the first of equals
    wins. Lists are (W, H).
    """

    kind = "MAXPOOLWITHARGMAX"
    _index_type = DataType.INT32


class MaxUnpool2d(DirectMapOp):
    """Undo `MaxpoolWithArgmax`: put each value in its place in a 2x2 block of zeros.

    Inputs: `x` (W, H, C) or (W, H, C, N); uint8 `indices` of the same shape. The output is twice
    as wide and as high, or one less where it is declared so. `ksize` and `stride` must be (2, 2).
    """

    kind, member = "UPSAMPLE", "upsample"
    keeps_scale = True
    layout_inputs = (0, 1)

    ksize: Sequence[int]
    stride: Sequence[int]
    layout: DataLayout = DataLayout.WHCN

    def infer(self, x: TensorSpec, indices: TensorSpec) -> Shape:
        _require_blocks(self.ksize, self.stride, remedy="MaxpoolWithArgmax2 and ScatterND")
        _require_image(x)
        _require_indices(indices, DataType.UINT8)
        require(indices.shape == x.shape, "the inputs differ in shape; give one index per value")
        return (2 * x.shape[0], 2 * x.shape[1], *x.shape[2:])

    def accepts_shape(self, declared: Shape, inferred: Shape) -> bool:
        plane = (1, 2) if self.layout is DataLayout.CWHN else (0, 1)
        even = tuple(size + size % 2 * (axis in plane) for axis, size in enumerate(declared))
        return even == inferred or super().accepts_shape(declared, inferred)

    def nn_param(self, x: TensorSpec) -> Params:
        return {"scale": (2, 2), "size": (2 * x.shape[0], 2 * x.shape[1])}


class MaxpoolGrad(CompositeOp):
    """The gradient of max pooling: each window's gradient is added where its maximum lay.

    Inputs: `x` (W, H, C, N), which was pooled; `gradient`, shaped like the pooled result.
    The output has the shape of `x` and the type of `gradient`. Lists are (W, H).
    """

    layout_inputs = (0, 1)

    padding: PadType
    ksize: Sequence[int]
    stride: Sequence[int]
    round_type: RoundType = RoundType.FLOOR
    layout: DataLayout = DataLayout.WHCN

    def infer(self, x: TensorSpec, gradient: TensorSpec) -> TensorSpec:
        pooled, _ = self._pool().infer(x)
        require(
            gradient.shape == pooled.shape,
            f"the gradient has shape {gradient.shape}; give the pooled shape, {pooled.shape}",
        )
        return TensorSpec(gradient.datatype, x.shape, quantization=gradient.quantization)

    def expand(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        x, gradient = inputs
        _, indices = self._pool()(x)
        flatten, shape = Reshape((-1,)), (x.spec.size,)
        with reshaped_result(outputs[0], shape) as flat:
            ScatterND(shape)(flatten(indices), flatten(gradient), out=flat)

    def _pool(self) -> MaxpoolWithArgmax2:
        return MaxpoolWithArgmax2(self.padding, self.ksize, self.stride, self.round_type)


def _require_image(x: TensorSpec) -> None:
    require(x.rank in (3, 4), f"input 'x' has rank {x.rank}; give (W, H, C) or (W, H, C, N)")


def _require_indices(indices: TensorSpec, datatype: DataType) -> None:
    require(
        (indices.datatype, indices.scale, indices.zero_point) == (datatype, 1, 0),
        f"the indices are {indices}; make them plain {datatype.value}",
    )


def _require_blocks(ksize: Sequence[int], stride: Sequence[int], remedy: str) -> None:
    if not ksize == stride == (2, 2):
        raise UnsupportedError(
            f"ksize is {ksize} and stride {stride}, but the driver has only (2, 2); use {remedy}"
        )
