"""The driver's rewrites that change results, as marks in the nodes' `params`.

`as_convolution`: an Add or Sub runs on the convolution core, if the driver can have both of its
inputs written side by side into one buffer.

`relu`: a job on the core takes over the Relu that alone reads it, and requantizes once:

    x ─ CONV2D ─ transient ─ RELU ─ y     becomes     x ─ CONV2D(relu) ─ y
"""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from vx._core.program import Node, Program, Value
from vx._core.targets import Target
from vx._core.types import DataType
from vx.sim._arithmetic.forms import all_bytes
from vx.sim._arithmetic.requantize import scale_of

_ADD_SCALE_RATIO = 20
_ADD_DEPTH = 8192


def fuse(program: Program, target: Target) -> list[Node]:
    return list(dict.fromkeys(jobs_of(program, target).values()))


def jobs_of(program: Program, target: Target) -> dict[Node, Node]:
    """For each node, the rewritten node that does its work."""
    rewriter = _Rewriter(program, target)
    for node in program.nodes:
        if node.kind in ("ADD", "SUBTRACT"):
            rewriter.place_sum(node)
        elif node.kind == "RELU":
            rewriter.absorb_relu(node)
    return rewriter.jobs


class _Rewriter:
    def __init__(self, program: Program, target: Target) -> None:
        self.jobs = {node: node for node in program.nodes}
        self._target = target
        self._inputs = program.inputs
        self._writers = {value: node for node in program.nodes for value in node.outputs}
        self._readers: defaultdict[Value | None, list[Node]] = defaultdict(list)
        for node in program.nodes:
            for value in node.inputs:
                self._readers[value].append(node)
        self._placed: set[Value] = set()

    def place_sum(self, node: Node) -> None:
        buffers = {self._buffer(node.input(0)), self._buffer(node.input(1))}
        movable = all(self._is_internal(value) and value not in self._placed for value in buffers)
        if len(buffers) == 2 and movable and all_bytes(node, self._target) and _suits_core(node):
            self._placed |= buffers
            self.jobs[node] = _marked(node, "as_convolution")

    def absorb_relu(self, relu: Node) -> None:
        between = relu.input(0)
        if not between.is_transient or len(self._readers[between]) > 1:
            return
        source = self._writers[between]
        job = self.jobs[source]
        if "relu" not in job.params and (
            job.kind in ("CONV2D", "FCL2") or "as_convolution" in job.params
        ):
            self.jobs[source] = self.jobs[relu] = replace(
                _marked(job, "relu"), outputs=relu.outputs
            )

    def _buffer(self, value: Value) -> Value:
        """A Reshape copies nothing: its output is its input's memory."""
        writer = self._writers.get(value)
        if writer and writer.kind == "RESHAPE2" and value.is_transient:
            return self._buffer(writer.input(0))
        return value

    def _is_internal(self, value: Value) -> bool:
        """ovxlib copies an int8 input into a transient uint8 tensor, and reads that instead."""
        is_copied = value in self._inputs and value.spec.datatype is DataType.INT8
        return value.is_transient or is_copied


def _suits_core(node: Node) -> bool:
    a, b = node.input(0).spec, node.input(1).spec
    ratio = scale_of(a) / scale_of(b)
    return bool(
        a.shape == b.shape
        and a.rank >= 4
        and a.shape[2] <= _ADD_DEPTH
        and np.float32(1 / _ADD_SCALE_RATIO) <= ratio <= _ADD_SCALE_RATIO
        and abs(a.scale - b.scale) < 1
    )


def _marked(node: Node, mark: str) -> Node:
    return replace(node, params={**node.params, mark: True})
