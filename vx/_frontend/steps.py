"""A graph's ops as a list that passes can edit."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from vx import ops
from vx._core.graph import Graph
from vx._core.operation import Operation
from vx._core.tensor import Tensor
from vx.ops._enums import PoolType, ResizeType

WEIGHTED = (
    ops.Conv1d,
    ops.Conv2d,
    ops.Conv3d,
    ops.DeConv1d,
    ops.DeConv2d,
    ops.FullyConnected,
    ops.GroupedConv1d,
    ops.GroupedConv2d,
)
"""The ops whose inputs are data, a kernel and a bias."""

_PICKERS = (
    ops.Broadcast,
    ops.Concat,
    ops.DepthToSpace,
    ops.Gather,
    ops.GatherElements,
    ops.GatherNd,
    ops.ReduceMax,
    ops.ReduceMin,
    ops.Reshape,
    ops.Reverse,
    ops.ShuffleChannel,
    ops.Slice,
    ops.SpaceToDepth,
    ops.Split,
    ops.Squeeze,
    ops.Stack,
    ops.StridedSlice,
    ops.Tile,
    ops.Transpose,
    ops.Unstack,
)


@dataclass(eq=False)
class Step:
    op: Operation
    inputs: list[Tensor]
    outputs: list[Tensor]

    @property
    def only_picks(self) -> bool:
        """Whether each output element is one of the input's, whatever the scale and zero point."""
        if isinstance(self.op, ops.Pool2d | ops.Resize):
            return self.op.type in (PoolType.MAX, ResizeType.NEAREST_NEIGHBOR)
        return isinstance(self.op, _PICKERS)

    @property
    def data_inputs(self) -> list[Tensor]:
        """The inputs that an op picks from, as opposed to its indices."""
        return self.inputs if isinstance(self.op, ops.Concat | ops.Stack) else self.inputs[:1]


def read_steps(graph: Graph) -> list[Step]:
    return [Step(op, [*op.inputs], [*op.outputs]) for op in graph.operations]


def write_steps(graph: Graph, steps: Sequence[Step], outputs: Sequence[Tensor]) -> None:
    """Make `steps` the graph's ops, and forget the tensors that are left unused."""
    graph._operations.clear()
    for step in steps:
        step.op.clone(graph).bind_inputs(step.inputs).bind_outputs(step.outputs)
    used = [tensor for step in steps for tensor in (*step.inputs, *step.outputs)]
    kept = dict.fromkeys((*graph.inputs, *used, *outputs))
    graph._tensors = [tensor for tensor in kept if not tensor.is_placeholder]


def needed(steps: Sequence[Step], outputs: Sequence[Tensor]) -> list[Step]:
    """The steps that some output depends on."""
    live, kept = set(outputs), []
    for step in reversed(steps):
        if live.intersection(step.outputs):
            live.update(step.inputs)
            kept.append(step)
    return kept[::-1]


def count_readers(steps: Sequence[Step], outputs: Sequence[Tensor]) -> Counter[Tensor]:
    return Counter([*outputs, *(tensor for step in steps for tensor in step.inputs)])


def substitute(steps: Sequence[Step], outputs: list[Tensor], new: Mapping[Tensor, Tensor]) -> None:
    """Make whatever reads a key of `new` read its value."""
    for tensors in (outputs, *(step.inputs for step in steps)):
        tensors[:] = [new.get(tensor, tensor) for tensor in tensors]
