"""The kinds of tensor that rules ask for."""

from collections.abc import Iterable

from vx._core.program import Node, Value
from vx._core.quantization import QuantType
from vx._core.targets import Target
from vx._core.types import DataType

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
