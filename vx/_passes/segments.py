"""Cut a program at its host nodes, so that a backend receives only what the NPU runs.

conv ─ conv ─ host ─ relu     becomes     [conv ─ conv]  host  [relu]
"""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import groupby

from vx._backend import Backend, Options
from vx._core.cutting import Segment as Segment
from vx._core.cutting import as_segment
from vx._core.errors import blame
from vx._core.exactness import LayerExactness
from vx._core.operation import HostOp
from vx._core.program import Executable, Node, Program, Value
from vx._core.types import Array
from vx._npu.chips import Target
from vx._npu.claims import assess
from vx._npu.kinds import Kind


def compile_in_segments(
    program: Program, backend: Backend, options: Options, binaries: Sequence[bytes] = ()
) -> Executable:
    """`binaries` has one for each of `programs_of(program)`, or none."""
    if _is_cut(program):
        return _Relay(program, backend, options, binaries)
    return backend.compile_program(program, replace(options, binary=next(iter(binaries), None)))


def programs_of(program: Program) -> list[Program]:
    """What a backend receives."""
    parts = split(program) if _is_cut(program) else [Segment(program, (), ())]
    return [part.program for part in parts if isinstance(part, Segment)]


def _is_cut(program: Program) -> bool:
    return any(n.on_host or (_binary(n) and not _fills(n, program)) for n in program.nodes)


def assess_segments(program: Program, target: Target) -> dict[Node, LayerExactness]:
    """The simulator's claim for each node, in running order. Segments have nodes of their own."""
    claims: dict[Node, LayerExactness] = {}
    for part in split(program):
        if isinstance(part, Segment):
            claims |= assess(part.program, target)
        else:  # both backends run the same NumPy code
            claims[part] = LayerExactness(str(part.origin), part.kind, "host", "exact", 0)
    return claims


def split(program: Program) -> list[Segment | Node]:
    """The fewest segments, and the host nodes between them, in running order."""
    on_npu: defaultdict[int, list[Node]] = defaultdict(list)
    on_host: defaultdict[int, list[Node]] = defaultdict(list)
    # Segments count from 1, and the host nodes of a stage run after its segment.
    written: dict[Value | None, tuple[int, Node]] = {}
    for node in program.nodes:
        sources = [written[value] for value in node.inputs if value and value in written]
        if node.on_host:
            stage = max((stage for stage, _ in sources), default=0)
        else:
            stage = max((stage + producer.on_host for stage, producer in sources), default=1)
        (on_host if node.on_host else on_npu)[stage].append(node)
        written |= dict.fromkeys(node.outputs, (stage, node))

    parts: list[Segment | Node] = [*on_host[0]]
    for stage, nodes in sorted(on_npu.items()):
        for binary, group in groupby(nodes, key=_binary):
            inside = dict.fromkeys(group)
            read_outside = {v for node in program.nodes if node not in inside for v in node.inputs}
            wanted = binary.outputs if binary else {*read_outside, *program.outputs}
            parts.append(as_segment(list(inside), wanted))
        parts += on_host[stage]
    return parts


def _binary(node: Node) -> Node | None:
    """The driver crashes unless a network binary has a graph to itself, outputs and all."""
    return node if node.kind == Kind.NBG else None


def _fills(node: Node, program: Program) -> bool:
    return program.nodes == (node,) and program.outputs == node.outputs


class _Relay:
    """An `Executable` that hands values from segment to host node to segment."""

    def __init__(
        self, program: Program, backend: Backend, options: Options, binaries: Sequence[bytes]
    ) -> None:
        left = iter(binaries)
        self._inputs, self._outputs = program.inputs, program.outputs
        self._parts = split(program)
        self._executables: dict[Segment, Executable] = {}
        with ExitStack() as opened:
            for part in self._parts:
                if isinstance(part, Segment):
                    own = replace(options, binary=next(left, None))
                    self._executables[part] = backend.compile_program(part.program, own)
                    opened.callback(self._executables[part].close)
            self._opened = opened.pop_all()

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        stored: dict[Value | None, Array] = dict(zip(self._inputs, inputs, strict=True))
        for part in self._parts:
            if isinstance(part, Segment):
                results = self._executables[part].run([stored[value] for value in part.inputs])
                stored.update(zip(part.outputs, results, strict=True))
            else:
                stored |= run_on_host(part, stored)
        return [stored[value] for value in self._outputs]

    def close(self) -> None:
        self._opened.close()


def run_on_host(node: Node, stored: dict[Value | None, Array]) -> dict[Value | None, Array]:
    def real(value: Value) -> Array:
        data = stored[value] if value.data is None else value.data
        data = data.reshape(value.spec.array_shape)
        return value.spec.dequantize(data) if value.spec.quantization else data

    with blame(node.origin):
        op = HostOp.of(node.kind, node.params)
        results = op.compute(*(value and real(value) for value in node.inputs))
    return {
        value: value.spec.quantize(result).reshape(value.spec.array_shape).copy()
        for value, result in zip(node.outputs, results, strict=True)
        if value
    }
