"""Sort a detector's outputs by their form: tables of rows, and grids at a stride."""

from dataclasses import dataclass

from vx._core.graph import Graph
from vx._core.spec import TensorSpec
from vx._core.tensor import Tensor
from vx._core.traits import Trait
from vx._data.fitting import Size
from vx._data.heads import Columns
from vx._npu.predicates import real_range

_PROTOTYPE_STRIDE = 4
_STRIDES = (4, 8, 16, 32, 64)


@dataclass(frozen=True)
class Rows:
    """An output of shape (1, A, B)."""

    output: int
    spec: TensorSpec
    is_activated: bool

    @property
    def shape(self) -> tuple[int, ...]:
        return self.spec.array_shape[1:]

    def columns(self, *, channels_first: bool, may_be_logits: bool = False) -> Columns:
        a, b = self.shape
        axes, count = ((0, 2, 1), a) if channels_first else ((0, 1, 2), b)
        are_logits = may_be_logits and not self.is_activated
        return Columns(self.output, self.spec, (1, a, b), axes, 0, count, are_logits)


@dataclass(frozen=True)
class Grid:
    """An output with a cell for each `stride` pixels each way."""

    output: int
    spec: TensorSpec
    is_activated: bool
    stride: int
    size: Size
    channels_first: bool

    @property
    def channels(self) -> int:
        return self.spec.size // (self.size[0] * self.size[1])

    def columns(self, anchors: int = 1) -> Columns:
        cells, count = self.size[0] * self.size[1], self.channels // anchors
        if self.spec.rank == 5:
            form = (anchors, cells, count), (0, 1, 2)
        elif self.channels_first:
            form = (anchors, count, cells), (0, 2, 1)
        else:
            form = (cells, anchors, count), (1, 0, 2)
        return Columns(self.output, self.spec, *form, 0, count, not self.is_activated)


@dataclass(frozen=True)
class Outputs:
    tables: list[Rows]
    grids: list[Grid]
    prototypes: Grid | None
    """Of masks."""

    def by_stride(self) -> dict[int, list[Grid]]:
        strides = sorted({grid.stride for grid in self.grids})
        return {s: [grid for grid in self.grids if grid.stride == s] for s in strides}


def find_outputs(graph: Graph, size: Size) -> Outputs | None:
    """None if an output has neither form."""
    tables, grids = [], []
    for index, y in enumerate(graph.outputs):
        if y.spec.array_shape[:1] != (1,):
            return None
        if y.spec.rank == 3:
            tables.append(Rows(index, y.spec, _is_activated(y)))
        elif grid := _as_grid(index, y, size):
            grids.append(grid)
        else:
            return None
    finest = [grid for grid in grids if grid.stride == _PROTOTYPE_STRIDE]
    others = [grid for grid in grids if grid not in finest]
    # A fourth level would have as many tensors as each of the others.
    if len(finest) == 1 and (tables or len(others) > len({grid.stride for grid in others})):
        return Outputs(tables, others, finest[0])
    return Outputs(tables, grids, None)


def _as_grid(index: int, y: Tensor, size: Size) -> Grid | None:
    shape = y.spec.array_shape
    # With 80 classes and 640 pixels, both readings of (1, 80, 80, 80) fit. The others settle it.
    readings = [(True, shape[2:4]), (False, shape[1:3])][: 2 if len(shape) == 4 else 1]
    if len(shape) == 4 and not _leads_with_channels(y.graph.outputs, size):
        readings.reverse()
    for channels_first, sides in readings if len(shape) in (4, 5) else ():
        if stride := _stride(sides, size):
            return Grid(index, y.spec, _is_activated(y), stride, sides[::-1], channels_first)  # type: ignore[arg-type]
    return None


def _leads_with_channels(outputs: tuple[Tensor, ...], size: Size) -> bool:
    return all(_stride(y.spec.array_shape[2:], size) for y in outputs if y.spec.rank == 4)


def _stride(sides: tuple[int, ...], size: Size) -> int | None:
    return next((s for s in _STRIDES if sides == (-(-size[1] // s), -(-size[0] // s))), None)


def _is_activated(y: Tensor) -> bool:
    """Whether its scores are probabilities. Of a network binary, only the range can tell."""
    producer = next((op for op in y.graph.operations if y in op.outputs), None)  # type: ignore[attr-defined]
    if producer and producer.traits & (Trait.KEEPS_ORDER | Trait.SELECTS):
        return any(map(_is_activated, producer.inputs))
    least, most = real_range(y.spec)
    return bool(producer and producer.fixed_range == (0, 1)) or (least > -0.05 and most < 1.05)
