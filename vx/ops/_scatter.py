"""Ops that write a tensor at positions given by another."""

from collections.abc import Sequence
from dataclasses import replace

from vx._core.operation import DirectMapOp
from vx._core.program import Params
from vx._core.spec import TensorSpec
from vx._core.types import Shape
from vx.ops._checks import require, require_sizes
from vx.ops._enums import ReductionType
from vx.ops._indices import split_coordinates


class ScatterND(DirectMapOp):
    """Add the slices of `updates` into zeros of `shape`, at the places that `indices` name.

    The innermost axis of `indices` holds each slice's coordinates on the outermost axes,
    outermost first, as in TensorFlow. At rank 1, `indices` is a list of single coordinates.
    """

    kind, member = "SCATTER_ND", "scatter_nd"
    keeps_scale = True

    shape: Sequence[int]

    def infer(self, indices: TensorSpec, updates: TensorSpec) -> TensorSpec:
        require_sizes("shape", self.shape, len(self.shape), least=1)
        _check_updates(tuple(self.shape), indices, updates)
        return replace(updates, shape=tuple(self.shape))

    def nn_param(self) -> Params:
        return {"shape": self.shape, "dim_num": len(self.shape)}


class ScatterND_ONNX_V16(DirectMapOp):
    """Copy `x`, and put the slices of `updates` at the places that `indices` name.

    `indices` is as for `ScatterND`. `reduction` combines each update with what is there; with
    NONE it replaces that, and no place may be named twice. The driver reduces int32 in float32,
    which is exact up to 2**24.
    """

    kind, member = "SCATTER_ND_UPDATE", "scatter_nd_update"
    keeps_scale = True

    reduction: ReductionType = ReductionType.NONE

    def infer(self, x: TensorSpec, indices: TensorSpec, updates: TensorSpec) -> Shape:
        _check_updates(x.shape, indices, updates)
        return x.shape

    def nn_param(self) -> Params:
        # Older ovxlibs lack the field, and only replace.
        return {} if self.reduction is ReductionType.NONE else {"reduction": self.reduction.value}


def _check_updates(shape: Shape, indices: TensorSpec, updates: TensorSpec) -> None:
    block, positions = split_coordinates(shape, indices)
    require(
        updates.shape == block + positions,
        f"'updates' has shape {updates.shape}; give it {block + positions}, "
        f"a slice of shape {block} for each index",
    )
