"""1-D ops, which run as their 2-D forms on an image of one row."""

from collections.abc import Sequence

from vx._core.operation import CompositeOp, Operation
from vx._core.spec import TensorSpec
from vx._core.tensor import Tensor
from vx._core.traits import Trait
from vx._core.types import Shape
from vx.ops._checks import require_rank, require_sizes
from vx.ops._shape import Reshape, reshaped_result
from vx.ops._weighted import reshape_weights, respec_weights


class OneRow(CompositeOp):
    def _in_2d(self) -> Operation:
        raise NotImplementedError

    def _infer_in_2d(self, x: TensorSpec, *others: TensorSpec | None) -> Shape:
        require_rank("x", x, 3, "(W, C, N)")
        shape = self._in_2d().infer(respec_weights(x, *_with_height(x)), *others)
        assert isinstance(shape, tuple)
        return (shape[0], *shape[2:])

    def expand(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        (x, *others), (y,) = inputs, outputs
        if others:
            others[0] = reshape_weights(others[0], *_with_height(others[0].spec))
        with reshaped_result(y, _with_height(y.spec)[0]) as image:
            self._in_2d()(Reshape(_with_height(x.spec)[0])(x), *others, out=image)


class OneRowConvolution(OneRow):
    traits = Trait.LAYER | Trait.PRODUCT

    def infer(self, x: TensorSpec, kernel: TensorSpec, bias: TensorSpec | None = None) -> Shape:
        require_rank("kernel", kernel, 3, "(W, Ic, Oc)")
        return self._infer_in_2d(x, respec_weights(kernel, *_with_height(kernel)), bias)


def row_pad(pad: Sequence[int]) -> Shape:
    require_sizes("pad", pad, 2, least=0)
    return (*pad, 0, 0)


def _with_height(spec: TensorSpec) -> tuple[Shape, int]:
    """The shape with an H of 1 after W, and where that leaves the axis of per-channel scales."""
    axis = (spec.quantization and spec.quantization.channel_dim) or 0
    return (spec.shape[0], 1, *spec.shape[1:]), axis + (axis > 0)
