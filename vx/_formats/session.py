"""ONNX Runtime's interface over `vx.load`."""

import logging
import os
import tempfile
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
import numpy.typing as npt

from vx._core.errors import GraphError, UnsupportedError, blame
from vx._core.graph import Graph, initial_state, metadata_of
from vx._core.metadata import MOST_FIXED_VALUES
from vx._core.tensor import Tensor
from vx._core.types import Array
from vx._formats.common.files import read_file
from vx._formats.common.importer import RefusedOpsError
from vx._formats.common.optional import require_library
from vx._formats.load import load
from vx._formats.onnx.open import is_onnx

_TYPE_NAMES = {"float32": "float", "float64": "double"}


@dataclass(frozen=True)
class NodeArg:
    """An input or an output. An open size is its name, or None."""

    name: str
    shape: list[int | str | None]
    type: str


@dataclass(frozen=True)
class ModelMetadata:
    custom_metadata_map: dict[str, str] = field(default_factory=dict)
    description: str = ""
    domain: str = ""
    graph_name: str = ""
    producer_name: str = ""
    version: int = 0


class InferenceSession:
    """Runs an ONNX or `.vx` model on real values, as `onnxruntime.InferenceSession` does.

    It compiles for each set of input shapes that it meets, and keeps the latest `max_shapes`.
    `options` are `vx.load`'s. ONNX Runtime's own settings are taken, and have no effect.
    """

    def __init__(
        self,
        path_or_bytes: str | os.PathLike[str] | bytes,
        sess_options: object = None,
        providers: object = None,
        provider_options: object = None,
        *,
        max_shapes: int = 16,
        **options: Any,
    ) -> None:
        if max_shapes < 1:
            raise UnsupportedError(f"max_shapes is {max_shapes}; give 1 or more")
        if isinstance(path_or_bytes, bytes):
            self._folder = tempfile.TemporaryDirectory()
            self._path = Path(self._folder.name, "model")
            self._path.write_bytes(path_or_bytes)
        else:
            self._path = Path(path_or_bytes)
        self._options, self._max_shapes = options, max_shapes
        self._graphs: dict[object, Graph] = {}
        self._lock = threading.Lock()
        self._settings: list[str] = []
        """The inputs of a few integers, if the model needs them as constants."""
        self._has_warned = False
        self._meta = ModelMetadata()
        with blame(os.fspath(self._path)):
            data = read_file(self._path)
            self._is_onnx = is_onnx(self._path, data)
            is_whole = self._is_onnx and not (options.get("inputs") or options.get("outputs"))
            self._inputs, self._outputs = self._declared(data) if self._is_onnx else ([], [])
        if not is_whole:
            self._graphs[None] = graph = load(self._path, **options)
            self._inputs = [self._describe(x) for x in graph.inputs]
            self._outputs = [self._describe(y) for y in graph.outputs]

    def get_inputs(self) -> list[NodeArg]:
        return list(self._inputs)

    def get_outputs(self) -> list[NodeArg]:
        return list(self._outputs)

    def get_modelmeta(self) -> ModelMetadata:
        return self._meta

    def get_providers(self) -> list[str]:
        return ["VxExecutionProvider"]

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, npt.ArrayLike],
        run_options: object = None,
    ) -> list[Array]:
        """The outputs of those names, or all of them."""
        known = [y.name for y in self._outputs]
        for name in set(output_names or ()) - set(known):
            raise GraphError(f"there is no output {name!r}; the outputs are {known}")
        feeds = {name: np.asarray(value) for name, value in input_feed.items()}
        names = [x.name for x in self._inputs]
        for name in set(names) - feeds.keys():
            raise GraphError(f"the input {name!r} is missing; feed each of {names}")
        with self._lock:
            graph = self._graphs.get(None) or self._graph_for(feeds)
            for name in feeds.keys() - names:
                _check_is_fixed(name, feeds[name], graph, names)
            results = graph(*(_stored(feeds[x.name], x) for x in graph.inputs))
        real = {
            y.name: y.spec.dequantize(result) if self._is_converted(y) else result
            for y, result in zip(graph.outputs, results, strict=True)
        }
        return [real[name] for name in output_names or known]

    def reset_state(self) -> None:
        with self._lock:
            for graph in self._graphs.values():
                graph.reset_state()

    def close(self) -> None:
        """Free what the backend holds."""
        with self._lock:
            for graph in self._graphs.values():
                graph.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _declared(self, data: bytes) -> tuple[list[NodeArg], list[NodeArg]]:
        require_library("onnx", "onnx", "reading an ONNX model")
        from vx._formats.onnx.reader import parse_model, read_type

        def describe(value: Any) -> NodeArg:
            dtype, sizes = read_type(value)
            pairs = zip(sizes or (), value.type.tensor_type.shape.dim, strict=True)
            shape = [size.dim_param or None if n is None else n for n, size in pairs]
            return NodeArg(value.name, shape, _type_name(dtype))

        model, state = parse_model(data), self._options.get("state") or {}
        properties = {entry.key: entry.value for entry in model.metadata_props}
        about = model.doc_string, model.domain, model.graph.name, model.producer_name
        self._meta = ModelMetadata(properties, *about, model.model_version)
        gone = {*state, *(self._options.get("input_values") or ())}
        gone |= {tensor.name for tensor in model.graph.initializer}
        return (
            [describe(x) for x in model.graph.input if x.name not in gone],
            [describe(y) for y in model.graph.output if y.name not in state.values()],
        )

    def _describe(self, x: Tensor) -> NodeArg:
        dtype = np.dtype(np.float32) if self._is_converted(x) else x.spec.dtype
        return NodeArg(x.name, list(x.spec.array_shape), _type_name(dtype))

    def _is_converted(self, x: Tensor) -> bool:
        """An ONNX model's ends have the types that its program expects."""
        return not self._is_onnx and bool(x.quantization or x.datatype.is_float)

    def _graph_for(self, feeds: Mapping[str, Array]) -> Graph:
        for x in self._inputs:
            _check_fits(feeds[x.name], x)
        shapes = {x.name: feeds[x.name].shape for x in self._inputs}
        values = {name: feeds[name] for name in self._settings}
        key = (*shapes.values(), *(value.tobytes() for value in values.values()))
        if key not in self._graphs:
            if self._options.get("state") and self._graphs:
                raise UnsupportedError(
                    "the inputs' shapes have changed, and the state cannot follow; "
                    "open a session for each shape"
                )
            try:
                self._graphs[key] = self._load(shapes, values)
            except RefusedOpsError:
                few = [name for name in shapes if feeds[name].size <= MOST_FIXED_VALUES]
                settings = [name for name in few if feeds[name].dtype.kind in "biu"]
                if settings == self._settings:
                    raise
                self._settings = settings
                return self._graph_for(feeds)
        self._graphs[key] = self._graphs.pop(key)  # so that the oldest is first
        if len(self._graphs) > self._max_shapes:
            self._graphs.pop(next(iter(self._graphs))).close()
            if not self._has_warned:
                logging.getLogger("vx").warning(
                    "%s has met more than %d shapes, and compiles a dropped one anew. "
                    "Pad the inputs to a few sizes, or raise max_shapes.",
                    *(self._path.name, self._max_shapes),
                )
            self._has_warned = True
        return self._graphs[key]

    def _load(self, shapes: Mapping[str, Sequence[int]], values: Mapping[str, Array]) -> Graph:
        options = dict(self._options)
        for key, own in (("input_shapes", shapes), ("input_values", values)):
            options[key] = {**(options.get(key) or {}), **own}
        return load(self._path, **options)


