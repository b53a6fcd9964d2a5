"""Part two ops that the driver merges wrongly, whatever memory lies between them.

x ─ CONV2D ─ ADD ─ y     becomes     x ─ CONV2D ─ DATACONVERT ─ ADD ─ y

The driver drops such a copy unless it has memory of its own at both ends.
"""

import math
from collections.abc import Sequence

from vx._core.program import Node, Value
from vx._core.quantization import QuantType
from vx._core.types import DataType, Shape, TensorAttribute
from vx._passes.steering.patterns import (
    WEIGHTED,
    Writers,
    activation_bounds,
    behind_copies,
    is_average_pool,
    is_pointwise,
    is_relabelling,
)
from vx.ops._folding import fits

_ON_CORE = (*WEIGHTED, "GROUPED_CONV2D", "POOL")


def insert_barriers(nodes: Sequence[Node]) -> list[Node]:
    """`find_fences` then gives each copy's input its memory."""
    writers = Writers(nodes)
    result = []
    for node in nodes:
        merges = _misplaces_constant(node, writers) or _merges_averages(node, writers)
        written = [x for x in node.inputs if x and x in writers]
        result += behind_copies(
            node, [x for x in written if merges or _loses_output(node, x, writers)]
        )
    return result


def _misplaces_constant(node: Node, writers: Writers) -> bool:
    """Whether a constant would go into a bias from another axis, or from beyond an activation."""
    source = writers.source_of(node, across=is_relabelling) if node.kind == "ADD" else None
    if source is None or source.kind not in WEIGHTED:
        return False
    constant = next(x.spec for x in node.inputs if x and x.data is not None)
    shape = source.output.spec.shape
    axis = 0 if source.kind == "FCL2" else len(shape) - 2
    if constant.size not in (1, shape[axis]):
        return False
    is_bias = constant.size == 1 or (
        _pitch(constant.shape, node.output.spec.shape) == math.prod(shape[:axis])
    )
    return not is_bias or activation_bounds(source.output) is not None


def _pitch(vector: Shape, shape: Shape) -> int | None:
    """How far apart in a tensor of `shape` the elements lie that meet neighbours in `vector`."""
    axes = [axis for axis, size in enumerate(vector) if size > 1]
    return math.prod(shape[: axes[0]]) if len(axes) == 1 else None


def _merges_averages(node: Node, writers: Writers) -> bool:
    """As one window, pools that skip padding weigh the edges differently."""
    source = writers.source_of(node, across=is_relabelling) if is_average_pool(node) else None
    return source is not None and is_average_pool(source) and any(map(_skips, (source, node)))


def _skips(pool: Node) -> bool:
    return pool.params["type"] == "VX_NN_POOLING_AVG_ANDROID" and any(pool.params["pad"])


def _loses_output(reader: Node, x: Value, writers: Writers) -> bool:
    """Whether `x` is one of the graph's outputs, which the driver would fuse away unwritten."""
    if reader.kind not in (*_ON_CORE, "ADD", "SUBTRACT", "MULTIPLY", "STRIDED_SLICE"):
        return False
    is_output = False
    while x in writers and fits(x.spec.shape):
        is_output |= _is_written_in_place(x)
        if not is_relabelling(writers[x]):
            return is_output and _takes_over(reader, writers[x])
        x = writers[x].input(0)
    return is_output and x not in writers and _takes_views(reader)


def _is_written_in_place(x: Value) -> bool:
    """ovxlib itself copies an asymmetric int8 output, out of a virtual uint8 tensor."""
    quantization = x.spec.quantization
    is_asymmetric = quantization is not None and quantization.type is QuantType.ASYMMETRIC
    is_copied = x.spec.datatype is DataType.INT8 and is_asymmetric
    return x.spec.attr is TensorAttribute.OUTPUT and not is_copied


def _takes_over(reader: Node, writer: Node) -> bool:
    if writer.kind == "STRIDED_SLICE":
        return _takes_views(reader)
    if writer.kind in ("PAD", "PAD2"):
        return reader.kind in _ON_CORE
    if writer.kind == "PERMUTE":
        return reader.kind == "MULTIPLY" and any(x and x.spec.size == 1 for x in reader.inputs)
    if reader.kind in ("ADD", "SUBTRACT"):
        return writer.kind in (*_ON_CORE, "MULTIPLY")
    if writer.kind == "CONCAT":
        return reader.kind in ("GROUPED_CONV2D", "STRIDED_SLICE")
    return is_average_pool(writer) and (is_average_pool(reader) or is_pointwise(reader))


def _takes_views(node: Node) -> bool:
    return node.kind in (*_ON_CORE, "ADD", "SUBTRACT")
