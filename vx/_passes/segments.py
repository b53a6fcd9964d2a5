"""Cut a program at its host nodes, so that a backend receives only what the NPU runs.

conv ─ conv ─ host ─ relu     becomes     [conv ─ conv]  host  [relu]
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import groupby

from vx._core.backend import Backend, Executable, Options
from vx._core.errors import blame
from vx._core.program import Node, Program, Value
from vx._core.types import Array, TensorAttribute


@dataclass(frozen=True)
class Segment:
    """A program of its own, and the whole program's values behind its inputs and outputs."""

    program: Program
    inputs: tuple[Value, ...]
    outputs: tuple[Value, ...]


def compile_in_segments(program: Program, backend: Backend, options: Options) -> Executable:
    if any(node.compute or (_binary(node) and not _fills(node, program)) for node in program.nodes):
        return _Relay(program, backend, options)
    return backend.compile_program(program, options)


def split(program: Program) -> list[Segment | Node]:
    """The fewest segments, and the host nodes between them, in running order."""
    on_npu: defaultdict[int, list[Node]] = defaultdict(list)
    on_host: defaultdict[int, list[Node]] = defaultdict(list)
    # Segments count from 1, and the host nodes of a stage run after its segment.
    written: dict[Value | None, tuple[int, Node]] = {}
    for node in program.nodes:
        sources = [written[value] for value in node.inputs if value and value in written]
        if node.compute:
            stage = max((stage for stage, _ in sources), default=0)
        else:
            stage = max((stage + bool(writer.compute) for stage, writer in sources), default=1)
        (on_host if node.compute else on_npu)[stage].append(node)
        written |= dict.fromkeys(node.outputs, (stage, node))

    steps: list[Segment | Node] = [*on_host[0]]
    for stage, nodes in sorted(on_npu.items()):
        for binary, group in groupby(nodes, key=_binary):
            inside = dict.fromkeys(group)
            read_outside = {v for node in program.nodes if node not in inside for v in node.inputs}
            wanted = binary.outputs if binary else {*read_outside, *program.outputs}
            steps.append(_segment(list(inside), wanted))
        steps += on_host[stage]
    return steps


def _binary(node: Node) -> Node | None:
    """The driver crashes unless a network binary has a graph to itself, outputs and all."""
    return node if node.kind == "NBG" else None


def _fills(node: Node, program: Program) -> bool:
    return program.nodes == (node,) and program.outputs == node.outputs


def _segment(nodes: Sequence[Node], wanted: Collection[Value | None]) -> Segment:
    written = dict.fromkeys(value for node in nodes for value in node.outputs if value)
    read = dict.fromkeys(value for node in nodes for value in node.inputs if value)
    inputs = {
        value: _in_role(value, TensorAttribute.INPUT)
        for value in read
        if value not in written and value.data is None
    }
    outputs = {v: _in_role(v, TensorAttribute.OUTPUT) for v in written if v in wanted}
    twins = inputs | outputs
    own = tuple(node.with_values(twins) for node in nodes)
    program = Program(own, tuple(inputs.values()), tuple(outputs.values()))
    return Segment(program, tuple(inputs), tuple(outputs))


def _in_role(value: Value, role: TensorAttribute) -> Value:
    return replace(value, spec=replace(value.spec, attr=role))


class _Relay:
    """An `Executable` that hands values from segment to host node to segment."""

    def __init__(self, program: Program, backend: Backend, options: Options) -> None:
        self._inputs, self._outputs = program.inputs, program.outputs
        self._steps = split(program)
        self._executables: dict[Segment, Executable] = {}
        with ExitStack() as opened:
            for step in self._steps:
                if isinstance(step, Segment):
                    self._executables[step] = backend.compile_program(step.program, options)
                    opened.callback(self._executables[step].close)
            self._opened = opened.pop_all()

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        stored: dict[Value | None, Array] = dict(zip(self._inputs, inputs, strict=True))
        for step in self._steps:
            if isinstance(step, Segment):
                results = self._executables[step].run([stored[value] for value in step.inputs])
                stored.update(zip(step.outputs, results, strict=True))
            else:
                stored |= run_on_host(step, stored)
        return [stored[value] for value in self._outputs]

    def close(self) -> None:
        self._opened.close()


def run_on_host(node: Node, stored: dict[Value | None, Array]) -> dict[Value | None, Array]:
    def real(value: Value) -> Array:
        data = stored[value] if value.data is None else value.data
        data = data.reshape(value.spec.array_shape)
        return value.spec.dequantize(data) if value.spec.quantization else data

    assert node.compute
    with blame(node.label):
        results = node.compute(*(value and real(value) for value in node.inputs))
    return {
        value: value.spec.quantize(result).reshape(value.spec.array_shape).copy()
        for value, result in zip(node.outputs, results, strict=True)
        if value
    }