def _type_name(dtype: np.dtype[Any]) -> str:
    return f"tensor({_TYPE_NAMES.get(dtype.name, dtype.name)})"


def _check_fits(array: Array, x: NodeArg) -> None:
    sizes = zip(array.shape, x.shape, strict=False)
    is_same = array.ndim == len(x.shape) and all(a == b or not isinstance(b, int) for a, b in sizes)
    if x.shape and not is_same:  # an empty list may be an unknown rank
        raise GraphError(f"the input {x.name!r} has the shape {array.shape}; give {x.shape}")


def _check_is_fixed(name: str, array: Array, graph: Graph, inputs: Sequence[str]) -> None:
    fixed = metadata_of(graph).input_values.get(name)
    if name in (x.name for x in initial_state(graph)):
        raise GraphError(f"{name!r} is state, which the model keeps itself; leave it out")
    if fixed is None:
        raise GraphError(f"there is no input {name!r}; the inputs are {inputs}")
    if array.dtype.kind not in "biuf" or not np.array_equal(
        array.ravel(), np.array(fixed, array.dtype)
    ):
        raise GraphError(
            f"{name!r} is fixed at {list(fixed)}, and was fed {array.ravel().tolist()}; "
            "load or quantize the source with that value"
        )


def _stored(array: Array, x: Tensor) -> Array:
    """Floats are real values, and integers stored ones."""
    if array.dtype.kind != "f" or not (x.quantization or x.datatype.is_float):
        return array
    if x.quantization and np.isnan(array).any():
        raise GraphError(f"the input {x.name!r} holds NaN, which {x.spec.dtype} lacks; replace it")
    return x.spec.quantize(array)
