"""Write a graph to a model file."""

from pathlib import Path

from vx._core.errors import UnsupportedError, blame
from vx._core.files import atomic_write
from vx._core.graph import Graph, metadata_of
from vx._formats.common.metadata import as_archive
from vx._formats.common.optional import require_library
from vx._formats.stored.writer import write_vx


def check_format(path: Path) -> None:
    """Raise what `save` would, whatever the graph."""
    if path.suffix.lower() not in (".vx", ".tflite"):
        remedy = "; `vx compile` makes a .nb" if path.suffix.lower() == ".nb" else ""
        raise UnsupportedError(f"{path}: vx saves .vx and .tflite files; end the name so{remedy}")
    if path.suffix.lower() == ".tflite":
        require_library("flatbuffers", "export", "writing a TFLite model")


def check_fits_tflite(graph: Graph) -> None:
    """Raise what saving it as a `.tflite` would."""
    from vx._formats.tflite.export import as_subgraph

    as_subgraph(graph)


def save(graph: Graph, path: Path) -> None:
    check_format(path)
    with atomic_write(path) as file, blame(path):
        if path.suffix.lower() == ".vx":
            write_vx(graph, file)
        else:
            from vx._formats.tflite.export import export

            file.write(export(graph) + as_archive(metadata_of(graph)))
