"""The arithmetic of moves, conversions and resizes."""

import math

from vx._core.program import Node
from vx._core.spec import is_per_channel, same_encoding
from vx._core.types import DataType
from vx._npu.arithmetic.table import SH, TP, row
from vx._npu.chips import Target
from vx._npu.jobs import Job
from vx._npu.kinds import DATA_MOVEMENT, RESCALING_MOVES, Kind
from vx._npu.predicates import (
    all_asymmetric_8bit,
    all_fixed_point,
    is_max_pool,
    is_native_integer,
    keeps_grid,
)
from vx._npu.tensor_processor import suits_tensor_processor

_GREATEST_RESIZE_FACTOR = 16
_INTEGERS = (DataType.UINT8, DataType.INT8, DataType.INT16, DataType.INT32)


@row(None, *DATA_MOVEMENT)
def move(job: Job, target: Target) -> object:
    return keeps_grid(job.op)


@row(TP, *RESCALING_MOVES)
def rescale(job: Job, target: Target) -> object:
    """Between two kinds of fixed point, it is only a shift."""
    return suits_tensor_processor(job.op) and not all_fixed_point(job.op)


@row(None, *RESCALING_MOVES, Kind.RELU, Kind.POOL)
def fixed_point_shift(job: Job, target: Target) -> object:
    return all_fixed_point(job.op) and (job.op.kind != Kind.POOL or is_max_pool(job.op))


def _moved_type(op: Node) -> DataType | None:
    """The type of a move's data, if it keeps one encoding and has up to 4 axes."""
    y = op.output.spec
    data = [x.spec for x in (op.inputs[:1] if op.kind == Kind.GATHER else op.inputs) if x]
    is_plain = all(same_encoding(x, y) and x.rank <= 4 for x in (*data, y))
    return y.datatype if is_plain and not is_per_channel(y) else None


@row(None, *DATA_MOVEMENT)
def integer_move(job: Job, target: Target) -> object:
    """A DataConvert is left out of int32, since it passes through float32."""
    datatype = _moved_type(job.op)
    return datatype in _INTEGERS and (job.op.kind, datatype) != (Kind.DATACONVERT, DataType.INT32)


@row(None, *DATA_MOVEMENT)
def float32_move(job: Job, target: Target) -> object:
    return _moved_type(job.op) is DataType.FLOAT32


@row(None, Kind.GATHER)
def gather(job: Job, target: Target) -> object:
    return _moved_type(job.op) in (*_INTEGERS, DataType.FLOAT16, DataType.FLOAT32)


@row(None, Kind.TILE)
def tile(job: Job, target: Target) -> object:
    """float32 is left out, since its subnormals become zero."""
    return _moved_type(job.op) in (*_INTEGERS, DataType.FLOAT16)


@row(SH, Kind.DATACONVERT)
def quantize(job: Job, target: Target) -> object:
    return job.op.input(0).spec.datatype is DataType.FLOAT32 and is_native_integer(job.op.output)


@row(SH, Kind.DATACONVERT)
def dequantize(job: Job, target: Target) -> object:
    return is_native_integer(job.op.input(0)) and job.op.output.spec.datatype is DataType.FLOAT32


def _is_nearest(op: Node) -> bool:
    return bool(op.params["type"] == "VSI_NN_INTERPOLATION_NEAREST_NEIGHBOR")


@row(None, Kind.RESIZE)
def nearest(job: Job, target: Target) -> object:
    return _is_nearest(job.op) and keeps_grid(job.op)


@row(SH, Kind.RESIZE)
def bilinear_by_powers_of_two(job: Job, target: Target) -> object:
    """Each side grows by a power of two, so no shader has to round a weight."""
    op = job.op
    inset = int(op.params["align_corners"])
    sides = zip(op.input(0).spec.shape[:2], op.params["size"], strict=True)
    factors = [(after - inset) / (before - inset) for before, after in sides if before > 1]
    short = all(1 <= f <= _GREATEST_RESIZE_FACTOR and math.log2(f).is_integer() for f in factors)
    may_convolve = inset and target.has_stream_processor
    return short and not may_convolve and keeps_grid(op) and resample(job, target)


def _factors(op: Node) -> list[float]:
    """How much a resize widens, and how much it heightens."""
    return [op.params["size"][axis] / op.input(0).spec.shape[axis] for axis in (0, 1)]


def _takes_general_shader(job: Job, target: Target) -> bool:
    """Whether a resize is bilinear, and suits no shader for half pixels or for whole factors."""
    op, factors = job.op, _factors(job.op)
    sides = (*op.input(0).spec.shape[:2], *op.params["size"])
    is_measured = min(sides) > 1 and all(1 / 8 <= f <= _GREATEST_RESIZE_FACTOR for f in factors)
    if _is_nearest(op) or not (is_measured and resample(job, target)):
        return False
    if op.params["half_pixel_centers"]:
        return max(factors) < 1
    inset = int(target.has_stream_processor)  # its core takes whole factors between the corners
    between = [(sides[axis + 2] - inset) / (sides[axis] - inset) for axis in (0, 1)]
    is_whole = any(all(f.is_integer() for f in each) for each in (factors, between))
    return not (op.params["align_corners"] and is_whole)


@row(SH, Kind.RESIZE)
def bilinear_with_short_weights(job: Job, target: Target) -> object:
    op = job.op
    is_measured = _factors(op)[0] >= 1 / 2 and not op.params["half_pixel_centers"]
    return is_measured and keeps_grid(op) and _takes_general_shader(job, target)


@row(SH, Kind.RESIZE)
def rescaled_bilinear_by_2_or_4(job: Job, target: Target) -> object:
    return _factors(job.op) in ([2, 2], [4, 4]) and rescaled_bilinear(job, target)


@row(SH, Kind.RESIZE)
def rescaled_bilinear(job: Job, target: Target) -> object:
    return not keeps_grid(job.op) and _takes_general_shader(job, target)


@row(SH, Kind.RESIZE, approximate=True)
def bilinear_with_wrong_pixels(job: Job, target: Target) -> object:
    """The driver gets some pixels wholly wrong here. With no probe, the row earns no claim."""
    op = job.op
    is_affected = op.params["half_pixel_centers"] and 1 / 2 < _factors(op)[0] < 1
    return is_affected and keeps_grid(op) and not _is_nearest(op) and resample(job, target)


@row(None, Kind.RESIZE, approximate=True)
def resample(job: Job, target: Target) -> object:
    """A bilinear batch is left out: one of the driver's shaders gets its pixels wrong."""
    op = job.op
    return all_asymmetric_8bit(op) and (_is_nearest(op) or op.input(0).spec.shape[3] == 1)
