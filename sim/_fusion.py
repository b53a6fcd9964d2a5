"""The driver's rewrites that change results, as marks in the nodes' `params`.

A convolution takes over the layer that alone reads it, and rounds once, straight to that layer's
output. It can take over several in turn:

    x ─ CONV2D ─ ADD(constant) ─ RELU ─ DATACONVERT ─ y     becomes     x ─ CONV2D(addend, relu) ─ y

The marks are:

    addend          real values, one a channel, that go into the bias
    relu            the result is floored at zero
    ceiling         and, in a float layer, capped at this
    slopes          a LeakyRelu's or a Prelu's, by which negative results are multiplied
    as_convolution  an Add or Sub runs as a convolution, and so takes over layers too
    second_sign     the core's adder runs an Add (1) or a Sub (-1)
    first_term      it does so within this convolution, whose last input is the second term
    unmeasured      the driver may rewrite the node in a way that is not reproduced

Besides, `x * sigmoid(x)` becomes a Swish.
"""

import itertools

import numpy as np

from vx._core.program import Node, Program
from vx._core.spec import is_per_channel
from vx._core.targets import Target
from vx._core.types import DataType
from vx.sim._arithmetic.elementwise import has_channel_slopes
from vx.sim._arithmetic.forms import all_bytes, all_fixed_point, are_bytes, keeps_steps
from vx.sim._arithmetic.slopes import Slopes
from vx.sim._jobs import Jobs
from vx.sim._registry import find_rule
from vx.sim._sums import SumPlacer

_WEIGHTED = ("CONV2D", "FCL2")
_MADE_OF_CONVOLUTIONS = ("DECONVOLUTION", "GROUPED_CONV2D", "CONV3D")
_ROUNDING = ("RELU", "DATACONVERT")
_SLOPED = ("LEAKY_RELU", "PRELU")
_FOLDABLE = ("ADD", "SUBTRACT", "MULTIPLY", "DIVIDE", "BATCH_NORM", "LINEAR")
_PASSIVE = ("RESHAPE2", "PERMUTE", "POOL", "PAD", "PAD2", "STRIDED_SLICE", "DEPTH2SPACE", "RESIZE")


def fuse(program: Program, target: Target) -> list[Node]:
    """The nodes to run. One that took over others stands where the last of them stood."""
    return list(dict.fromkeys(reversed(jobs_of(program, target).values())))[::-1]


def jobs_of(program: Program, target: Target) -> dict[Node, Node]:
    """For each node, the rewritten node that does its work."""
    rewriter = _Rewriter(program, target)
    for node in program.nodes:
        rewriter.visit(node)
    return rewriter.jobs.of


