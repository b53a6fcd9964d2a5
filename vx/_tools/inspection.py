"""`vx.inspect`: what a model holds, and where it will run."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TypedDict

from vx._core.boards import target_of_chip
from vx._core.errors import UnsupportedError
from vx._core.exactness import LayerExactness
from vx._core.graph import Graph
from vx._core.nbg import Header, read_header
from vx._core.operation import Operation
from vx._core.program import Program, Value
from vx._core.spec import TensorSpec
from vx._core.tensor import Tensor
from vx._core.types import TensorAttribute
from vx._frontend.importer import InputShapes, Refusal, RefusedOpsError
from vx._passes.lowering import lower
from vx._tools.advice import advise
from vx._tools.layers import Layer, LayerName, crossing_tensors, find_layers, layer_of, split_label
from vx._tools.models import PathLike, open_graph
from vx.ops import NBG


class TensorInfo(TypedDict):
    name: str
    dtype: str
    shape: list[int]
    scales: list[float]
    zero_points: list[int]


class LayerInfo(LayerName):
    inputs: list[TensorInfo]
    outputs: list[TensorInfo]
    macs: int
    place: str
    engines: list[str]
    exactness: str
    steps: int | None


class Unsupported(LayerName):
    reason: str


class Inspection(TypedDict):
    target: str
    inputs: list[TensorInfo]
    outputs: list[TensorInfo]
    layers: list[LayerInfo]
    macs: int
    unsupported: list[Unsupported]
    advice: list[str]


def inspect(
    model: PathLike | Graph, *, target: str | None = None, input_shapes: InputShapes | None = None
) -> Inspection:
    """Describe a model's layers, its unsupported ops, and what would suit the chip better.

    Nothing is compiled or run. The result is what `vx inspect --json` prints.
    """
    refusals: list[Refusal] = []
    try:
        graph = open_graph(model, "sim", target, input_shapes)
    except RefusedOpsError as error:
        graph, refusals = error.graph, list(error.refusals)
    inputs, outputs = _describe_all(graph.inputs), _describe_all(graph.outputs)
    if binary := next((op for op in graph.operations if isinstance(op, NBG)), None):
        return _describe_binary(read_header(binary.binary), inputs, outputs)
    program = lower(graph).program if graph is model else _lower_what_can_be(graph, refusals)
    layers = find_layers(program)
    claims: defaultdict[str, list[LayerExactness]] = defaultdict(list)
    for claim in graph.exactness() if layers else ():
        claims[split_label(claim.layer)[1]].append(claim)
    ends = _Ends(graph)
    return {
        "target": graph.context.target,
        "inputs": inputs,
        "outputs": outputs,
        "layers": [_describe_layer(layer, ends, claims[layer.name]) for layer in layers],
        "macs": sum(layer.macs for layer in layers),
        "unsupported": [{"layer": r.where, "op": r.op, "reason": r.reason} for r in refusals],
        "advice": list(advise(program, layers, graph.context._options.target)),
    }


def _describe_binary(
    header: Header, inputs: list[TensorInfo], outputs: list[TensorInfo]
) -> Inspection:
    advice = (
        f"This is a network binary of format {header.format:#x}, which does not show its layers. "
        "It runs only on its own chip, with backend 'driver'."
    )
    return {
        "target": target_of_chip(header.chip_id).name,
        "inputs": inputs,
        "outputs": outputs,
        "layers": [],
        "macs": 0,
        "unsupported": [],
        "advice": [advice],
    }


def _lower_what_can_be(graph: Graph, refusals: list[Refusal]) -> Program:
    """Cut out of the graph each op that cannot be lowered, and add it to `refusals`."""
    while True:
        if refusals:
            _mark_loose_ends(graph)
            if not graph.outputs:
                return Program((), (), ())
        try:
            return lower(graph).program
        except UnsupportedError as error:
            culprit = next(
                (op for op in graph.operations if str(error).startswith(f"{op}: ")), None
            )
            if culprit is None:
                raise
            reason = str(error).removeprefix(f"{culprit}: ")
            refusals.append(Refusal(type(culprit).__name__, layer_of(culprit), reason))
            _cut_out(graph, culprit)


def _mark_loose_ends(graph: Graph) -> None:
    read = {tensor for op in graph.operations for tensor in op.inputs}
    for tensor in (y for op in graph.operations for y in op.outputs if y not in read):
        if tensor.spec.attr is TensorAttribute.TRANSIENT and not tensor.is_placeholder:
            graph.mark_output(tensor)


def _cut_out(graph: Graph, culprit: Operation) -> None:
    graph._operations[:] = [op for op in graph.operations if op is not culprit]
    graph._outputs[:] = [tensor for tensor in graph.outputs if tensor not in culprit.outputs]
    read = {tensor for op in graph.operations for tensor in op.inputs}
    graph._inputs[:] = [tensor for tensor in graph.inputs if tensor in read]
    for tensor in culprit.outputs:
        if not tensor.is_placeholder:
            tensor._spec = replace(tensor.spec, attr=TensorAttribute.INPUT)
            graph._inputs += [tensor] if tensor in read else []


class _Ends:
    """The computed tensors that enter and leave each layer, in the model's own layout."""

    def __init__(self, graph: Graph) -> None:
        self.inputs: defaultdict[str, list[Tensor]] = defaultdict(list)
        self.outputs: defaultdict[str, list[Tensor]] = defaultdict(list)
        crossing = crossing_tensors(graph)
        written: set[tuple[str, Tensor]] = set()
        for op in graph.operations:
            name = layer_of(op)
            self.inputs[name] += [
                x
                for x in op.inputs
                if not (x.is_const_tensor or x.is_placeholder or (name, x) in written)
            ]
            self.outputs[name] += [y for y in op.outputs if y in crossing]
            written.update((name, y) for y in op.outputs)


def _describe_layer(layer: Layer, ends: _Ends, claims: Sequence[LayerExactness]) -> LayerInfo:
    measured = [claim.steps for claim in claims if claim.steps is not None]
    steps = max(measured) if len(measured) == len(claims) else None
    engines = dict.fromkeys(claim.engine for claim in claims)
    return {
        **layer.heading,
        "inputs": _describe_all(ends.inputs.get(layer.name, [layer.nodes[0].inputs[0]])),
        "outputs": _describe_all(ends.outputs.get(layer.name, layer.nodes[-1].outputs)),
        "macs": layer.macs,
        "place": "host" if any(node.compute for node in layer.nodes) else "npu",
        "engines": [engine for engine in engines if engine and engine != "host"],
        "exactness": "unmeasured" if steps is None else "within" if steps else "exact",
        "steps": steps,
    }


def _describe_all(tensors: Iterable[Tensor | Value | None]) -> list[TensorInfo]:
    return [_describe(tensor.name, tensor.spec) for tensor in dict.fromkeys(tensors) if tensor]


def _describe(name: str, spec: TensorSpec) -> TensorInfo:
    quantization = spec.quantization
    return {
        "name": name,
        "dtype": spec.datatype.value,
        "shape": list(spec.array_shape),
        "scales": list(quantization.scales) if quantization else [],
        "zero_points": list(quantization.zero_points) if quantization else [],
    }
