"""Read a file of class names."""

import math
import os
import re
import unicodedata
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeAlias

from vx._core.errors import Error
from vx._core.files import PathLike
from vx._core.graph import Graph, metadata_of

Labels: TypeAlias = PathLike | Sequence[str]

_INDEXED = re.compile(r"(\d{1,9})(?:\s*[:,;]\s*|\s+)(\S.*)")


def read_labels(path: Path) -> dict[int, str]:
    """Names by class index, from a name a line. Every line starts with its index, or none."""
    try:
        lines = [line.strip() for line in path.read_text("utf-8-sig").rstrip().split("\n")]
    except OSError as error:
        raise Error(f"{path}: {error.strerror}; give a file with one class name a line") from None
    except UnicodeDecodeError:
        raise Error(f"{path} is not UTF-8 text; save it as UTF-8") from None
    if not any(lines):
        raise Error(f"{path} is empty; give a file with one class name a line")
    matches = [_INDEXED.fullmatch(line) for line in lines if line]
    indexed = {int(match[1]): match[2] for match in matches if match}
    return indexed if len(indexed) == len(matches) else dict(enumerate(lines))


def plain_name(name: str) -> str:
    """The form in which names are matched. macOS stores an accent apart from its letter."""
    return unicodedata.normalize("NFKC", name).replace("_", " ").strip().casefold()


def check_label_count(labels: Mapping[int, str], count: int) -> None:
    if max(labels) + 1 == count:
        return
    if (min(labels), max(labels)) == (1, count):
        raise Error(f"the labels are numbered 1 to {count}; number them from 0, as the scores are")
    raise Error(
        f"the labels name {max(labels) + 1} classes but the model scores {count}; use the model's "
        "own labels, one a line with no header (one of the two may count a background class)"
    )


def choose_labels(given: Labels | None, graph: Graph, count: int | None) -> dict[int, str]:
    """A file's or a list's names, or else the model's own. `count` is its classes, if known."""
    metadata = metadata_of(graph)
    own = dict(enumerate(metadata.labels))
    if given is None:
        return own
    is_file = isinstance(given, str | os.PathLike)
    labels = read_labels(Path(given)) if is_file else dict(enumerate(map(str, given)))  # type: ignore[arg-type]
    if labels and (count or own):
        check_label_count(labels, count or len(own))
    for index, name in own.items() if metadata.has_own_labels else ():
        if labels.get(index, "") != name:
            raise Error(
                f"class {index} is {labels.get(index, '')!r} in these labels, but the model was "
                f"saved with {name!r}; leave --labels out, or quantize the source again with them"
            )
    return labels


def count_scores(graph: Graph) -> int | None:
    """How many classes the first output scores, if it is one vector."""
    shape = graph.outputs[0].shape
    return size if (size := max(shape, default=1)) == math.prod(shape) else None
