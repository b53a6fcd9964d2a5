"""Convert some of an interpreter's nodes: one to try it, or a whole partition to run it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from vx._context import Context
from vx._core.errors import UnsupportedError
from vx._core.graph import Graph
from vx._core.tensor import Tensor
from vx._formats.common.importer import Importer
from vx._formats.tflite.convert import Conversion
from vx._formats.tflite.delegate.live import dtype_of
from vx._formats.tflite.model import SourceOp, SourceTensor, Subgraph


class NodeRefusedError(UnsupportedError):
    def __init__(self, op: SourceOp, reason: str) -> None:
        super().__init__(f"{op.name} (TFLite node {op.index}): {reason}")
        self.reason = reason


@dataclass(frozen=True)
class Piece:
    """A graph, and its tensors under the interpreter's indices."""

    graph: Graph
    inputs: dict[int, Tensor]
    variables: dict[int, Tensor]
    outputs: dict[int, Tensor]
    """The results that have to be computed."""
    results: dict[int, SourceTensor]
    """Every result with its inferred shape, and with its data if it folded to a constant."""


def tensors_of(ops: Sequence[SourceOp]) -> list[int]:
    used = {index for op in ops for index in (*op.inputs, *op.outputs, *op.intermediates)}
    return sorted(index for index in used if index >= 0)


def convert_piece(
    ops: Sequence[SourceOp],
    tensors: Mapping[int, SourceTensor],
    wanted: Sequence[int],
    context: Context,
) -> Piece:
    """`tensors` holds all that the ops use, and `wanted` are the results that others read."""
    local = {index: place for place, index in enumerate(tensors)}
    written = {index for op in ops for index in op.outputs}
    variables = [index for index, tensor in tensors.items() if tensor.is_variable]
    inputs = [
        index
        for index in sorted({index for op in ops for index in op.inputs if index >= 0} - written)
        if tensors[index].data is None and index not in variables and all(tensors[index].shape)
    ]

    def renumber(indices: Sequence[int]) -> tuple[int, ...]:
        return tuple(local.get(index, -1) for index in indices)

    own_ops = tuple(
        replace(
            op,
            inputs=renumber(op.inputs),
            outputs=renumber(op.outputs),
            intermediates=renumber(op.intermediates),
        )
        for op in ops
    )
    subgraph = Subgraph(tuple(tensors.values()), own_ops, renumber(inputs), renumber(wanted))
    importer = Importer(context)
    conversion = Conversion(subgraph, importer)
    for op in own_ops:
        conversion.add(op)
        if importer.refusals:
            raise NodeRefusedError(op, importer.refusals[0].reason)

    found = {index: conversion.tensor(local[index]) for index in wanted}
    carried = conversion.carry_state()
    state = {index: carried[local[index]] for index in variables}
    computed = [index for index in wanted if not found[index].is_const_tensor]
    named = [(tensors[index].name, found[index]) for index in computed]
    graph = importer.finish(named, fuses=False)
    return Piece(
        graph,
        inputs=dict(zip(inputs, graph.inputs, strict=True)),
        variables=state,
        outputs=dict(zip(computed, graph.outputs, strict=True)),
        results={index: _as_source(found[index], tensors[index]) for index in wanted},
    )


def _as_source(result: Tensor, declared: SourceTensor) -> SourceTensor:
    source = replace(declared, shape=result.spec.array_shape)
    if not result.is_const_tensor:
        return source
    stored = result.copy_data_from_tensor().astype(dtype_of(declared), copy=False)
    return replace(source, data=stored.reshape(-1).view(np.uint8))
