"""The kinds of tensor that rules ask for."""

from collections.abc import Iterable

from vx._core.program import Node, Value
from vx._core.quantization import QuantType
from vx._core.spec import TensorSpec
from vx._core.targets import Target
from vx._core.types import DataType
from vx.sim._values import step_limits

MOVES = ("CONCAT", "DATACONVERT", "PERMUTE", "RESHAPE2")
"""Ops that only move values, and whose way of rescaling them is known."""
CORE_KERNEL = 15
"""The longest side of a window that the convolution core takes."""
_BYTES = (DataType.UINT8, DataType.INT8)


def are_bytes(values: Iterable[Value | None]) -> bool:
    """Whether each is uint8 or int8 with one scale and a zero point.

    The two types share every rule, since ovxlib turns such int8 tensors into uint8.
    """
    return all(
        value
        and value.spec.datatype in _BYTES
        and value.spec.quantization
        and value.spec.quantization.type is QuantType.ASYMMETRIC
        for value in values
    )


def all_bytes(node: Node, target: Target) -> bool:
    return are_bytes((*node.inputs, *node.outputs))


def all_fixed_point(node: Node) -> bool:
    """Whether its tensors, a bias aside, are all int8 or all int16 in dynamic fixed point."""
    inputs = node.inputs[:2] if node.kind in ("CONV2D", "FCL2") else node.inputs
    specs = [value.spec for value in (*inputs, *node.outputs) if value]
    return {spec.datatype for spec in specs} in ({DataType.INT8}, {DataType.INT16}) and all(
        spec.quantization and spec.quantization.fl is not None for spec in specs
    )


def same_steps(a: TensorSpec, b: TensorSpec) -> bool:
    """Whether two such tensors hold the same real values."""
    return a.scale == b.scale and step_limits(a) == step_limits(b)


def keeps_steps(node: Node, target: Target) -> bool:
    y = node.output.spec
    return all_bytes(node, target) and all(x and same_steps(x.spec, y) for x in node.inputs)
