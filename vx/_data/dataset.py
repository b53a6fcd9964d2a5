"""A folder of images with one subfolder a class."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from vx._core.errors import Error
from vx._data.labels import check_label_count, plain_name


def find_classes(folder: Path, count: int, labels: Mapping[int, str] | None) -> dict[Path, int]:
    """Each subfolder's place among the model's `count` scores."""
    folders = sorted(Path(entry) for entry in _entries(folder) if entry.is_dir())
    if not folders:
        raise Error(f"{folder} has no subfolders; put each class's images into one of its own")
    if labels is not None:
        return _by_label(folders, count, labels)
    if all(path.name.isdecimal() for path in folders):
        if beyond := [path for path in folders if int(path.name) >= count]:
            raise Error(f"{beyond[0]} is past the model's {count} classes; number them from 0")
        return {path: int(path.name) for path in folders}
    if len(folders) != count:
        raise Error(
            f"{folder} has {len(folders)} subfolders but the model scores {count} classes; "
            "give the model's labels, or name each subfolder by its class's index"
        )
    return {path: index for index, path in enumerate(folders)}


def _by_label(folders: Sequence[Path], count: int, labels: Mapping[int, str]) -> dict[Path, int]:
    check_label_count(labels, count)
    whole: defaultdict[str, set[int]] = defaultdict(set)
    parts: defaultdict[str, set[int]] = defaultdict(set)
    for index, label in labels.items():
        whole[plain_name(label)].add(index)
        synonyms = label.split(",")  # as in "n01440764 tench, Tinca tinca"
        if label[1:9].isdecimal():
            synonyms[:1] = synonyms[0].split(maxsplit=1)
        for synonym in synonyms:
            parts[plain_name(synonym)].add(index)
    classes = {}
    for path in folders:
        found = whole[plain_name(path.name)] or parts[plain_name(path.name)]
        if not found and path.name.isdecimal() and int(path.name) < count:
            found = {int(path.name)}
        if len(found) != 1:
            problem = f"fits the classes {sorted(found)}" if found else "is not among the labels"
            raise Error(f"the name of {path} {problem}; name it by its label or its class's index")
        (classes[path],) = found
    return classes


def files_in(folder: Path, seen: set[Path] | None = None) -> Iterator[Path]:
    """At any depth, one at a time. A link is followed, but into no folder a second time."""
    seen = {folder.resolve()} if seen is None else seen
    for entry in _entries(folder):
        if not os.path.isdir(entry):  # noqa: PTH112  (this one takes a loop of links for "no")
            yield Path(entry)
        elif (real := Path(entry).resolve()) not in seen and real not in folder.resolve().parents:
            seen.add(real)
            yield from files_in(Path(entry), seen)


def _entries(folder: Path) -> Iterator[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            yield from (entry for entry in entries if not entry.name.startswith((".", "__MACOSX")))
    except OSError as error:
        raise Error(f"{folder}: {error.strerror}; give a folder that can be read") from None
