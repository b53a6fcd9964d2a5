"""`vx.inspect`: what a model holds, and where it will run."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypedDict, Unpack

from vx._analysis.advice import Advice, advise
from vx._analysis.estimate import Estimate, estimate, milliseconds, no_estimate, rough_layer_work
from vx._analysis.layers import Layer, LayerName, crossing_tensors, find_layers, layer_of
from vx._analysis.models import ModelOptions, open_graph
from vx._backend import SIMULATOR, options_of
from vx._core.errors import UnsupportedError, origin_of_error
from vx._core.exactness import LayerExactness
from vx._core.files import PathLike
from vx._core.graph import Graph, metadata_of
from vx._core.ir import IR
from vx._core.origin import Origin
from vx._core.program import Node, Program, Value
from vx._core.spec import TensorSpec
from vx._core.tensor import Tensor
from vx._core.types import TensorAttribute
from vx._data.preprocessing import picture_inputs
from vx._formats.common.description import describe_recipe
from vx._formats.common.importer import Refusal, RefusedOpsError
from vx._formats.common.state import likely_pairs
from vx._npu.boards import target_of_chip
from vx._npu.chips import Target
from vx._npu.nbg import Header, read_header
from vx._npu.timing import Work
from vx._npu.work import count_bytes, runs_on_cpu
from vx._passes.pipeline import lower
from vx._passes.segments import Segment, assess_segments, split
from vx._passes.workarounds import all_workarounds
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
    estimated_ms: float | None


class Unsupported(LayerName):
    reason: str


class AppliedWorkaround(LayerName):
    id: str
    remedy: str


class OnHost(LayerName):
    reason: str
    copied_bytes: int
    copy_ms: float | None
    """For those bytes, and for starting the NPU again if it has more to do."""


class Inspection(Estimate):
    target: str
    inputs: list[TensorInfo]
    outputs: list[TensorInfo]
    preprocessing: dict[str, dict[str, Any]]
    layers: list[LayerInfo]
    macs: int
    unsupported: list[Unsupported]
    on_host: list[OnHost]
    likely_state: dict[str, str]
    workarounds: list[AppliedWorkaround]
    savings: list[Advice]


def inspect(
    model: PathLike | Graph,
    *,
    ovxlib: str | None = None,
    **options: Unpack[ModelOptions],
) -> Inspection:
    """Describe a model's layers, unsupported ops and workarounds, with a rough time and advice.

    With `ovxlib`, the version on a board, what that lacks counts as unsupported too.
    The other keywords are as for `vx.load`.
    Nothing is compiled or run. The result is what `vx inspect --json` prints.
    """
    refusals: list[Refusal] = []
    try:
        graph = open_graph(model, None if isinstance(model, Graph) else SIMULATOR, **options)
    except RefusedOpsError as error:
        graph, refusals = error.graph, list(error.refusals)
    taken, given = _describe_all(graph.inputs), _describe_all(graph.outputs)
    fed = _describe_preprocessing(graph)
    if binary := next((op for op in graph.operations if isinstance(op, NBG)), None):
        return _describe_binary(read_header(binary.binary), taken, given, fed)
    graph, program = (
        (graph, lower(graph).program) if isinstance(model, Graph) else _lower_rest(graph, refusals)
    )
    layers, chip = find_layers(program), options_of(graph).target
    claims: defaultdict[str, list[LayerExactness]] = defaultdict(list)
    for node, claim in assess_segments(program, chip).items():
        claims[node.origin.layer].append(claim)
    ends, work = _Ends(graph), rough_layer_work(program, chip)
    rows = [_describe_layer(layer, ends, claims[layer.name], work, chip) for layer in layers]
    on_cpu = [row["layer"] for row in rows if row["place"] == "cpu"]
    return {
        "target": graph.context.target,
        "inputs": taken,
        "outputs": given,
        "preprocessing": fed,
        "layers": rows,
        "macs": sum(layer.macs for layer in layers),
        "unsupported": [
            *(Unsupported(layer=r.where, op=r.op, reason=r.reason) for r in refusals),
            *_refused_by(ovxlib, program),
        ],
        "on_host": _list_host_nodes(program, chip),
        "likely_state": likely_pairs(graph),
        "workarounds": _list_workarounds(program),
        "savings": advise(model, program, layers, chip, work),
        **(
            no_estimate("Some ops are unsupported, so there is no estimate.")
            if refusals
            else estimate(program, chip, work, on_cpu, is_rough=True)
        ),
    }


def _describe_preprocessing(graph: Graph) -> dict[str, dict[str, Any]]:
    """None stands for what the file does not say."""
    recipes = {
        x.name: describe_recipe(metadata_of(graph).recipe(x.name)) for x in picture_inputs(graph)
    }
    keys = ("mean", "std", "fit", "bgr", "camera")
    return {name: {key: recipe[key] for key in keys} for name, recipe in recipes.items()}


def _refused_by(ovxlib: str | None, program: Program) -> list[Unsupported]:
    if ovxlib is None:
        return []
    from vx.ffi.interface import find_refused  # late, since it loads cffi

    found = dict.fromkeys((node.origin, why) for node, why in find_refused(program, ovxlib))
    return [{"layer": origin.layer, "op": origin.op, "reason": why} for origin, why in found]


def _describe_binary(
    header: Header,
    inputs: list[TensorInfo],
    outputs: list[TensorInfo],
    fed: dict[str, dict[str, Any]],
) -> Inspection:
    note = (
        f"This is a network binary of format {header.format:#x}, which shows neither its layers "
        "nor its time. "
        "It runs only on its own chip, with backend 'driver'."
    )
    return {
        "target": target_of_chip(header.chip_id).name,
        "inputs": inputs,
        "outputs": outputs,
        "preprocessing": fed,
        "layers": [],
        "macs": 0,
        "unsupported": [],
        "on_host": [],
        "likely_state": {},
        "workarounds": [],
        "savings": [],
        **no_estimate(note),
    }


def _lower_rest(graph: Graph, refusals: list[Refusal]) -> tuple[Graph, Program]:
    """Cut out each op that cannot be lowered, add it to `refusals`, and lower what is left."""
    while True:
        if refusals:
            _mark_loose_ends(graph)
            if not graph.outputs:
                return graph, Program((), (), ())
        try:
            return graph, lower(graph).program
        except UnsupportedError as error:
            origin = origin_of_error(error)
            if origin is None or origin.is_layout:
                raise
            refusals.append(
                Refusal(origin.op, origin.layer, str(error).removeprefix(f"{origin}: "))
            )
            graph = _without(graph, origin)


def _mark_loose_ends(graph: Graph) -> None:
    read = {tensor for op in graph.operations for tensor in op.inputs}
    for tensor in (y for op in graph.operations for y in op.outputs if y not in read):
        if tensor.spec.attr is TensorAttribute.TRANSIENT and not tensor.is_placeholder:
            graph.mark_output(tensor)


def _without(graph: Graph, origin: Origin) -> Graph:
    """A copy of the graph in which the results of the first op of that origin are inputs."""
    ir, _ = IR.from_graph(graph)
    culprit = next(node for node in ir.nodes if str(node.origin) == str(origin))
    ir.erase(culprit)
    cut = [y for y in culprit.outputs if not y.is_placeholder]
    for y in cut:
        ir.set_role(y, TensorAttribute.INPUT)
    ir.set_inputs(x for x in (*ir.inputs, *cut) if ir.consumers(x))
    ir.set_outputs(y for y in ir.outputs if y not in cut)
    return ir.into_graph()


def _list_host_nodes(program: Program, chip: Target) -> list[OnHost]:
    """Those that stand for nodes of the source which the NPU cannot run."""
    found: list[OnHost] = []
    parts = split(program)
    for at, node in enumerate(parts):
        if isinstance(node, Node) and "reason" in node.params:
            size = count_bytes(*(x for x in (*node.inputs, *node.outputs) if x and x.data is None))
            has_run = any(isinstance(part, Segment) for part in parts[:at])
            restarts = has_run and any(isinstance(part, Segment) for part in parts[at + 1 : at + 2])
            found.append(
                {
                    "layer": node.origin.layer,
                    "op": node.kind,
                    "reason": node.params["reason"],
                    "copied_bytes": size,
                    "copy_ms": milliseconds(Work(runs=restarts, memory_bytes=2 * size), chip),
                }
            )
    return found


def _list_workarounds(program: Program) -> list[AppliedWorkaround]:
    known = {entry.id: entry for entry in all_workarounds()}
    origins = [node.origin for node in program.nodes]
    applied = {(id, origin.layer): origin for origin in origins for id in origin.workarounds}
    return [
        {"id": id, "layer": layer, "op": origin.op, "remedy": known[id].remedy}
        for (id, layer), origin in applied.items()
    ]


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


def _describe_layer(
    layer: Layer,
    ends: _Ends,
    claims: Sequence[LayerExactness],
    work: Mapping[str, Work],
    chip: Target,
) -> LayerInfo:
    place = "cpu" if any(runs_on_cpu(node, chip) for node in layer.nodes) else "npu"
    place = "host" if any(node.on_host for node in layer.nodes) else place
    measured = [claim.steps for claim in claims if claim.steps is not None]
    steps = max(measured) if len(measured) == len(claims) else None
    engines = dict.fromkeys(claim.engine for claim in claims)
    return {
        **layer.heading,
        "inputs": _describe_all(ends.inputs.get(layer.name, [layer.nodes[0].inputs[0]])),
        "outputs": _describe_all(ends.outputs.get(layer.name, layer.nodes[-1].outputs)),
        "macs": layer.macs,
        "place": place,
        "engines": [engine for engine in engines if engine and engine != "host"],
        "exactness": "unmeasured" if steps is None else "within" if steps else "exact",
        "steps": steps,
        "estimated_ms": milliseconds(work[layer.name], chip) if place == "npu" else None,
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
