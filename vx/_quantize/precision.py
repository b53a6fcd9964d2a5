"""Choose the type in which each node of the float model computes."""

import difflib
import enum
from collections.abc import Mapping
from fnmatch import fnmatchcase

from vx._core.errors import UnsupportedError
from vx._core.ir import IR, OpNode
from vx._core.operation import HostOp
from vx._core.tensor import Tensor, computed
from vx._core.traits import Trait
from vx._npu.work import count_macs
from vx._quantize.calibrate import Calibration
from vx._quantize.traits import commutes_with_saturation, head_of, shares_encoding


class Precision(enum.IntEnum):
    BYTE = enum.auto()
    INT16 = enum.auto()
    FLOAT16 = enum.auto()
    FLOAT32 = enum.auto()


_BY_NAME = {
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


def assign(ir: IR, chosen: Mapping[OpNode, Precision]) -> dict[OpNode | Tensor, Precision]:
    """The precision of every node and float input. Those not `chosen` get 8 bits where they can.

    A move keeps the widest type of its inputs, and float32 lasts until the next product, so that
    no conversion is made only to be undone.
    """
    found: dict[OpNode | Tensor, Precision] = {
        x: _input_precision(ir, x, chosen) for x in ir.interface if not ir.producer(x)
    }
    for node in ir.nodes:
        floats = [x for x in computed(node.inputs) if x.datatype.is_float]
        widest = max((found[ir.producer(x) or x] for x in floats), default=Precision.BYTE)
        if node in chosen:
            found[node] = chosen[node]
        elif isinstance(node.op, HostOp) or not has_8_bit_form(node):
            found[node] = Precision.FLOAT32
        elif shares_encoding(node) or not node.output.datatype.is_float:
            found[node] = widest
        else:
            stays = widest is Precision.FLOAT32 and not node.has(Trait.PRODUCT)
            found[node] = Precision.FLOAT32 if stays else Precision.BYTE
    return found


def _input_precision(ir: IR, x: Tensor, chosen: Mapping[OpNode, Precision]) -> Precision:
    """The widest that a reader needs. State stays in float32, so that no error builds up in it."""
    if x not in ir.inputs:
        return Precision.FLOAT32
    needs, pending = [Precision.BYTE], [x]
    while pending:
        for node in ir.consumers(pending.pop()):
            if node in chosen or not has_8_bit_form(node):
                needs.append(chosen.get(node, Precision.FLOAT32))
            elif shares_encoding(node):
                pending += node.outputs
    return max(needs)


def protect_outputs(ir: IR, calibration: Calibration) -> dict[OpNode, tuple[Precision, str]]:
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
                wider = Precision.FLOAT32 if is_cheap else Precision.INT16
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
        if datatype not in _BY_NAME:
            raise UnsupportedError(
                f"{pattern!r} is pinned to {datatype!r}; use one of {', '.join(_BY_NAME)}"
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
        pins |= dict.fromkeys(nodes, _BY_NAME[datatype])
    return pins
