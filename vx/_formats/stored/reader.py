"""Build the graph that a `.vx` file describes. Nothing in the file is imported or run."""

import dataclasses
import enum
import typing
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from vx._context import Context
from vx._core.check import check
from vx._core.errors import ModelError, UnsupportedError, blame
from vx._core.fingerprint import fingerprint
from vx._core.graph import Graph, metadata_of, with_metadata
from vx._core.limits import GIB, MAX_CONSTANT_BYTES
from vx._core.metadata import Metadata
from vx._core.operation import Operation
from vx._core.quantization import Quantization, QuantType
from vx._core.spec import TensorSpec
from vx._core.tensor import Tensor
from vx._core.types import TensorAttribute
from vx._formats.common.cut import variants
from vx._formats.common.description import read_metadata, recipes_of_bare_inputs, saved_context
from vx._formats.common.fields import field_of, items_of
from vx._formats.common.importer import check_op_count
from vx._formats.common.refusals import damaged
from vx._formats.stored import container
from vx._formats.stored.writer import OWN_OPS, class_name

_WITH_DATA = (TensorAttribute.CONSTANT, TensorAttribute.VARIABLE)
_DEEPEST_FIELD = 8
_GREATEST_INTEGER = 2**64


def read_vx(data: bytes, context: Context) -> Graph:
    version, header, blocks = container.read(data)
    entries = field_of(header, "ops", list)
    check_op_count(len(entries))
    reader = _Reader(saved_context(header, context).create_graph(), blocks)
    for entry in field_of(header, "tensors", list):
        reader.add_tensor(entry)
    for entry in entries:
        reader.add_op(entry)
    for pair in field_of(header, "carried", list):
        if not isinstance(pair, list) or len(pair) != 2:
            raise damaged("'carried' holds something other than pairs")
        reader.graph.carry(*map(reader.tensor, pair))
    check(reader.graph)
    metadata = read_metadata(header)
    with_metadata(reader.graph, _migrated(reader.graph, metadata) if version == 1 else metadata)
    if "binaries" in header:  # type: ignore[operator]
        reader.add_binaries(field_of(header, "binaries", dict))
    return reader.graph


def _migrated(graph: Graph, metadata: Metadata) -> Metadata:
    """Version 1 has no recipes, and keeps a camera and a change of order in tensors' names."""
    names = (y.name for op in graph.operations for y in op.outputs)
    rearranged = tuple(name for name in names if name.endswith(":rearranged"))
    return replace(metadata, rearranged=rearranged, recipes=recipes_of_bare_inputs(graph))


