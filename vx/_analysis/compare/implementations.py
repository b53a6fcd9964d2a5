"""The simulator against another implementation, layer by layer."""

from collections.abc import Mapping, Sequence
from itertools import starmap
from pathlib import Path
from typing import TypedDict

import numpy as np
import numpy.typing as npt

from vx._analysis.compare.driver_values import ask_driver, find_first_wrong
from vx._analysis.compare.runtimes import OnnxRuntime, TFLite
from vx._analysis.difference import Difference, measure
from vx._analysis.jobs.surprises import Surprise, find_surprises, unchecked
from vx._analysis.layers import LayerName, crossing_tensors, find_layers, layer_of
from vx._analysis.models import ModelOptions, open_graph, refuse_binary
from vx._analysis.taps import run_on_driver, simulate
from vx._backend import DRIVER, SIMULATOR, Options, options_of
from vx._context import Context, with_settings
from vx._core.errors import DriverError, GraphError, UnsupportedError, blame
from vx._core.files import PathLike
from vx._core.graph import Graph, initial_state
from vx._core.order import find_producers
from vx._core.program import Program, Value
from vx._core.spec import TensorSpec, transpose_array
from vx._core.tensor import Tensor, checked_copy
from vx._core.types import Array, invert
from vx._data.inputs import random_input
from vx._npu.chips import Target, check_simulated
from vx._passes.pipeline import Location, trace
from vx._passes.segments import assess_segments
from vx._progress import progress_bar

_RUNTIMES: dict[str, type[TFLite | OnnxRuntime]] = {"tflite": TFLite, "onnxruntime": OnnxRuntime}
IMPLEMENTATIONS = (*_RUNTIMES, DRIVER)
_FAULT_STEPS = 4
"""Of 8 bits. A layer that is further off than this does not just round otherwise."""


class LayerComparison(LayerName):
    tensor: str
    includes: list[str]
    isolated: Difference
    cumulative: Difference
    strict: bool
    passed: bool


class Comparison(TypedDict):
    against: str
    target: str
    tolerance: float
    layers: list[LayerComparison]
    first_failure: str | None
    surprises: list[Surprise]
    notes: list[str]


def compare_implementations(
    model: PathLike | Graph,
    inputs: Sequence[npt.ArrayLike] | None,
    against: str,
    tolerance: float | None,
    progress: bool,
    opening: ModelOptions,
) -> Comparison:
    limit = 1 if tolerance is None else tolerance
    if not 0 <= limit < float("inf"):
        raise UnsupportedError(f"the tolerance is {tolerance}; give 0 or more steps")
    graph, runtime = _open(model, against, opening)
    options = options_of(graph)
    chip = options.target
    check_simulated(chip)
    lowered, locations = trace(graph)
    program, given = lowered.program, _checked_inputs(graph, inputs)
    refuse_binary(program)
    feeds = [({**initial_state(graph), **given})[tensor] for tensor in lowered.inputs]
    crossing = crossing_tensors(graph)
    notes = ["The inputs were noise; real ones say more."] if inputs is None else []

    with progress_bar(progress, total=3 if runtime else 4, unit="run") as bar:
        if runtime:
            found = runtime.run(list(given.values()))
            (expected, tensors), sees_inside = _as_values(found, locations, notes), True
            bar.update()
        else:
            tensors = {at.value: t for t, at in reversed(locations.items()) if t in crossing}
            expected, sees_inside = ask_driver(program, feeds, options, tensors, notes, bar.update)
        isolated = _differences(program, feeds, chip, expected, isolate=True)
        bar.update()
        cumulative = _differences(program, feeds, chip, expected, isolate=False)

    headings = {layer.name: layer.heading for layer in find_layers(program)}
    exact = _exact_layers(program, chip) if tolerance is None and not runtime else set()
    producers, covered = find_producers(graph), _layers_behind(program, isolated)

    def is_strict(value: Value) -> bool:
        return exact.issuperset([layer_of(producers[tensors[value]]), *covered[value]])

    def passes(value: Value, difference: Difference) -> bool:
        largest = difference["largest"]
        return largest is not None and (largest < 1 if is_strict(value) else largest <= limit)

    if not sees_inside and not all(starmap(passes, isolated.items())):
        wrong = find_first_wrong(program, feeds, options, tensors, passes)
        isolated, cumulative = wrong | isolated, wrong | cumulative
        notes.append("The driver shows no inner tensor, so the model was cut to find the layer.")

    layers: list[LayerComparison] = []
    for value, difference in isolated.items():
        producer = producers[tensors[value]]
        name = layer_of(producer)
        layers.append(
            {
                **headings.get(name, LayerName(layer=name, op=type(producer).__name__)),
                "tensor": tensors[value].name,
                "includes": [other for other in covered[value] if other != name],
                "isolated": difference,
                "cumulative": cumulative[value],
                "strict": is_strict(value),
                "passed": passes(value, difference),
            }
        )
    return {
        "against": against,
        "target": chip.name,
        "tolerance": limit,
        "layers": layers,
        "first_failure": next((layer["layer"] for layer in layers if not layer["passed"]), None),
        "surprises": [] if runtime else _surprises(program, options, notes),
        "notes": notes,
    }


