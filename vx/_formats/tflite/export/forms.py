"""Write out, in ops that TFLite 2.10 and the vendor's delegate both have, those that one lacks."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from vx import ops
from vx._core.ir import NodeOf, OpNode
from vx._core.operation import Operation
from vx._core.quantization import Quantization
from vx._core.spec import TensorSpec, is_per_channel
from vx._core.tensor import Tensor
from vx._core.traits import Trait
from vx._core.types import DataType
from vx._passes.legalize.retyping import through_float32
from vx._passes.rewriter import first_match
from vx.ops._enums import DepthToSpaceMode, PadMode, PoolType
from vx.ops._retyping import reshaped

_ONLY_IN_FLOAT = (
    *(ops.Abs, ops.Cos, ops.Div, ops.Elu, ops.Exp, ops.Floor, ops.HardSigmoid, ops.Linear),
    *(ops.InstanceNormalization, ops.LayerNormalization, ops.Log, ops.Neg, ops.Pow),
    *(ops.ReduceSum, ops.Rsqrt, ops.Sin, ops.Sqrt, ops.Square),
)
_CONVERTS = (ops.ArgMax, ops.ArgMin, ops.Cast, ops.DataConvert, ops.DetectionPostProcess)
_MOST_PARTS = 8


def _number(x: Tensor, value: float) -> Any:
    return np.full(1, value, x.spec.dtype)


def _in_float(node: OpNode) -> bool:
    """Where TFLite has no 8-bit kernel, or none from one type to another."""
    if not any(x.quantization for x in node.tensors) or isinstance(node.op, _CONVERTS):
        return False
    types = {x.datatype for x in node.tensors if x.quantization or x.datatype.is_float}
    is_mixed = len(types) > 1 and not node.has(Trait.LAYER | Trait.SELECTS | Trait.PADS)
    is_l2 = isinstance(node.op, ops.Pool2d) and node.op.type is PoolType.L2
    return (is_mixed or is_l2 or isinstance(node.op, _ONLY_IN_FLOAT)) and through_float32(node)


def _in_other_bytes(node: OpNode) -> bool:
    """Gelu and Matmul take only int8, and weights with a zero point only uint8. No bit is lost."""
    is_layer = node.has(Trait.LAYER)
    old, new = (DataType.INT8, DataType.UINT8) if is_layer else (DataType.UINT8, DataType.INT8)

    def shifted(x: Tensor) -> TensorSpec:
        zero_point = x.spec.zero_point - old.limits[0] + new.limits[0]
        return TensorSpec(new, quantization=Quantization.asymmetric(x.spec.scale, zero_point))

    def converted(x: Tensor) -> Tensor:
        if not x.is_const_tensor:
            return ops.DataConvert()(x, out=shifted(x))
        stored = (node.ir.data(x).view(np.uint8) ^ 0x80).view(new.value)
        return node.ir.create_constant(stored, shifted(x).quantization, name=x.name)

    operands, y = node.inputs[:2], node.output
    if not all(x.quantization and x.datatype is old for x in (*operands, y)):
        return False
    if is_layer and (is_per_channel(operands[1].spec) or not operands[1].spec.zero_point):
        return False
    result = node.op(*map(converted, operands), *node.inputs[2:], out=shifted(y))
    ops.DataConvert()(result, out=y)
    return True


def _as_arithmetic(node: OpNode) -> bool:
    op, x, y = node.op, node.input(0), node.output
    if not (x.datatype.is_float and y.datatype.is_float):
        return False
    if isinstance(op, ops.Linear):
        ops.Add()(ops.Multiply()(x, _number(x, op.a)), _number(x, op.b), out=y)
    elif isinstance(op, ops.HardSigmoid):
        ops.Clip(0, 1)(ops.Linear(op.alpha, op.beta)(x), out=y)
    elif isinstance(op, ops.Clip):
        ops.Minimum()(ops.Maximum()(x, _number(x, op.min)), _number(x, op.max), out=y)
    else:  # a cosine. Adding a quarter turn would lose the digits of a large angle
        half = ops.Sin()(ops.Multiply()(x, _number(x, 0.5)))
        ops.Linear(-2, 1)(ops.Square()(half), out=y)
    return True


def _normalize(node: NodeOf[ops.LayerNormalization | ops.InstanceNormalization]) -> bool:
    op, (x, beta, gamma) = node.op, node.inputs
    is_layer = isinstance(op, ops.LayerNormalization)
    along = node.params["axis"] % x.spec.rank if is_layer else x.spec.rank - 2
    mean = ops.ReduceMean([along] if is_layer else list(range(along)), keep_dims=True)
    centred = ops.Sub()(x, mean(x))
    spread = ops.Add()(mean(ops.Square()(centred)), _number(x, op.eps))
    gain, offset = (reshaped(each, (*[1] * along, each.spec.size)) for each in (gamma, beta))
    unit = ops.Multiply()(centred, ops.Rsqrt()(spread))
    ops.Add()(ops.Multiply()(unit, gain), offset, out=node.output)
    return True


def _l2_pool(node: NodeOf[ops.Pool2d]) -> bool:
    if node.op.type is not PoolType.L2:
        return False
    squares = ops.Square()(node.input(0))
    ops.Sqrt()(replace(node.op, type=PoolType.AVG_ANDROID)(squares), out=node.output)
    return True


def _pad_by_joining(node: NodeOf[ops.Pad | ops.PadV2]) -> bool:
    """With any value but zero it would be a PADV2."""
    op, x = node.op, node.input(0)
    value = x.spec.quantize(op.const_val)
    if op.mode is not PadMode.CONSTANT or value == x.spec.quantize(0):
        return False

    def border(axis: int, size: int) -> list[Tensor]:
        shape = (*x.shape[:axis], size, *x.shape[axis + 1 :])
        spec = replace(x.spec.as_transient_spec(), shape=shape) if size else None
        return [node.ir.create_tensor(spec, np.full(shape[::-1], value))] if spec else []

    for axis, (front, back) in enumerate(zip(op.front_size, op.back_size, strict=True)):
        if front or back:
            x = ops.Concat(axis)(*border(axis, front), x, *border(axis, back))
    ops.DataConvert()(x, out=node.output)
    return True


def _tile_by_joining(node: NodeOf[ops.Tile]) -> bool:
    def repeated(x: Tensor, count: int, axis: int) -> Tensor:
        if count <= _MOST_PARTS:
            return ops.Concat(axis)(*[x] * count) if count > 1 else x
        half = repeated(x, count // 2, axis)
        return ops.Concat(axis)(half, half, *[x] * (count % 2))

    x = node.input(0)
    for axis, count in enumerate(node.op.multiples):
        x = repeated(x, count, axis)
    ops.DataConvert()(x, out=node.output)
    return True


def _pixel_shuffle(node: NodeOf[ops.DepthToSpace]) -> bool:
    op, x = node.op, node.input(0)
    if op.mode is DepthToSpaceMode.DCR:
        return False
    blocks = ops.Reshape((math.prod(x.shape[:2]), op.block_size**2, -1, x.shape[3]))(x)
    ordered = ops.Reshape(x.shape)(ops.Transpose((0, 2, 1, 3))(blocks))
    replace(op, mode=DepthToSpaceMode.DCR)(ordered, out=node.output)
    return True


def is_same_deconv(op: ops.DeConv2d, ksize: Any) -> bool:
    """Whether its padding is TFLite's SAME."""
    excess = np.subtract(ksize, op.stride)
    left_over = excess + op.output_padding - np.add(op.pad[::2], op.pad[1::2])
    return not left_over.any() and tuple(op.pad[::2]) == tuple(excess.clip(0) // 2)


def _crop_deconv(node: NodeOf[ops.DeConv2d]) -> bool:
    """Compute all of it, with a row and a column more where need be, and then take a part."""
    op, (x, kernel, *bias), y = node.op, node.inputs, node.output
    if is_same_deconv(op, kernel.shape[:2]) or not any((*op.pad, *op.output_padding)):
        return False
    beyond = np.subtract(op.output_padding, op.pad[1::2]).clip(0)
    more = (-(-beyond // op.stride)).tolist()
    x = ops.Pad([0] * 4, [*more, 0, 0])(x) if any(more) else x
    whole = replace(op, pad=(0, 0, 0, 0), output_padding=(0, 0))
    full = whole(x, kernel, *bias, out=replace(y.spec.as_transient_spec(), shape=()))
    begin = [*op.pad[::2], 0, 0]
    ops.StridedSlice(begin, np.add(begin, y.shape).tolist(), [1] * 4)(full, out=y)
    return True


def _int32_indices(node: OpNode) -> bool:
    if node.output.datatype is DataType.INT32:
        return False
    ops.Cast()(node.op(node.input(0), out=TensorSpec(DataType.INT32)), out=node.output)
    return True


in_older_forms = first_match(
    [
        ((Operation,), _in_float),
        ((ops.Gelu, ops.Matmul, Trait.LAYER), _in_other_bytes),
        ((ops.Clip, ops.Cos, ops.HardSigmoid, ops.Linear), _as_arithmetic),
        ((ops.InstanceNormalization, ops.LayerNormalization), _normalize),
        ((ops.Pool2d,), _l2_pool),
        ((ops.Pad, ops.PadV2), _pad_by_joining),
        ((ops.Tile,), _tile_by_joining),
        ((ops.DepthToSpace,), _pixel_shuffle),
        ((ops.DeConv2d,), _crop_deconv),
        ((ops.ArgMax, ops.ArgMin), _int32_indices),
    ]
)
