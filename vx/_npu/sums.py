"""Where the driver runs an Add or a Sub: in the core's adder, as a convolution, or in a shader."""

from dataclasses import replace

import numpy as np

from vx._core.program import Node, Value
from vx._core.types import Shape, TensorAttribute
from vx._npu import windows
from vx._npu.grouping import Grouping
from vx._npu.jobs import Epilogue, Job, Residual
from vx._npu.kinds import DECOMPOSED, Kind
from vx._npu.predicates import (
    MappedOp,
    all_asymmetric_8bit,
    all_native_integers,
    has_adder_form,
    is_fixed_int16,
    is_mean,
    is_pointwise_convolution,
    is_reshape,
    sign_of,
)
from vx._npu.ranges import LONGEST_SIDE
from vx._npu.views import buffer_of, is_pinned, is_virtual, joins_in_place, slices_in_place

_ADDER_GAIN = 2  # each term's scale may be up to this many times the sum's
_SCALE_RATIO = 20
_DEPTH = 8192


class SumPlacer:
    """Places a program's sums, which must come in running order."""

    def __init__(self, grouping: Grouping) -> None:
        self._grouping = grouping
        self._order = {node: index for index, node in enumerate(grouping.program.nodes)}
        self._placed: set[Value] = set()

    def place(self, node: Node) -> None:
        grouping = self._grouping
        if grouping.target.adds_on_core and has_adder_form(node):
            # The driver may fuse across memory that nothing else reads.
            for layer in filter(None, map(self._layer_behind_memory, node.inputs)):
                grouping.mark_unmodelled(layer, grouping.job_of(node))
        is_streamed = grouping.target.has_stream_processor and _suits_stream_adder(node)
        if is_streamed and is_fixed_int16(*node.inputs):
            if not (node.output.spec.rank >= 3 and self._fuse_into_a_layer(node)):
                self._add_alone(node)
            return
        if grouping.target.adds_on_core and _suits_adder(node):
            is_in_range = _gain(node) <= _ADDER_GAIN
            may_fuse = is_in_range or grouping.target.has_stream_processor
            if may_fuse and self._fuse_into_a_layer(node):
                return
            if is_in_range:
                self._add_alone(node)
                if any(map(joins_in_place, grouping.program.consumers(node.input(0)))):
                    grouping.mark_unmodelled(grouping.job_of(node))  # the driver may swap the terms
                return
        # As a convolution, it needs both inputs written side by side into one buffer.
        program, terms = grouping.program, (node.input(0), node.input(1))
        buffers = {buffer_of(program, term) for term in terms}
        is_free = all(is_virtual(value) and value not in self._placed for value in buffers)
        is_suited = is_free and _suits_convolution(node)
        is_long = max(node.output.spec.shape[:2]) > LONGEST_SIDE
        if is_suited and (is_long or any(map(self._is_sliced_after_a_mean, terms))):
            grouping.mark_unmodelled(grouping.job_of(node))  # the driver's choice then varies
        if is_suited and len(buffers) == 2 and not any(is_pinned(program, x) for x in terms):
            self._placed |= buffers
            grouping.update(replace(grouping.job_of(node), as_convolution=True))
        elif len(buffers) == 1:
            grouping.mark_unmodelled(grouping.job_of(node))
        elif is_streamed and _gain(node) <= _ADDER_GAIN:
            self._add_alone(node)

    def _add_alone(self, node: Node) -> None:
        alone = Epilogue(residual=Residual(sign_of(node), node.input(0).spec))
        self._grouping.update(replace(self._grouping.job_of(node), epilogue=alone))

    def _is_sliced_after_a_mean(self, term: Value) -> bool:
        """After one, the driver may copy a slice that it otherwise leaves in place."""
        program = self._grouping.program
        neighbours = filter(None, (program.producer(term), *program.consumers(term)))
        places = [self._order[node] for node in neighbours if slices_in_place(program, node)]
        return any(map(is_mean, program.nodes[: max(places, default=0)]))

    def _layer_behind_memory(self, term: Value | None) -> Job | None:
        program = self._grouping.program
        if term is None or term.spec.attr is not TensorAttribute.VARIABLE:
            return None
        producer = program.producer(term)
        job = self._grouping.job_of(producer) if producer else None
        is_private = len(program.consumers(term)) == 1
        return job if job and job.op.kind == Kind.CONV2D and is_private else None

    def _fuse_into_a_layer(self, node: Node) -> bool:
        """Fuse the sum into the first eligible convolution. A Sub's must be its first term."""
        grouping, sign = self._grouping, sign_of(node)
        a, b = node.input(0), node.input(1)
        producers = [job for job in map(grouping.sole_producer, (a, b)) if job]
        producers.sort(key=lambda job: self._order[job.nodes[0]])
        if [_ksize(job.op) for job in producers] == [(1, 1), (3, 3)]:
            producers.reverse()
        for job in producers:
            if sign < 0 and job.op.output is not a:
                continue
            if self._may_be_rebuilt(job, producers):
                grouping.mark_unmodelled(*producers, grouping.job_of(node))
                return True
            if _can_add(job):
                last = job.nodes[-1]
                relu_first = last.kind == Kind.RELU
                residual = Residual(
                    sign, (last.input(0) if relu_first else last.output).spec, relu_first
                )
                # Drop `relu`: it now applies before the sum.
                epilogue = replace(job.epilogue, relu=False, residual=residual)
                op = replace(job.op, inputs=(*job.op.inputs, b if job.op.output is a else a))
                grouping.fuse(job, node, epilogue, op)
                return True
        return False

    def _may_be_rebuilt(self, job: Job, producers: list[Job]) -> bool:
        """Whether the driver may rebuild the job, or make it part of a convolution before it."""
        op = job.op
        if op.kind != Kind.CONV2D:
            source = self._grouping.sole_source(op)
            is_reshaped = is_reshape(op) and source is not None and source.op.kind == Kind.CONV2D
            return is_reshaped or op.kind in (*DECOMPOSED, Kind.POOL, Kind.REDUCE)
        if job.epilogue.residual:
            return False
        is_activated = job.epilogue.slopes or any(n.kind == Kind.RELU for n in job.nodes[:-1])
        if is_activated or not job.arithmetic or windows.is_wide(op):
            return True
        return is_pointwise_convolution(op) and any(_is_unusual(other.op) for other in producers)


