"""How the driver folds a constant Add or Multiply into the layer before it."""

import math
from dataclasses import replace

import numpy as np

from vx._core.program import Node, Value
from vx._core.quantization import Quantization
from vx._core.types import Array
from vx._npu.grouping import Grouping
from vx._npu.jobs import Job
from vx._npu.kinds import ANCHORS, Kind
from vx._npu.predicates import (
    is_asymmetric_8bit,
    is_batched_fully_connected,
    is_foldable,
)


def would_fold(job: Job, node: Node) -> bool:
    """Whether the driver may take the constant of `node` into the job's weights or bias."""
    op, epilogue = job.op, job.epilogue
    is_closed = epilogue.relu or epilogue.slopes or epilogue.residual
    is_open = op.kind in ANCHORS and not is_closed and not is_batched_fully_connected(op)
    return is_open and is_foldable(node)


def merge_batch_norm(grouping: Grouping, product: Job, node: Node) -> None:
    """Let a Multiply by channel add the constant of `node` before it rounds."""
    offsets = _real(next(x for x in node.inputs if x and x.data is not None))
    grouping.fuse(product, node, replace(product.epilogue, bias_offset=offsets))


def fold_constant(grouping: Grouping, anchor: Job, node: Node) -> None:
    """Fold an Add into the anchor's bias, or a Multiply by one number into its weights."""
    op, epilogue = anchor.op, anchor.epilogue
    is_8bit = is_asymmetric_8bit(op.input(0), *node.inputs, node.output)
    if is_8bit and epilogue.bias_offset is None:
        constant = next(x for x in node.inputs if x and x.data is not None)
        if node.kind == Kind.ADD and _is_bias_shaped(constant, op):
            grouping.fuse(anchor, node, replace(epilogue, bias_offset=_real(constant).ravel()))
            return
        is_plain = node.kind == Kind.MULTIPLY and node.params["scale"] == 1
        if is_plain and (scaled := _scaled_layer(op, _real(constant).item())):
            grouping.fuse(anchor, node, epilogue, scaled)
            return
    grouping.mark_unmodelled(anchor, grouping.job_of(node))


def _is_bias_shaped(constant: Value, layer: Node) -> bool:
    shape, y = constant.spec.shape, layer.output.spec.shape
    if layer.kind == Kind.FCL2:
        return shape in (y, y[:1])
    return math.prod(shape) == 1 or shape in ((1, 1, y[2]), (1, 1, y[2], 1))


def _scaled_layer(layer: Node, factor: float) -> Node | None:
    """The convolution with its weights multiplied, and quantized anew from their extremes."""
    x, w, b = (layer.input(index) for index in range(3))
    if layer.kind != Kind.CONV2D or not is_asymmetric_8bit(w) or w.data is None or b.data is None:
        return None
    real = _real(w) * np.float32(factor)
    low, high = min(real.min(), np.float32(0)), max(real.max(), np.float32(0))
    scale = (high - low) / np.float32(255)
    bias_scale = np.float32(x.spec.scale) * scale
    if not 0 < bias_scale < np.inf:
        return None
    zero_point = int(np.rint(-low / scale)) + w.spec.datatype.limits[0]
    weights = _quantized(w, real, Quantization.asymmetric(float(scale), zero_point))
    bias = _quantized(b, _real(b) * np.float32(factor), Quantization.asymmetric(float(bias_scale)))
    return layer.with_values({w: weights, b: bias})


def _real(constant: Value) -> Array:
    assert constant.data is not None
    return constant.spec.dequantize(constant.data)


def _quantized(like: Value, real: Array, quantization: Quantization) -> Value:
    spec = replace(like.spec, quantization=quantization)
    return Value(like.name, spec, spec.quantize(real))
