"""Fold batch norm, and any other scale or offset per channel, into the layer before it.

x ─ Conv2d ─ Add(bias) ─ BatchNorm ─ y
x ─ Conv2d' ─ y
"""

from collections.abc import Sequence

import numpy as np

from vx import ops
from vx._core.quantization import Quantization
from vx._core.tensor import Tensor
from vx._core.types import Array
from vx._frontend.steps import WEIGHTED, Step, count_readers
from vx._frontend.values import Constant, Dequantized, as_tensor


def fold_affine(steps: Sequence[Step], outputs: Sequence[Tensor]) -> list[Step]:
    readers = count_readers(steps, outputs)
    layers: dict[Tensor, Step] = {}
    kept = []
    for step in steps:
        computed = [x for x in step.inputs if not x.is_const_tensor]
        layer = layers.get(computed[0]) if len(computed) == 1 == readers[computed[0]] else None
        if layer and _absorb(layer, step):
            layers[layer.outputs[0]] = layer
            continue
        kept.append(step)
        weights = [x for x in step.inputs[1:] if not x.is_placeholder]
        if isinstance(step.op, WEIGHTED) and all(x.is_const_tensor for x in weights):
            layers[step.outputs[0]] = step
    return kept


def _absorb(layer: Step, step: Step) -> bool:
    (x, kernel, *bias), (y,) = layer.inputs, layer.outputs
    axis = 0 if isinstance(layer.op, ops.FullyConnected) else y.spec.rank - 2
    with np.errstate(all="ignore"):
        affine = _as_affine(step, y, axis)
    if affine is None or not np.isfinite(affine).all():
        return False
    scale, offset = affine
    scaled = kernel if (scale == 1).all() else _scale_kernel(kernel, scale)
    if scaled is None:
        return False
    if bias and not bias[0].is_placeholder:
        offset = offset + scale * _contents(bias[0]).ravel()
    name = f"{step.outputs[0].name}:bias"
    layer.inputs = [x, scaled, x.graph.create_constant(offset.astype(np.float32), name=name)]
    layer.outputs = step.outputs
    return True


def _as_affine(step: Step, x: Tensor, axis: int) -> Array | None:
    """The step as two rows, a scale and an offset for each index of `axis`."""
    op, ones = step.op, np.ones(x.shape[axis])
    if step.outputs[0].shape != x.shape or not x.datatype.is_float:
        return None
    others = [tensor for tensor in step.inputs if tensor is not x]
    if isinstance(op, ops.Linear):
        return np.stack([op.a * ones, op.b * ones])
    if isinstance(op, ops.BatchNorm):
        if op.native_form() or step.inputs[0] is not x or axis != x.spec.rank - 2:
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


def _scale_kernel(kernel: Tensor, scale: Array) -> Tensor | None:
    shape = kernel.spec.array_shape
    if shape[0] != len(scale) and shape[:2] != (1, len(scale)):
        return None  # a grouped transposed convolution has no axis of output channels
    channel_dim = len(shape) - (1 if shape[0] == len(scale) else 2)
    factors = scale.reshape(-1, *[1] * channel_dim)
    if not isinstance(kernel, Dequantized):
        with np.errstate(over="ignore"):
            data = (_contents(kernel) * factors).astype(kernel.spec.dtype)
        fits = np.isfinite(data).all()
        return kernel.graph.create_constant(data, name=kernel.name) if fits else None
    # Quantized weights keep their integers: a factor goes into the scales, all but its sign.
    old, stored = kernel.source.quantization, kernel.source.stored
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
    return as_tensor(kernel.graph, Constant(signed.astype(stored.dtype), quantization, kernel.name))


def _contents(tensor: Tensor) -> Array:
    return tensor.copy_data_from_tensor().astype(np.float64)
