"""The compiler's intermediate representation: a graph that passes edit in place.

Its edges are `Tensor`s, so a pass builds in the same short form as a user does:

    with ir.before(node):
        ops.Relu()(node.input(0), out=node.output)
    ir.erase(node)
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any, Generic, NamedTuple, Self, TypeVar, cast

from vx._core.builder import GraphBuilder
from vx._core.check import check
from vx._core.graph import Graph, GraphContext
from vx._core.inference import resolve, signature, specs_of
from vx._core.operation import DirectMapOp, Operation, origin_of
from vx._core.origin import Origin
from vx._core.spec import TensorSpec
from vx._core.tensor import Tensor
from vx._core.traits import Range, Trait
from vx._core.types import Array, Perm, Shape, TensorAttribute

Result = TypeVar("Result")
Op = TypeVar("Op", bound=Operation)


class OpNode:
    """An op applied to tensors. Change its edges through the `IR`, which keeps track of uses."""

    def __init__(self, ir: IR, op: Operation, shapes: Sequence[Shape], origin: Origin) -> None:
        self.ir, self.op, self.origin = ir, op, origin
        self.kind = op.kind if isinstance(op, DirectMapOp) else type(op).__name__
        self.inputs: tuple[Tensor, ...] = ()
        self.outputs: tuple[Tensor, ...] = ()
        self.shapes = shapes
        """The results' shapes as the op infers them. Outputs may be declared with others."""
        self._previous: OpNode | None = None
        self._next: OpNode | None = None

    def input(self, index: int) -> Tensor:
        return self.inputs[index]

    @property
    def output(self) -> Tensor:
        return self.outputs[0]

    @property
    def tensors(self) -> list[Tensor]:
        """Its inputs and its outputs, but for those that are omitted."""
        return [x for x in (*self.inputs, *self.outputs) if not x.is_placeholder]

    def has(self, traits: Trait) -> bool:
        """Whether its op has any of these traits."""
        return bool(self.op.traits_in_use() & traits)

    @property
    def data_inputs(self) -> tuple[Tensor, ...]:
        """The inputs that its op picks from, as opposed to its indices."""
        return self.inputs if self.has(Trait.JOINS) else self.inputs[:1]

    @property
    def clamp_bounds(self) -> Range | None:
        """The limits of an op that only clamps its first input."""
        return self.op.clamp_bounds(*self.inputs)

    @property
    def sole_source(self) -> OpNode | None:
        """The producer of its first input, if nothing else reads that."""
        ir, x = self.ir, self.input(0)
        return ir.producer(x) if len(ir.consumers(x)) == 1 and x not in ir.interface else None

    @property
    def omitted(self) -> int:
        """How many optional inputs are left off the end."""
        return max(len(signature(type(self.op).infer).names) - len(self.inputs), 0)

    @cached_property
    def params(self) -> Mapping[str, Any]:
        """The `nn_param` fields of a `DirectMapOp`, and the own fields of any other op."""
        op = self.op
        if not isinstance(op, DirectMapOp):
            return {f.name: getattr(op, f.name) for f in dataclasses.fields(op) if f.compare}
        wanted, specs = signature(type(op).nn_param), specs_of(self.inputs) + [None] * self.omitted
        return op.nn_param(*(specs if wanted.variadic else specs[: len(wanted.names)]))


class NodeOf(OpNode, Generic[Op]):
    """In an annotation, a node whose op is of a known class."""

    op: Op


class Transposed(NamedTuple):
    """Stands for the tensor whose axis `i` is axis `perm[i]` of `tensor`."""

    tensor: Tensor
    perm: Perm


