"""The work in each job of a schedule, judged from its shapes alone. This needs no driver."""

import itertools
import math

from vx._core.program import Node, Program, Value
from vx._core.spec import TensorSpec
from vx._npu.chips import Target
from vx._npu.jobs import Engine, Job
from vx._npu.kinds import CURVES, DATA_MOVEMENT, SAMPLED_CURVES, WEIGHTED, Kind
from vx._npu.per_channel import Route, route_of
from vx._npu.predicates import MappedOp, is_batched_fully_connected, is_view
from vx._npu.timing import MACS_PER_CORE, SHADER_CYCLES_PER_VALUE, UNITS, Work
from vx._npu.views import joins_in_place, slices_in_place

_ON_THE_TENSOR_PROCESSOR = DATA_MOVEMENT | CURVES | SAMPLED_CURVES
_ON_THE_TENSOR_PROCESSOR |= {Kind.GELU, Kind.LEAKY_RELU, Kind.POOL, Kind.RELU}
_WIDE_CORE_MACS = 4  # an int16 product is four of 8 bits


def count_macs(node: MappedOp) -> int:
    """Multiply-accumulates in products with weights or matrices."""
    if node.kind == Kind.DECONVOLUTION:
        x = node.input(0).spec
        return x.size // x.shape[-2] * node.input(1).spec.size
    if node.kind in WEIGHTED:
        y = node.output.spec
        channels = y.shape[0] if node.kind == Kind.FCL2 else y.shape[-2]
        return y.size // channels * node.input(1).spec.size
    if node.kind == Kind.MATRIXMUL:
        a, b, y = node.input(0).spec, node.input(1).spec, node.output.spec
        # M x K times K x N is M x N, whichever way round each is stored.
        depth = math.isqrt(_matrix_size(a) * _matrix_size(b) // _matrix_size(y))
        return y.size * depth
    return 0


def _matrix_size(spec: TensorSpec) -> int:
    return math.prod(spec.shape[:2])


def count_bytes(*values: Value | None) -> int:
    return sum(value.spec.size * value.spec.datatype.bits // 8 for value in values if value)


def runs_on_cpu(node: Node, target: Target) -> bool:
    """Whether the driver computes it on the CPU, as it does int16 data with 8-bit weights."""
    if node.kind not in WEIGHTED or target.has_stream_processor:
        return False
    x, weights = node.input(0).spec.datatype, node.input(1).spec.datatype
    return x.is_integer and (x.bits, weights.bits) == (16, 8)


def has_no_job(node: Node, program: Program) -> bool:
    """Whether its result is only another name for bytes that are there."""
    return is_view(node) or joins_in_place(node) or slices_in_place(program, node)


def arithmetic_of(engine: Engine, values: int, node: Node | None, target: Target) -> Work:
    """The least that an engine needs to write so many values, and to do the node's MACs."""
    units, macs = UNITS[target.name], count_macs(node) if node else 0
    width = node.input(0).spec.datatype.bits / 8 if node else 1
    if engine is Engine.CORE:
        weight = _WIDE_CORE_MACS if width > 1 else 1
        return Work(cycles=weight * macs / MACS_PER_CORE / units.cores)
    if engine is Engine.TENSOR_PROCESSOR:
        return Work(cycles=values / units.tensor_processors)
    cycles = values * SHADER_CYCLES_PER_VALUE / units.shaders
    if node and node.params.get("multiplier"):
        return Work(cycles=cycles, shader_depthwise_macs=macs / units.shaders)
    return Work(cycles=cycles, shader_macs=width * macs / units.shaders)


def rough_work(job: Job, program: Program, target: Target, traffic: float) -> Work:
    """`traffic` is the bytes that reach memory for each byte that a job reads or writes."""
    op = job.op
    if has_no_job(op, program) or runs_on_cpu(op, target):
        return Work()
    engine = job.engine or _guess_engine(op, target)
    work = plain_work(op, engine, target, traffic)

    def helper(engine: Engine, value: Value, passes: int) -> Work:
        moving = Work(jobs=1, memory_bytes=traffic * passes * count_bytes(value))
        return moving + arithmetic_of(engine, value.spec.size, None, target)

    if route_of(op, target) is Route.FLOAT16:  # which is written and read at twice the size
        work += helper(Engine.SHADER, op.output, 4)
    if engine is Engine.CORE and (is_batched_fully_connected(op) or _is_reshuffled(op, target)):
        work += helper(Engine.TENSOR_PROCESSOR, op.input(0), 2)
    if engine is Engine.CORE and is_batched_fully_connected(op):
        work += helper(Engine.TENSOR_PROCESSOR, op.output, 2)
    return work


def plain_work(op: Node, engine: Engine | None, target: Target, traffic: float) -> Work:
    """The op as one job, without those that the driver may add around it."""
    moving = Work(jobs=1, memory_bytes=traffic * count_bytes(*op.inputs, *op.outputs))
    values = sum(y.spec.size for y in op.outputs if y)
    return moving + arithmetic_of(engine or _guess_engine(op, target), values, op, target)


def _guess_engine(op: Node, target: Target) -> Engine:
    if op.input(0).spec.datatype.is_float and op.kind not in DATA_MOVEMENT:
        return Engine.SHADER
    if op.kind in WEIGHTED:
        return Engine.SHADER if route_of(op, target) is Route.SHADER else Engine.CORE
    if op.kind not in _ON_THE_TENSOR_PROCESSOR:
        return Engine.SHADER
    return Engine.CORE if target.has_stream_processor else Engine.TENSOR_PROCESSOR


def _is_reshuffled(op: Node, target: Target) -> bool:
    """Whether the driver first sorts the pixels by their place within a stride."""
    if op.kind != Kind.CONV2D or op.params["multiplier"] or target.adds_on_core:
        return False
    return bool(max(op.params["stride"]) > 1)


def peak_activation_bytes(program: Program) -> int:
    """The most that the tensors between the nodes hold at one time."""
    buffers: dict[Value, Value] = {}
    spans: dict[Value, list[int]] = {}
    for place, node in enumerate(program.nodes):
        if is_view(node):
            buffers[node.output] = buffers.get(node.input(0), node.input(0))
        for value in filter(None, (*node.inputs, *node.outputs)):
            if (buffer := buffers.get(value, value)).is_transient:
                spans.setdefault(buffer, [place, place])[1] = place
    changes = sorted(
        change
        for value, (first, last) in spans.items()
        for change in ((first, count_bytes(value)), (last + 1, -count_bytes(value)))
    )
    return max(itertools.accumulate(size for _, size in changes), default=0)
