"""Keep the driver from a fusion that it gets wrong.

It takes an activation, a conversion or a pool into a convolution beside it, and makes one move of
two, and in some cases then fails or is wrong. It does so only across a virtual tensor, so the later
op's input is given memory of its own.
"""

from collections.abc import Sequence

from vx._core.limits import MAX_AXIS_SIZE
from vx._core.program import Node, Value
from vx._core.types import TensorAttribute
from vx._passes.steering.patterns import (
    WEIGHTED,
    Writers,
    activation_bounds,
    is_average_pool,
    is_max_pool,
    is_pointwise,
    is_relabelling,
    real_range,
    with_own_memory,
)
from vx._passes.steering.round_trips import find_round_trips

_RECTIFIERS = ("RELU", "LEAKY_RELU")


def find_fences(nodes: Sequence[Node]) -> dict[Value, Value]:
    """The values that must not be virtual, each with the one to use in its place."""
    fenced = (
        *_misfused_inputs(nodes),
        *_joined_twice(nodes),
        *_recut_rows(nodes),
        *find_round_trips(nodes),
    )
    return {value: with_own_memory(value) for value in fenced if value.is_transient}


def _joined_twice(nodes: Sequence[Node]) -> list[Value]:
    """The reshaped results of a Concat that another takes twice, and writes once."""
    writers = Writers(nodes)
    found = []
    for node in (node for node in nodes if node.kind == "CONCAT"):
        for x in node.inputs:
            if x and x in writers and node.inputs.count(x) > 1 and _is_short_reshape(writers[x]):
                source = writers.source_of(writers[x], across=_is_reshape)
                if source and source.kind in ("CONCAT", "GROUPED_CONV2D"):
                    found.append(x)
    return found


def _recut_rows(nodes: Sequence[Node]) -> list[Value]:
    """The inputs of FullyConnected layers that cut one tensor into rows of different lengths."""
    writers = Writers(nodes)
    cuts: dict[Value, list[Value]] = {}
    for node in filter(_has_rows, nodes):
        whole = node.input(0)
        while whole in writers and _is_reshape(writers[whole]):
            whole = writers[whole].input(0)
        cuts.setdefault(whole, []).append(node.input(0))
    return [x for cut in cuts.values() if len({x.spec.shape for x in cut}) > 1 for x in cut]


def _has_rows(node: Node) -> bool:
    return node.kind == "FCL2" and node.output.spec.shape[-1] > 1


def _misfused_inputs(nodes: Sequence[Node]) -> list[Value]:
    writers = Writers(nodes)
    reshaped_out = _find_reshaped_out(nodes)
    return [
        node.input(0)
        for node in nodes
        if node.inputs and node.inputs[0] in writers and node.input(0).is_transient
        if (node.kind == "STRIDED_SLICE" and writers[node.input(0)].kind == "PERMUTE")
        or _may_absorb_abs(node, writers)
        or _misplaces_activation(node, writers, reshaped_out)
        or _loses_stride(node, writers)
        or _loses_clamp(node, writers)
        or _absorbs_pad(node, writers)
        or _pools_reshaped(node, writers)
        or _misplaces_slopes(node, writers)
        or _merges_shuffles(node, writers)
        or _is_barrier(node)
    ]


def _loses_clamp(node: Node, writers: Writers) -> bool:
    """Whether a layer whose range is its activation would round straight to a wider range."""
    if node.kind != "DATACONVERT" or node.input(0).spec.datatype != node.output.spec.datatype:
        return False
    source = writers.source_of(node, across=_keeps_values)
    if source is None or not _runs_as_convolution(source):
        return False
    bounds, (low, high) = activation_bounds(source.output), real_range(node.output)
    return bounds is not None and (low < bounds[0] or high > bounds[1])


def _absorbs_pad(node: Node, writers: Writers) -> bool:
    """The driver transposes a batch for a FullyConnected, and takes a Pad into that."""
    if not _has_rows(node):
        return False
    source = writers.source_of(node, across=is_relabelling)
    return source is not None and source.kind in ("PAD", "PAD2") and source.output.spec.rank == 4


def _misplaces_slopes(node: Node, writers: Writers) -> bool:
    """Some chips take a Prelu into a convolution even though the channels have moved since."""
    if node.kind != "PRELU" or not _moves_axes(writers[node.input(0)]):
        return False
    source = writers.source_of(node, across=_moves_axes)
    return source is not None and _runs_as_convolution(source)


def _merges_shuffles(node: Node, writers: Writers) -> bool:
    """The driver makes a stride by a shuffle of its own, and some chips confuse the two."""
    if node.kind not in ("CONV2D", "GROUPED_CONV2D") or max(node.params["stride"]) == 1:
        return False
    source = writers.source_of(node, across=is_relabelling)
    return source is not None and source.kind == "SPACE2DEPTH"


def _pools_reshaped(node: Node, writers: Writers) -> bool:
    """The driver makes one convolution of an average pool and a 1x1, and overlooks a reshape."""
    source = writers.source_of(node, across=is_relabelling) if is_pointwise(node) else None
    if source is None or not is_average_pool(source):
        return False
    return source.output.spec.shape != node.input(0).spec.shape


def _runs_as_convolution(node: Node) -> bool:
    return node.kind in (*WEIGHTED, "ADD", "REDUCE") or is_average_pool(node)


def _is_barrier(node: Node) -> bool:
    return node.kind == "DATACONVERT" and node.output.spec.attr is TensorAttribute.VARIABLE


def _may_absorb_abs(node: Node, writers: Writers) -> bool:
    """Some chips get an Abs wrong as part of a convolution, and many ops run as one."""
    source = writers.source_of(node, across=_is_short_reshape) if node.kind == "ABS" else None
    return source is not None and not _is_reshape(source)


def _misplaces_activation(node: Node, writers: Writers, reshaped_out: set[Value]) -> bool:
    """Whether the driver would move `node` back across a reshape, and go wrong."""
    if not _is_reshape(writers[node.input(0)]):
        return False
    source = writers.source_of(node, across=_is_reshape)
    if source is None:
        return False
    if source.kind == "CONV3D":
        return len(node.inputs) == 1 and _keeps_shape(node)  # it corrupts its memory
    # It leaves the result unwritten.
    return node.kind in _RECTIFIERS and (
        is_max_pool(source) or (source.kind == "CONV2D" and node.output in reshaped_out)
    )


def _loses_stride(node: Node, writers: Writers) -> bool:
    """Whether a max pool would join a convolution or average pool whose stride is 2."""
    if not is_max_pool(node) or tuple(node.params["ksize"]) != tuple(node.params["stride"]):
        return False
    source = writers.source_of(node, across=_keeps_shape)
    if source is None or source.kind not in ("CONV2D", "POOL") or is_max_pool(source):
        return False
    return tuple(source.params["stride"]) == (2, 2)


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


def _keeps_values(node: Node) -> bool:
    return is_relabelling(node) or is_max_pool(node)


def _moves_axes(node: Node) -> bool:
    return node.kind in ("PERMUTE", "RESHAPE2")


def _is_reshape(node: Node) -> bool:
    return node.kind == "RESHAPE2"


def _is_short_reshape(node: Node) -> bool:
    """A fence can make a reshape a copy, which the driver gets wrong on a long axis."""
    return _is_reshape(node) and max(node.input(0).spec.shape) <= MAX_AXIS_SIZE
