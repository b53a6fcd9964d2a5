"""Collect the records of a TFLite subgraph."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from vx._core.errors import UnsupportedError
from vx._core.ir import IR
from vx._core.spec import TensorSpec
from vx._core.tensor import Tensor
from vx._core.types import Array, DataType
from vx._formats.tflite.model import SourceOp, SourceTensor, Subgraph

Operand = Tensor | Sequence[Any] | int | None
"""Plain integers become an int32 constant, and None an omitted input."""

_TYPES = (DataType.FLOAT32, DataType.UINT8, DataType.INT8, DataType.INT32, DataType.INT64)


class SubgraphWriter:
    def __init__(self, ir: IR) -> None:
        self._ir = ir
        self._tensors: list[SourceTensor] = []
        self._ops: list[SourceOp] = []
        self._indices: dict[Tensor, int] = {}
        self._names: set[str] = set()
        for x in (*ir.inputs, *ir.outputs):  # first, so that they keep their names
            self._index(x)

    def add(
        self, name: str, inputs: Sequence[Operand], outputs: Sequence[Tensor], **options: Any
    ) -> None:
        edges = tuple(map(self._index, inputs)), tuple(map(self._index, outputs))
        self._ops.append(SourceOp(len(self._ops), name, *edges, options))

    def finish(self) -> Subgraph:
        ends = (tuple(map(self._index, side)) for side in (self._ir.inputs, self._ir.outputs))
        return Subgraph(tuple(self._tensors), tuple(self._ops), *ends)

    def _index(self, x: Operand) -> int:
        if x is None or (isinstance(x, Tensor) and x.is_placeholder):
            return -1
        if not isinstance(x, Tensor):
            data = np.asarray(x, np.int32)
            return self._append("", TensorSpec(DataType.INT32, data.shape[::-1]), data)
        if x not in self._indices:
            stored = self._ir.data(x) if x.is_const_tensor else None
            self._indices[x] = self._append(x.name, x.spec, stored)
        return self._indices[x]

    def _append(self, name: str, spec: TensorSpec, data: Array | None) -> int:
        if spec.datatype not in (*_TYPES, DataType.BOOL8):
            raise UnsupportedError(
                f"{name!r} is {spec.datatype.value}, in which TFLite does not compute as the NPU "
                "does; save the graph as .vx, or keep it to 8 bits and float32"
            )
        index, quantization = len(self._tensors), spec.quantization
        name = f"{name}:{index}" if not name or name in self._names else name
        self._names.add(name)
        axis = quantization.channel_dim if quantization else None
        self._tensors.append(
            SourceTensor(
                name,
                spec.datatype.value.upper(),
                spec.array_shape,
                quantization.scales if quantization else (),
                quantization.zero_points if quantization else (),
                0 if axis is None else spec.rank - 1 - axis,
                None if data is None else np.frombuffer(data.tobytes(), np.uint8),
            )
        )
        return index
