"""Batch-norm folding."""

import numpy as np

from vx import ops
from vx._core.ir import IR, OpNode
from vx._core.quantization import Quantization
from vx._core.spec import TensorSpec
from vx._core.tensor import Dequantized, Tensor
from vx._core.traits import Trait
from vx._core.types import Array


def fold_affine(ir: IR) -> None:
    """Fold a batch norm, or any float scale or offset per channel, into the layer before it.

    x ─ Conv2d ─ Add(bias) ─ BatchNorm ─ y     becomes     x ─ Conv2d' ─ y
    """
    interface = ir.interface
    for node in ir.nodes:
        computed = [x for x in node.inputs if not x.is_const_tensor]
        if len(computed) != 1 or computed[0] in interface or len(ir.consumers(computed[0])) > 1:
            continue
        layer = ir.producer(computed[0])
        if layer and _has_constant_weights(layer) and (inputs := _folded_inputs(layer, node)):
            ir.erase(node)
            ir.rewire(layer, inputs, node.outputs)


def _has_constant_weights(node: OpNode) -> bool:
    is_constant = all(x.is_const_tensor or x.is_placeholder for x in node.inputs[1:])
    return node.has(Trait.LAYER) and is_constant


def _folded_inputs(layer: OpNode, node: OpNode) -> list[Tensor] | None:
    """The inputs with which `layer` also does the work of `node`."""
    x, kernel, *bias = layer.inputs
    with np.errstate(all="ignore"):
        affine = _as_affine(node, layer.output, channel_axis(layer))
    if affine is None or not np.isfinite(affine).all():
        return None
    scale, offset = affine
    scaled = kernel if (scale == 1).all() else _scale_kernel(layer, scale)
    if scaled is None:
        return None
    if bias and not bias[0].is_placeholder:
        offset = offset + scale * _contents(bias[0]).ravel()
    name = f"{node.output.name}:bias"
    return [x, scaled, layer.ir.create_constant(offset.astype(np.float32), name=name)]


def channel_axis(node: OpNode) -> int:
    """The axis of the node's output on which its channels lie."""
    if isinstance(node.op, ops.FullyConnected):
        return 0
    native, axis = node.op.native_form(), node.output.spec.rank - 2
    return native.outputs[axis] if native and native.outputs else axis


def _as_affine(node: OpNode, x: Tensor, axis: int) -> Array | None:
    """The node as two rows, a scale and an offset for each index of `axis`."""
    op, ones = node.op, np.ones(x.shape[axis])
    y = node.output
    if y.shape != x.shape or not (x.datatype.is_float and y.datatype is x.datatype):
        return None
    others = [tensor for tensor in node.inputs if tensor is not x]
    if isinstance(op, ops.Linear):
        return np.stack([op.a * ones, op.b * ones])
    if isinstance(op, ops.BatchNorm):
        if node.input(0) is not x or axis != channel_axis(node):
            return None
        mean, variance, gamma, beta = (_contents(tensor).ravel() for tensor in others)
        scale = gamma / np.sqrt(variance + op.eps)
        return np.stack([scale, beta - mean * scale])
    if op not in (ops.Add(), ops.Multiply()):
        return None
    if any(size > 1 for index, size in enumerate(others[0].shape) if index != axis):
        return None
    vector = _contents(others[0]).ravel() * ones
    return np.stack([ones, vector] if op == ops.Add() else [vector, 0 * ones])


def kernel_channel_axis(layer: OpNode, channels: int) -> int | None:
    """The kernel's axis of output channels. A grouped transposed convolution has none."""
    kernel, native = layer.input(1), layer.op.native_form()
    *_, inner, outer = (
        native.inputs[1] if native and 1 in native.inputs else range(kernel.spec.rank)
    )
    if kernel.shape[outer] == channels:
        return outer
    return inner if (kernel.shape[inner], kernel.shape[outer]) == (channels, 1) else None


def _scale_kernel(layer: OpNode, scale: Array) -> Tensor | None:
    kernel, channel_dim = layer.input(1), kernel_channel_axis(layer, len(scale))
    if channel_dim is None:
        return None
    factors = scale.reshape(-1, *[1] * channel_dim)
    if not isinstance(kernel, Dequantized):
        with np.errstate(over="ignore"):
            data = (_contents(kernel) * factors).astype(kernel.spec.dtype)
        fits = np.isfinite(data).all()
        return layer.ir.create_constant(data, name=kernel.name) if fits else None
    # Quantized weights keep their integers: a factor goes into the scales, all but its sign.
    old, stored = kernel.encoding.quantization, kernel.stored
    assert old
    if old.channel_dim not in (None, channel_dim) or any(old.zero_points):
        return None
    signed = stored * np.sign(factors)
    scales = (np.where(scale, np.abs(scale), 1) * old.scales).astype(np.float32)
    if (signed != signed.astype(np.int64).astype(stored.dtype)).any() or not scales.all():
        return None
    quantization = Quantization.per_channel(channel_dim, scales.tolist())
    if (scales == scales[0]).all():  # on most chips one scale is much faster
        quantization = Quantization.asymmetric(scales[0])
    encoding = TensorSpec(kernel.encoding.datatype, kernel.shape, "constant", quantization)
    return Dequantized(layer.ir, signed.astype(stored.dtype), encoding, kernel.name)


def _contents(tensor: Tensor) -> Array:
    return tensor.copy_data_from_tensor().astype(np.float64)
