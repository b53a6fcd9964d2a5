"""The values of a model whose ops compute shapes, as ONNX's and Paddle's do.

An `Expr` known at load time is a `Constant`, which unlike a tensor may be empty, int64 or float64.
Any other is a `Tensor`. The builders beside this module take either, and give constants for
constants. They list shapes and axes in NumPy's order, as the source formats do.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

from vx import ops
from vx._backend import SIMULATOR
from vx._context import Context
from vx._core.builder import GraphBuilder
from vx._core.errors import GraphError, UnsupportedError
from vx._core.ir import IR
from vx._core.limits import check_computable
from vx._core.operation import Operation
from vx._core.quantization import Quantization
from vx._core.spec import TensorSpec
from vx._core.tensor import Dequantized, Tensor
from vx._core.types import Array, DataType, TensorAttribute
from vx._formats.common.int64 import narrow
from vx._npu.chips import DEFAULT_TARGET
from vx._passes.simplify.fold_constants import fold

# Shape arithmetic has to be exact in 64 bits, and to work on empty lists.
_IN_NUMPY: dict[Operation, Callable[..., Any]] = {
    ops.Abs(): np.abs,
    ops.Add(): np.add,
    ops.Ceil(): np.ceil,
    ops.Div(): np.divide,
    ops.Equal(): np.equal,
    ops.Floor(): np.floor,
    ops.FloorDiv(): np.floor_divide,
    ops.Greater(): np.greater,
    ops.GreaterOrEqual(): np.greater_equal,
    ops.Less(): np.less,
    ops.LessOrEqual(): np.less_equal,
    ops.LogicalAnd(): np.logical_and,
    ops.LogicalNot(): np.logical_not,
    ops.LogicalOr(): np.logical_or,
    ops.Maximum(): np.maximum,
    ops.Minimum(): np.minimum,
    ops.Mod(fmod=0): np.mod,
    ops.Mod(fmod=1): np.fmod,
    ops.Multiply(): np.multiply,
    ops.Neg(): np.negative,
    ops.NotEqual(): np.not_equal,
    ops.Pow(): np.power,
    ops.Round(): np.rint,
    ops.Select(): np.where,
    ops.Sqrt(): np.sqrt,
    ops.Sub(): np.subtract,
}


@dataclass(frozen=True, eq=False)
class Constant:
    """An array. With a `quantization` it stands for float32 values, which are kept as integers."""

    stored: Array
    quantization: Quantization | None = None
    name: str = ""

    @property
    def spec(self) -> TensorSpec:
        shape, attr = self.stored.shape[::-1], TensorAttribute.CONSTANT
        return TensorSpec(datatype_of(self.stored.dtype), shape, attr, self.quantization)

    @property
    def real(self) -> Array:
        return self.spec.dequantize(self.stored) if self.quantization else self.stored


Expr: TypeAlias = Tensor | Constant
REFUSED = Constant(np.empty(0))
"""Stands for the result of an op that vx cannot convert."""


def constant(data: npt.ArrayLike, dtype: npt.DTypeLike | None = None) -> Constant:
    return Constant(np.asarray(data, dtype))


def like(x: Expr, data: npt.ArrayLike) -> Constant:
    """A constant of the type of `x`."""
    return constant(data, dtype_of(x))


def shape_of(x: Expr) -> tuple[int, ...]:
    return x.stored.shape if isinstance(x, Constant) else x.spec.array_shape


def rank_of(x: Expr) -> int:
    return len(shape_of(x))


def dtype_of(x: Expr) -> np.dtype[Any]:
    if isinstance(x, Tensor):
        return x.spec.dtype
    return np.dtype(np.float32) if x.quantization else x.stored.dtype


def datatype_of(dtype: npt.DTypeLike) -> DataType:
    """The type of a tensor that holds `dtype` on the NPU, where int64 becomes int32."""
    name = np.dtype(dtype).name
    if np.dtype(dtype).isbuiltin != 1 or name not in {datatype.value for datatype in DataType}:
        raise UnsupportedError(f"it needs {name}, which the NPU lacks")
    return DataType.INT32 if name == "int64" else DataType(name)


def static(x: Expr, what: str) -> Array:
    """The contents of a value that has to be known before the model runs."""
    if isinstance(x, Tensor):
        raise UnsupportedError(f"its {what} is computed at run time; vx needs it constant")
    return x.real


def static_ints(x: Expr | Sequence[int], what: str) -> list[int]:
    """A list that one version of an op has as an attribute, and another as an input."""
    if isinstance(x, Sequence):
        return list(x)
    return [int(item) for item in static(x, what).ravel()]


def numpy_axis(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise GraphError(f"axis {axis} does not exist at rank {rank}")
    return axis % rank


def vx_axis(axis: int, x: Expr) -> int:
    """NumPy's `axis` of `x`, counted from the innermost."""
    return rank_of(x) - 1 - numpy_axis(axis, rank_of(x))


def computed_bytes(results: Iterable[Expr], inputs: Iterable[Expr | None]) -> int:
    """The size of the constants among `results` that are no views of `inputs`."""
    known = [x.stored for x in inputs if isinstance(x, Constant)]
    arrays = [y.stored for y in results if isinstance(y, Constant)]
    return sum(y.nbytes for y in arrays if not any(np.may_share_memory(x, y) for x in known))


def as_tensor(graph: GraphBuilder, x: Expr) -> Tensor:
    if isinstance(x, Tensor):
        return x
    if not x.stored.size:
        raise UnsupportedError(f"a tensor of shape {x.stored.shape} is empty; the NPU has none")
    if not x.quantization:
        return graph.create_tensor(x.spec, narrow(x.stored), name=x.name)
    return Dequantized(graph, x.stored, x.spec, x.name or "weights")


def apply(op: Operation, *inputs: Expr | None, dtype: npt.DTypeLike | None = None) -> Expr:
    """The op's only output, which has the type `dtype` if that is given."""
    known = [x.real for x in inputs if isinstance(x, Constant)] if _all_known(inputs) else []
    if known and op in _IN_NUMPY:
        check_computable(np.broadcast_shapes(*(data.shape for data in known)))
        with np.errstate(all="ignore"):
            return constant(_IN_NUMPY[op](*known), dtype)
    return apply_many(op, *inputs, dtype=dtype)[0]


def apply_many(
    op: Operation, *inputs: Expr | None, dtype: npt.DTypeLike | None = None
) -> Sequence[Expr]:
    """Add `op` to its inputs' graph. If they are all constants, it is folded at once."""
    out = [] if dtype is None else [TensorSpec(datatype_of(dtype))]
    if graph := next((x.graph for x in inputs if isinstance(x, Tensor)), None):
        return op.apply(*(as_tensor(graph, x) if x else None for x in inputs), out=out)
    ir = IR(Context(SIMULATOR, DEFAULT_TARGET))  # without quantized tensors, any chip will do
    outputs = op.apply(*(as_tensor(ir, x) if x else None for x in inputs), out=out)
    fold(ir, ir.nodes, outputs)
    return [Constant(ir.data(y)) for y in outputs]


def _all_known(inputs: Sequence[Expr | None]) -> bool:
    return not any(isinstance(x, Tensor) for x in inputs)
