"""The lowered form of a graph: plain records, and all that a backend sees."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from vx._core.spec import TensorSpec
from vx._core.types import Array, TensorAttribute

Params: TypeAlias = Mapping[str, int | float | str | bytes | Sequence[int] | Sequence[float]]
"""Fields of an ovxlib parameter struct. A string is the name of a C enumerator."""


@dataclass(frozen=True, eq=False)
class Value:
    """A tensor with a known shape of rank 1 or more. Constants carry their data."""

    name: str
    spec: TensorSpec
    data: Array | None = None

    @property
    def is_transient(self) -> bool:
        return self.spec.attr is TensorAttribute.TRANSIENT


@dataclass(frozen=True, eq=False)
class Node:
    """The ovxlib op `VSI_NN_OP_<kind>`, with `params` set in `nn_param.<member>`."""

    kind: str
    member: str
    params: Mapping[str, Any]
    inputs: tuple[Value | None, ...]
    outputs: tuple[Value | None, ...]
    label: str
    """The user's op that this node came from, for messages."""
    compute: Callable[..., Sequence[Array]] | None = None
    """Marks a host node, which no backend receives. See `HostOp.compute`."""

    def input(self, index: int) -> Value:
        """An input that the op does not allow to be omitted."""
        value = self.inputs[index]
        assert value is not None
        return value

    def with_values(self, twins: Mapping[Value, Value]) -> "Node":
        """This node, with each value replaced by its twin where it has one."""
        inputs, outputs = (
            tuple(value and twins.get(value, value) for value in side)
            for side in (self.inputs, self.outputs)
        )
        return replace(self, inputs=inputs, outputs=outputs)

    @property
    def output(self) -> Value:
        value = self.outputs[0]
        assert value is not None
        return value


@dataclass(frozen=True, eq=False)
class Program:
    """Nodes in an order in which they can run."""

    nodes: tuple[Node, ...]
    inputs: tuple[Value, ...]
    outputs: tuple[Value, ...]

    def values(self) -> list[Value]:
        """Every value once, in order of first appearance."""
        used = (value for node in self.nodes for value in (*node.inputs, *node.outputs) if value)
        return list(dict.fromkeys((*self.inputs, *used)))
