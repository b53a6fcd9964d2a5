"""The way in, which works without the `onnx` package."""

import re
from pathlib import Path

from vx._context import Context
from vx._core.graph import Graph, with_metadata
from vx._formats.common.given import Given
from vx._formats.common.metadata import from_properties
from vx._formats.common.optional import require_library

# ONNX has no signature, but a model starts with a small ir_version and the tag of a later field.
_START = re.compile(rb"\x08[\x03-\x1f][\x12\x1a\x22\x28\x32\x3a\x42]")


def is_onnx(path: Path, data: bytes) -> bool:
    return path.suffix.lower() == ".onnx" or bool(_START.match(data))


def load_onnx(path: Path, data: bytes, context: Context, given: Given, falls_back: bool) -> Graph:
    require_library("onnx", "onnx", "reading an ONNX model")
    if falls_back:
        require_library("onnxruntime", "onnx", "fallback='cpu'")
    from vx._formats.onnx.convert import convert
    from vx._formats.onnx.reader import parse_model

    model = parse_model(data)
    metadata = from_properties({entry.key: entry.value for entry in model.metadata_props})
    return with_metadata(convert(model, path.parent, context, given, falls_back), metadata)
