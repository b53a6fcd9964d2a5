"""Ops that read a tensor at positions given by another."""

from collections.abc import Sequence
from dataclasses import replace

from vx._core.operation import CompositeOp, DirectMapOp, ManyOutputs
from vx._core.program import Params
from vx._core.spec import TensorSpec
from vx._core.tensor import Tensor
from vx._core.traits import Trait
from vx._core.types import DataType, Shape
from vx.ops._checks import require, require_rank, resolve_axis
from vx.ops._indices import require_indices, split_coordinates
from vx.ops._moving import (
    Move,
    Take,
)


class Gather(Take):
    """Take the slices of `x` along `axis` that `indices` name. Its axes replace that axis.

    The outermost `batch_dims` axes of both inputs are a batch, in which each entry has its own
    indices. A negative index counts from the end. For one outside the axis, the simulator raises
    `GraphError` and the NPU's result is undefined.
    """

    traits = Trait.SELECTS

    def infer(self, x: TensorSpec, indices: TensorSpec) -> Shape:
        require_indices("indices", indices)
        axis = resolve_axis(self.axis, x.rank)
        most = min(indices.rank, x.rank - 1 - axis)
        require(
            0 <= self.batch_dims <= most,
            f"batch_dims is {self.batch_dims}; give 0 to {most}, so that the batch lies "
            f"outside axis {axis}",
        )
        own = indices.rank - self.batch_dims
        require(
            indices.shape[own:] == x.shape[x.rank - self.batch_dims :],
            f"the inputs differ on their outermost {self.batch_dims} axes; give both one batch",
        )
        return super().infer(x, indices)


class GatherElements(Move):
    """For each element of `indices`, take the element of `x` at that position along `axis`.

    Both have one rank, and the output has the shape of `indices`. Indices are as for `Gather`.
    """

    kind, member = "GATHER_ELEMENTS", "gather_elements"
    traits = Trait.SELECTS

    axis: int

    def infer(self, x: TensorSpec, indices: TensorSpec) -> Shape:
        require_indices("indices", indices)
        require_rank("indices", indices, x.rank, "as 'x' has")
        axis = resolve_axis(self.axis, x.rank)
        for other in range(x.rank):
            require(
                other == axis or indices.shape[other] <= x.shape[other],
                f"'indices' is larger than 'x' on axis {other}; it may be only on axis {axis}",
            )
        return indices.shape

    def nn_param(self, x: TensorSpec) -> Params:
        return {"axis": self.axis % x.rank}


class GatherNd(Move):
    """Take the slices of `x` that `indices` name by coordinates on its outermost axes.

    The innermost axis of `indices` holds each slice's coordinates, innermost first: the reverse
    of TensorFlow's and ONNX's order. At rank 1, `indices` is a list of single coordinates.
    """

    kind = "GATHER_ND"
    traits = Trait.SELECTS

    def infer(self, x: TensorSpec, indices: TensorSpec) -> Shape:
        block, positions = split_coordinates(x.shape, indices)
        return block + positions


class EmbeddingLookup(CompositeOp):
    """Take the rows of `table`, along its outermost axis, that the list `lookups` names."""

    keeps_scale = True

    def infer(self, lookups: TensorSpec, table: TensorSpec) -> TensorSpec:
        return _rows(lookups, "table", table)

    def expand(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        lookups, table = inputs
        Gather(axis=-1)(table, lookups, out=outputs[0])


class HashtableLookup(ManyOutputs, DirectMapOp):
    """For each of `lookups`, take the row of `values` whose entry in `keys` equals it.

    Rows lie along the outermost axis, and `keys` ascend. The outputs are the rows, zeros where
    no key matches, and the hits: 1 where one does, else 0.
    """

    kind = "HASHTABLE_LOOKUP"
    keeps_scale = True

    def infer(self, lookups: TensorSpec, keys: TensorSpec, values: TensorSpec) -> list[TensorSpec]:
        rows = _rows(lookups, "values", values)
        require_indices("keys", keys)
        require(
            keys.shape == values.shape[-1:],
            f"'keys' has shape {keys.shape}; give one key for each of the {values.shape[-1]} rows",
        )
        return [rows, TensorSpec(DataType.UINT8, lookups.shape)]


def _rows(lookups: TensorSpec, name: str, table: TensorSpec) -> TensorSpec:
    require_indices("lookups", lookups)
    require_rank("lookups", lookups, 1, "a list")
    require(table.rank, f"input {name!r} is a scalar; give it an axis of rows")
    return replace(table, shape=table.shape[:-1] + lookups.shape)
