"""The models and results that `fixtures/make.py` got from the real Paddle."""

import tarfile
from pathlib import Path

import numpy as np

import vx

FIXTURES = Path(__file__).parent / "fixtures"
ARCHIVES = {version: FIXTURES / f"{version}.tar.xz" for version in ("paddle2", "paddle3")}


def case_names():
    names = []
    for version, path in ARCHIVES.items():
        with tarfile.open(path) as archive:
            files = map(Path, archive.getnames())
        names += [f"{version}/{file.parent}" for file in files if file.name == "results.npz"]
    return names


def recorded(folder):
    """A case's inputs by name, and the outputs of Paddle's predictor."""
    with np.load(folder / "results.npz") as arrays:
        inputs = {name: arrays[name] for name in arrays if not name.startswith("arr_")}
        return inputs, [arrays[f"arr_{index}"] for index in range(len(arrays) - len(inputs))]


def run(path, inputs, backend="sim"):
    shapes = {name: data.shape for name, data in inputs.items()}
    context = vx.Context(backend, per_channel="shader")  # "core" rounds the weights again
    with vx.load(path, context=context, input_shapes=shapes) as model:
        return model(*(inputs[tensor.name] for tensor in model.inputs))
