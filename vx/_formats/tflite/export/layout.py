"""Bring a graph's ops to the forms and the layout that TFLite has."""

import dataclasses
from dataclasses import replace
from typing import Any

import numpy as np

from vx import ops
from vx._core.ir import IR, OpNode
from vx._core.operation import CompositeOp, NativeForm, Operation
from vx._core.quantization import Quantization
from vx._core.spec import same_encoding
from vx._core.types import DataLayout, perm_between
from vx._formats.tflite.export.forms import in_older_forms
from vx._passes.declared_shapes import fit_declared_shape
from vx._passes.legalize import legalize_op
from vx._passes.legalize.retyping import through_float32
from vx._passes.optimize.global_pool import global_pool_as_mean
from vx._passes.rewriter import apply_rewrites
from vx.ops._enums import PoolType
from vx.ops._weighted import rearrange_weights

_WINDOWED = (
    *(ops.Conv2d, ops.GroupedConv2d, ops.DeConv2d, ops.Pool2d),
    *(ops.Resize, ops.DepthToSpace, ops.SpaceToDepth),
)
_LAYOUTS = {
    "input_layout": DataLayout.CWHN,
    "layout": DataLayout.CWHN,
    "kernel_layout": DataLayout.IcWHOc,
}


def channels_last(op: Operation) -> NativeForm | None:
    """An op of the NPU's layout in TFLite's, for layout inference."""
    if not isinstance(op, _WINDOWED):
        return None
    names = {field.name for field in dataclasses.fields(op)}
    layouts: dict[str, Any] = {name: _LAYOUTS[name] for name in names & _LAYOUTS.keys()}
    perm = perm_between(DataLayout.WHCN, DataLayout.CWHN)  # the same for a kernel
    inputs = (0, 1) if "kernel_layout" in names else (0,)
    return NativeForm(replace(op, **layouts), dict.fromkeys(inputs, perm), perm)


def expand_to_builtins(ir: IR) -> None:
    rewrites = (
        fit_declared_shape,
        _expand,
        in_older_forms,
        _as_depthwise,
        _rescaling_pool_as_mean,
        _pad_apart,
    )
    apply_rewrites(ir, rewrites, then=rewrites)


def _expand(node: OpNode) -> bool:
    op, x = node.op, node.inputs[0] if node.inputs else None
    if isinstance(op, CompositeOp):
        op.expand(node.inputs, node.outputs)
    elif isinstance(op, ops.Swish) and x:  # the driver makes one Swish of these again
        gate = x.quantization and Quantization.asymmetric(1 / 256, x.datatype.limits[0])
        ops.Multiply()(x, ops.Sigmoid()(x, out=gate), out=node.output)
    elif isinstance(op, ops.FullyConnected) and op.axis and x:
        features, rows = node.input(1).shape[0], node.output.shape[1:]
        ops.FullyConnected()(ops.Reshape((features, *rows))(x), *node.inputs[1:], out=node.output)
    elif isinstance(op, ops.Matmul) and node.input(1).is_const_tensor:
        return node.input(1).spec.rank == 2 and legalize_op(node)
    elif isinstance(op, ops.StridedSlice) and (op.shrink_axis_mask or op.new_axis_mask):
        return legalize_op(node)
    else:
        return False
    return True


def turn_softmaxes(ir: IR) -> None:
    """Transpose round each Softmax that is not along the innermost axis, as TFLite's must be."""

    def turn(node: OpNode) -> bool:
        op, rank = node.op, node.output.spec.rank
        if not isinstance(op, ops.Softmax) or not (axis := op.axis % rank):
            return False
        perm = list(range(rank))
        perm[0], perm[axis] = axis, 0
        swap, result = ops.Transpose(perm), replace(node.output.spec.as_transient_spec(), shape=())
        swap(ops.Softmax(op.beta, 0)(swap(node.input(0)), out=result), out=node.output)
        return True

    apply_rewrites(ir, [turn])


def _as_depthwise(node: OpNode) -> bool:
    op = node.op
    if not isinstance(op, ops.GroupedConv2d) or node.input(1).shape[2] > 1:
        return False
    x, kernel, *bias = node.inputs
    swapped = rearrange_weights(kernel, lambda steps: steps.swapaxes(0, 1), 2, "for TFLite")
    multiplier = kernel.shape[3] // op.group_number
    depthwise = ops.Conv2d(op.padding, op.strides, op.dilation, multiplier, pad=op.pad)
    depthwise(x, swapped, *bias, out=node.output)
    return True


def _rescaling_pool_as_mean(node: OpNode) -> bool:
    """TFLite's pools keep their input's scale, and its mean need not."""
    return not same_encoding(node.input(0).spec, node.output.spec) and global_pool_as_mean(node)


def _pad_apart(node: OpNode) -> bool:
    """Give each window SAME or VALID padding, with a Pad before it if it has neither."""
    op = node.op
    if not isinstance(op, ops.Conv2d | ops.GroupedConv2d | ops.Pool2d):
        return False
    x, params = node.input(0), node.params
    fields: dict[str, Any] = {"pad": (0, 0, 0, 0)}
    if isinstance(op, ops.Pool2d):
        fields |= {"ksize": params["ksize"], "stride": params["stride"], "input_size": None}
        fields |= {"round_type": "floor"}
    same, valid = (replace(op, padding=padding, **fields) for padding in ("same", "valid"))  # type: ignore[arg-type]
    counts_padding = isinstance(op, ops.Pool2d) and op.type is PoolType.AVG
    specs = [each.spec for each in node.inputs[:2]]
    if any(params["pad"]) and not counts_padding and same.nn_param(*specs)["pad"] == params["pad"]:
        plain = same
    else:
        plain = valid
    if op == plain:
        return False
    if plain is valid and any(params["pad"]):
        left, right, top, bottom = params["pad"]
        sizes = (left, top, 0, 0), (right, bottom, 0, 0)
        if not isinstance(op, ops.Pool2d) or counts_padding:
            x = ops.Pad(*sizes)(x)
        elif op.type is PoolType.MAX:
            least = x.spec.dequantize(x.datatype.limits[0]).item() if x.quantization else -np.inf
            x = ops.PadV2(*sizes, least)(x)
        else:
            return through_float32(node) if x.quantization else _average_of_filled(node, op)
    plain(x, *node.inputs[1:], out=node.output)
    return True


def _average_of_filled(node: OpNode, op: ops.Pool2d) -> bool:
    """Count the padding, and make up for it with a factor for each window."""
    x, window = node.input(0), op.window(node.input(0).spec)
    shares = []
    for axis, (span, step) in enumerate(zip(window.ksize, window.stride, strict=True)):
        starts = np.arange(window.output[axis]) * step - window.pad[2 * axis]
        shares.append((np.minimum(starts + span, x.shape[axis]) - starts.clip(0)) / span)
    factors = (1 / np.outer(shares[1], shares[0]))[None, None].astype(x.spec.dtype)
    ops.Multiply()(replace(op, type=PoolType.AVG)(x), factors, out=node.output)
    return True
