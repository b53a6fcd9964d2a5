"""A TFLite subgraph as plain records. Shapes and axes here are TFLite's, outermost first."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from vx._core.types import Array


@dataclass(frozen=True)
class SourceTensor:
    name: str
    type: str
    shape: tuple[int, ...]
    scales: tuple[float, ...] = ()
    zero_points: tuple[int, ...] = ()
    quantized_dimension: int = 0
    data: Array | None = None
    """A constant's bytes."""
    is_variable: bool = False
    """Whether it is state that the op which reads it also updates, as an LSTM does."""
    open_axes: tuple[int, ...] = ()
    """The axes whose size the model leaves to its user."""
    other_quantization: str = ""
    """How it is quantized, if not with scales along one axis."""


@dataclass(frozen=True)
class SourceOp:
    index: int
    name: str
    inputs: tuple[int, ...]
    """Indices of tensors, with -1 for an omitted input."""
    outputs: tuple[int, ...]
    options: Mapping[str, Any] = field(default_factory=dict)
    custom_options: bytes = b""
    """A custom op's parameters, in a format of its own choosing."""
    intermediates: tuple[int, ...] = ()
    """Tensors that only hold the quantization of values inside the op, as in an integer LSTM."""
    subgraphs: tuple["Subgraph", ...] = ()
    """Those that it calls, in the order of its options. Only the file reader gives them."""


@dataclass(frozen=True)
class Subgraph:
    tensors: tuple[SourceTensor, ...]
    ops: tuple[SourceOp, ...]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
