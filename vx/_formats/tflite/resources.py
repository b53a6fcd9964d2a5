"""Turn resource variables into variable tensors, the older form of state.

Each VAR_HANDLE's result becomes the variable itself, and what CALL_ONCE assigns to it becomes its
first value, to which `reset_state()` returns.
"""

from dataclasses import replace
from typing import TypeAlias

import numpy as np

from vx._backend import SIMULATOR
from vx._context import Context
from vx._core.errors import ModelError, blame
from vx._core.types import Array
from vx._formats.common.importer import Importer, static_value
from vx._formats.tflite.convert import Conversion
from vx._formats.tflite.model import SourceOp, SourceTensor, Subgraph
from vx._formats.tflite.tensors import declared_spec
from vx._npu.chips import DEFAULT_TARGET

RESOLVED_OPS = ("CALL_ONCE", "VAR_HANDLE")
"""The ops that no converter sees."""

_Key: TypeAlias = tuple[str, str]


def bind_resources(subgraph: Subgraph) -> Subgraph:
    keys = _keys(subgraph)
    variables: dict[_Key, SourceTensor] = {}
    for op in subgraph.ops:
        if op.name == "CALL_ONCE":
            with blame(f"CALL_ONCE (TFLite node {op.index})"):
                variables |= _first_values(*op.subgraphs)
    tensors, ops = list(subgraph.tensors), []
    places: dict[_Key, int] = {}
    for op in subgraph.ops:
        if op.name in ("READ_VARIABLE", "ASSIGN_VARIABLE"):
            key, value = _access(op, keys)
            if key not in places:
                first = variables.get(key) or replace(tensors[value], data=None)
                places[key] = len(tensors)
                tensors.append(replace(first, name=key[1], is_variable=True))
            ops.append(replace(op, inputs=(places[key], *op.inputs[1:])))
        elif op.name not in RESOLVED_OPS:
            ops.append(op)
    return replace(subgraph, tensors=tuple(tensors), ops=tuple(ops))


def _keys(subgraph: Subgraph) -> dict[int, _Key]:
    return {
        handle: (op.options["container"], op.options["shared_name"])
        for op in subgraph.ops
        if op.name == "VAR_HANDLE"
        for handle in op.outputs
    }


def _access(op: SourceOp, keys: dict[int, _Key]) -> tuple[_Key, int]:
    """The variable that a read or an assignment names, and the tensor that holds the value."""
    operands = (*op.inputs, *op.outputs)
    if len(operands) != 2 or operands[0] not in keys:
        raise ModelError(f"it is damaged: {op.name} (TFLite node {op.index}) names no variable")
    return keys[operands[0]], operands[1]


def _first_values(init: Subgraph) -> dict[_Key, SourceTensor]:
    keys = _keys(init)
    assigned = dict(_access(op, keys) for op in init.ops if op.name == "ASSIGN_VARIABLE")
    rest = tuple(op for op in init.ops if op.name not in ("ASSIGN_VARIABLE", "VAR_HANDLE"))
    conversion = Conversion(
        Subgraph(init.tensors, rest, (), ()), Importer(Context(SIMULATOR, DEFAULT_TARGET))
    )
    for op in rest:
        conversion.add(op)
    conversion.importer.check_supported()
    return {
        key: _holding(init.tensors[index], static_value(conversion.tensor(index), "first value"))
        for key, index in assigned.items()
    }


def _holding(source: SourceTensor, value: Array) -> SourceTensor:
    stored = value.astype(declared_spec(source).dtype)
    return replace(source, shape=value.shape, data=stored.ravel().view(np.uint8))
