"""Choose the type in which each node reads its operands, and each tensor is written."""

import difflib
import enum
from collections import defaultdict
from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import TypeAlias

from vx._core.errors import UnsupportedError
from vx._core.ir import IR, OpNode
from vx._core.operation import HostOp
from vx._core.tensor import Tensor, computed
from vx._core.traits import Trait
from vx._npu.work import count_macs
from vx._quantize.calibrate import Calibration
from vx._quantize.traits import adds_to_logits, commutes_with_saturation, head_of, shares_encoding


class Precision(enum.IntEnum):
    BYTE = enum.auto()
    INT16 = enum.auto()
    FLOAT16 = enum.auto()
    FLOAT32 = enum.auto()


Reader: TypeAlias = OpNode | Tensor
"""The far end of an edge: a node, or for a result that leaves the graph, that tensor."""
Precisions: TypeAlias = dict[OpNode | Tensor, Precision]

BY_NAME = {
    "uint8": Precision.BYTE,
    "int8": Precision.BYTE,
    "int16": Precision.INT16,
    "float16": Precision.FLOAT16,
    "float32": Precision.FLOAT32,
}

_UNEVEN_PARTS = 8
_UNEVEN_CHANNELS = 64
_FEWEST_ANCHORS = 16
_CHEAP_SHARE = 0.01


def has_8_bit_form(node: OpNode) -> bool:
    """Whether the quantizer gives it one, if its inputs allow."""
    if not any(x.datatype.is_float for x in node.inputs if not x.is_placeholder):
        return False
    return node.has(Trait.PRODUCT | Trait.SUITS_8_BITS) or shares_encoding(node)


def assign(
    ir: IR, pinned: Mapping[OpNode, Precision], raised: Mapping[Reader, Precision]
) -> Precisions:
    """The precision in which each node reads, and that in which each tensor is written.

    A `pinned` node does both in its type. A `raised` reader gets its operands in its type, and has
    them written so: a layer may read 8 bits and write 16. The rest get 8 bits where they can.
    """
    wanted = _wanted(ir, pinned, raised)
    found: Precisions = {
        x: max(wanted[x], _input_precision(ir, x, pinned))
        for x in ir.interface
        if not ir.producer(x)
    }
    for node in ir.nodes:
        widest = max(wanted[y] for y in node.outputs)
        if node in pinned:
            found[node] = widest = pinned[node]
        elif widest is Precision.FLOAT32 or _stays_in_float(node, found):
            found[node] = widest = Precision.FLOAT32
        elif shares_encoding(node):
            found[node] = widest
        elif not node.output.datatype.is_float:
            found[node] = max((found[x] for x in float_operands(node)), default=widest)
        else:
            found[node] = raised.get(node, Precision.BYTE)
            widest = Precision.FLOAT32 if found[node] is Precision.FLOAT32 else widest
        found |= dict.fromkeys(node.outputs, widest)
    return found


def float_operands(node: OpNode) -> list[Tensor]:
    return [x for x in computed(node.inputs) if x.datatype.is_float]


def _wanted(
    ir: IR, pinned: Mapping[OpNode, Precision], raised: Mapping[Reader, Precision]
) -> dict[Tensor, Precision]:
    """The widest precision in which each tensor is read. A move passes its readers' on."""
    wanted = defaultdict(
        lambda: Precision.BYTE, {y: raised[y] for y in ir.interface if y in raised}
    )
    for node in reversed(ir.nodes):
        if node in pinned:
            needs = Precision.INT16 if pinned[node] is Precision.INT16 else Precision.BYTE
        elif shares_encoding(node):
            needs = max(wanted[y] for y in node.outputs)
        else:
            needs = Precision.BYTE
        for x in float_operands(node):
            wanted[x] = max(wanted[x], needs, raised.get(node, Precision.BYTE))
    return wanted


