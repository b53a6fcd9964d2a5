"""What follows for the quantizer from a node's traits and neighbours."""

from vx import ops
from vx._core.graph import initial_state
from vx._core.ir import IR, OpNode
from vx._core.traits import Trait


def commutes_with_saturation(node: OpNode) -> bool:
    """Whether saturating its input gives the same as saturating its output."""
    return node.has(Trait.SELECTS | Trait.PADS) or is_sole_clamp(node)


def shares_encoding(node: OpNode) -> bool:
    """Whether its output has its input's scale. TFLite asks that of pools and resizes too."""
    return commutes_with_saturation(node) or node.has(Trait.RESAMPLES)


def is_sole_clamp(node: OpNode) -> bool:
    """Whether it is a Relu or the like, and nothing else reads its input."""
    if not node.clamp_bounds or not node.output.datatype.is_float:
        return False
    x = node.input(0)
    return len(node.ir.consumers(x)) == 1 and x not in node.ir.interface


def head_of(ir: IR) -> list[OpNode]:
    """The nodes that no layer follows, in running order."""
    head: dict[OpNode, None] = {}
    for node in reversed(ir.nodes):
        readers = (reader for y in node.outputs for reader in ir.consumers(y))
        if all(reader in head and not reader.has(Trait.LAYER) for reader in readers):
            head[node] = None
    return list(reversed(head))


def adds_to_logits(node: OpNode) -> bool:
    """Whether it is a sum that only a Softmax reads, as that of attention's scores and a mask."""
    readers = node.ir.consumers(node.output)
    return isinstance(node.op, ops.Add) and [type(each.op) for each in readers] == [ops.Softmax]


def is_stream(ir: IR) -> bool:
    """Whether it has real-valued state, so that its samples are frames in a row."""
    return any(x.datatype.is_float for x in initial_state(ir))
