"""Read pictures, frames and arrays as a model's inputs."""

import tokenize
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import numpy.typing as npt

from vx._core.camera import as_frame
from vx._core.errors import Error, GraphError, blame
from vx._core.graph import Graph
from vx._core.recipe import Recipe
from vx._core.spec import TensorSpec
from vx._core.tensor import checked_copy
from vx._core.types import Array, DataType
from vx._data.pictures import read_picture, reading
from vx._data.preprocessing import (
    Preprocessing,
    check_scaling,
    image_geometry,
    is_image,
    picture_inputs,
)
from vx._npu.predicates import real_range

_MOST_OUTSIDE = 0.1
# NumPy evaluates the header of a `.npy` file as Python.
_BAD_HEADER = (tokenize.TokenError, TypeError, OverflowError, RecursionError)


def read_inputs(paths: Sequence[Path], model: Graph, given: Recipe) -> list[Array]:
    """The stored values, from a file for each input or from one `.npz` for all."""
    # Beside a picture, other inputs are such things as its size, which are no pixels.
    pictures = picture_inputs(model) or model.inputs
    steps = [Preprocessing.of(model, x, given if x in pictures else Recipe()) for x in model.inputs]
    are_pixels = [given.has_scaling and x in pictures for x in model.inputs]
    if len(paths) == 1 and paths[0].suffix.lower() == ".npz":
        with blame(paths[0]):
            return list(
                map(stored_array, in_order(read_archive(paths[0]), model), steps, are_pixels)
            )
    if len(paths) != len(model.inputs):
        names = ", ".join(repr(x.name) for x in model.inputs)
        raise GraphError(
            f"{len(paths)} file(s) came for {len(model.inputs)} input(s); give one for each of "
            f"{names}, or a .npz with those keys"
        )
    return list(map(read_input, paths, steps, are_pixels))


def read_stacks(paths: Sequence[Path], model: Graph) -> list[Array] | None:
    """The inputs' arrays, if each of the files holds several frames along a first axis."""
    suffixes = [path.suffix.lower() for path in paths]
    if suffixes == [".npz"]:
        with blame(paths[0]):
            arrays = in_order(read_archive(paths[0]), model)
    elif suffixes == [".npy"] * len(model.inputs):
        arrays = []
        for path in paths:
            with blame(path):
                arrays.append(open_array(path))
    else:
        return None
    for array, spec in zip(arrays, (x.spec for x in model.inputs), strict=True):
        fits = spec.array_shape in (array.shape[1:], (1, *array.shape[1:]))
        if not (fits and array.ndim) or spec.array_shape == array.shape:
            return None
    if len(counts := {len(array) for array in arrays}) > 1 or 0 in counts:
        raise GraphError(f"the inputs have {sorted(counts)} frames; give each as many, and some")
    return arrays


def read_input(path: Path, prepare: Preprocessing, are_pixels: bool = False) -> Array:
    """The stored values for one input. With `are_pixels`, an array is normalized too."""
    camera = prepare.recipe.camera
    with blame(path), reading():
        if path.suffix.lower() == ".npy":
            array = open_array(path)
            return (
                np.array(as_frame(array, camera))
                if camera
                else stored_array(array, prepare, are_pixels)
            )
        if camera and (not path.is_file() or path.stat().st_size != prepare.spec.size):
            raise Error(
                f"the model takes frames of {camera}; give a file of their {prepare.spec.size} "
                "raw bytes, or a .npy"
            )
        if camera:
            return as_frame(path.read_bytes(), camera)
    picture = np.asarray(read_picture(path))
    with blame(path):
        return prepare(picture)[0]


def stored_array(data: npt.ArrayLike, prepare: Preprocessing, are_pixels: bool = False) -> Array:
    """Floats are real values and integers stored ones. A batch axis of 1 may be left out."""
    array, spec = np.asarray(data), prepare.spec
    if spec.array_shape not in (array.shape, (1, *array.shape)):
        raise GraphError(f"the array has shape {array.shape}; give one of shape {spec.array_shape}")
    array = array.reshape(spec.array_shape)
    if are_pixels and array.dtype.kind in "fiu" and not prepare.recipe.camera:
        array = _normalized(array, prepare)
    if array.dtype.kind == "f" and (spec.quantization or spec.datatype.is_float):
        _check_range(array, prepare)
        return spec.quantize(array)
    if spec.datatype.is_float:
        raise GraphError(
            f"the array is {array.dtype}, and the model takes {spec.dtype}; scale it as in "
            f"training, and save it as {spec.dtype}"
        )
    return checked_copy(array, spec)


def _normalized(pixels: Array, prepare: Preprocessing) -> Array:
    if pixels.max(initial=0) > 1:
        check_scaling(prepare.recipe)
    is_per_channel = max(map(len, prepare.scaling)) > 1
    axis = 1 if is_per_channel and image_geometry(pixels.shape)[3] else -1
    return np.moveaxis(prepare.normalize(np.moveaxis(np.atleast_1d(pixels), axis, -1)), -1, axis)


def _check_range(real: Array, prepare: Preprocessing) -> None:
    """Refuse values that are scaled for another model. A loud sample may saturate a little."""
    spec = prepare.spec
    if spec.quantization and np.isnan(real).any():
        raise GraphError(f"the array holds NaN, which {spec.dtype} lacks; replace it")
    low, high = real_range(spec)
    if not spec.quantization and prepare.recipe.has_scaling and is_image(spec):
        low, high = prepare.ramp().min(), prepare.ramp().max()
    margin = (high - low) / 2
    if np.mean((real < low - margin) | (real > high + margin)) > _MOST_OUTSIDE:
        raise GraphError(
            f"the array runs from {real.min():.4g} to {real.max():.4g}, and the model takes "
            f"{low:.4g} to {high:.4g}; scale it as in training, or if these are pixels, give "
            "--mean and --std"
        )


def read_archive(path: Path) -> dict[str, Array]:
    try:
        with np.load(path) as archive:
            return dict(archive)
    except (
        OSError,
        ValueError,
        EOFError,
        TypeError,
        zipfile.BadZipFile,
        zlib.error,
        *_BAD_HEADER,
    ) as error:
        raise Error(f"{error}; save it again with np.savez") from None


def in_order(arrays: Mapping[str, Array], model: Graph) -> list[Array]:
    """One for each input, by its name. The only array of a model with one input may have any."""
    names = [x.name for x in model.inputs]
    if set(names) <= arrays.keys():
        return [arrays[name] for name in names]
    if (len(names), len(arrays)) != (1, 1):
        raise GraphError(f"it has the keys {list(arrays)}; give one for each of {names}")
    return list(arrays.values())


def open_array(path: Path) -> Array:
    """A `.npy` file, mapped into memory."""
    with reading():
        try:
            array: Array = np.lib.format.open_memmap(path, "r")  # type: ignore[no-untyped-call, unused-ignore]
        except _BAD_HEADER:
            raise Error("its header is damaged; save the array again") from None
    return array


def random_input(spec: TensorSpec, generator: np.random.Generator) -> Array:
    """Noise over a quantized or 8-bit range. Anything else, which may be an index, is 0 to 1."""
    if spec.datatype.is_float:
        return generator.random(spec.array_shape).astype(spec.dtype)
    spans_range = spec.quantization or spec.datatype in (DataType.UINT8, DataType.INT8)
    least, most = spec.datatype.limits if spans_range else (0, 1)
    return np.asarray(generator.integers(least, most, spec.array_shape, endpoint=True), spec.dtype)