def _stays_in_float(node: OpNode, found: Precisions) -> bool:
    """Float32 lasts until the next product, so that no conversion is made only to be undone."""
    if isinstance(node.op, HostOp) or not has_8_bit_form(node):
        return True
    are_floats = [found[x] is Precision.FLOAT32 for x in float_operands(node)]
    if adds_to_logits(node):  # a mask, which all the layers share
        return all(are_floats)
    return any(are_floats) and not node.has(Trait.PRODUCT)


def _input_precision(ir: IR, x: Tensor, pinned: Mapping[OpNode, Precision]) -> Precision:
    """The widest that a reader needs. State stays in float32, so that no error builds up in it."""
    if x not in ir.inputs:
        return Precision.FLOAT32
    needs, pending = [Precision.BYTE], [x]
    while pending:
        for node in ir.consumers(pending.pop()):
            if node in pinned or not has_8_bit_form(node):
                needs.append(pinned.get(node, Precision.FLOAT32))
            elif shares_encoding(node):
                pending += node.outputs
    return max(needs)


def protect_outputs(
    ir: IR, calibration: Calibration, wide: Precision
) -> dict[OpNode, tuple[Precision, str]]:
    """The nodes after the last layer whose results one 8-bit scale would destroy, with reasons."""
    found, head, interface = {}, head_of(ir), ir.interface
    total = sum(map(count_macs, ir.nodes))

    def span(x: Tensor) -> float:
        low, high = calibration.histograms[x].range
        return high - low

    def is_handed_out(x: Tensor) -> bool:
        readers = [node for node in ir.consumers(x) if commutes_with_saturation(node)]
        is_read_by_host = any(isinstance(node.op, HostOp) for node in ir.consumers(x))
        return x in interface or is_read_by_host or any(is_handed_out(n.output) for n in readers)

    for node in head:
        y = node.output
        if y not in calibration.histograms:
            continue
        if node.has(Trait.JOINS) and is_handed_out(y):
            if any(span(x) * _UNEVEN_PARTS < span(y) for x in computed(node.inputs)):
                found[node] = Precision.FLOAT32, "it joins parts of very different sizes"
        elif node.has(Trait.ARITHMETIC) and _places_boxes(node):
            found[node] = Precision.FLOAT32, "it places small offsets on a large grid"
        elif node.has(Trait.LAYER) and is_handed_out(y):
            peaks = calibration.channels[y].peaks
            if (peaks[peaks > 0] * _UNEVEN_CHANNELS < peaks.max()).any():
                is_cheap = count_macs(node) <= _CHEAP_SHARE * total
                wider = Precision.FLOAT32 if is_cheap else wide
                found[node] = wider, "its channels have very different sizes"
    return found


def _places_boxes(node: OpNode) -> bool:
    """Whether it has a table of anchors as an operand. A bias would have been folded."""
    return any(x.is_const_tensor and x.spec.size >= _FEWEST_ANCHORS for x in node.inputs)


def resolve_pins(ir: IR, types: Mapping[str, str]) -> dict[OpNode, Precision]:
    """The nodes that `types` names, by layer or by result, with `*` for any text."""
    names = {node: (node.origin.layer, *(y.name for y in node.outputs)) for node in ir.nodes}
    pins: dict[OpNode, Precision] = {}
    for pattern, datatype in types.items():
        if datatype not in BY_NAME:
            raise UnsupportedError(
                f"{pattern!r} is pinned to {datatype!r}; use one of {', '.join(BY_NAME)}"
            )
        nodes = [node for node, own in names.items() if pattern in own] or [
            node for node, own in names.items() if any(fnmatchcase(name, pattern) for name in own)
        ]
        if not nodes:
            known = list(dict.fromkeys(name for own in names.values() for name in own))
            nearest = ", ".join(map(repr, difflib.get_close_matches(pattern, known, cutoff=0)))
            raise UnsupportedError(
                f"no layer is named {pattern!r}; use a name from the report, such as {nearest}"
            )
        pins |= dict.fromkeys(nodes, BY_NAME[datatype])
    return pins
