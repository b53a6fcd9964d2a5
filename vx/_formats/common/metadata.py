"""Read the labels and the task that exporters put into a model's file."""

import ast
import io
import json
import logging
import zipfile
import zlib
from collections.abc import Mapping

from vx._core.metadata import Metadata

_MOST_BYTES = 1 << 20
_NOT_A_LITERAL = (ValueError, TypeError, SyntaxError, MemoryError, RecursionError)
_DAMAGED = (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError, OSError, *_NOT_A_LITERAL)


def from_properties(properties: Mapping[str, object]) -> Metadata:
    """Ultralytics' keys. In ONNX each value is the text of a Python literal."""
    names, shape, arguments, is_end_to_end = (
        _literal(properties.get(key)) for key in ("names", "kpt_shape", "args", "end2end")
    )
    if isinstance(names, dict):
        names = [names.get(index, names.get(str(index), "")) for index in range(len(names))]
    is_shape = isinstance(shape, list) and list(map(type, shape)) == [int, int]
    task = properties.get("task")
    return Metadata(
        labels=tuple(map(str, names)) if isinstance(names, list) else (),
        task=task if isinstance(task, str) else "",
        keypoints=tuple(shape) if isinstance(shape, list) and is_shape else (),
        end_to_end=is_end_to_end is True
        or (isinstance(arguments, dict) and arguments.get("nms") is True),
    )


def from_archive(data: bytes) -> Metadata:
    """From the zip archive at the end of a TFLite file. The model is whole without it."""
    try:
        if not zipfile.is_zipfile(io.BytesIO(data)):
            return Metadata()
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            return _read_archive(archive)
    except _DAMAGED:
        logging.getLogger("vx").warning("the labels in the model are damaged, and are left out")
        return Metadata()


def as_archive(metadata: Metadata) -> bytes:
    """What to append to a TFLite file, for `from_archive` to read."""
    if not (metadata.labels or metadata.task):
        return b""
    properties = {"names": dict(enumerate(metadata.labels)), "task": metadata.task}
    keypoints = {"kpt_shape": metadata.keypoints} if metadata.keypoints else {}
    text = json.dumps({**properties, **keypoints, "end2end": metadata.end_to_end})
    contents = io.BytesIO()
    with zipfile.ZipFile(contents, "w") as archive:
        archive.writestr(zipfile.ZipInfo("metadata.json"), text)  # with no date
    return contents.getvalue()


def _read_archive(archive: zipfile.ZipFile) -> Metadata:
    names = [entry.filename for entry in archive.infolist() if entry.file_size <= _MOST_BYTES]
    for name, parse in (("metadata.json", json.loads), ("temp_meta.txt", ast.literal_eval)):
        if name in names:
            return from_properties(dict(parse(archive.read(name).decode())))
    labels = [name for name in names if "label" in name and name.endswith(".txt")]
    if len(labels) != 1:
        return Metadata()
    return Metadata(tuple(archive.read(labels[0]).decode("utf-8-sig").rstrip().splitlines()))


def _literal(value: object) -> object:
    if not isinstance(value, str):
        return value
    try:
        return ast.literal_eval(value) if len(value) <= _MOST_BYTES else None
    except _NOT_A_LITERAL:  # another exporter's use of the same key
        return None
