"""Legalize the ops that take indices."""

import math
from collections.abc import Sequence

import numpy as np

from vx import ops
from vx._core.errors import UnsupportedError
from vx._core.ir import NodeOf, OpNode
from vx._core.limits import MAX_AXIS_SIZE
from vx._core.spec import TensorSpec, same_encoding
from vx._core.tensor import Tensor
from vx._core.types import DataType
from vx._passes.legalize.gathering import as_int32, gather_rows
from vx._passes.legalize.refolding import is_oversized, refuse_oversized
from vx._passes.legalize.registry import legalizes
from vx._passes.legalize.retyping import converted, in_whole_bytes
from vx.ops._enums import ReductionType
from vx.ops._indices import split_coordinates
from vx.ops._moving import Take
from vx.ops._retyping import reshaped, to_float32

_MOST_COORDINATES = 3


@legalizes(
    ops.Gather, ops.GatherElements, ops.GatherNd, ops.ScatterND, ops.ScatterND_ONNX_V16, ops.OneHot
)
def index_with_int32(node: OpNode) -> bool:
    inputs, place = list(node.inputs), 0 if isinstance(node.op, ops.ScatterND | ops.OneHot) else 1
    if inputs[place].datatype is DataType.INT32 or not inputs[place].datatype.is_integer:
        return False
    inputs[place] = as_int32(inputs[place])
    node.op(*inputs, out=node.output)
    return True


@legalizes(Take)
def gather_one_batch(node: NodeOf[Take]) -> bool:
    """The driver takes a batch of one axis."""
    op, (x, indices), y = node.op, node.inputs, node.output
    if op.batch_dims > 1:
        batch = math.prod(x.shape[-op.batch_dims :])
        entries = (reshaped(t, (*t.shape[: -op.batch_dims], batch)) for t in node.inputs)
        ops.Reshape(y.shape)(Take(op.axis % x.spec.rank, 1)(*entries), out=y)
        return True
    outer = math.prod(x.shape[op.axis % x.spec.rank + 1 :])
    is_long = indices.spec.size > MAX_AXIS_SIZE
    if is_long and (op.batch_dims or (outer > 1 and not indices.is_const_tensor)):
        raise UnsupportedError(
            f"there are {indices.spec.size} indices, and the driver takes up to "
            f"{MAX_AXIS_SIZE:,} on an axis other than the outermost; split them"
        )
    return False


@legalizes(ops.GatherNd)
def merge_coordinates(node: OpNode) -> bool:
    x, indices = node.inputs
    block, _ = split_coordinates(x.shape, indices.spec)
    return x.spec.rank - len(block) > _MOST_COORDINATES and gather_rows(x, indices, node.output)


@legalizes(ops.HashtableLookup)
def look_up_row_numbers(node: OpNode) -> bool:
    (lookups, keys, values), (rows, hits) = node.inputs, node.outputs
    refuse_oversized(lookups, keys)
    if _suits_the_driver(node.inputs, node.outputs):
        return False
    # They count from 1. A miss gives 0, which names a row of zeros put in front.
    numbers = np.arange(1, keys.spec.size + 1, dtype=np.float32)[:, None]
    found, flags = node.op.apply(as_int32(lookups), as_int32(keys), numbers)
    if not rows.is_placeholder:
        none = (0,) * values.spec.rank
        table = ops.Pad((*none[1:], 1), none)(values)
        index = converted(ops.Reshape([-1])(found), TensorSpec(DataType.INT32))
        Take(-1)(table, index, out=rows)
    if not hits.is_placeholder:
        ops.DataConvert()(flags, out=hits)
    return True


def _suits_the_driver(inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> bool:
    """Whether it is the one plain form. The driver takes few types, and stores 0 for a miss."""
    (lookups, keys, values), (rows, hits) = inputs, outputs
    return (
        lookups.datatype is keys.datatype is DataType.INT32
        and not (rows.is_placeholder or hits.is_placeholder)
        and values.datatype.is_float
        and values.spec.rank == 2
        and not is_oversized(values)
        and same_encoding(values.spec, rows.spec)
        and same_encoding(hits.spec, TensorSpec(DataType.UINT8))
    )


@legalizes(ops.OneHot)
def encode_in_float32(node: NodeOf[ops.OneHot]) -> bool:
    op, indices, y = node.op, node.input(0), node.output
    if max(indices.spec.size, op.depth) > MAX_AXIS_SIZE:
        raise UnsupportedError(
            f"there are {indices.spec.size} indices and depth is {op.depth}, and the driver "
            f"takes up to {MAX_AXIS_SIZE:,} of each; split the tensor"
        )
    if indices.datatype.is_float and not indices.datatype is y.datatype is DataType.FLOAT32:
        ops.DataConvert()(op(to_float32(indices)), out=y)
    elif y.datatype is DataType.BOOL8 or y.datatype.bits == 4:
        ops.DataConvert()(op(indices), out=y)
    else:
        return False
    return True


@legalizes(ops.ScatterND)
def scatter_in_one_type(node: OpNode) -> bool:
    (indices, updates), y = node.inputs, node.output
    _check_size(indices, y)
    if not _needs_float32([updates], y):
        return False
    ops.DataConvert()(node.op(indices, to_float32(updates)), out=y)
    return True


@legalizes(ops.ScatterND_ONNX_V16)
def update_in_one_type(node: NodeOf[ops.ScatterND_ONNX_V16]) -> bool:
    op, (x, indices, updates), y = node.op, node.inputs, node.output
    reduces = op.reduction is not ReductionType.NONE
    _check_size(indices, y)
    if reduces and (y.quantization or _needs_float32([x, updates], y)):
        ops.DataConvert()(op(to_float32(x), indices, to_float32(updates)), out=y)
    elif not same_encoding(y.spec, carrier := in_whole_bytes(y.spec)):
        ops.DataConvert()(op(converted(x, carrier), indices, converted(updates, carrier)), out=y)
    elif not (same_encoding(x.spec, y.spec) and same_encoding(updates.spec, y.spec)):
        op(converted(x, y.spec), indices, converted(updates, y.spec), out=y)
    else:
        return False
    return True


def _needs_float32(sources: Sequence[Tensor], y: Tensor) -> bool:
    specs = [in_whole_bytes(y.spec), *(source.spec for source in sources)]
    return not all(same_encoding(spec, y.spec) for spec in specs)


def _check_size(indices: Tensor, y: Tensor) -> None:
    block, positions = split_coordinates(y.shape, indices.spec)
    width = math.prod(block)
    sizes = (y.spec.size // width, math.prod(positions), width)
    if max(sizes) > MAX_AXIS_SIZE:
        raise UnsupportedError(
            f"the numbers of slices, of updates and of elements in a slice are {sizes}, and the "
            f"driver takes up to {MAX_AXIS_SIZE:,} of each; split the tensor"
        )