def _ksize(op: Node) -> Shape | None:
    return tuple(op.params["ksize"]) if op.kind == Kind.CONV2D else None


def _is_unusual(op: Node) -> bool:
    """Whether it is a convolution beside which a 1x1 one is not known to get the sum."""
    if _ksize(op) == (1, 1):
        return bool(max(op.params["stride"]) > 1 or op.params["multiplier"])
    return op.kind == Kind.CONV2D


def _suits_adder(node: Node) -> bool:
    a, b = node.input(0), node.input(1)
    is_eligible = has_adder_form(node) and all_asymmetric_8bit(node)
    is_inner = any(is_virtual(x) or x.spec.attr is TensorAttribute.VARIABLE for x in (a, b))
    return is_eligible and is_inner


def _suits_stream_adder(node: Node) -> bool:
    """With a stream processor the adder takes any rank, and int16."""
    return node.input(0).spec.shape == node.input(1).spec.shape and all_native_integers(node)


def _gain(node: Node) -> float:
    a, b, y = node.input(0).spec, node.input(1).spec, node.output.spec
    return float(np.float32(max(a.scale, b.scale)) / np.float32(y.scale))


def _can_add(job: Job) -> bool:
    return job.op.kind == Kind.CONV2D and not job.epilogue.residual and suits_adder(job.op)


def suits_adder(convolution: MappedOp) -> bool:
    """Whether it can take a sum in. One whose kernel is 2x1, once split by its strides, cannot."""
    sides = np.ceil(np.divide(windows.spans_of(convolution), convolution.params["stride"]))
    return sorted(sides) != [1, 2] and not windows.is_wide(convolution)


def _suits_convolution(node: Node) -> bool:
    a, b = node.input(0).spec, node.input(1).spec
    ratio = np.float32(a.scale) / np.float32(b.scale)
    return bool(
        all_asymmetric_8bit(node)
        and a.shape == b.shape
        and a.rank >= 4
        and a.shape[2] <= _DEPTH
        and np.float32(1 / _SCALE_RATIO) <= ratio <= _SCALE_RATIO
        and (max(a.scale, b.scale) <= 1 or 1 / 2 < ratio < 2)
    )
