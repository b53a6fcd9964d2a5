"""Keep the driver from a fusion that it gets wrong.

It takes an activation or a max pool into a convolution before it, and a slice into a transposition,
and in some cases then fails or is wrong. It does so only across a virtual tensor, so the later op's
input is given memory of its own.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from vx._core.limits import MAX_AXIS_SIZE
from vx._core.program import Node, Value
from vx._core.types import TensorAttribute
from vx._passes.round_trips import find_round_trips

_RECTIFIERS = ("RELU", "LEAKY_RELU")

_Writers = Mapping[Value | None, Node]


def find_fences(nodes: Sequence[Node]) -> dict[Value, Value]:
    """The values that must not be virtual, each with the one to use in its place."""
    return {
        value: replace(value, spec=replace(value.spec, attr=TensorAttribute.VARIABLE))
        for value in (*_misfused_inputs(nodes), *find_round_trips(nodes))
    }


def _misfused_inputs(nodes: Sequence[Node]) -> list[Value]:
    writers: _Writers = {value: node for node in nodes for value in node.outputs if value}
    reshaped_out = _find_reshaped_out(nodes)
    return [
        node.input(0)
        for node in nodes
        if node.inputs and node.inputs[0] in writers and node.input(0).is_transient
        if (node.kind == "STRIDED_SLICE" and writers[node.input(0)].kind == "PERMUTE")
        or _may_absorb_abs(node, writers)
        or _misplaces_activation(node, writers, reshaped_out)
        or _loses_stride(node, writers)
    ]


def _may_absorb_abs(node: Node, writers: _Writers) -> bool:
    """Some chips get an Abs wrong as part of a convolution, and many ops run as one."""
    source = _source(node, writers, across=_is_short_reshape) if node.kind == "ABS" else None
    return source is not None and not _is_reshape(source)


def _misplaces_activation(node: Node, writers: _Writers, reshaped_out: set[Value]) -> bool:
    """Whether the driver would move `node` back across a reshape, and go wrong."""
    if not _is_reshape(writers[node.input(0)]):
        return False
    source = _source(node, writers, across=_is_reshape)
    if source is None:
        return False
    if source.kind == "CONV3D":
        return len(node.inputs) == 1 and _keeps_shape(node)  # it corrupts its memory
    # It leaves the result unwritten.
    return node.kind in _RECTIFIERS and (
        _is_max_pool(source) or (source.kind == "CONV2D" and node.output in reshaped_out)
    )


def _loses_stride(node: Node, writers: _Writers) -> bool:
    """Whether a max pool would join a convolution or average pool whose stride is 2."""
    if not _is_max_pool(node) or tuple(node.params["ksize"]) != tuple(node.params["stride"]):
        return False
    source = _source(node, writers, across=_keeps_shape)
    if source is None or source.kind not in ("CONV2D", "POOL") or _is_max_pool(source):
        return False
    return tuple(source.params["stride"]) == (2, 2)


def _source(node: Node, writers: _Writers, across: Callable[[Node], bool]) -> Node | None:
    """The nearest node before `node` that is not one to look `across`."""
    while True:
        variables = [value for value in node.inputs if value and value.data is None]
        if len(variables) != 1 or variables[0] not in writers:
            return None
        node = writers[variables[0]]
        if not across(node):
            return node


def _find_reshaped_out(nodes: Sequence[Node]) -> set[Value]:
    """The values that leave the driver through one reshape or more."""
    on_host = {value for node in nodes if node.compute for value in node.inputs}
    found: set[Value] = set()
    for node in reversed(nodes):
        if node.kind == "RESHAPE2" and (
            not node.output.is_transient or node.output in on_host or node.output in found
        ):
            found.add(node.input(0))
    return found


def _keeps_shape(node: Node) -> bool:
    return node.kind not in ("RESHAPE2", "CONV2D", "POOL") and any(
        x and y and x.spec.shape == y.spec.shape for x in node.inputs for y in node.outputs
    )


def _is_reshape(node: Node) -> bool:
    return node.kind == "RESHAPE2"


def _is_short_reshape(node: Node) -> bool:
    """A fence can make a reshape a copy, which the driver gets wrong on a long axis."""
    return _is_reshape(node) and max(node.input(0).spec.shape) <= MAX_AXIS_SIZE


def _is_max_pool(node: Node) -> bool:
    return node.kind == "POOL" and node.params["type"] == "VX_NN_POOLING_MAX"