class _Rewriter:
    def __init__(self, program: Program, target: Target) -> None:
        self.jobs = Jobs(program)
        self._target = target
        self._sums = SumPlacer(program, self.jobs, target)

    def visit(self, node: Node) -> None:
        source = self.jobs.sole_source(node)
        if source and self._is_unknown_pair(source, node):
            self.jobs.disclaim(source, node)
        elif source and node.kind in _ROUNDING:
            self._offer_rounding(source, node)
        elif source and node.kind in _SLOPED and self._target.slopes_on_core:
            self._offer_slopes(source, node)
        elif source and node.kind == "RELU6" and _is_float_layer(source, node):
            self.jobs.merge(source, node, relu=True, ceiling=6)  # for speed; no bit changes
        elif source and node.kind in _FOLDABLE and _takes_constants(source):
            self._fold_constant(source, node)
        elif node.kind == "MULTIPLY":
            self._find_swish(node)
        elif node.kind in ("ADD", "SUBTRACT"):
            self._sums.place(node)
        elif node.kind in ("DATACONVERT", "CONCAT") and self._joins_input_copy(node):
            self.jobs.disclaim(node)

    def _is_unknown_pair(self, source: Node, node: Node) -> bool:
        """Whether the driver merges the two, or might, in a way that is not reproduced."""
        if all_fixed_point(node) and node.kind in _ROUNDING:
            is_known = source.kind in _WEIGHTED and node.kind == "RELU"
            return not is_known and node.input(0).spec.scale != node.output.spec.scale
        if source.kind in _MADE_OF_CONVOLUTIONS:
            if node.kind in _SLOPED:
                return self._target.slopes_on_core
            return node.kind in _FOLDABLE or (node.kind in _ROUNDING and self._rescales(node))
        if source.kind == "MULTIPLY" and node.kind in ("ADD", "SUBTRACT"):
            return any(x and x.data is not None for x in source.inputs)  # a batch normalization
        if _is_average(source) and _is_average(node):
            return True
        if "slopes" in source.params and node.kind == "DATACONVERT":
            return self._rescales(node)
        last = self.jobs.members[source][-1]
        is_twice = len(self.jobs.members[source]) > 1 and last.kind == node.kind == "DATACONVERT"
        return is_twice and self._rescales(node)

    def _rescales(self, node: Node) -> bool:
        return all_bytes(node, self._target) and not keeps_steps(node, self._target)

    def _offer_rounding(self, source: Node, node: Node) -> None:
        """Let a convolution round straight to the output of a Relu or a DataConvert."""
        marks = {"relu": True} if node.kind == "RELU" else {}
        if self._takes_rounding(source, node):
            self.jobs.merge(source, node, **marks)
            return
        if not self._rescales(node):
            return  # then it makes no difference which of them does the work
        host: Node | None = source
        between = []
        while host and host.kind in _PASSIVE and keeps_steps(host, self._target):
            between.append(host)
            host = self.jobs.sole_source(host)
        if not (host and self._takes_rounding(host, node)):
            return
        if len(between) == 1 and host.kind == "CONV2D" and _is_transparent(source, node):
            self.jobs.merge_across(host, source, node, **marks)
        else:
            self.jobs.disclaim(host, node)

    def _offer_slopes(self, source: Node, node: Node) -> None:
        host: Node | None = source
        while host and host.kind in _PASSIVE and not _is_average(host):
            host = self.jobs.sole_source(host)
        rule = find_rule(host, self._target) if host else None
        if not (host and rule and rule.engine == "NN") or {"relu", "second_sign"} & {*host.params}:
            return
        if node.kind == "PRELU" and host.kind in _WEIGHTED and is_per_channel(host.input(1).spec):
            return
        slopes = _find_slopes(node, self._target)
        if host is source and host.kind == "CONV2D" and slopes and "slopes" not in host.params:
            self.jobs.merge(host, node, slopes=slopes)
        else:
            self.jobs.disclaim(host, node)

    def _takes_rounding(self, host: Node, node: Node) -> bool:
        rule = find_rule(host, self._target)
        if host.kind not in _WEIGHTED and not (rule and rule.engine == "NN"):
            return False
        if "second_sign" in host.params:
            return node.kind == "RELU" and "first_term" in host.params and "relu" not in host.params
        if _is_batch(host):
            return False
        if node.kind == "RELU":
            return not _is_activated(host) and not self._is_shader_convolution(host)
        return all_bytes(node, self._target)

    def _fold_constant(self, host: Node, node: Node) -> None:
        constants = [(v.spec, v.data) for v in node.inputs if v and v.data is not None]
        shape = host.output.spec.shape
        per_channel = [(1, 1, shape[2], 1)] if host.kind == "CONV2D" else [shape, shape[:1]]
        is_known = (
            node.kind == "ADD"
            and "addend" not in host.params
            and are_bytes([host.input(0), *node.inputs, node.output])
            and constants[0][0].shape in per_channel
        )
        if is_known:
            ((spec, data),) = constants
            self.jobs.merge(host, node, addend=spec.dequantize(data).ravel())
        else:
            self.jobs.disclaim(host, node)

    def _find_swish(self, node: Node) -> None:
        for x, gate in itertools.permutations((node.input(0), node.input(1))):
            host = self.jobs.sole_writer(gate)
            if not host or host.inputs != (x,) or host.kind not in ("SIGMOID", "HARD_SIGMOID"):
                continue
            is_plain = host.kind == "SIGMOID" and node.params["scale"] == 1
            if is_plain and all_bytes(node, self._target):
                self.jobs.recast(host, node, "SWISH", type="VSI_NN_SWISH", beta=1.0)
            else:
                self.jobs.disclaim(host, node)
            return

    def _is_shader_convolution(self, job: Node) -> bool:
        per_channel = job.kind in _WEIGHTED and is_per_channel(job.input(1).spec)
        return per_channel and not self._target.per_channel_on_core

    def _joins_input_copy(self, node: Node) -> bool:
        """The driver makes one shader of that copy and the node."""
        return self._rescales(node) and any(map(self._sums.is_copied, node.inputs))


def _is_average(node: Node) -> bool:
    return node.kind in ("POOL", "REDUCE") and "MAX" not in node.params["type"]


def _is_float_layer(job: Node, after: Node) -> bool:
    values = (job.input(0), job.output, after.output) if job.kind in _WEIGHTED else ()
    return {value.spec.datatype for value in values} == {DataType.FLOAT32}


def _is_activated(job: Node) -> bool:
    return "relu" in job.params or "slopes" in job.params


def _is_batch(job: Node) -> bool:
    """The driver transposes a fully connected layer's batch before and after, so nothing fuses."""
    return job.kind == "FCL2" and job.output.spec.shape[1] > 1


def _takes_constants(job: Node) -> bool:
    is_closed = _is_activated(job) or "first_term" in job.params or _is_batch(job)
    return job.kind in _WEIGHTED and not is_closed


def _find_slopes(node: Node, target: Target) -> Slopes | None:
    if node.kind == "LEAKY_RELU" and all_bytes(node, target):
        return Slopes(np.array([node.params["leaky_ratio"]], np.float32), node.input(0).spec)
    alpha = node.inputs[-1]
    if (
        node.kind == "PRELU"
        and has_channel_slopes(node, target)
        and alpha
        and alpha.data is not None
    ):
        return Slopes(alpha.spec.dequantize(alpha.data).ravel(), node.input(0).spec)
    return None


def _is_transparent(between: Node, node: Node) -> bool:
    """Whether the driver is known to move `node` in front of `between`."""
    if between.kind != "POOL" or node.kind != "RELU":
        return between.kind == "RESHAPE2"
    window = [*between.params["ksize"], *between.params["stride"], *between.params["pad"]]
    return between.params["type"] == "VX_NN_POOLING_MAX" and window == [2, 2, 2, 2, 0, 0, 0, 0]
