"""Ops that read or write at indices."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from vx import ops
from vx._core.errors import GraphError
from vx._core.limits import check_computable
from vx._core.operation import Operation
from vx._core.spec import TensorSpec
from vx._core.tensor import Tensor
from vx._core.types import DataType
from vx._formats.tflite.converters.table import (
    Call,
    converts,
    encoded,
    flip_axes,
    flip_axis,
    integers,
    real_number,
    weights_for,
)
from vx.ops._retyping import reshaped

_INDEX = TensorSpec(DataType.INT32)
_FLOAT_MAX = float(np.finfo(np.float32).max)
_SEGMENT_REDUCTIONS: dict[str, tuple[Callable[[list[int]], Operation], float]] = {
    "UNSORTED_SEGMENT_MAX": (ops.ReduceMax, -_FLOAT_MAX),
    "UNSORTED_SEGMENT_MIN": (ops.ReduceMin, _FLOAT_MAX),
    "UNSORTED_SEGMENT_PROD": (ops.ReduceProd, 1),
    "UNSORTED_SEGMENT_SUM": (ops.ReduceSum, 0),
    "SEGMENT_SUM": (ops.ReduceSum, 0),
}


@converts("GATHER")
def gather(call: Call, x: Tensor, indices: Tensor) -> Tensor:
    batch_dims = call.options["batch_dims"]
    batch_dims += indices.spec.rank if batch_dims < 0 else 0
    op = ops.Gather(flip_axis(call.options["axis"], x.spec.rank), batch_dims)
    return op(x, encoded(indices, _INDEX), out=call.out)


@converts("GATHER_ND")
def gather_nd(call: Call, x: Tensor, indices: Tensor) -> Tensor:
    depth, *outer = indices.shape
    # GatherNd wants its coordinates innermost first, and reads rank 1 as a list of them.
    rows = reshaped(encoded(indices, _INDEX), (depth, *(outer or [1])))
    if rows.is_const_tensor:
        rows = call.graph.create_constant(rows.copy_data_from_tensor()[..., ::-1])
    elif depth > 1:
        rows = ops.Reverse([0])(rows)
    return reshaped(ops.GatherNd()(x, rows, out=call.out), (*x.shape[:-depth], *outer))


@converts("EMBEDDING_LOOKUP")
def embedding_lookup(call: Call, ids: Tensor, table: Tensor) -> Tensor:
    return ops.Gather(table.spec.rank - 1)(weights_for(call.out, table), ids, out=call.out)


@converts("HASHTABLE_LOOKUP")
def hashtable_lookup(call: Call, wanted: Tensor, keys: Tensor, table: Tensor) -> tuple[Tensor, ...]:
    return ops.HashtableLookup().apply(wanted, keys, table, out=call.outputs)


@converts("SCATTER_ND")
def scatter_nd(call: Call, indices: Tensor, updates: Tensor, shape: Tensor) -> Tensor:
    if indices.spec.rank == 1:  # one place, not a list of them
        indices, updates = (reshaped(t, (*t.shape, 1)) for t in (indices, updates))
    return ops.ScatterND(integers(shape, "shape")[::-1])(indices, updates, out=call.out)


@converts("SPARSE_TO_DENSE")
def sparse_to_dense(
    call: Call, indices: Tensor, shape: Tensor, values: Tensor, default: Tensor
) -> Tensor:
    sizes = integers(shape, "shape")[::-1]
    count = indices.spec.size // len(sizes)
    check_computable([count])
    scatter, places = ops.ScatterND(sizes), reshaped(indices, (len(sizes), count))
    values = ops.Broadcast([count])(reshaped(values, (values.spec.size,)))
    hits = ops.Greater()(scatter(places, np.ones(count, np.float32)), np.zeros(1, np.float32))
    return ops.Select()(hits, scatter(places, values, out=call.out), default, out=call.out)


@converts("ONE_HOT")
def one_hot(call: Call, indices: Tensor, depth: Tensor, on: Tensor, off: Tensor) -> Tensor:
    (count,), axis = (
        integers(depth, "depth"),
        flip_axis(call.options["axis"], indices.spec.rank + 1),
    )
    op = ops.OneHot(count, real_number(on, "on value"), real_number(off, "off value"), axis)
    return op(indices, out=call.out)


@converts(*_SEGMENT_REDUCTIONS)
def segment_reduction(call: Call, x: Tensor, ids: Tensor, segments: Tensor | None = None) -> Tensor:
    """What sets the number of segments must be constant."""
    count = integers(segments, "count")[0] if segments else max(integers(ids, "segment ids")) + 1
    inner, rows = x.shape[: x.spec.rank - ids.spec.rank], ids.spec.size
    spread = replace(call.out, shape=(x.spec.size // rows, rows, count))  # refuses a huge one
    reduction, neutral = _SEGMENT_REDUCTIONS[call.name]
    check_computable([count])
    numbers = np.arange(count, dtype=np.int32).reshape(count, 1, 1)
    members = ops.Equal()(reshaped(ids, (1, rows, 1)), numbers)
    filler = call.constant(call.out.quantize([neutral]))
    chosen = ops.Select()(members, reshaped(x, (*spread.shape[:2], 1)), filler)
    return reshaped(reduction([1])(chosen, out=call.out), (*inner, count))


@converts("MATRIX_DIAG")
def matrix_diag(call: Call, diagonal: Tensor) -> Tensor:
    size = diagonal.shape[0]
    return _set_diagonal(call, call.constant([call.out.zero_point]), diagonal, size, size)


@converts("MATRIX_SET_DIAG")
def matrix_set_diag(call: Call, x: Tensor, diagonal: Tensor) -> Tensor:
    if x.spec.rank < 2:
        raise GraphError(f"its input has shape {x.shape}; give it a matrix, or a batch of them")
    return _set_diagonal(call, x, diagonal, *x.shape[:2])


def _set_diagonal(call: Call, x: Tensor, diagonal: Tensor, width: int, height: int) -> Tensor:
    size, *batch = diagonal.shape
    line = (size, 1) if size == width else (1, size)
    check_computable((height, width))
    mask = np.eye(height, width, dtype=np.bool_)
    return ops.Select()(mask, reshaped(diagonal, (*line, *batch)), x, out=call.out)


@converts("REVERSE_SEQUENCE")
def reverse_sequence(call: Call, x: Tensor, lengths: Tensor) -> Tensor:
    time, batch = flip_axes([call.options["seq_dim"], call.options["batch_dim"]], x)
    check_computable([x.shape[time]])
    steps = np.arange(x.shape[time], dtype=np.int32).reshape(-1, *[1] * time)
    ends = reshaped(lengths, (1,) * batch + lengths.shape)
    sources = ops.Select()(ops.Less()(steps, ends), ops.Sub()(ends, steps + 1), steps)
    return ops.GatherElements(time)(x, ops.Broadcast(x.shape)(sources), out=call.out)


@converts("DYNAMIC_UPDATE_SLICE")
def dynamic_update_slice(call: Call, x: Tensor, update: Tensor, starts: Tensor) -> Tensor:
    check_computable(x.spec.array_shape if starts.is_const_tensor else [sum(x.shape)])
    if starts.is_const_tensor:
        room = np.subtract(x.shape, update.shape)
        front = np.clip(integers(starts, "start")[::-1], 0, room)
        mask = np.pad(np.ones(update.shape, np.bool_), np.stack([front, room - front], axis=1))
        padded = ops.Pad(front.tolist(), (room - front).tolist())(update)
        return ops.Select()(mask.T, padded, x, out=call.out)
    inside: Tensor = call.graph.create_constant(np.array([True]))
    for axis, (size, length) in enumerate(zip(x.shape, update.shape, strict=True)):
        if length < size:
            start = _clamp(ops.Slice(0, [x.spec.rank - 1 - axis], [1])(starts), size - length)
            offsets = ops.Sub()(np.arange(size, dtype=np.int32), start)
            nearest = _clamp(offsets, length - 1)
            update = ops.Gather(axis)(update, nearest)
            covered = reshaped(ops.Equal()(offsets, nearest), (1,) * axis + (size,))
            inside = ops.LogicalAnd()(inside, covered)
    return ops.Select()(inside, update, x, out=call.out)


def _clamp(indices: Tensor, most: int) -> Tensor:
    return ops.Minimum()(ops.Maximum()(indices, np.zeros(1, np.int32)), np.array([most], np.int32))
