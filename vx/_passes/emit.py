"""Write a lowered IR out as a `Program`, and refuse what a backend could not take."""

from collections.abc import Sequence
from dataclasses import replace

from vx._backend import capabilities_of, options_of
from vx._core.errors import UnsupportedError, blame
from vx._core.ir import IR, OpNode
from vx._core.limits import MAX_AXIS_SIZE, MAX_DRIVER_RANK
from vx._core.operation import DirectMapOp, HostOp
from vx._core.program import Node, Program, Value
from vx._core.tensor import Tensor
from vx._npu.kinds import Kind
from vx._npu.nbg import read_header
from vx._npu.predicates import is_copied_by_ovxlib
from vx._npu.ranges import SHORTENED_WIDTHS


def check_limits(ir: IR) -> None:
    """Refuse too many axes or too long a one, and a network binary that cannot run here."""
    for node in ir.nodes:
        for tensor in (*node.inputs, *node.outputs):
            if tensor.spec.rank > MAX_DRIVER_RANK:
                with blame(node.origin):
                    raise UnsupportedError(
                        f"{tensor} has shape {tensor.shape}, and the driver takes up to "
                        f"{MAX_DRIVER_RANK} axes; merge some"
                    )
            if refused := _miscopied_shapes(tensor):
                with blame(node.origin):
                    raise UnsupportedError(
                        f"{tensor} has shape {tensor.shape}, and on this chip the driver gets "
                        f"int8 inputs and outputs wrong {refused}; make it uint8, or reshape it"
                    )
        if node.kind == Kind.NBG:
            with blame(node.origin):
                _check_binary(node)


def _check_binary(node: OpNode) -> None:
    if not capabilities_of(node.ir).has_binaries:
        raise UnsupportedError(
            "a network binary holds commands for the NPU, which the simulator cannot run; "
            "use backend 'driver', or simulate the model that it was compiled from"
        )
    read_header(node.params["url"]).check_chip(options_of(node.ir).target)


def emit(ir: IR, only: Sequence[OpNode] | None = None) -> tuple[Program, dict[Tensor, Value]]:
    """The program, and the value of each tensor in it. An input that nothing reads is left out."""
    values: dict[Tensor, Value] = {}

    def value_of(tensor: Tensor) -> Value | None:
        if tensor not in values and not tensor.is_placeholder:
            spec = tensor.spec if tensor.shape else replace(tensor.spec, shape=(1,))  # no rank 0
            data = ir.data(tensor).reshape(spec.array_shape) if ir.has_data(tensor) else None
            values[tensor] = Value(tensor.name, spec, data)
        return values.get(tensor)

    nodes = []
    for node in ir.nodes if only is None else only:
        op, inputs = node.op, (*map(value_of, node.inputs), *[None] * node.omitted)
        member = op.member if isinstance(op, DirectMapOp) else ""
        with blame(node.origin):
            edges = inputs, tuple(map(value_of, node.outputs))
            nodes.append(
                Node(node.kind, member, node.params, *edges, node.origin, isinstance(op, HostOp))
            )
    visible = [x for x in ir.interface if x in values and not x.is_const_tensor]
    sources = tuple(values[x] for x in visible if not ir.producer(x))
    results = tuple(values[y] for y in visible if ir.producer(y))
    return Program(tuple(nodes), sources, results), values


def _miscopied_shapes(tensor: Tensor) -> str | None:
    """What is wrong with its shape, if ovxlib's own copy of the tensor would be."""
    if not is_copied_by_ovxlib(tensor):
        return None
    target = options_of(tensor.graph).target
    if target.has_stream_processor:
        return "at a width of 8,190 or 8,191" if (*tensor.shape, 1)[0] in SHORTENED_WIDTHS else None
    is_long = target.adds_on_core and max(tensor.shape, default=1) > MAX_AXIS_SIZE
    return f"with an axis of over {MAX_AXIS_SIZE:,}" if is_long else None
