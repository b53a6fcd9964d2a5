"""Open a model file as a graph."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from vx._context import Context
from vx._core.errors import GraphError, ModelError, blame, enough_memory
from vx._core.graph import Graph, name_file, with_metadata
from vx._formats.common.binary import import_binary
from vx._formats.common.cut import Cut, cut_graph
from vx._formats.common.description import read_metadata, saved_context
from vx._formats.common.files import read_file, refuse_archive
from vx._formats.common.importer import InputShapes
from vx._formats.common.metadata import from_archive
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
) -> Graph:
    """Read a TFLite, ONNX, Paddle or `.vx` model, or a network binary, which only the driver runs.

    Inputs and outputs keep the file's order, layout and types.
    `input_shapes` maps input names to shapes, as NumPy writes them. `signature` picks one of the
    model's named entry points, whose inputs and outputs then have the signature's names and order.
    `inputs` and `outputs` cut the model at the tensors of those names.
    `backend` and `target` are those of `Context`; pass a `context` in their place for its
    other settings.
    """
    if context and (backend or target):
        raise TypeError("pass either a context, or a backend and a target")
    if isinstance(path, bytes):
        raise TypeError("load() takes the path of a file, not its bytes; write them to one")
    context = context or Context(backend, target)
    with blame(os.fspath(path)), enough_memory():
        try:
            graph = _load(Path(path), context, input_shapes, signature, Cut.of(inputs, outputs))
        except GraphError as error:  # the graph is the file's work, not the caller's
            raise ModelError(str(error)) from None
    name_file(graph, os.fspath(path))
    return graph


def _load(
    path: Path, context: Context, input_shapes: InputShapes | None, signature: str | None, cut: Cut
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
        return load_paddle(path, context, input_shapes, cut)
    data = read_file(path)
    if is_binary(data):
        if cut:
            raise ModelError("a network binary cannot be cut; cut the model before `vx compile`")
        return import_binary(data, context, input_shapes)
    if is_tflite(data):
        saved = read_description(data)
        context = saved_context(saved, context) if saved else context
        graph = convert(cut_subgraph(read_model(data, signature), cut), context, input_shapes, cut)
        # Other tools append their labels, also to a file of ours.
        appended = {name: value for name, value in vars(from_archive(data)).items() if value}
        return with_metadata(graph, replace(read_metadata(saved or {}), **appended))
    _refuse_signature(signature)
    if is_vx(data):
        if input_shapes:
            raise ModelError("a .vx file has fixed shapes; set them when you quantize or build it")
        graph = read_vx(data, context)
        return cut_graph(graph, cut) if cut else graph
    refuse_archive(path, data)
    if is_onnx(path, data):
        return load_onnx(path, data, context, input_shapes, cut)
    raise ModelError("this is not a TFLite, ONNX or Paddle model; convert it to one")


def _refuse_signature(signature: str | None) -> None:
    if signature is not None:
        raise ModelError("only a TFLite model has signatures; leave signature out")
