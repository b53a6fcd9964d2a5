"""An interpreter's subgraph, seen through its `TfLiteContext` as the file reader's records."""

from dataclasses import replace
from typing import Any

import numpy as np

from vx._core.errors import GraphError, UnsupportedError
from vx._core.types import Array
from vx._formats.tflite.delegate import abi
from vx._formats.tflite.delegate.abi import ffi, items
from vx._formats.tflite.delegate.builtin_data import read_options
from vx._formats.tflite.delegate.runtime import find_version
from vx._formats.tflite.model import SourceOp, SourceTensor
from vx._formats.tflite.schema import BUILTINS
from vx._formats.tflite.sparse import Compressed, densify


class LiveSubgraph:
    """It keeps no pointer to a tensor or a node, because TFLite moves both."""

    def __init__(self, context: Any) -> None:
        self._context = context
        self._version = find_version(context)

    # TFLite answers these three only while it offers the subgraph to a delegate.

    def ops(self) -> list[SourceOp]:
        """The nodes in running order, without their options."""
        plan = ffi.new("TfLiteIntArray **")
        abi.check(self._context.GetExecutionPlan(self._context, plan), "GetExecutionPlan")
        ops = []
        for index in items(plan[0]):
            node, registration = self._node(index)
            op = SourceOp(index, _op_name(registration), items(node.inputs), items(node.outputs))
            ops.append(replace(op, intermediates=items(node.intermediates)))
        return ops

    def with_options(self, op: SourceOp) -> SourceOp:
        node, registration = self._node(op.index)
        if registration.builtin_code != BUILTINS.index("CUSTOM"):
            return replace(op, options=read_options(op.name, node.builtin_data, self._version))
        custom = _bytes_at(node.custom_initial_data, node.custom_initial_data_size)
        return replace(op, custom_options=custom.tobytes())

    def _node(self, index: int) -> tuple[Any, Any]:
        node, registration = ffi.new("TfLiteNode **"), ffi.new("TfLiteRegistration **")
        status = self._context.GetNodeAndRegistration(self._context, index, node, registration)
        abi.check(status, "GetNodeAndRegistration")
        return node[0], registration[0]

    def tensor(self, index: int) -> SourceTensor:
        """The tensor with its present shape. A constant's data is a view of the model's."""
        tensor = self._context.tensors[index]
        source = SourceTensor(
            name=abi.text(tensor.name),
            type=abi.TYPES[tensor.type] if tensor.type < len(abi.TYPES) else f"type {tensor.type}",
            shape=items(tensor.dims),
            is_variable=tensor.is_variable,
        )
        source = _with_quantization(source, tensor.quantization)
        if not self.is_constant(index):
            return source
        data = _bytes_at(tensor.data, tensor.bytes)
        if tensor.sparsity:
            data = _densify(source, data, tensor.sparsity)
        return replace(source, data=data)

    def is_constant(self, index: int) -> bool:
        return bool(self._context.tensors[index].allocation_type == abi.MMAP_RO)

    def has_met(self, delegate: Any) -> bool:
        """TFLite marks a partition's outputs with their delegate, and never takes the mark off."""
        tensors = self._context.tensors[0 : self._context.tensors_size]
        return any(tensor.delegate == delegate for tensor in tensors)

    def resize(self, index: int, shape: tuple[int, ...]) -> None:
        dims = abi.int_array(shape, for_tflite_to_free=True)
        status = self._context.ResizeTensor(self._context, self._context.tensors + index, dims)
        abi.check(status, "ResizeTensor")

    def view(self, index: int, dtype: np.dtype[Any]) -> Array:
        """The tensor's memory, which is valid until the present callback returns."""
        tensor = self._context.tensors[index]
        if not tensor.data:
            raise GraphError(
                f"tensor {abi.text(tensor.name)!r} has no memory; call allocate_tensors() first"
            )
        return _bytes_at(tensor.data, tensor.bytes).view(dtype).reshape(items(tensor.dims))


def dtype_of(source: SourceTensor) -> np.dtype[Any]:
    """The type of one element in TFLite's memory."""
    try:
        return np.dtype(source.type.lower())
    except TypeError:
        raise UnsupportedError(
            f"tensor {source.name!r} is {source.type}, which the delegate cannot exchange"
        ) from None


def _op_name(registration: Any) -> str:
    code = registration.builtin_code
    name = BUILTINS[code] if 0 <= code < len(BUILTINS) else f"builtin {code}"
    return abi.text(registration.custom_name) if name == "CUSTOM" else name


def _bytes_at(pointer: Any, size: int) -> Array:
    return np.frombuffer(ffi.buffer(pointer, size) if pointer else b"", np.uint8)


def _with_quantization(source: SourceTensor, quantization: Any) -> SourceTensor:
    if quantization.type == abi.NO_QUANTIZATION or not quantization.params:
        return source
    if quantization.type != abi.AFFINE_QUANTIZATION:
        raise UnsupportedError(
            f"tensor {source.name!r} is quantized in blocks, which the NPU lacks"
        )
    affine = ffi.cast("TfLiteAffineQuantization *", quantization.params)
    return replace(
        source,
        scales=items(affine.scale),
        zero_points=items(affine.zero_point),
        quantized_dimension=affine.quantized_dimension,
    )


def _densify(source: SourceTensor, data: Array, sparsity: Any) -> Array:
    levels = [
        level.dense_size
        if level.format == abi.DENSE
        else Compressed(np.array(items(level.array_segments)), np.array(items(level.array_indices)))
        for level in sparsity.dim_metadata[0 : sparsity.dim_metadata_size]
    ]
    order, block_map = items(sparsity.traversal_order), items(sparsity.block_map)
    return densify(data, dtype_of(source).itemsize, source.shape, order, block_map, levels)
