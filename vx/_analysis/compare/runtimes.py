"""Run a model in its own framework, and keep every tensor."""

import importlib
import importlib.util
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from vx._analysis.models import ModelOptions, source_options
from vx._context import Context
from vx._core.errors import UnsupportedError, blame
from vx._core.graph import Graph
from vx._core.spec import TensorSpec
from vx._core.tensor import Tensor
from vx._core.types import Array, DataType
from vx._formats.common.cut import Cut
from vx._formats.common.files import read_file
from vx._formats.common.given import Given
from vx._formats.common.importer import Importer
from vx._formats.common.optional import require_library
from vx._formats.load import load
from vx._formats.onnx.open import is_onnx
from vx._formats.tflite.convert import Conversion, cut_subgraph
from vx._formats.tflite.reader import is_tflite, read_model
from vx._formats.tflite.tensors import declared_spec

_INTEGER_OPS = ("QLinear", "QGemm", "MatMulInteger", "ConvInteger")


def read_tflite(path: Path) -> bytes:
    data = _read(path)
    if not is_tflite(data):
        raise UnsupportedError(f"{path} is not a TFLite model, so TFLite cannot run it")
    return data


class Interpreter:
    """TFLite's interpreter on the CPU, from LiteRT or else tflite-runtime."""

    def __init__(self, model: bytes, *, reference: bool) -> None:
        """With `reference` it uses the kernels that define each op, and keeps every tensor."""
        found = importlib.util.find_spec
        older = found("tflite_runtime") and not found("ai_edge_litert")
        package = "tflite_runtime" if older else "ai_edge_litert"
        runtime = require_library(f"{package}.interpreter", "litert", "running TFLite")
        kernels = "BUILTIN_REF" if reference else "BUILTIN_WITHOUT_DEFAULT_DELEGATES"
        with _running("TFLite", (RuntimeError, ValueError)):
            self._interpreter = runtime.Interpreter(
                model_content=model,
                experimental_op_resolver_type=runtime.OpResolverType[kernels],
                experimental_preserve_all_tensors=reference,
            )

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        interpreter = self._interpreter
        pairs = list(zip(interpreter.get_input_details(), inputs, strict=True))
        with _running("TFLite", (RuntimeError, ValueError)):
            for detail, array in pairs:
                if tuple(detail["shape"]) != array.shape:
                    interpreter.resize_tensor_input(detail["index"], array.shape)
            interpreter.allocate_tensors()
            interpreter.reset_all_variables()
            for detail, array in pairs:
                interpreter.set_tensor(detail["index"], array)
            interpreter.invoke()
        return [interpreter.get_tensor(d["index"]) for d in interpreter.get_output_details()]

    def tensor(self, index: int) -> Array | None:
        try:
            array: Array = self._interpreter.get_tensor(index)
        except ValueError:  # it has no data, or is one that vx has added
            return None
        return array


class TFLite:
    """A model in both vx and TFLite. Tensors pair by index, as files repeat or omit names."""

    def __init__(self, path: Path, context: Context, options: ModelOptions) -> None:
        data = read_tflite(path)
        with blame(path):
            subgraph = cut_subgraph(read_model(data), Cut.of(None, options["outputs"]))
            given = Given(options.get("input_shapes") or {}, options.get("input_values") or {})
            conversion = Conversion(subgraph, Importer(context, given), widen=True)
            sources = [subgraph.tensors[index] for index in subgraph.inputs]
            self._fixed = {
                place: conversion.tensor(index)
                .copy_data_from_tensor()
                .astype(declared_spec(x).dtype)
                for place, (index, x) in enumerate(zip(subgraph.inputs, sources, strict=True))
                if x.name in given.values
            }
            for op in subgraph.ops:
                conversion.add(op)
            self.graph = conversion.finish(subgraph.outputs)
        written = [index for op in subgraph.ops for index in op.outputs]
        self._indices = {conversion.tensor(index): index for index in reversed(written)}
        self._indices |= dict(zip(self.graph.outputs, subgraph.outputs, strict=True))
        self._interpreter = Interpreter(data, reference=True)

    def run(self, inputs: Sequence[Array]) -> dict[Tensor, Array]:
        feeds = list(inputs)
        for place, array in self._fixed.items():
            feeds.insert(place, array)
        self._interpreter.run(feeds)
        inner = {tensor: self._interpreter.tensor(i) for tensor, i in self._indices.items()}
        return {tensor: array for tensor, array in inner.items() if array is not None}