class _Reader:
    def __init__(self, graph: Graph, blocks: memoryview) -> None:
        self.graph, self._blocks = graph, blocks
        self._tensors: list[Tensor] = []
        self._bytes_read = 0

    def tensor(self, number: object) -> Tensor:
        if type(number) is not int or number not in range(len(self._tensors)):
            raise damaged(f"there is no tensor {number!r}")
        return self._tensors[number]

    def add_tensor(self, entry: Any) -> None:
        name, data = field_of(entry, "name", str), None
        with blame(f"tensor {name!r}"):
            spec = TensorSpec(
                field_of(entry, "type", str),
                items_of(entry, "shape", int),
                field_of(entry, "role", str),
                _quantization(entry["quantization"]) if "quantization" in entry else None,
            )
            if spec.attr in _WITH_DATA:
                block = self._block(entry.get("data"))
                if len(block) != spec.size * spec.dtype.itemsize:
                    raise damaged(f"it is {spec}, but has {len(block)} bytes")
                data = np.frombuffer(block, spec.dtype.newbyteorder("<"))
        self._tensors.append(self.graph.create_tensor(spec, data, name=name))

    def add_op(self, entry: object) -> None:
        cls, given = _find_class(field_of(entry, "op", str)), field_of(entry, "fields", dict)
        declared = {f.name: f for f in dataclasses.fields(cls) if f.init and f.name != "name"}
        if unknown := given.keys() - declared.keys():
            raise UnsupportedError(f"this vx's {cls.__name__} has no {min(unknown)!r}; upgrade vx")
        for name, field in declared.items():
            if name not in given and field.default is field.default_factory:  # both are missing
                raise damaged(f"{cls.__name__} lacks its {name!r}")
        hints = typing.get_type_hints(cls)
        fields = {name: self._decode(value, hints[name]) for name, value in given.items()}
        op = cls(**fields, name=field_of(entry, "name", str)).clone(self.graph)
        for key, bind in (("inputs", op.bind_input), ("outputs", op.bind_output)):
            for number in field_of(entry, key, list):
                is_omitted = number is None
                bind(self.graph.create_tensor_placeholder() if is_omitted else self.tensor(number))

    def add_binaries(self, entry: dict[str, Any]) -> None:
        binaries = {
            fingerprint(graph): tuple(bytes(self._block(x)) for x in field_of(entry, name, list))
            for name, graph in variants(self.graph).items()
            if name in entry
        }
        mode, metadata = field_of(entry, "per_channel", str), metadata_of(self.graph)
        with_metadata(self.graph, replace(metadata, binaries=binaries, binary_mode=mode))

    def _decode(self, value: object, hint: object, depth: int = 0) -> Any:
        if depth > _DEEPEST_FIELD or (type(value) is int and abs(value) > _GREATEST_INTEGER):
            raise damaged("a field is too deep or too large")
        match value:
            case list():
                return tuple(self._decode(item, hint, depth + 1) for item in value)
            case {"member": str(name)}:
                members = hint.__members__ if isinstance(hint, enum.EnumType) else dict[str, Any]()
                return members.get(name, name)
            case {"float": "inf" | "-inf" | "nan" as text}:
                return float(text)
            case dict():
                return bytes(self._block(value))
        return value

    def _block(self, entry: object) -> memoryview:
        offset, size = field_of(entry, "offset", int), field_of(entry, "bytes", int)
        if min(offset, size) < 0 or offset + size > len(self._blocks):
            raise damaged("a block lies outside the file")
        self._bytes_read += size  # many entries could name one block
        if self._bytes_read > MAX_CONSTANT_BYTES:
            raise ModelError(
                f"its constants are past the limit of {MAX_CONSTANT_BYTES // GIB} GiB in all; "
                "quantize or split the model"
            )
        return self._blocks[offset : offset + size]


def _quantization(entry: object) -> Quantization:
    kind = QuantType(field_of(entry, "type", str))
    scales, zero_points = items_of(entry, "scales", float), items_of(entry, "zero_points", int)
    if kind is QuantType.DYNAMIC_FIXED_POINT:
        return Quantization.fixed_point(field_of(entry, "fl", int))
    if kind is QuantType.ASYMMETRIC and len(scales) > 1:
        raise damaged("it has several scales, but no axis for them")
    axis = None if kind is QuantType.ASYMMETRIC else field_of(entry, "channel_dim", int)
    return Quantization(kind, tuple(scales), tuple(zero_points), axis)


def _find_class(name: str) -> type[Operation]:
    """One of vx's ops, or a class of the user's that is defined by now."""
    if name in OWN_OPS:
        return OWN_OPS[name]
    if ":" not in name:
        raise UnsupportedError(f"this vx has no op {name!r}; upgrade vx")
    defined = [cls for cls in _subclasses(Operation) if class_name(cls) == name]
    if not defined:
        module, _, own = name.partition(":")
        raise UnsupportedError(
            f"it uses your own op {own!r} of the module {module!r}; import that before vx.load"
        )
    return defined[-1]


def _subclasses(cls: type[Operation]) -> Iterator[type[Operation]]:
    for subclass in cls.__subclasses__():
        yield subclass
        yield from _subclasses(subclass)
