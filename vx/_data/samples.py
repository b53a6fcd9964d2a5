"""Read the samples on which a model is calibrated or checked."""

import os
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from PIL import Image

from vx._core.errors import Error, GraphError, blame
from vx._core.files import PathLike
from vx._core.graph import Graph
from vx._core.spec import TensorSpec
from vx._core.tensor import checked_copy
from vx._core.types import Array
from vx._data.inputs import Normalization, open_array, read_input
from vx._npu.predicates import real_range

Samples: TypeAlias = PathLike | Iterable[Any]
Sample: TypeAlias = tuple[Array, ...]
"""The stored values of each of a model's inputs."""

MOST_SAMPLES = 256
_MOST_SATURATED = 0.1
_OUT_OF_LINE = 50


def read_samples(
    samples: Samples, model: Graph, normalization: Normalization | None, most: int = MOST_SAMPLES
) -> tuple[list[Sample], list[str]]:
    """At most `most` samples, spread over a folder or from an iterable's start, and warnings."""
    if not model.inputs:
        raise GraphError("the model has no input, so samples say nothing of it; give it one")
    files = [samples] if isinstance(samples, str | os.PathLike) else samples
    if isinstance(files, Sequence) and files and isinstance(files[0], str | os.PathLike):
        paths = [found for path in files for found in _list_files(Path(path))]
        spread = np.linspace(0, len(paths) - 1, min(len(paths), most + 1)).round().astype(int)
        named = (each for at in spread for each in _read_file(paths[at], model, normalization))
    elif normalization:
        raise Error("mean and std are for picture files; scale the arrays yourself")
    elif not isinstance(files, Iterable):
        raise Error(f"samples are a folder or an iterable of arrays, not {type(files).__name__}")
    else:
        named = ((f"sample {number}", sample) for number, sample in enumerate(files))
    names, read = [], []
    for name, sample in islice(named, most + 1):
        with blame(name):
            names.append(name)
            read.append(_checked(sample, model))
    if not read:
        raise Error("there are no samples; give a few dozen, as the model will meet them")
    warnings = list(_doubts(names, read))
    if len(read) > most:
        warnings.append(f"Only {most} of the samples are used, which bounds the memory.")
    return read[:most], warnings


def _list_files(path: Path) -> list[Path]:
    if not os.path.isdir(path):  # noqa: PTH112  (this one takes any bad name for "no")
        return [path]
    readable = {end for end, kind in Image.registered_extensions().items() if kind in Image.OPEN}
    files = [
        file
        for file in sorted(path.rglob("*"))
        if file.suffix.lower() in (*readable, ".npy", ".npz") and not file.is_dir()
        if not any(part.startswith(".") for part in file.relative_to(path).parts)
    ]
    if not files:
        raise Error(f"{path} holds no pictures and no .npy files; put a few dozen samples there")
    return files


def _read_file(
    path: Path, model: Graph, normalization: Normalization | None
) -> Iterator[tuple[str, Any]]:
    spec, suffix = model.inputs[0].spec, path.suffix.lower()
    if suffix == ".npz":
        yield str(path), _read_archive(path)
    elif len(model.inputs) > 1:
        raise Error(
            f"{path}: the model has {len(model.inputs)} inputs; save each sample with np.savez, "
            "with the inputs' names as keys"
        )
    elif suffix != ".npy":
        yield str(path), read_input(path, spec, normalization)
    elif normalization:
        raise Error(f"{path}: --mean and --std are for pictures; scale the array, and omit them")
    else:
        with blame(path):
            array = open_array(path)
        is_stack = array.size != spec.size and _fits(array.shape[1:], spec) and array.ndim > 1
        for number, sample in enumerate(array if is_stack else [array]):
            yield f"{path}[{number}]" if is_stack else str(path), sample


def _read_archive(path: Path) -> dict[str, Array]:
    try:
        with np.load(path) as archive:
            return dict(archive)
    except (OSError, ValueError, EOFError, TypeError, zipfile.BadZipFile) as error:
        raise Error(f"{path}: {error}; save it again with np.savez") from None


def _fits(shape: tuple[int, ...], spec: TensorSpec) -> bool:
    return spec.array_shape in (shape, (1, *shape))


def _checked(sample: Any, model: Graph) -> Sample:
    names = [x.name for x in model.inputs]
    if isinstance(sample, Mapping):
        is_named = set(names) <= sample.keys()
        if not is_named and (len(names), len(sample)) != (1, 1):
            raise GraphError(f"it has the keys {list(sample)}; give one for each of {names}")
        sample = [sample[name] for name in names] if is_named else list(sample.values())
    is_group = isinstance(sample, tuple | list) and all(hasattr(a, "shape") for a in sample)
    arrays = sample if is_group else [sample]
    if len(arrays) != len(names):
        raise GraphError(
            f"it has {len(arrays)} array(s); give a tuple with one for each of {names}"
        )
    return tuple(_stored(array, x.spec) for array, x in zip(arrays, model.inputs, strict=True))


def _stored(data: Any, spec: TensorSpec) -> Array:
    """Floats are real values, and integers stored ones. A batch axis of 1 may be left out."""
    array = np.asarray(data)
    if not _fits(array.shape, spec):
        raise GraphError(f"it has shape {array.shape}; give samples of shape {spec.array_shape}")
    array = array.reshape(spec.array_shape)
    if array.dtype.kind != "f" or not (spec.quantization or spec.datatype.is_float):
        if spec.datatype.is_float:
            raise GraphError(
                f"it is {array.dtype}, and the model takes {spec.dtype}; scale it as in training, "
                "and convert it"
            )
        return checked_copy(array, spec)
    if not np.isfinite(array).all():
        raise GraphError("it holds NaN or infinity; repair it, or leave it out")
    low, high = real_range(spec)
    if np.mean((array < low - spec.scale) | (array > high + spec.scale)) > _MOST_SATURATED:
        raise GraphError(
            f"it runs from {array.min():.4g} to {array.max():.4g}, and the model takes {low:.4g} "
            f"to {high:.4g}; scale it as in training"
        )
    return spec.quantize(array)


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