class IR(GraphBuilder):
    """Nodes in running order, with the producer and the consumers of every tensor."""

    def __init__(self, context: GraphContext) -> None:
        super().__init__(context)
        self.relocated: dict[Tensor, Transposed] = {}
        """Where layout inference has put the tensors that it replaced."""
        self._producers: dict[Tensor, OpNode] = {}
        self._consumers: dict[Tensor, dict[OpNode, None]] = {}
        self._live: set[OpNode] = set()
        self._created: list[OpNode] = []
        self._last: OpNode | None = None
        self._cursor: OpNode | None = None
        self._analyses: dict[object, object] = {}
        self._preset: set[Tensor] = set()

    # To and from a Graph.

    @classmethod
    def from_graph(cls, graph: Graph) -> tuple[Self, dict[Tensor, Tensor]]:
        """Check `graph` and copy it. Also returns the copy of each tensor."""
        ops, ir = check(graph), cls(graph.context)
        copies: dict[Tensor, Tensor] = {}
        ir._metadata = graph._metadata
        ir._inputs = ir._copy_tensors(graph.inputs, copies)
        ir._outputs = ir._copy_tensors(graph.outputs, copies)
        ir._copy_tensors((*graph._initial_state, *graph._carried.values()), copies)
        ir._initial_state = {copies[x]: data for x, data in graph._initial_state.items()}
        ir._carried = {copies[x]: copies[y] for x, y in graph._carried.items()}
        for op, inferred in ops:
            node = OpNode(ir, op, [spec.shape for spec in inferred], origin_of(op))
            ir._insert(node, *(ir._copy_tensors(side, copies) for side in (op.inputs, op.outputs)))
        return ir, copies

    def extract(self, nodes: Iterable[OpNode], outputs: Iterable[Tensor]) -> IR:
        """Copy `nodes`, which read only constants and each other, into an IR of their own."""
        ir, copies = IR(self.context), dict[Tensor, Tensor]()
        for node in nodes:
            edges = (ir._copy_tensors(side, copies) for side in (node.inputs, node.outputs))
            ir._insert(OpNode(ir, node.op, node.shapes, node.origin), *edges)
        for tensor in outputs:
            ir.mark_output(copies[tensor])
        return ir

    def into_graph(self) -> Graph:
        """Move the nodes and their tensors into a new `Graph`. The IR is used up."""
        graph, nodes = self.context.create_graph(), self.nodes
        used = (x for node in nodes for x in (*node.inputs, *node.outputs))
        for tensor in dict.fromkeys((*self.interface, *used)):
            tensor.graph = graph
            graph._tensors += [] if tensor.is_placeholder else [tensor]
        graph._metadata = self._metadata
        graph._inputs, graph._outputs = self._inputs, self._outputs
        graph._initial_state, graph._carried = self._initial_state, self._carried
        for node in nodes:
            op = node.op.clone(graph).bind_inputs(node.inputs).bind_outputs(node.outputs)
            object.__setattr__(op, "name", node.origin.layer)
        return graph

    # Queries.

    @property
    def node_count(self) -> int:
        return len(self._live)

    @property
    def nodes(self) -> list[OpNode]:
        """A snapshot of the nodes, in running order."""
        nodes, node = [], self._last
        while node:
            nodes.append(node)
            node = node._previous
        return nodes[::-1]

    @property
    def tensors(self) -> Sequence[Tensor]:
        """Every tensor that was ever created here, oldest first."""
        return self._tensors

    @property
    def interface(self) -> dict[Tensor, None]:
        """The tensors that the host reads or writes: inputs, outputs, and state."""
        state = (*self._initial_state, *self._carried.values())
        return dict.fromkeys((*self._inputs, *self._outputs, *state))

    def producer(self, tensor: Tensor) -> OpNode | None:
        return self._producers.get(tensor)

    def consumers(self, tensor: Tensor) -> list[OpNode]:
        return list(self._consumers.get(tensor, ()))

    def has_data(self, tensor: Tensor) -> bool:
        return tensor.is_const_tensor or tensor in self._preset

    def preset_variable(self, constant: Tensor) -> Tensor:
        """A variable that keeps `constant`'s values. The driver's compiler does not read those."""
        variable = self.create_tensor(constant.spec, self.data(constant), name=constant.name)
        self.set_role(variable, TensorAttribute.VARIABLE)
        self._preset.add(variable)
        return variable

    def data(self, constant: Tensor) -> Array:
        """A constant's stored values, not copied."""
        assert constant._data is not None
        return constant._data

    def analysis(self, compute: Callable[[IR], Result]) -> Result:
        """`compute(ir)`, kept until `forget_analyses`, which every sweep over the nodes calls."""
        if compute not in self._analyses:
            self._analyses[compute] = compute(self)
        return cast("Result", self._analyses[compute])

    def forget_analyses(self) -> None:
        self._analyses.clear()

    # Building.

    @contextmanager
    def before(self, node: OpNode) -> Iterator[None]:
        """Put the ops that are applied meanwhile in front of `node`, with its origin."""
        outer, self._cursor = self._cursor, node
        try:
            yield
        finally:
            self._cursor = outer

    def checkpoint(self) -> int:
        return len(self._created)

    def built_since(self, checkpoint: int) -> list[OpNode]:
        self._take_long_form()
        return [node for node in self._created[checkpoint:] if node in self._live]

    def roll_back(self, checkpoint: int) -> None:
        """Erase the nodes built since `checkpoint`."""
        self._operations.clear()
        for node in self.built_since(checkpoint):
            self.erase(node)

    # Editing.

    def erase(self, node: OpNode) -> None:
        self._unlink_uses(node)
        self._live.remove(node)
        if node._previous:
            node._previous._next = node._next
        if node._next:
            node._next._previous = node._previous
        else:
            self._last = node._previous

    def rewire(
        self, node: OpNode, inputs: Iterable[Tensor], outputs: Iterable[Tensor] | None = None
    ) -> None:
        """Make `node` read and write other tensors, of the same shapes."""
        self._unlink_uses(node)
        node.inputs, node.outputs = tuple(inputs), tuple(outputs or node.outputs)
        node.__dict__.pop("params", None)
        for x in node.inputs:
            self._consumers.setdefault(x, {})[node] = None
        for y in node.outputs:
            if not y.is_placeholder:
                self._producers[y] = node

    def replace_all_uses(self, old: Tensor, new: Tensor) -> None:
        """Make whatever reads `old` read `new`. The host counts, for an output or a state."""
        for node in self.consumers(old):
            self.rewire(node, (new if x is old else x for x in node.inputs))
        self._outputs = [new if y is old else y for y in self._outputs]
        self._carried = {x: new if y is old else y for x, y in self._carried.items()}

    def set_inputs(self, tensors: Iterable[Tensor]) -> None:
        self._inputs = list(tensors)

    def set_outputs(self, tensors: Iterable[Tensor]) -> None:
        """Keep `tensors` alive as the results. Unlike `mark_output`, this leaves their roles."""
        self._outputs = list(tensors)

    def set_spec(self, tensor: Tensor, spec: TensorSpec) -> None:
        tensor._spec = spec

    def set_role(self, tensor: Tensor, role: TensorAttribute) -> None:
        tensor._spec = replace(tensor.spec, attr=role)

    def make_constant(self, tensor: Tensor, data: Array) -> None:
        """Give its contents to a tensor whose producer was erased."""
        self.set_role(tensor, TensorAttribute.CONSTANT)
        tensor._store(data)

    def _copy_tensors(
        self, tensors: Iterable[Tensor], copies: dict[Tensor, Tensor]
    ) -> list[Tensor]:
        def copy(tensor: Tensor) -> Tensor:
            if tensor.is_placeholder:
                return self.create_tensor_placeholder()
            if tensor not in copies:
                new = copies[tensor] = Tensor(self, tensor.spec, tensor.name)
                self._tensors.append(new)
                new._shape_known = True
                if tensor.spec.attr in (TensorAttribute.CONSTANT, TensorAttribute.INPUT):
                    new._data = tensor._data if tensor._mapped is None else tensor._mapped.copy()
                new._data = tensor.graph._initial_state.get(tensor, new._data)
            return copies[tensor]

        return [copy(tensor) for tensor in tensors]

    def _before_apply(self, inputs: Sequence[Tensor]) -> None:
        if any(y in inputs for op in self._operations for y in op.outputs):
            self._take_long_form()

    def _take_long_form(self) -> None:
        """Make nodes of the ops from `create_operation`, which wait until they are bound."""
        waiting, self._operations = self._operations, []
        for op in waiting:
            self._add(op, op.inputs, op.outputs, resolve(op))

    def _add(
        self,
        op: Operation,
        inputs: Sequence[Tensor],
        outputs: Sequence[Tensor],
        inferred: Sequence[TensorSpec],
    ) -> None:
        origin = self._cursor.origin if self._cursor else Origin(type(op).__name__, op.name)
        self._insert(OpNode(self, op, [spec.shape for spec in inferred], origin), inputs, outputs)

    def _insert(self, node: OpNode, inputs: Iterable[Tensor], outputs: Iterable[Tensor]) -> None:
        node._next = self._cursor
        if self._cursor:
            node._previous, self._cursor._previous = self._cursor._previous, node
        else:
            node._previous, self._last = self._last, node
        if node._previous:
            node._previous._next = node
        self._live.add(node)
        self._created.append(node)
        self.rewire(node, inputs, outputs)

    def _unlink_uses(self, node: OpNode) -> None:
        for x in node.inputs:
            self._consumers[x].pop(node, None)
        for y in node.outputs:
            if self._producers.get(y) is node:
                del self._producers[y]
