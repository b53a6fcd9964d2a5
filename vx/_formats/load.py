"""Open a model file as a graph."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from vx._context import Context
from vx._core.errors import GraphError, ModelError, UnsupportedError, blame, enough_memory
from vx._core.graph import Graph, metadata_of, name_file, with_metadata
from vx._core.metadata import MOST_FIXED_VALUES
from vx._formats.common.binary import import_binary
from vx._formats.common.cut import Cut, cut_graph
from vx._formats.common.description import read_metadata, saved_context
from vx._formats.common.files import read_file, refuse_archive
from vx._formats.common.given import Given, InputShapes, InputValues, fix_inputs
from vx._formats.common.metadata import from_archive
from vx._formats.common.noise import reseed
from vx._formats.common.state import tie_state
from vx._npu.nbg import is_binary


def load(
    path: str | os.PathLike[str],
    backend: str | None = None,
    target: str | None = None,
    *,
    input_shapes: InputShapes | None = None,
    signature: str | None = None,
    context: Context | None = None,
    inputs: Sequence[str] | None = None,
    outputs: Sequence[str] | None = None,
    input_values: InputValues | None = None,
    state: Mapping[str, str] | None = None,
    fallback: str | None = None,
    seed: int | None = None,
) -> Graph:
    """Read a TFLite, ONNX, Paddle or `.vx` model, or a network binary, which only the driver runs.

    Inputs and outputs keep the file's order, layout and types.
    `input_shapes` maps input names to shapes, as NumPy writes them. `signature` picks one of the
    model's named entry points, whose inputs and outputs then have the signature's names and order.
    `inputs` and `outputs` cut the model at the tensors of those names.
    `input_values` makes constants of inputs. `state` maps inputs to the outputs that feed them on
    the next run. With `fallback="cpu"`, ONNX Runtime runs the ONNX nodes that vx cannot. `seed` is
    for a model that draws random numbers.
    `backend` and `target` are those of `Context`; pass a `context` in their place for its
    other settings.
    """
    if context and (backend or target):
        raise TypeError("pass either a context, or a backend and a target")
    if isinstance(path, bytes):
        raise TypeError("load() takes the path of a file, not its bytes; write them to one")
    if fallback not in (None, "cpu"):
        raise UnsupportedError(f"there is no fallback {fallback!r}; give 'cpu', or leave it out")
    context = context or Context(backend, target)
    given = Given(input_shapes or {}, input_values or {}, Cut.of(inputs, outputs, state))
    with blame(os.fspath(path)), enough_memory():
        try:
            graph = _load(Path(path), context, given, signature, falls_back=bool(fallback))
            graph = finish_opening(graph, given.values, state, seed)
        except GraphError as error:  # the graph is the file's work, not the caller's
            raise ModelError(str(error)) from None
    name_file(graph, os.fspath(path))
    return graph


def finish_opening(
    graph: Graph, values: InputValues, state: Mapping[str, str] | None, seed: int | None
) -> Graph:
    """What is the same for every format. `values` are those that have become constants."""
    metadata = metadata_of(graph)
    numbers = {name: np.ravel(value).astype(float) for name, value in values.items()}
    few = {
        name: tuple(x.tolist())
        for name, x in numbers.items()
        if x.size <= MOST_FIXED_VALUES and np.isfinite(x).all()
    }
    with_metadata(graph, replace(metadata, input_values={**metadata.input_values, **few}))
    graph = tie_state(graph, state) if state else graph
    if seed is not None:
        reseed(graph, seed)
    return graph


def _load(
    path: Path, context: Context, given: Given, signature: str | None, falls_back: bool
) -> Graph:
    """A format is known by its first bytes, and one that has no mark there by the file's suffix."""
    from vx._formats.onnx.open import is_onnx, load_onnx
    from vx._formats.paddle.open import is_paddle, load_paddle
    from vx._formats.stored.container import is_vx
    from vx._formats.stored.reader import read_vx
    from vx._formats.tflite.convert import convert, cut_subgraph
    from vx._formats.tflite.reader import is_tflite, read_description, read_model

    if is_paddle(path):
        _refuse_signature(signature)
        return load_paddle(path, context, given)
    data = read_file(path)
    if is_binary(data):
        if given.cut:
            raise ModelError("a network binary cannot be cut; cut the model before `vx compile`")
        return edited(import_binary(data, context, given.shapes), given)
    if is_tflite(data):
        saved = read_description(data)
        context = saved_context(saved, context) if saved else context
        graph = convert(cut_subgraph(read_model(data, signature), given.cut), context, given)
        # Other tools append their labels, also to a file of ours.
        appended = {name: value for name, value in vars(from_archive(data)).items() if value}
        return with_metadata(graph, replace(read_metadata(saved or {}), **appended))
    _refuse_signature(signature)
    if is_vx(data):
        if given.shapes:
            raise ModelError("a .vx file has fixed shapes; set them when you quantize or build it")
        return edited(read_vx(data, context), given)
    refuse_archive(path, data)
    if is_onnx(path, data):
        return load_onnx(path, data, context, given, falls_back)
    raise ModelError("this is not a TFLite, ONNX or Paddle model; convert it to one")


def edited(graph: Graph, given: Given) -> Graph:
    """Apply the values and the cut to a model that is a graph already."""
    graph = fix_inputs(graph, given.values) if given.values else graph
    return cut_graph(graph, given.cut) if given.cut else graph


def _refuse_signature(signature: str | None) -> None:
    if signature is not None:
        raise ModelError("only a TFLite model has signatures; leave signature out")