class OnnxRuntime:
    """A model in both vx and ONNX Runtime. Tensors pair by name."""

    def __init__(self, path: Path, context: Context, options: ModelOptions) -> None:
        if not is_onnx(path, _read(path)):
            raise UnsupportedError(f"{path} is not an ONNX model, so ONNX Runtime cannot run it")
        self._runtime = require_library("onnxruntime", "onnx", "running ONNX Runtime")
        self._path, self._values = path, options.get("input_values") or {}
        self.graph: Graph = load(
            path, context=context, outputs=options["outputs"], **source_options(options)
        )

    def run(self, inputs: Sequence[Array]) -> dict[Tensor, Array]:
        onnx = importlib.import_module("onnx")
        model = onnx.load(self._path, format="protobuf")
        named = {name for node in model.graph.node for name in node.output}
        written = [tensor for op in self.graph.operations for tensor in op.outputs]
        uses = Counter(tensor.name for tensor in written)
        inner = [t for t in written if t.name in named and uses[t.name] == 1]
        tensors = list(dict.fromkeys((*self.graph.outputs, *inner)))
        declared = {output.name for output in model.graph.output}
        for tensor in tensors:
            if tensor.name not in declared:
                model.graph.output.add().name = tensor.name
        feeds = {x.name: array for x, array in zip(self.graph.inputs, inputs, strict=True)}
        for entry in model.graph.input:
            if entry.name in self._values:
                from vx._formats.onnx.reader import read_type  # late, since it needs onnx

                dtype, shape = read_type(entry)
                given = Given(values=self._values)
                spec = TensorSpec(DataType(dtype.name), given.shape(entry.name, shape or ())[::-1])
                feeds[entry.name] = given.value(entry.name, spec)
            entry.type.tensor_type.ClearField("shape")  # input_shapes may change even a fixed size
        with _running("ONNX Runtime", Exception):  # its errors share no other base
            results = self._session(model).run([tensor.name for tensor in tensors], feeds)
        return dict(zip(tensors, results, strict=True))

    def _session(self, model: Any) -> Any:
        options = self._runtime.SessionOptions()
        levels = self._runtime.GraphOptimizationLevel
        options.graph_optimization_level, options.log_severity_level = levels.ORT_DISABLE_ALL, 4
        if _has_only_uint8_layers(model):
            # Their products saturate on x86 processors that lack VNNI. The cure is an optimization
            # that makes the weights uint8, for which int8 data has no kernel.
            options.graph_optimization_level = levels.ORT_ENABLE_EXTENDED
            options.add_session_config_entry("session.x64quantprecision", "1")
        providers = ["CPUExecutionProvider"]
        return self._runtime.InferenceSession(model.SerializeToString(), options, providers)


def _has_only_uint8_layers(model: Any) -> bool:
    """Whether there are integer layers, and by its zero point none that takes int8."""
    int8 = importlib.import_module("onnx").TensorProto.INT8
    signed = {tensor.name for tensor in model.graph.initializer if tensor.data_type == int8}
    layers = [node for node in model.graph.node if node.op_type.startswith(_INTEGER_OPS)]
    return bool(layers) and all(signed.isdisjoint(node.input[2:3]) for node in layers)


def _read(path: Path) -> bytes:
    with blame(path):
        return read_file(path)


@contextmanager
def _running(name: str, errors: type[Exception] | tuple[type[Exception], ...]) -> Iterator[None]:
    try:
        yield
    except errors as error:
        raise UnsupportedError(
            f"{name} cannot run the model: {str(error).strip()}; try a later release of it"
        ) from None
