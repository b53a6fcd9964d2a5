"""Where the driver runs an Add or a Sub: in the core's adder, as a convolution, or in a shader."""

import numpy as np

from vx._core.program import Node, Program, Value
from vx._core.targets import Target
from vx._core.types import DataType
from vx.sim._arithmetic.adder import GAIN_LIMIT, FirstTerm
from vx.sim._arithmetic.forms import all_bytes, keeps_steps
from vx.sim._arithmetic.requantize import scale_of
from vx.sim._jobs import Jobs
from vx.sim._registry import find_rule

_CONVOLUTIONS_IN_DISGUISE = ("CONV3D", "DECONVOLUTION", "GROUPED_CONV2D", "POOL", "REDUCE")
_SCALE_RATIO = 20
_DEPTH = 8192


class SumPlacer:
    def __init__(self, program: Program, jobs: Jobs, target: Target) -> None:
        self._jobs, self._target = jobs, target
        self._order = {node: index for index, node in enumerate(program.nodes)}
        self._inputs, self._outputs = set(program.inputs), set(program.outputs)
        self._placed: set[Value] = set()

    def place(self, node: Node) -> None:
        if self._target.adds_on_core and self._suits_adder(node):
            self._give_to_adder(node)
            return
        # As a convolution, it needs both inputs written side by side into one buffer.
        buffers = {self._buffer(node.input(0)), self._buffer(node.input(1))}
        movable = all(self._is_internal(value) and value not in self._placed for value in buffers)
        if len(buffers) == 2 and movable and all_bytes(node, self._target) and _suits_core(node):
            self._placed |= buffers
            self._jobs.mark(node, as_convolution=True)
        elif len(buffers) == 1:
            self._jobs.disclaim(node)

    def is_copied(self, value: Value | None) -> bool:
        """ovxlib copies an int8 input into a transient uint8 tensor, and reads that instead."""
        return value is not None and value in self._inputs and value.spec.datatype is DataType.INT8

    def _suits_adder(self, node: Node) -> bool:
        a, b = node.input(0), node.input(1)
        return bool(
            all_bytes(node, self._target)
            and a.spec.shape == b.spec.shape
            and a.spec.rank >= 3
            and (self._is_internal(a) or self._is_internal(b))
            and max(scale_of(a.spec), scale_of(b.spec)) / scale_of(node.output.spec) <= GAIN_LIMIT
        )

    def _give_to_adder(self, node: Node) -> None:
        """The earliest convolution that can, takes the sum over. A Sub's must come first in it."""
        sign = -1 if node.kind == "SUBTRACT" else 1
        terms = [node.input(0), node.input(1)]
        writers = [job for job in map(self._jobs.sole_writer, terms) if job]
        writers.sort(key=lambda job: self._order[self._jobs.members[job][0]])
        for job in writers:
            if sign < 0 and job.output is not terms[0]:
                continue
            if self._is_doubtful(job, writers):
                self._jobs.disclaim(*writers, node)
                return
            if self._can_add(job):
                last = self._jobs.members[job][-1]
                relu = last.kind == "RELU"
                first = FirstTerm((last.input(0) if relu else last.output).spec, relu)
                terms.remove(job.output)
                self._jobs.join(job, node, terms[0], first_term=first, second_sign=sign)
                return
        self._jobs.mark(node, second_sign=sign)

    def _is_doubtful(self, job: Node, writers: list[Node]) -> bool:
        """Whether the driver may rebuild the job, or make it part of a convolution before it."""
        if job.kind != "CONV2D":
            source = self._jobs.sole_source(job)
            rides = job.kind == "RESHAPE2" and source is not None and source.kind == "CONV2D"
            return rides or job.kind in _CONVOLUTIONS_IN_DISGUISE
        if "first_term" in job.params:
            return False
        *earlier, _ = self._jobs.members[job]
        is_activated = "slopes" in job.params or any(member.kind == "RELU" for member in earlier)
        if is_activated or not find_rule(job, self._target):
            return True
        has_wider_twin = any(
            other.kind == "CONV2D" and other.input(0) is job.input(0) and not _is_pointwise(other)
            for other in writers
        )
        is_odd = max(job.params["stride"]) > 1 or job.params["multiplier"] or has_wider_twin
        return _is_pointwise(job) and bool(is_odd)

    def _can_add(self, job: Node) -> bool:
        """Its kernel must be square, once the driver has split it by its strides."""
        if job.kind != "CONV2D" or "first_term" in job.params:
            return False
        width, height = np.ceil(np.divide(job.params["ksize"], job.params["stride"]))
        return bool(width == height)

    def _buffer(self, value: Value) -> Value:
        """A Reshape copies nothing: its output is its input's memory."""
        writer = self._jobs.writers.get(value)
        is_view = writer and writer.kind == "RESHAPE2" and keeps_steps(writer, self._target)
        return self._buffer(writer.input(0)) if writer and is_view and value.is_transient else value

    def _is_internal(self, value: Value) -> bool:
        """An int8 output is copied out of a transient uint8 tensor, which others read."""
        is_copied_out = value in self._outputs and value.spec.datatype is DataType.INT8
        return value.is_transient or self.is_copied(value) or is_copied_out


def _is_pointwise(convolution: Node) -> bool:
    return bool(max(convolution.params["ksize"]) == 1)


def _suits_core(node: Node) -> bool:
    a, b = node.input(0).spec, node.input(1).spec
    ratio = scale_of(a) / scale_of(b)
    return bool(
        a.shape == b.shape
        and a.rank >= 4
        and a.shape[2] <= _DEPTH
        and np.float32(1 / _SCALE_RATIO) <= ratio <= _SCALE_RATIO
        and (max(a.scale, b.scale) <= 1 or 1 / 2 < ratio < 2)
    )
