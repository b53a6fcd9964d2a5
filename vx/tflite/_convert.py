"""Turn a TFLite subgraph into a graph. A TFLite shape reversed is a vx shape, so no data moves."""

import functools
import inspect
from collections.abc import Sequence
from dataclasses import replace

from vx._context import Context
from vx._core.errors import GraphError, ModelError, UnsupportedError, blame
from vx._core.graph import Graph
from vx._core.quantization import Quantization
from vx._core.spec import TensorSpec
from vx._core.tensor import Tensor
from vx._core.types import DataType, TensorAttribute
from vx._frontend.importer import Importer, InputShapes
from vx.tflite._converters import find_converter
from vx.tflite._converters.table import Call
from vx.tflite._model import SourceOp, SourceTensor, Subgraph


def convert(subgraph: Subgraph, context: Context, input_shapes: InputShapes | None) -> Graph:
    conversion = Conversion(subgraph, Importer(context, input_shapes))
    for op in subgraph.ops:
        conversion.add(op)
    conversion.importer.check_supported()
    outputs = [(subgraph.tensors[i].name, conversion.tensor(i)) for i in subgraph.outputs]
    return conversion.importer.finish(outputs)


class Conversion:
    """One subgraph on its way into `importer.graph`. The file loader and the delegate share it."""

    def __init__(self, subgraph: Subgraph, importer: Importer) -> None:
        self.importer = importer
        self._sources = subgraph.tensors
        self._tensors: dict[int, Tensor] = {}
        self._refused: set[int] = set()
        for index in subgraph.inputs:
            source = self._sources[index]
            with blame(f"input {source.name!r}"):
                self._tensors[index] = importer.add_input(source.name, _spec(source), source.shape)

    def add(self, op: SourceOp) -> None:
        where, outputs = f"TFLite node {op.index}", None
        try:
            build = functools.partial(self._build, op)
            find_converter(op.name)
            inputs = [None if index < 0 else self.tensor(index) for index in op.inputs]
            outputs = self.importer.add_op(op.name, where, build, inputs)
        except (GraphError, UnsupportedError) as error:
            self.importer.refuse(op.name, where, str(error))
        if outputs is None:
            self._refused.update(op.outputs)
            return
        for index, tensor in zip(op.outputs, outputs, strict=True):
            self._tensors[index] = tensor
            if tensor not in inputs:
                tensor.name = self._sources[index].name or tensor.name

    def tensor(self, index: int) -> Tensor:
        if index not in self._tensors:
            self._tensors[index] = self._create(index)
        return self._tensors[index]

    def _create(self, index: int) -> Tensor:
        source, graph = self._sources[index], self.importer.graph
        spec = replace(_spec(source), shape=source.shape[::-1])
        if index in self._refused:  # a stand-in, so that the ops after it are still tried
            return graph.create_tensor(replace(spec, attr=TensorAttribute.VARIABLE))
        if source.is_variable:  # the delegate copies TFLite's state to and from this very tensor
            return graph.create_tensor(replace(spec, attr=TensorAttribute.VARIABLE))
        if source.data is None:
            raise ModelError(f"it is damaged: tensor {source.name!r} is read before it is written")
        if source.data.size != spec.size * spec.dtype.itemsize:
            raise ModelError(
                f"it is damaged: {source.name!r} is {spec} but has {source.data.size} bytes"
            )
        return graph.create_tensor(spec, source.data.view(spec.dtype), name=source.name)

    def _build(self, op: SourceOp, graph: Graph, inputs: Sequence[Tensor | None]) -> list[Tensor]:
        converter = find_converter(op.name)
        specs = [_spec(self._sources[i]) for i in op.outputs]
        call = Call(op.name, op.options, specs, graph, op.custom_options)
        try:
            bound = inspect.signature(converter).bind(call, *inputs)
        except TypeError as error:
            raise UnsupportedError(f"its inputs do not fit: {error}") from None
        results = converter(*bound.args)
        outputs = [results] if isinstance(results, Tensor) else list(results)
        if len(outputs) != len(op.outputs):
            raise UnsupportedError(f"it has {len(op.outputs)} outputs, not {len(outputs)}")
        return outputs


def _spec(source: SourceTensor) -> TensorSpec:
    """The tensor's type and quantization. Its shape is left to inference."""
    if source.type.lower() not in {datatype.value for datatype in DataType}:
        raise UnsupportedError(f"tensor {source.name!r} is {source.type}, which the NPU lacks")
    datatype, scales = DataType(source.type.lower()), source.scales
    quantization = None
    if datatype.is_integer and any(scales):
        zero_points = source.zero_points or (0,)
        if len(scales) == 1:
            quantization = Quantization.asymmetric(scales[0], zero_points[0])
        else:
            rank = len(source.shape)
            # Old converters give a bias the quantized_dimension of its weights.
            axis = 0 if rank == 1 else rank - 1 - source.quantized_dimension
            zero_points = zero_points * len(scales) if len(zero_points) == 1 else zero_points
            quantization = Quantization.per_channel(axis, scales, zero_points)
    return TensorSpec(datatype, (), TensorAttribute.TRANSIENT, quantization)
