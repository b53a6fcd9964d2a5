"""What the passes that steer round the driver's fusions have in common."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from vx._core.program import Node, Value
from vx._core.spec import same_encoding
from vx._core.types import Shape, TensorAttribute
from vx.ops import DataConvert, Reshape

WEIGHTED = ("CONV2D", "FCL2", "DECONVOLUTION", "CONV3D")


class Writers(dict[Value | None, Node]):
    """The node that writes each value."""

    def __init__(self, nodes: Sequence[Node]) -> None:
        super().__init__((value, node) for node in nodes for value in node.outputs if value)
        # Without this, a chain of reshapes would take quadratic time.
        self._sources: dict[tuple[Node, Callable[[Node], bool]], Node | None] = {}

    def source_of(self, node: Node, across: Callable[[Node], bool]) -> Node | None:
        """The nearest node before `node` that is not one to look `across`."""
        source = self._before(node)
        while source and across(source):
            key = source, across
            source = self._sources[key] if key in self._sources else self._before(source)
        self._sources[node, across] = source
        return source

    def _before(self, node: Node) -> Node | None:
        variables = [value for value in node.inputs if value and value.data is None]
        return self.get(variables[0]) if len(variables) == 1 else None


def is_relabelling(node: Node) -> bool:
    """Whether no byte moves or changes, so that the driver may drop the node."""
    if node.kind not in ("RESHAPE2", "PERMUTE", "DATACONVERT", "STRIDED_SLICE", "CONCAT", "PAD"):
        return False
    x, y = node.input(0).spec, node.output.spec
    if node.kind == "PERMUTE":
        moved = [axis for axis in node.params["perm"] if x.shape[axis] > 1]
        return moved == sorted(moved)
    return x.size == y.size and same_encoding(x, y)


def is_average_pool(node: Node) -> bool:
    return node.kind == "POOL" and "AVG" in node.params["type"]


def is_max_pool(node: Node) -> bool:
    return node.kind == "POOL" and node.params["type"] == "VX_NN_POOLING_MAX"


def is_pointwise(node: Node) -> bool:
    return node.kind == "CONV2D" and max(node.params["ksize"]) == 1


def real_range(value: Value) -> tuple[float, float]:
    spec = value.spec
    if not spec.quantization:
        return -math.inf, math.inf
    least, most = spec.datatype.limits
    return (least - spec.zero_point) * spec.scale, (most - spec.zero_point) * spec.scale


def activation_bounds(value: Value) -> tuple[float, float] | None:
    """The bounds of the Relu, Relu6 or Relu1 that a quantized model leaves to this range."""
    low, high = real_range(value)
    step = value.spec.scale
    if low == 0:
        return 0, high if abs(high - 6) <= step else math.inf
    return (low, high) if max(abs(low + 1), abs(high - 1)) <= step else None


def with_own_memory(value: Value) -> Value:
    return replace(value, spec=replace(value.spec, attr=TensorAttribute.VARIABLE))


def transient_like(value: Value, shape: Shape) -> Value:
    return Value(value.name, replace(value.spec.as_transient_spec(), shape=shape))


def copy(x: Value, y: Value, label: str) -> Node:
    return Node(DataConvert.kind, DataConvert.member, {}, (x,), (y,), label)


def behind_copies(node: Node, inputs: Iterable[Value]) -> list[Node]:
    """A copy of each of those inputs into memory of its own, then `node` reading the copies."""
    apart = {x: with_own_memory(x) for x in inputs}
    copies = [copy(x, y, node.label) for x, y in apart.items()]
    return [*copies, node.with_values(apart) if apart else node]


def reshape(x: Value, y: Value, label: str) -> Node:
    params = Reshape(y.spec.shape).nn_param(x.spec)
    return Node(Reshape.kind, Reshape.member, params, (x,), (y,), label)
