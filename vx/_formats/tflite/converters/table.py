"""The table of converters, and what each of them receives."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

from vx import ops
from vx._core.builder import GraphBuilder
from vx._core.errors import GraphError, UnsupportedError
from vx._core.limits import check_computable
from vx._core.operation import Operation
from vx._core.spec import TensorSpec, same_encoding
from vx._core.tensor import Tensor
from vx._core.types import DataType
from vx._formats.common.importer import static_value
from vx._formats.common.table import Converters
from vx.ops._retyping import to_float32

Converter: TypeAlias = Callable[..., Tensor | Sequence[Tensor]]
"""Takes a `Call` and the op's input tensors, and returns its output or outputs."""

CONVERTERS = Converters[Converter]()
converts = CONVERTERS.converts

_CLAMPS: dict[str, tuple[Operation, float, float]] = {
    "RELU": (ops.Relu(), 0, float("inf")),
    "RELU6": (ops.Relu6(), 0, 6),
    "RELU_N1_TO_1": (ops.Relu1(), -1, 1),
}


class EmptyResultError(Exception):
    """An op's one output has no elements. The ops that read it receive None."""


@dataclass(frozen=True)
class Call:
    """One TFLite op on its way into `graph`."""

    name: str
    options: Mapping[str, Any]
    outputs: Sequence[TensorSpec]
    """The types that the model gives the outputs, without shapes."""
    graph: GraphBuilder
    custom_options: bytes = b""
    updates: dict[Tensor, Tensor] = field(default_factory=dict)
    """The new values of inputs that are state."""

    @property
    def out(self) -> TensorSpec:
        return self.outputs[0]

    def update(self, state: Tensor, value: Tensor) -> None:
        self.updates[state] = encoded(value, replace(state.spec.as_transient_spec(), shape=()))

    def constant(self, stored: npt.ArrayLike) -> Tensor:
        """A constant of the first output's type."""
        array = np.asarray(stored, self.out.dtype)
        return self.graph.create_constant(array, self.out.quantization)

    def full(self, shape: Sequence[int], stored: float) -> Tensor:
        """Such a constant, with one value throughout."""
        check_computable(shape)
        return self.constant(np.full(shape, stored, self.out.dtype))

    def activate(self, y: Tensor) -> Tensor:
        """Apply the op's fused activation, unless the output's range clamps as much already."""
        name = self.options["fused_activation_function"]
        if name == "NONE":
            return y
        if name not in _CLAMPS:
            raise UnsupportedError(f"its fused activation {name} is not supported")
        op, least, most = _CLAMPS[name]
        if y.quantization and tuple(y.spec.quantize([least, most])) == y.datatype.limits:
            return y
        return op(y, out=self.out)


def flip_axes(axes: Sequence[int], x: Tensor) -> list[int]:
    """TFLite's axes of `x` as vx's."""
    return [flip_axis(axis, x.spec.rank) for axis in axes]


def flip_axis(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise GraphError(f"axis {axis} does not exist at rank {rank}")
    return rank - 1 - axis % rank


def integers(tensor: Tensor | None, what: str) -> list[int]:
    """A constant's values in TFLite's order. An empty tensor arrives as None."""
    return [] if tensor is None else [int(n) for n in static_value(tensor, what).ravel()]


def real_number(tensor: Tensor, what: str) -> float:
    return float(tensor.spec.dequantize(static_value(tensor, what)).item())


def encoded(x: Tensor, spec: TensorSpec) -> Tensor:
    """`x` in the type and quantization of `spec`."""
    return x if same_encoding(x.spec, spec) else ops.DataConvert()(x, out=spec)


def weights_for(x: TensorSpec, weights: Tensor) -> Tensor:
    """Float data takes float weights, so those of a dynamic-range model are dequantized."""
    if x.datatype is not DataType.FLOAT32:
        return weights
    if weights.datatype is DataType.UINT8 and not weights.spec.zero_point:
        # The first dynamic-range models kept signed weights in unsigned tensors.
        signed = static_value(weights, "weights").view(np.int8)
        weights = weights.graph.create_constant(signed, weights.quantization)
    return to_float32(weights)
