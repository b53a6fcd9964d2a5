"""The work in each job of a schedule, judged from its shapes alone. This needs no driver."""

import itertools
import math
from dataclasses import replace

from vx._core.program import Node, Program, Value
from vx._core.spec import TensorSpec
from vx._npu.chips import Target
from vx._npu.jobs import Engine, Job
from vx._npu.kinds import CURVES, DATA_MOVEMENT, PADS, SAMPLED_CURVES, SUMS, WEIGHTED, Kind
from vx._npu.per_channel import Route, route_of
from vx._npu.predicates import (
    MappedOp,
    constants,
    is_asymmetric_8bit,
    is_batched_fully_connected,
    is_view,
)
from vx._npu.timing import MACS_PER_CORE, UNITS, Work
from vx._npu.views import joins_in_place, slices_in_place

_ON_THE_TENSOR_PROCESSOR = DATA_MOVEMENT | CURVES | SAMPLED_CURVES
_ON_THE_TENSOR_PROCESSOR |= {Kind.GELU, Kind.LEAKY_RELU, Kind.POOL, Kind.RELU}
_STREAMED_CURVES = {Kind.GELU, Kind.SIGMOID, Kind.SWISH, Kind.TANH}
_STREAM_PASSES: dict[str, int] = {Kind.SOFTMAX: 4, Kind.LAYER_NORM: 3}
_STALLS = 0.5  # cycles in which a core writes one byte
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
        return Work(core_cycles=weight * macs / MACS_PER_CORE / units.cores)
    if engine is Engine.STREAM:
        return Work(streamed=values)
    if engine is Engine.TENSOR_PROCESSOR:
        return Work(processed=values / units.tensor_processors)
    shaded = Work(shaded=values / units.shaders)
    if node and node.kind == Kind.RESIZE and "BILINEAR" in node.params["type"]:
        is_doubled = node.output.spec.shape[0] == 2 * node.input(0).spec.shape[0]
        return shaded if is_doubled else replace(shaded, resampled=shaded.shaded)
    if node and node.params.get("multiplier"):
        return replace(shaded, shader_depthwise_macs=macs / units.shaders)
    return replace(shaded, shader_macs=width * macs / units.shaders)


def rough_work(job: Job, program: Program, target: Target) -> Work:
    op = job.op
    if has_no_job(op, program) or runs_on_cpu(op, target) or _is_padding(op, program):
        return Work()
    if target.has_stream_processor and op.kind in _STREAMED_CURVES:
        return Work(streamed=op.output.spec.size) + _apart(op, program)
    engine = job.engine or _guess_engine(op, target)
    work = plain_work(op, engine, target)

    def helper(engine: Engine, value: Value, passes: int) -> Work:
        moving = Work(jobs=1, memory_bytes=passes * count_bytes(value))
        return moving + arithmetic_of(engine, value.spec.size, None, target)

    if route_of(op, target) is Route.FLOAT16:  # which is written and read at twice the size
        work += helper(Engine.SHADER, op.output, 4)
    if engine is Engine.CORE and (is_batched_fully_connected(op) or _is_reshuffled(op, target)):
        work += helper(_mover(target), op.input(0), 2)
    if engine is Engine.CORE and is_batched_fully_connected(op):
        work += helper(_mover(target), op.output, 2)
    return work


def plain_work(op: Node, engine: Engine | None, target: Target) -> Work:
    """The op alone, without the jobs that the driver may add around it."""
    engine, values = engine or _guess_engine(op, target), sum(y.spec.size for y in op.outputs if y)
    work = Work(jobs=1, memory_bytes=count_bytes(*op.inputs, *op.outputs))
    if engine is Engine.CORE and op.kind == Kind.MATRIXMUL:  # a matrix at a time
        work = replace(work, jobs=math.prod(op.output.spec.shape[2:]))
    elif engine is Engine.STREAM and op.kind in _STREAM_PASSES:
        work = replace(work, jobs=_STREAM_PASSES[op.kind])
        values *= _STREAM_PASSES[op.kind]
    work += arithmetic_of(engine, values, op, target)
    if engine is Engine.CORE and op.kind in WEIGHTED:
        work += Work(stall_cycles=count_bytes(op.output) * _STALLS / UNITS[target.name].cores)
    return work


def _is_padding(op: Node, program: Program) -> bool:
    """Whether it is a Pad that the convolution after it takes in."""
    if op.kind not in PADS or op.output.spec.shape[2:] != op.input(0).spec.shape[2:]:
        return False
    return [node.kind for node in program.consumers(op.output)] == [Kind.CONV2D]


def _apart(curve: Node, program: Program) -> Work:
    """Nothing, if a per-tensor layer hands its results straight to the stream processor."""
    x, layer = curve.input(0), program.producer(curve.input(0))
    is_layer = layer and layer.kind == Kind.CONV2D and is_asymmetric_8bit(layer.input(1), x)
    if is_layer and len(program.consumers(x)) == 1:
        return Work()
    return Work(jobs=1, memory_bytes=count_bytes(x, curve.output))


def _mover(target: Target) -> Engine:
    return Engine.CORE if target.has_stream_processor else Engine.TENSOR_PROCESSOR


def _guess_engine(op: Node, target: Target) -> Engine:
    is_float = op.input(0).spec.datatype.is_float
    if op.kind in WEIGHTED:
        return Engine.SHADER if is_float or route_of(op, target) is Route.SHADER else Engine.CORE
    if op.kind == Kind.MATRIXMUL:
        return Engine.CORE if target.adds_on_core and not is_float else Engine.SHADER
    if target.has_stream_processor and op.kind in (*_STREAM_PASSES, Kind.MULTIPLY):
        return Engine.STREAM
    if target.has_stream_processor and op.kind in (Kind.PRELU, *SUMS):
        is_pair = op.kind == Kind.PRELU or not (is_float or constants(op.inputs))
        return Engine.CORE if is_pair else Engine.STREAM
    if op.kind not in _ON_THE_TENSOR_PROCESSOR or (is_float and op.kind not in DATA_MOVEMENT):
        return Engine.SHADER
    return _mover(target)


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
