"""Follow ONNX where the NPU's own op does not. It comes after QDQ fusion, and leaves that alone."""

import numpy as np

from vx import ops
from vx._core.graph import Graph
from vx._core.ir import IR, OpNode
from vx._core.operation import Operation
from vx._core.quantization import Quantization
from vx._core.spec import TensorSpec
from vx._core.types import DataType

_GAIN, _ONE = np.array([2**24], np.float32), np.array([1], np.float32)


def follow_spec(graph: Graph) -> Graph:
    if not any(
        _has_odd_zero_point(op) or isinstance(op, ops.L2Normalization) for op in graph.operations
    ):
        return graph
    ir, _ = IR.from_graph(graph)
    for node in ir.nodes:
        if node.inputs and node.input(0).datatype is DataType.FLOAT32:
            with ir.before(node):
                _round_before_zero_point(node)
                _lift_short_vectors(node)
    return ir.into_graph()


def _has_odd_zero_point(op: Operation) -> bool:
    return isinstance(op, ops.DataConvert) and op.outputs[0].spec.zero_point % 2 == 1


def _round_before_zero_point(node: OpNode) -> None:
    """ONNX rounds a tie to an even step, and the NPU to an even stored value.

    In front of an integer layer the NPU's op stays: each layer rounds in its own way.
    """
    x, y = node.input(0), node.output
    readers = (reader.op for reader in node.ir.consumers(y))
    if not isinstance(node.op, ops.DataConvert) or y.spec.zero_point % 2 == 0:
        return
    if all(isinstance(op, ops.Cast | ops.DataConvert) for op in readers):
        steps = ops.Round()(ops.Div()(x, np.array([y.spec.scale], np.float32)))
        unit = TensorSpec(y.datatype, quantization=Quantization.asymmetric(1, y.spec.zero_point))
        ops.Cast()(ops.DataConvert()(steps, out=unit), out=y)
        node.ir.erase(node)


def _lift_short_vectors(node: OpNode) -> None:
    """The NPU takes a length to be at least 1e-6. A power of two changes no other result.

    Long vectors are left alone, since their squares would then overflow.
    """
    if isinstance(node.op, ops.L2Normalization):
        x = node.input(0)
        peak = ops.ReduceMax((node.op.axis,), keep_dims=True)(ops.Abs()(x))
        gain = ops.Select()(ops.Less()(peak, _ONE), _GAIN, _ONE)
        node.ir.rewire(node, [ops.Multiply()(x, gain)])
