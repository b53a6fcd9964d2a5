"""Ops that repeat elements."""

import math
import numbers
from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np

from vx._core.operation import CompositeOp
from vx._core.program import Params
from vx._core.spec import TensorSpec
from vx._core.tensor import Tensor
from vx._core.traits import Trait
from vx._core.types import DataType, Perm, Shape
from vx.ops._checks import (
    permute_list,
    require,
    require_per_axis,
    require_sizes,
    resolve_axis,
    splice,
)
from vx.ops._moving import Move
from vx.ops._shape import Reshape, Transpose


class Tile(Move):
    """Repeat the whole input `multiples[i]` times along each axis `i`, innermost first."""

    kind, member = "TILE", "tile"
    moves_bool = True
    traits = Trait.SELECTS

    multiples: Sequence[int]

    def infer(self, x: TensorSpec) -> Shape:
        require_per_axis("multiples", self.multiples, x)
        require_sizes("multiples", self.multiples, x.rank, least=1)
        return tuple(map(math.prod, zip(x.shape, self.multiples, strict=True)))

    def nn_param(self) -> Params:
        return {"multiples": self.multiples, "multiples_num": len(self.multiples)}

    def permuted(self, perm: Perm) -> Self:
        return replace(self, multiples=permute_list(self.multiples, perm))


class Broadcast(CompositeOp):
    """Repeat the input to fill `shape`. Each of its axes has the size that it meets, or size 1.

    Axis `i` of the input meets axis `dimensions[i]` of `shape`. Without `dimensions` the shapes
    line up at the innermost axis, as in NumPy.
    """

    keeps_scale = True
    traits = Trait.SELECTS

    shape: Sequence[int]
    dimensions: Sequence[int] = ()

    def infer(self, x: TensorSpec) -> Shape:
        require(
            x.rank <= len(self.shape),
            f"shape {self.shape} has fewer axes than 'x'; give it {x.rank} or more",
        )
        if self.dimensions:
            require_per_axis("dimensions", self.dimensions, x)
        places = self._places(x)
        require(len(set(places)) == x.rank, f"dimensions is {self.dimensions}; name no axis twice")
        for axis, (size, place) in enumerate(zip(x.shape, places, strict=True)):
            require(
                size in (1, self.shape[place]),
                f"axis {axis} of 'x' has size {size} but meets size {self.shape[place]} in shape "
                f"{self.shape}; make the sizes equal, or the first 1",
            )
        return tuple(self.shape)

    def expand(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        # ovxlib's own op multiplies by ones, which rounds wide integers.
        (x,) = inputs
        places = self._places(x.spec)
        sizes = dict(zip(places, x.shape, strict=True))
        if places != sorted(places):
            x = Transpose([places.index(place) for place in sorted(places)])(x)
        aligned = [sizes.get(axis, 1) for axis in range(len(self.shape))]
        multiples = [full // size for full, size in zip(self.shape, aligned, strict=True)]
        Tile(multiples)(Reshape(aligned)(x), out=outputs[0])

    def _places(self, x: TensorSpec) -> list[int]:
        return [resolve_axis(axis, len(self.shape)) for axis in self.dimensions or range(x.rank)]


class SignalFrame(Move):
    """Cut `axis` into frames of `window_length` that start `step` apart.

    The axis becomes two: (window_length, frames). With `pad_end`, frames start up to the signal's
    last element, and zeros fill what runs past it.
    """

    kind, member = "SIGNAL_FRAME", "signalframe"

    window_length: int
    step: int
    pad_end: bool = False
    axis: int = 0

    def infer(self, x: TensorSpec) -> Shape:
        axis = resolve_axis(self.axis, x.rank)
        require(
            min(self.window_length, self.step) >= 1,
            f"window_length is {self.window_length} and step is {self.step}; give 1 or more",
        )
        last_start = x.shape[axis] - (1 if self.pad_end else self.window_length)
        require(
            last_start >= 0,
            f"window_length is {self.window_length} but axis {axis} has size {x.shape[axis]}; "
            "shorten the window, or set pad_end",
        )
        return splice(x.shape, axis, self.window_length, last_start // self.step + 1)

    def nn_param(self, x: TensorSpec) -> Params:
        return {
            "window_length": self.window_length,
            "step": self.step,
            "pad_end": int(self.pad_end),
            "axis": self.axis % x.rank,
        }


class FillConstant(CompositeOp):
    """A tensor of type `dtype` in which every element is the real number `value`.

    Its shape, innermost first, is the contents of the first input; if that is omitted, one size
    from each of the further inputs; if there are none, `shape`. The inputs are integer constants.
    With no input, the short form needs `out=` to name a tensor.
    """

    shape: Sequence[int] = ()
    value: int | float = 0
    dtype: DataType = DataType.FLOAT32

    def with_constants(self, inputs: Sequence[Tensor]) -> Self:
        if inputs and not inputs[0].is_placeholder:
            return replace(self, shape=_read_sizes(inputs[0]))
        sizes = [_read_sizes(tensor) for tensor in inputs[1:]]
        require(
            all(len(size) == 1 for size in sizes),
            "an input after the first holds several sizes; give each a single one",
        )
        return replace(self, shape=[size for (size,) in sizes] or self.shape)

    def infer(self, shape_tensor: TensorSpec | None = None, *sizes: TensorSpec) -> TensorSpec:
        require(
            self.shape,
            "it has no shape; give shape=, a constant shape tensor, or a constant for each size",
        )
        require_sizes("shape", self.shape, len(self.shape), least=1)
        require(isinstance(self.value, numbers.Real), f"value is {self.value!r}; give a number")
        return TensorSpec(self.dtype, self.shape)

    def check_outputs(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        (y,) = outputs
        if y.datatype.is_integer and not y.quantization:
            least, most = y.datatype.limits
            require(
                least <= self.value <= most,
                f"value {self.value} does not fit {y.datatype.value}; use a wider type",
            )

    def expand(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        (y,) = outputs
        data = np.full(y.spec.array_shape, self.value)
        is_exact = data.dtype.kind == "i" and not y.quantization
        stored = data.astype(y.spec.dtype) if is_exact else y.spec.quantize(data)
        Reshape(y.shape)(y.graph.create_tensor(y.spec.as_transient_spec(), stored), out=y)


def _read_sizes(tensor: Tensor) -> list[int]:
    require(
        tensor.is_const_tensor and tensor.datatype.is_integer,
        f"{tensor} gives the shape, which must be static; make it a constant of integers",
    )
    return [int(size) for size in tensor.copy_data_from_tensor().flat]
