"""What to change in a model so that it suits the chip, and the time that this would save."""

import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TypedDict

from vx._analysis.estimate import milliseconds, rough_layer_work, rounded, segments_of
from vx._analysis.layers import Layer
from vx._core.files import PathLike
from vx._core.graph import Graph
from vx._core.program import Node, Program, Value
from vx._core.quantization import Quantization
from vx._core.types import DataType
from vx._npu.chips import CORE, SHADER, Target
from vx._npu.kinds import DATA_MOVEMENT, WEIGHTED, Kind
from vx._npu.per_channel import Route, route_of
from vx._npu.predicates import constants, is_batched_fully_connected, is_view
from vx._npu.timing import Work, find_fit
from vx._npu.work import count_macs, plain_work, runs_on_cpu

_NAMED = 3
_CPU_MACS_PER_MS = 1e6  # a MAC a nanosecond, which flatters the driver's plain loops
_WORTH_SAYING = 0.05  # of the model's time
_CLAMPS = (Kind.RELU, Kind.RELU6, Kind.CLIP, Kind.MINIMUM, Kind.MAXIMUM)
"""The quantizer leaves them to a layer's range."""


class Advice(TypedDict):
    text: str
    layers: list[str]
    saves_ms: float | None
    command: str


def advise(
    model: PathLike | Graph,
    program: Program,
    layers: Sequence[Layer],
    target: Target,
    work: Mapping[str, Work],
    is_rough: bool = True,
) -> list[Advice]:
    """The greatest saving first. `work` is by the layer's name."""
    advisor = _Advisor(model, program, layers, target, work, is_rough)
    found = [*advisor.quantizing(), *advisor.modes(), *advisor.host_layers()]
    return sorted(found, key=lambda advice: -(advice["saves_ms"] or 0))


class _Advisor:
    def __init__(
        self,
        model: PathLike | Graph,
        program: Program,
        layers: Sequence[Layer],
        target: Target,
        work: Mapping[str, Work],
        is_rough: bool,
    ) -> None:
        self._is_rough = is_rough
        self._program, self._layers, self._target, self._work = program, layers, target, work
        path = "MODEL" if isinstance(model, Graph) else str(model)
        self._arguments = shlex.quote(f"./{path}" if path.startswith("-") else path)
        self._options = f"--target {target.name}"

    def quantizing(self) -> Iterator[Advice]:
        target, program = self._target, self._program
        command = f"vx quantize {self._arguments} SAMPLES {self._options} -o quantized.vx"
        if slow := self._having(lambda node: runs_on_cpu(node, target)):
            cause = "have int16 data and 8-bit weights, which the driver computes on the CPU"
            on_cpu = sum(layer.macs for layer in slow) / _CPU_MACS_PER_MS
            yield self._advice(slow, cause, on_cpu + self._saved_in_8_bits(slow), command)
        if slow := self._having(self._is_slow_per_channel):
            cause = f"have per-channel weights, which {target.name} runs {_describe_mode(target)}"
            yield self._advice(slow, cause, self._saved_in_8_bits(slow), command)
        if self._having(lambda node: count_macs(node) and _is_float(node)):
            slow = self._having(_is_float)
            cause = "compute in float, which only the shader cores can"
            yield self._advice(slow, cause, self._saved_in_8_bits(slow), command)
        least = _WORTH_SAYING * self._time(self._layers)
        slow = self._having(lambda node: _could_fold(node, program))
        if (saved := self._time(slow)) > least:
            cause = "clamp or add a constant in a shader, where the layer before them could"
            yield self._advice(slow, cause, saved, command)
        slow = self._having(lambda node: _is_in_perceptron(node, program))
        if (saved := self._saved_in_8_bits(slow)) > least:
            cause = "have many rows, which the driver transposes on both sides of an activation"
            yield self._advice(slow, cause, saved, command)

    def modes(self) -> Iterator[Advice]:
        if self._target.per_channel != SHADER:
            return
        other = replace(self._target, per_channel=CORE)
        if moved := self._having(lambda node: route_of(node, other) is Route.MERGED):
            work = rough_layer_work(self._program, other)
            left = sum((work[layer.name] for layer in moved), Work())
            saved = self._time(moved) - (milliseconds(left, other) or 0)
            cause = "have weights so even that the driver could round them again to one scale"
            command = f"vx compile {self._arguments} {self._options} --per-channel core -o model.nb"
            yield self._advice(moved, cause, saved, command)

    def host_layers(self) -> Iterator[Advice]:
        if on_host := self._having(lambda node: node.on_host):
            segments = segments_of(self._program)
            names = [y.name for part in segments[:1] for y in part.outputs]
            cut = f"--outputs {shlex.quote(','.join(names))} " * bool(names)
            cause = "run on the host, and a network binary must end before them"
            command = f"vx compile {self._arguments} {self._options} {cut}-o model.nb"
            yield self._advice(on_host, cause, None, command)

    def _is_slow_per_channel(self, node: Node) -> bool:
        is_slow = route_of(node, self._target) not in (None, Route.NATIVE)
        return is_slow and not runs_on_cpu(node, self._target)

    def _having(self, test: Callable[[Node], object]) -> list[Layer]:
        return [layer for layer in self._layers if any(map(test, layer.nodes))]

    def _time(self, layers: Sequence[Layer]) -> float:
        work = sum((self._work.get(layer.name, Work()) for layer in layers), Work())
        return milliseconds(work, self._target, self._is_rough) or 0

    def _saved_in_8_bits(self, layers: Sequence[Layer]) -> float:
        """By how much the layers exceed plain 8-bit jobs of their shapes."""
        if not self._target.is_listed:
            return 0
        nodes = [_in_8_bits(node) for layer in layers for node in layer.nodes if not node.on_host]
        kept = (node for node in nodes if node.kind not in _CLAMPS and not is_view(node))
        work = (plain_work(node, None, self._target) for node in kept)
        return self._time(layers) - (milliseconds(sum(work, Work()), self._target) or 0)

    def _advice(
        self, layers: Sequence[Layer], cause: str, saved: float | None, command: str
    ) -> Advice:
        worst = sorted(layers, key=lambda layer: -self._time([layer]))
        names = ", ".join(layer.name for layer in worst[:_NAMED])
        more = f" and {len(layers) - _NAMED} more" * (len(layers) > _NAMED)
        saved = max(saved, 0) if saved is not None and find_fit(self._target) else None
        gain = "" if saved is None else f" to save about {rounded(saved)} ms"
        return {
            "text": f"{len(layers)} layer(s) {cause}: {names}{more}. Run `{command}`{gain}.",
            "layers": [layer.name for layer in worst],
            "saves_ms": saved,
            "command": command,
        }


