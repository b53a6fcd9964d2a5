"""Faults of the mode "core" for per-channel weights."""

import numpy as np

from vx import ops
from vx._backend import options_of
from vx._core.ir import OpNode
from vx._core.program import Value
from vx._core.quantization import Quantization
from vx._core.spec import is_per_channel
from vx._core.tensor import Tensor
from vx._core.types import Array
from vx._npu.kinds import WEIGHTED
from vx._npu.per_channel import is_transformed, is_transforming, reach_of, unevenness
from vx._npu.ranges import LEAST_REACH
from vx._passes.legalize.layer_types import layer_in_float32
from vx._passes.workarounds.example import IMAGE, WIDE, Example
from vx._passes.workarounds.registry import workaround

_FAINT_INPUT = 1e-5
_MOST_GAIN = 65520 / 2**16  # from here on it would round to an infinite float16


def _large_gain(g: Example) -> Tensor:
    stored = np.array([1, 1, 9], np.int8).reshape(1, 3, 1, 1)
    kernel = g.graph.create_constant(stored, Quantization.per_channel(2, [9.0, 0.1, 0.1]))
    return ops.Conv2d(multiplier=1)(g.input(), kernel, out=WIDE)


@workaround("per-channel-gain", WEIGHTED, _large_gain, is_simulated=True)
def compute_large_gains_in_float(node: OpNode) -> bool:
    """Compute in float32.

    The driver cuts a channel's `sx * sw / sy` to just under 1, in the mode `core` on imx8mp.
    """
    if not _may_pass_through_float16(node):
        return False
    if _steps(node).max() / node.output.spec.scale < _MOST_GAIN:
        return False
    is_merged = unevenness(_weights(node)) < options_of(node.ir).target.merge_limit
    return not is_merged and layer_in_float32(node)


def _faint_input(g: Example) -> Tensor:
    x = g.input(IMAGE, quantization=Quantization.asymmetric(4e-8, 128))
    return g.conv_per_channel(x, out=Quantization.asymmetric(6e-8, 128))


@workaround("per-channel-faint-sums", WEIGHTED, _faint_input, is_simulated=True)
def compute_faint_sums_in_float(node: OpNode) -> bool:
    """Compute in float32.

    The driver drops a channel whose real sums span less than 1e-4, however fine the output's
    scale is, in the mode `core` on imx8mp. With a faint input it can be wrong above that too.
    """
    least = node.output.spec.scale if _may_pass_through_float16(node) else np.inf
    if least >= LEAST_REACH:
        return False
    reach = reach_of(_weights(node), _steps(node))
    is_dropped = ((least < reach) & (reach < LEAST_REACH)).any()
    return bool(is_dropped or node.input(0).spec.scale < _FAINT_INPUT) and layer_in_float32(node)


def _int16_layer(g: Example) -> Tensor:
    free = Quantization.asymmetric(2**-12)
    return g.conv_per_channel(g.input(IMAGE, "int16", free), out=free)


@workaround("per-channel-int16", WEIGHTED, _int16_layer)
def hide_weights_of_int16_layers(node: OpNode) -> bool:
    """Make the weights a variable, which it leaves alone. Compute a `DeConv2d` in float32.

    The driver rebuilds a per-channel convolution of int16 data wrongly, in the mode `core`.
    """
    (x, weights, *rest), target = node.inputs, options_of(node.ir).target
    if not is_transforming(target) or isinstance(node.op, ops.FullyConnected):
        return False
    if x.datatype.bits != 16 or not (weights.is_const_tensor and is_per_channel(weights.spec)):
        return False
    if isinstance(node.op, ops.DeConv2d):
        return layer_in_float32(node)
    node.ir.rewire(node, [x, node.ir.preset_variable(weights), *rest])
    return True


def _may_pass_through_float16(node: OpNode) -> bool:
    target = options_of(node.ir).target
    is_constant = all(x.is_const_tensor or x.is_placeholder for x in node.inputs[1:])
    is_offered = target.sums_to_float16 and is_transformed(node, target)
    return bool(is_offered and is_constant and node.output.quantization)


def _steps(node: OpNode) -> Array:
    x, w = node.inputs[:2]
    assert w.quantization
    return np.asarray(x.spec.scale * np.array(w.quantization.scales))


def _weights(node: OpNode) -> Value:
    w = node.input(1)
    return Value(w.name, w.spec, w.copy_data_from_tensor())
