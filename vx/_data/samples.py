"""Read the samples on which a model is calibrated or checked."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from PIL import Image

from vx._core.errors import Error, GraphError, blame
from vx._core.files import PathLike
from vx._core.graph import Graph, initial_state
from vx._core.recipe import Recipe
from vx._core.tensor import Tensor
from vx._core.types import Array
from vx._data.dataset import files_in
from vx._data.inputs import (
    in_order,
    open_array,
    read_archive,
    read_input,
    read_stacks,
    stored_array,
)
from vx._data.pictures import as_pixels
from vx._data.preprocessing import Preprocessing, picture_inputs

Samples: TypeAlias = PathLike | Iterable[Any]
Sample: TypeAlias = tuple[Array, ...]
"""The stored values of each of a model's inputs."""

MOST_SAMPLES = 256
_OUT_OF_LINE = 50
_NO_PICTURES = ("BUFR", "EPS", "GRIB", "HDF5", "MPEG", "WMF")
"""Pillow knows these by name, and cannot decode them."""


def read_samples(
    samples: Samples, model: Graph, given: Recipe, is_smooth: bool, most: int = MOST_SAMPLES
) -> tuple[list[Sample], list[str]]:
    """At most `most` samples, and warnings. They are spread evenly, if their number is known."""
    if not model.inputs:
        raise GraphError("the model has no input, so samples say nothing of it; give it one")
    pictures = picture_inputs(model)
    steps = [Preprocessing.of(model, x, given if x in pictures else Recipe()) for x in model.inputs]
    steps = [replace(prepare, is_smooth=is_smooth) for prepare in steps]
    warnings: list[str] = []
    if paths := sample_paths(samples):
        files, warnings = list_sample_files(paths)
        listed = [each for path in files for each in _entries(path, model)]
    elif isinstance(samples, Iterable):
        items = samples if isinstance(samples, np.ndarray) else islice(samples, most + 1)
        listed = [(f"sample {number}", sample) for number, sample in enumerate(items)]
    else:
        raise Error(f"samples are a folder or an iterable of arrays, not {type(samples).__name__}")
    if not listed:
        raise Error("there are no samples; give a few dozen, as the model will meet them")
    if len(listed) > most:
        warnings.append(f"Only {most} of the samples are used, which bounds the memory.")
        spread = np.linspace(0, len(listed) - 1, most).round().astype(int)
        is_sequence = initial_state(model) or not (paths or isinstance(samples, np.ndarray))
        listed = listed[:most] if is_sequence else [listed[at] for at in spread]
    read = [_read(name, sample, model, steps) for name, sample in listed]
    return read, [*warnings, *_doubts([name for name, _ in listed], read)]


def sample_paths(samples: Samples) -> list[Path]:
    """The files and folders, or none if the samples are in memory."""
    files = [samples] if isinstance(samples, str | os.PathLike) else samples
    are_paths = isinstance(files, Sequence) and files and isinstance(files[0], str | os.PathLike)
    return list(map(Path, files)) if are_paths else []


def list_sample_files(paths: Sequence[Path]) -> tuple[list[Path], list[str]]:
    """The files, with folders opened, and a warning of those in the folders that are skipped."""
    kinds = Image.registered_extensions().items()
    readable = {end for end, kind in kinds if kind in Image.OPEN and kind not in _NO_PICTURES}
    files, skipped = [], Counter[str]()
    for path in paths:
        if not os.path.isdir(path):  # noqa: PTH112  (this one takes any bad name for "no")
            files.append(path)
            continue
        found = sorted(files_in(path))
        usable = [file for file in found if file.suffix.lower() in (*readable, ".npy", ".npz")]
        skipped.update(
            file.suffix.lower() or "without a suffix" for file in set(found) - set(usable)
        )
        files += usable
    counts = ", ".join(f"{count} {kind}" for kind, count in sorted(skipped.items()))
    remedy = " Convert HEIC to JPEG first." * bool(skipped.keys() & {".heic", ".heif"})
    warning = (
        f"{skipped.total()} file(s) are skipped, since vx reads no such kind: {counts}.{remedy}"
    )
    if not files:
        raise Error(
            f"{paths[0]} holds no pictures and no .npy files; put a few dozen samples there"
            + f". {warning}" * bool(skipped)
        )
    return files, [warning] * bool(skipped)


def has_pictures(samples: Samples) -> bool:
    files = list_sample_files(paths)[0] if (paths := sample_paths(samples)) else []
    return any(file.suffix.lower() not in (".npy", ".npz") for file in files)


def _entries(path: Path, model: Graph) -> list[tuple[str, Any]]:
    """The samples in a file, by name."""
    suffix = path.suffix.lower()
    if suffix != ".npz" and len(model.inputs) > 1:
        raise Error(
            f"{path}: the model has {len(model.inputs)} inputs; save each sample with np.savez, "
            "with the inputs' names as keys"
        )
    if stacks := read_stacks([path], model):
        frames = enumerate(zip(*stacks, strict=True))
        return [(f"{path}[{number}]", frame) for number, frame in frames]
    return [(str(path), path)]


def _read(name: str, sample: Any, model: Graph, steps: Sequence[Preprocessing]) -> Sample:
    if isinstance(sample, Path) and sample.suffix.lower() not in (".npy", ".npz"):
        return (read_input(sample, steps[0]),)
    with blame(name):
        if isinstance(sample, Image.Image):
            sample = steps[0](as_pixels(sample))[0]
        if isinstance(sample, Path):
            sample = open_array(sample) if sample.suffix.lower() == ".npy" else read_archive(sample)
        if isinstance(sample, Mapping):
            sample = in_order(sample, model)
        is_group = isinstance(sample, tuple | list) and all(hasattr(a, "shape") for a in sample)
        arrays = sample if is_group else [sample]
        if len(arrays) != len(steps):
            names = [x.name for x in model.inputs]
            raise GraphError(
                f"it has {len(arrays)} array(s); give a tuple with one for each of {names}"
            )
        return tuple(map(_stored, map(np.asarray, arrays), steps))


def _stored(array: Array, prepare: Preprocessing) -> Array:
    """Bytes for a float input with a scaling can only be pixels."""
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        raise GraphError("it holds NaN or infinity; repair it, or leave it out")
    is_scaled = prepare.recipe.has_scaling and prepare.spec.datatype.is_float
    return stored_array(array, prepare, is_scaled and array.dtype == np.uint8)


def _doubts(names: Sequence[str], samples: Sequence[Sample]) -> Iterator[str]:
    for column in zip(*samples, strict=True):
        if column[0].dtype.kind != "f":
            continue
        peaks = np.array([np.abs(array).max() for array in column], np.float64)
        if peaks.max() > _OUT_OF_LINE * (usual := np.median(peaks)) > 0:
            name = names[int(peaks.argmax())]
            yield (
                f"{name} reaches {peaks.max():.4g}, and most samples {usual:.4g}. "
                "If it is scaled wrongly, it spoils every range; leave it out."
            )
    if len(samples) > 1 and all(all(map(np.array_equal, s, samples[0])) for s in samples[1:]):
        yield "All samples are the same, so the check says little; give varied ones."


def reencoded(stored: Array, old: Tensor, new: Tensor) -> Array:
    """The values of the input `old`, as `new` stores them."""
    is_same = (old.datatype, old.quantization) == (new.datatype, new.quantization)
    return stored if is_same else new.spec.quantize(old.spec.dequantize(stored))
