"""The table of converters, and what each of them receives."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

from vx import ops
from vx._core.errors import UnsupportedError
from vx._core.graph import Graph
from vx._core.operation import Operation
from vx._core.spec import TensorSpec
from vx._core.tensor import Tensor

Converter: TypeAlias = Callable[..., Tensor | Sequence[Tensor]]
"""Takes a `Call` and the op's input tensors, and returns its output or outputs."""
Function = TypeVar("Function", bound=Converter)

CONVERTERS: dict[str, Converter] = {}

_CLAMPS: dict[str, tuple[Operation, float, float]] = {
    "RELU": (ops.Relu(), 0, float("inf")),
    "RELU6": (ops.Relu6(), 0, 6),
}


def converts(*names: str) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        CONVERTERS.update(dict.fromkeys(names, function))
        return function

    return register


@dataclass(frozen=True)
class Call:
    """One TFLite op on its way into `graph`."""

    name: str
    options: Mapping[str, Any]
    outputs: Sequence[TensorSpec]
    """The types that the model gives the outputs, without shapes."""
    graph: Graph
    custom_options: bytes = b""

    @property
    def out(self) -> TensorSpec:
        return self.outputs[0]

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
    rank = x.spec.rank
    if any(not -rank <= axis < rank for axis in axes):
        raise UnsupportedError(f"axes {list(axes)} do not exist at rank {rank}")
    return [rank - 1 - axis % rank for axis in axes]