def find_wrong_layer(graph: Graph) -> str | None:
    """Name the first layer that the driver, on noise, gets further off than rounding can."""
    program, options = trace(graph)[0].program, options_of(graph)
    generator = np.random.default_rng(0)
    feeds = [random_input(x.spec, generator) for x in program.inputs]

    def first_wrong(expected: Mapping[Value, Array], isolate: bool) -> str | None:
        for y, gap in _differences(
            program, feeds, options.target, expected, isolate=isolate
        ).items():
            steps = float("inf") if gap["largest"] is None else gap["largest"]
            is_fine = y.spec.quantization and y.spec.datatype.bits == 16
            if steps > _FAULT_STEPS * (256 if is_fine else 1) and (node := program.producer(y)):
                return f"{node.origin} wrongly, by up to {steps:.0f} steps"
        return None

    if not first_wrong(run_on_driver(program, feeds, options), isolate=False):
        return None
    # Roundings add up from layer to layer, so only a layer on the driver's own inputs counts.
    inner = [y for node in program.nodes for y in node.outputs if y]
    return first_wrong(
        ask_driver(program, feeds, options, inner, [], lambda: None)[0], isolate=True
    )


def _open(
    model: PathLike | Graph, against: str, opening: ModelOptions
) -> tuple[Graph, TFLite | OnnxRuntime | None]:
    if against == DRIVER:
        return open_graph(model, DRIVER, **opening), None
    if opening["inputs"]:
        raise UnsupportedError(f"{against} starts from the model's own inputs; cut only outputs")
    if opening.get("state"):
        raise UnsupportedError(f"{against} runs one step, whose state is an input; leave state out")
    if isinstance(model, Graph):
        raise UnsupportedError(f"{against} cannot run a Graph; give the path of the model's file")
    context = with_settings(opening["context"] or Context(SIMULATOR), SIMULATOR, opening["target"])
    runtime = _RUNTIMES[against](Path(model), context, opening)
    return runtime.graph, runtime


def _checked_inputs(graph: Graph, inputs: Sequence[npt.ArrayLike] | None) -> dict[Tensor, Array]:
    if inputs is None:
        generator = np.random.default_rng(0)
        return {tensor: random_input(tensor.spec, generator) for tensor in graph.inputs}
    if not isinstance(inputs, Sequence) or len(inputs) != len(graph.inputs):
        names = ", ".join(repr(tensor.name) for tensor in graph.inputs)
        raise GraphError(f"inputs must be a list with one array for each of {names}")
    checked = {}
    for tensor, data in zip(graph.inputs, inputs, strict=True):
        with blame(tensor):
            checked[tensor] = checked_copy(data, tensor.spec)
    return checked


def _as_values(
    found: Mapping[Tensor, Array], locations: Mapping[Tensor, Location], notes: list[str]
) -> tuple[dict[Value, Array], dict[Value, Tensor]]:
    """A runtime's tensors as the program stores them, and the first tensor behind each value."""
    expected: dict[Value, Array] = {}
    tensors: dict[Value, Tensor] = {}
    for tensor, location in locations.items():
        value = location.value
        if tensor not in found or value in expected:
            continue
        array = found[tensor]
        if array.size != tensor.spec.size:
            problem = f"{tensor.name!r} has shape {tensor.spec.array_shape}, not {array.shape}"
            if tensor in tensor.graph.outputs:
                raise UnsupportedError(f"in vx, {problem}; please report this as a bug in vx")
            notes.append(f"In vx, {problem}, so it is left out.")
            continue
        stored = _stored(array, tensor.spec).reshape(tensor.spec.array_shape or (1,))
        arranged = transpose_array(stored, invert(location.perm))
        expected[value], tensors[value] = arranged.reshape(value.spec.array_shape), tensor
    return expected, tensors


def _stored(array: Array, spec: TensorSpec) -> Array:
    is_real = array.dtype.kind == "f" and spec.quantization
    return spec.quantize(array) if is_real else array.astype(spec.dtype, copy=False)


def _surprises(program: Program, options: Options, notes: list[str]) -> list[Surprise]:
    try:
        return find_surprises(program, options)
    except DriverError as error:
        notes.append(unchecked(error))
        return []


def _differences(
    program: Program,
    feeds: Sequence[Array],
    target: Target,
    expected: Mapping[Value, Array],
    *,
    isolate: bool,
) -> dict[Value, Difference]:
    """In running order. With `isolate`, each layer goes on from the other side's values."""
    differences = {}

    def tap(value: Value, array: Array) -> Array:
        if value not in expected:
            return array
        differences[value] = measure(
            array.reshape(expected[value].shape), expected[value], value.spec
        )
        return expected[value] if isolate else array

    simulate(program, feeds, target, tap)
    return differences


def _exact_layers(program: Program, target: Target) -> set[str]:
    claims = assess_segments(program, target)
    others = {node.origin.layer for node, claim in claims.items() if claim.status != "exact"}
    return {node.origin.layer for node in claims} - others


def _layers_behind(program: Program, rows: Mapping[Value, object]) -> dict[Value | None, list[str]]:
    """For each value, the layers that have worked on it since the last values that have a row."""
    behind: dict[Value | None, list[str]] = {}
    for node in program.nodes:
        names = [name for x in node.inputs if x and x not in rows for name in behind.get(x, ())]
        if not node.origin.is_layout:
            names.append(node.origin.layer)
        behind |= {y: list(dict.fromkeys(names)) for y in node.outputs}
    return behind
