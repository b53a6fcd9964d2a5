"""Turn a graph into the `Program` that a backend runs."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from vx import ops
from vx._core.errors import UnsupportedError, blame
from vx._core.graph import Graph, Lowered
from vx._core.inference import infer_outputs, signature, specs_of
from vx._core.operation import CompositeOp, DirectMapOp, HostOp, Operation
from vx._core.program import Node, Program, Value
from vx._core.schedule import find_writers, schedule
from vx._core.tensor import Tensor
from vx._core.types import Perm, TensorAttribute
from vx._passes.check import check
from vx._passes.fit import fit
from vx._passes.layout import rearrange
from vx._passes.steering.adder import copy_sliced_terms, keep_signs
from vx._passes.steering.barriers import insert_barriers
from vx._passes.steering.fences import find_fences
from vx._passes.steering.pads import keep_pads_apart
from vx._passes.steering.rectifiers import rectify_first, replace_idle_relus
from vx._passes.steering.strides import stride_by_slicing
from vx._passes.type_rules import check_types, find_refused
from vx.ops._detours import through_float32

_MAX_DRIVER_RANK = 6
_DEEPEST_EXPANSION = 200
_STEERING = (replace_idle_relus, stride_by_slicing, rectify_first, keep_pads_apart, insert_barriers)


@dataclass(frozen=True)
class Location:
    """A graph's tensor, as the `value` whose axis `perm[i]` is the tensor's axis `i`."""

    value: Value
    perm: Perm


def lower(graph: Graph) -> Lowered:
    return trace(graph)[0]


def trace(graph: Graph) -> tuple[Lowered, dict[Tensor, Location]]:
    """The lowered graph, and where in it the tensors that ops write have gone."""
    order = check(graph)
    written = find_writers(graph)
    host_side = dict.fromkeys(
        (*graph.inputs, *graph.outputs, *graph._initial_state, *graph._carried.values())
    )
    twins = {tensor: tensor for tensor in (*host_side, *written)}
    perms: dict[Tensor, Perm] = {}
    transposes_may_cancel = sum(isinstance(op, ops.Transpose) for op in order) > 1
    if transposes_may_cancel or any(op.native_form() for op in order):
        native, twins, perms = rearrange(graph, order)
        order = schedule(native)

    lowering = _Lowering(graph.context.create_graph())
    for tensor in host_side:
        if not tensor.is_const_tensor:
            role = TensorAttribute.OUTPUT if tensor in written else TensorAttribute.INPUT
            lowering.adopt(twins[tensor], role)
    for op in order:
        lowering.add(op)
    if graph.context._options.target.adds_on_core:
        lowering.nodes = copy_sliced_terms(keep_signs(lowering.nodes))
    for steer in _STEERING:
        lowering.nodes = steer(lowering.nodes)
    lowering.substitute(find_fences(lowering.nodes))

    outputs = {
        tensor: lowering.value_of(twins[tensor]) for tensor in host_side if tensor in written
    }
    nodes = _needed(lowering.nodes, outputs.values())
    if graph._for_driver:
        for node in nodes:
            with blame(node.label):
                check_types(node)
    read = {value for node in nodes for value in node.inputs}
    sources = (t for t in host_side if t not in written and not t.is_const_tensor)
    inputs = {t: value for t in sources if (value := lowering.value_of(twins[t])) in read}
    program = Program(nodes, tuple(inputs.values()), tuple(outputs.values()))
    computed = {value for node in nodes for value in node.outputs}
    locations = {
        tensor: Location(found, perms.get(tensor) or tuple(range(found.spec.rank)))
        for tensor in written
        if (found := lowering.find(twins[tensor])) and found in computed
    }
    return Lowered(program, tuple(inputs), tuple(outputs)), locations


def _needed(nodes: Sequence[Node], outputs: Collection[Value]) -> tuple[Node, ...]:
    """The nodes that some output depends on."""
    live = set(outputs)
    kept = []
    for node in reversed(nodes):
        if live.intersection(node.outputs):
            live.update(value for value in node.inputs if value)
            kept.append(node)
    return tuple(reversed(kept))


def _needs_float32(node: Node) -> bool:
    """Models in 16 bits have int16 with a free scale, which many ops take only as fixed point."""
    is_conversion = node.kind in ("DATACONVERT", "CAST")
    return not is_conversion and "int16:asymmetric" in find_refused(node)


@dataclass(frozen=True)
class _Call:
    op: Operation
    inputs: Sequence[Tensor]
    outputs: Sequence[Tensor]
    depth: int = 0


class _Lowering:
    """Ops expand in a scratch graph, so that the user's graph stays as it was written."""

    def __init__(self, scratch: Graph) -> None:
        self.nodes: list[Node] = []
        self._scratch = scratch
        self._twins: dict[Tensor, Tensor] = {}
        self._values: dict[Tensor, Value] = {}

    def adopt(self, tensor: Tensor, role: TensorAttribute | None = None) -> Tensor:
        if tensor.is_placeholder:
            return self._scratch.create_tensor_placeholder()
        if tensor not in self._twins:
            spec = replace(tensor.spec, attr=role) if role else tensor.spec
            twin = self._twins[tensor] = self._scratch.create_tensor(spec, name=tensor.name)
            twin._shape_known = True
            twin._data = tensor._data if tensor.is_const_tensor else None
        return self._twins[tensor]

    def value_of(self, tensor: Tensor) -> Value:
        return self._value(self._twins[tensor])

    def find(self, tensor: Tensor) -> Value | None:
        return self._values.get(self._twins.get(tensor, tensor))

    def substitute(self, twins: Mapping[Value, Value]) -> None:
        if twins:
            self.nodes = [node.with_values(twins) for node in self.nodes]
            self._values = {key: twins.get(value, value) for key, value in self._values.items()}

    def add(self, op: Operation) -> None:
        label = str(op)
        pending = [_Call(op, [*map(self.adopt, op.inputs)], [*map(self.adopt, op.outputs)])]
        with blame(label):
            while pending:
                call = pending.pop()
                if call.depth > _DEEPEST_EXPANSION:
                    raise UnsupportedError(
                        f"it expands into {call.op} without end; use other types"
                    )
                first = len(self._scratch._operations)
                if not self._expand(call):
                    node = self._node(call, label)
                    if not _needs_float32(node):
                        self.nodes.append(node)
                        continue
                    through_float32(call.op, call.inputs, call.outputs)
                parts, depth = self._scratch._operations[first:][::-1], call.depth + 1
                pending += [_Call(part, part.inputs, part.outputs, depth) for part in parts]

    def _expand(self, call: _Call) -> bool:
        op, inputs, outputs = call.op, call.inputs, call.outputs
        if self._expand_to_fit(call):
            return True
        if op.native_form():
            raise UnsupportedError(f"it expands into {op}, which must be in the NPU's layout")
        if isinstance(op, CompositeOp):
            op.expand(inputs, outputs)
            return True
        return isinstance(op, DirectMapOp) and op.rewrite(inputs, outputs)

    def _expand_to_fit(self, call: _Call) -> bool:
        """An output declared with another shape than the inferred one takes a second op."""
        exact = [
            tensor
            if tensor.is_placeholder or (tensor.shape or (1,)) == (spec.shape or (1,))
            else self._scratch.create_tensor(
                replace(tensor.spec, shape=spec.shape, attr=TensorAttribute.TRANSIENT)
            )
            for tensor, spec in zip(call.outputs, infer_outputs(call.op, call.inputs), strict=True)
        ]
        if exact == list(call.outputs):
            return False
        call.op.apply(*call.inputs, out=exact)
        for result, declared in zip(exact, call.outputs, strict=True):
            if result is not declared:
                fit(result, declared.shape, out=declared)
        return True

    def _node(self, call: _Call, label: str) -> Node:
        op = call.op
        if not isinstance(op, DirectMapOp | HostOp):
            raise UnsupportedError("derive it from vx.DirectMapOp or vx.CompositeOp")
        omitted = len(signature(type(op).infer).names) - len(call.inputs)
        operands = [*call.inputs, *[self._scratch.create_tensor_placeholder()] * omitted]
        inputs, outputs = (
            tuple(None if tensor.is_placeholder else self._value(tensor) for tensor in tensors)
            for tensors in (operands, call.outputs)
        )
        if isinstance(op, HostOp):
            return Node(type(op).__name__, "", {}, inputs, outputs, label, op.compute)
        wanted, specs = signature(type(op).nn_param), specs_of(operands)
        params = op.nn_param(*(specs if wanted.variadic else specs[: len(wanted.names)]))
        return Node(op.kind, op.member, params, inputs, outputs, label)

    def _value(self, tensor: Tensor) -> Value:
        if tensor not in self._values:
            if tensor.spec.rank > _MAX_DRIVER_RANK:
                raise UnsupportedError(
                    f"{tensor} has shape {tensor.shape}, and the driver takes up to "
                    f"{_MAX_DRIVER_RANK} axes; merge some"
                )
            spec = replace(tensor.spec, shape=tensor.shape or (1,))  # ovxlib has no rank 0
            data = None if tensor._data is None else tensor._data.reshape(spec.array_shape)
            self._values[tensor] = Value(tensor.name, spec, data)
        return self._values[tensor]
