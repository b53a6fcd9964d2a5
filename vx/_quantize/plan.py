"""The quantizer's choices as data, which users can save, edit and apply."""

import difflib
import json
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple, TypedDict, TypeVar

from vx._core.errors import Error, blame
from vx._core.files import PathLike
from vx._core.ir import IR, OpNode
from vx._core.tensor import Tensor, computed
from vx._core.traits import Range
from vx._npu.predicates import real_range
from vx._quantize.encodings import Encodings
from vx._quantize.ladder import Raised
from vx._quantize.precision import BY_NAME, Precision, Reader
from vx._quantize.sensitivity import list_readers

Named = TypeVar("Named")

_VERSION = 1
_TYPES = {"uint8": Precision.BYTE, "int16": Precision.INT16, "float32": Precision.FLOAT32}


class Plan(TypedDict):
    version: int
    types: dict[str, str]
    """The type on the edges into each layer, and into each output."""
    ranges: dict[str, list[float]]
    """What 8 bits span, for each tensor that has an encoding of its own."""
    clamps: list[str]
    """The curves that become clamps."""


class Choices(NamedTuple):
    raised: Raised
    ranges: dict[Tensor, Range]
    curves: list[Reader]


def describe_plan(ir: IR, encodings: Encodings, raised: Raised, curves: Iterable[OpNode]) -> Plan:
    readers = list_readers(ir, encodings)
    type_names = {precision: name for name, precision in _TYPES.items()}
    tensors, names = _tensors(ir), {reader: name for name, reader in _readers(ir).items()}
    in_bytes = {encodings.leader(x) for x in tensors.values() if _is_ever_narrow(ir, x, encodings)}
    return {
        "version": _VERSION,
        "types": {
            names[reader]: type_names[raised.get(reader, Precision.BYTE)]
            for reader in names
            if reader in raised or reader in readers
        },
        "ranges": {
            name: list(real_range(encodings.of(x, Precision.BYTE)))
            for name, x in tensors.items()
            if x in in_bytes
        },
        "clamps": [names[curve] for curve in curves],
    }


def read_plan(given: PathLike | Plan, ir: IR) -> Choices:
    """What the plan leaves out gets 8 bits, and vx's own range."""
    if not isinstance(given, Mapping):
        with blame(given):
            return read_plan(_load(Path(given)), ir)
    types, ranges = given.get("types", {}), given.get("ranges", {})
    clamps = given.get("clamps", [])
    forms = type(types), type(ranges), type(clamps)
    if given.get("version") != _VERSION or forms != (dict, dict, list):
        raise Error(f"it is no plan of version {_VERSION}; start from one that --save-plan wrote")
    readers, tensors = _readers(ir), _tensors(ir)
    raised = {_find(name, readers): _precision(name, kind) for name, kind in types.items()}
    return Choices(
        {reader: kind for reader, kind in raised.items() if kind is not Precision.BYTE},
        {_find(name, tensors): _range(name, span) for name, span in ranges.items()},
        [_find(str(name), readers) for name in clamps],
    )


def _load(path: Path) -> Plan:
    try:
        plan: Plan = dict(json.loads(path.read_bytes()))  # type: ignore[assignment]
    except (OSError, ValueError, TypeError, RecursionError) as error:
        cause = getattr(error, "strerror", None) or error
        raise Error(f"{cause}; give a JSON file that --save-plan wrote") from None
    return plan


def _is_ever_narrow(ir: IR, x: Tensor, encodings: Encodings) -> bool:
    ends: list[OpNode | Tensor] = [x, *ir.consumers(x)]
    return any(encodings.precisions[end] is Precision.BYTE for end in ends)


def _tensors(ir: IR) -> dict[str, Tensor]:
    """The computed floats by name. A name that recurs gets a number."""
    seen, found = Counter[str](), {}
    for x in (*ir.inputs, *(y for node in ir.nodes for y in computed(node.outputs))):
        seen[x.name] += 1
        if x.datatype.is_float:
            found[x.name if seen[x.name] == 1 else f"{x.name} #{seen[x.name]}"] = x
    return found


def _readers(ir: IR) -> dict[str, Reader]:
    seen, found = Counter[str](), dict[str, Reader]()
    for node in ir.nodes:
        seen[name := node.origin.layer] += 1
        found[name if seen[name] == 1 else f"{name} #{seen[name]}"] = node
    return found | {f"output {y.name}": y for y in ir.interface if ir.producer(y)}


def _find(name: str, known: Mapping[str, Named]) -> Named:
    if name not in known:
        nearest = ", ".join(map(repr, difflib.get_close_matches(str(name), known, cutoff=0)))
        raise Error(
            f"the plan names {name!r}, which this model lacks; use a name such as {nearest}, or "
            "save a plan from this model with these options"
        )
    return known[name]


def _precision(name: str, kind: object) -> Precision:
    if kind not in (*_TYPES, "int8"):
        raise Error(f"the plan gives {name!r} the type {kind!r}; use one of {', '.join(_TYPES)}")
    return BY_NAME[str(kind)]


def _range(name: str, span: object) -> Range:
    match span:
        case [int() | float() as low, int() | float() as high] if -1e30 < low <= 0 <= high < 1e30:
            if low < high:
                return float(low), float(high)
    raise Error(f"the plan gives {name!r} the range {span!r}; give two numbers round 0, as [-1, 6]")
