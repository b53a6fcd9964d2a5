"""What the ops that only move data share, and their way round the driver's limits.

The driver's copies go wrong on an axis above 65,535, often on more than four axes, and they
round 32-bit integers to float32. Its gather is exact, so it stands in there.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar

import numpy as np
import numpy.typing as npt

from vx._core.errors import UnsupportedError
from vx._core.limits import MAX_AXIS_SIZE
from vx._core.operation import DirectMapOp
from vx._core.program import Params
from vx._core.quantization import Quantization
from vx._core.spec import TensorSpec, is_per_channel, same_encoding
from vx._core.tensor import Tensor
from vx._core.types import Array, DataType, Shape
from vx.ops._checks import fold_around, splice
from vx.ops._convert import DataConvert


class Move(DirectMapOp):
    """An op whose output is picked from its first input. `steer` sees both in one encoding."""

    keeps_scale = True
    moves_bool: ClassVar[bool] = False
    """Whether the driver's op takes booleans."""

    def steer(self, inputs: Sequence[Tensor], y: Tensor) -> bool:
        """`rewrite`, once types are settled."""
        return False

    def rewrite(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> bool:
        (x, *others), (y,) = inputs, outputs
        refuse_per_channel(y)
        carrier = self._carrier(x.spec)
        if not same_encoding(x.spec, carrier):
            x = converted(x, carrier)
        elif same_encoding(x.spec, y.spec):
            return self.steer(inputs, y)
        # The driver may make the output a view of the input, and would then not convert.
        if same_encoding(x.spec, y.spec):
            self(x, *others, out=y)
        else:
            DataConvert()(self(x, *others), out=y)
        return True

    def _carrier(self, x: TensorSpec) -> TensorSpec:
        if is_per_channel(x):
            return TensorSpec(DataType.FLOAT32)
        return x if x.datatype is DataType.BOOL8 and self.moves_bool else in_whole_bytes(x)


class View(DirectMapOp):
    """The driver's reshape. It copies nothing if one side is a transient made for it."""

    kind, member = "RESHAPE2", "reshape2"
    keeps_scale = True

    shape: Sequence[int]

    def infer(self, x: TensorSpec) -> Shape:
        return tuple(self.shape)

    def nn_param(self) -> Params:
        return {"size": self.shape or (1,), "dim_num": len(self.shape) or 1}

    def rewrite(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> bool:
        # The driver handles a long axis as the product of short ones.
        if (factor := _largest_prime_factor(outputs[0].spec.size)) > MAX_AXIS_SIZE:
            raise UnsupportedError(
                f"a size has the prime factor {factor}, and the driver takes factors up to "
                f"{MAX_AXIS_SIZE:,}; make that axis a little longer, or split it"
            )
        return False


class Adjoin(DirectMapOp):
    """The driver's concat of matrices, row after row. It copies no transient made for it."""

    kind, member = "CONCAT", "concat"
    keeps_scale = True

    def infer(self, *parts: TensorSpec) -> Shape:
        return (parts[0].shape[0], sum(part.shape[1] for part in parts))

    def nn_param(self) -> Params:
        return {"axis": 1}


class Take(Move):
    """The driver's gather, for arguments that are known to be well formed."""

    kind, member = "GATHER", "gather"

    axis: int
    batch_dims: int = 0

    def infer(self, x: TensorSpec, indices: TensorSpec) -> Shape:
        own = indices.shape[: indices.rank - self.batch_dims]
        return splice(x.shape, self.axis % x.rank, *own)

    def nn_param(self, x: TensorSpec) -> Params:
        return {"axis": self.axis % x.rank, "batch_dims": self.batch_dims}

    def steer(self, inputs: Sequence[Tensor], y: Tensor) -> bool:
        x, indices = inputs
        is_long = indices.spec.size > MAX_AXIS_SIZE
        is_plain_copy = indices.spec.size == 1 and indices.is_const_tensor
        if x.datatype.bits < 32 and (is_long or (is_plain_copy and is_oversized(x))):
            # These end in copies, which on long axes are right only for 32-bit elements.
            DataConvert()(self(converted(x, TensorSpec(DataType.FLOAT32)), indices), out=y)
            return True
        if not is_long:
            return False
        # The driver reads only so many indices at a time.
        width, size, outer = fold_around(x.shape, self.axis % x.spec.rank)
        if self.batch_dims or (outer > 1 and not indices.is_const_tensor):
            raise UnsupportedError(
                f"there are {indices.spec.size} indices, and the driver takes up to "
                f"{MAX_AXIS_SIZE:,} on an axis other than the outermost; split them"
            )
        count = indices.spec.size * outer
        rows = View((width, size * outer))(x)
        if indices.is_const_tensor:
            own = indices.copy_data_from_tensor() % size
            places = np.add.outer(size * np.arange(outer), own).ravel()
            parts = [take(rows, 1, chunk) for chunk in in_chunks(places)]
        else:
            listed = View((count,))(indices)
            parts = [Take(1)(rows, take(listed, 0, chunk)) for chunk in in_chunks(np.arange(count))]
        View(y.shape)(Adjoin()(*parts), out=y)
        return True


def take(x: Tensor, axis: int, positions: npt.ArrayLike, out: Tensor | None = None) -> Tensor:
    return Take(axis)(x, np.asarray(positions, np.int32), out=out)


def in_chunks(positions: Array) -> list[Array]:
    """Parts of about one size, each short enough for one gather."""
    return np.array_split(positions, math.ceil(positions.size / MAX_AXIS_SIZE))


def take_on_each_axis(x: Tensor, positions: Sequence[npt.ArrayLike], y: Tensor) -> bool:
    """Write `y` with the elements of `x` at `positions[i]` along each axis `i`."""
    *first, last = [
        axis
        for axis, size in enumerate(x.shape)
        if not np.array_equal(positions[axis], np.arange(size))
    ] or [x.spec.rank - 1]
    for axis in first:
        x = take(x, axis, positions[axis])
    take(x, last, positions[last], y)
    return True


def in_whole_bytes(x: TensorSpec) -> TensorSpec:
    """An 8-bit encoding for booleans and 4-bit integers. Any other is its own."""
    if x.datatype is DataType.BOOL8:
        return TensorSpec(DataType.UINT8, quantization=Quantization.asymmetric(1.0))
    return replace(x, datatype=DataType(x.dtype.name))


def converted(x: Tensor, like: TensorSpec) -> Tensor:
    """`x` in the encoding of `like`. A constant stays a constant."""
    if same_encoding(x.spec, like):
        return x
    spec = TensorSpec(like.datatype, x.shape, quantization=like.quantization)
    if not x.is_const_tensor:
        return DataConvert()(x, out=spec)
    stored = x.copy_data_from_tensor()
    real = x.spec.dequantize(stored) if x.quantization else stored
    return x.graph.create_tensor(spec, spec.quantize(real), name=x.name)


def is_oversized(*tensors: Tensor) -> bool:
    return any(size > MAX_AXIS_SIZE for tensor in tensors for size in tensor.shape)


def is_wide_integer(x: Tensor) -> bool:
    return x.datatype is DataType.INT32


def copies_wrongly(x: Tensor, y: Tensor) -> bool:
    return is_oversized(x, y) or is_wide_integer(y) or y.spec.rank > 4


def refuse_oversized(*tensors: Tensor) -> None:
    for tensor in filter(is_oversized, tensors):
        raise UnsupportedError(
            f"{tensor} has shape {tensor.shape}, and the driver takes sizes up to "
            f"{MAX_AXIS_SIZE:,} for this op; split the tensor"
        )


def refuse_per_channel(y: Tensor) -> None:
    if is_per_channel(y.spec):
        raise UnsupportedError(f"{y} has a scale per channel; give it a single scale")


def _largest_prime_factor(number: int) -> int:
    divisor = 2
    while divisor * divisor <= number:
        if number % divisor:
            divisor += 1
        else:
            number //= divisor
    return number