def _describe_mode(target: Target) -> str:
    if target.per_channel == SHADER:
        return "on its shader cores and not on its convolution core"
    if target.sums_to_float16:
        return "with a second job on its shader cores, or rounds again to one scale"
    return "on its shader cores, or rounds again to one scale"


def _is_float(node: Node) -> bool:
    x = node.inputs[0]
    return bool(x and x.spec.datatype.is_float) and not node.on_host


def _could_fold(node: Node, program: Program) -> bool:
    """Whether it is a clamp, or a bias in float, on what a quantized layer wrote."""
    is_bias = node.kind == Kind.ADD and _is_float(node)
    if not (is_bias or node.kind in (Kind.MINIMUM, Kind.MAXIMUM)) or not constants(node.inputs):
        return False
    source = next(filter(None, (program.producer(x) for x in node.inputs if x)), None)
    while source and source.kind in (Kind.DATACONVERT, *_CLAMPS):
        source = program.producer(source.input(0))
    return bool(source and source.kind in WEIGHTED and not _is_float(source))


def _is_in_perceptron(node: Node, program: Program) -> bool:
    """Whether it is one of two FullyConnected on many rows, with only an activation between."""

    def reaches_another(neighbours: Callable[[Node], Sequence[Node | None]]) -> bool:
        others, passed = neighbours(node), 0
        while len(others) == 1 and (other := others[0]) and len(other.inputs) == 1:
            others, passed = neighbours(other), passed + (other.kind not in DATA_MOVEMENT)
        return passed == 1 and any(other and is_batched_fully_connected(other) for other in others)

    if not is_batched_fully_connected(node) or _is_float(node):
        return False
    return reaches_another(lambda n: program.consumers(n.output)) or reaches_another(
        lambda n: [program.producer(n.input(0))]
    )


def _in_8_bits(node: Node) -> Node:
    def narrowed(x: Value) -> Value:
        one_scale = Quantization.asymmetric(1.0)
        return Value(x.name, replace(x.spec, datatype=DataType.UINT8, quantization=one_scale))

    return node.with_values({x: narrowed(x) for x in (*node.inputs, *node.outputs) if x})
