"""Files that are not what their names promise, and files as people's tools save them."""

import io
import os
import random
import subprocess
import sys

import numpy as np
import pytest
from PIL import ExifTags, Image

import vx
from tests.formats.fuzz.formats import FORMATS, seeds
from tests.formats.fuzz.mutate import mutate_bytes
from tests.formats.fuzz.trial import capped
from tests.formats.tflite.sketch import Sketch
from tests.support.tiny_model import read_for, solid_image, write_color_classifier

LFS_POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 9\n"
IMAGE = vx.TensorSpec("uint8", (3, 8, 6, 1), "input", vx.Quantization.asymmetric(1 / 255))
PIXELS = np.arange(144, dtype=np.uint8).reshape(6, 8, 3)


@pytest.mark.parametrize("suffix", [".tflite", ".onnx", ".pdmodel", ".nb"])
@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda path: path.write_text(LFS_POINTER), "Git LFS pointer.*git lfs pull"),
        (lambda path: path.touch(), "the file is empty"),
        (os.mkfifo, "it is a pipe"),
        (os.mkdir, "it is a folder"),
    ],
    ids=["lfs", "empty", "fifo", "folder"],
)
def test_something_else_in_place_of_a_model(make, message, suffix, tmp_path):
    make(tmp_path / f"model{suffix}")
    with pytest.raises(vx.ModelError, match=rf"model\{suffix}: .*{message}"):
        vx.load(tmp_path / f"model{suffix}")


def test_an_edge_tpu_model(tmp_path):
    sketch = Sketch()
    y = sketch.op("edgetpu-custom-op", [sketch.input((4,))], sketch.tensor((4,)), custom=b"\0")
    (tmp_path / "model.tflite").write_bytes(sketch.finish(y))
    with pytest.raises(vx.UnsupportedError, match="compiled for Google's Edge TPU"):
        vx.load(tmp_path / "model.tflite")


def test_a_diagonal_set_in_a_vector(tmp_path):
    sketch = Sketch()
    y = sketch.op("MATRIX_SET_DIAG", [sketch.input((4,)), sketch.input((4,))], sketch.tensor((4,)))
    (tmp_path / "model.tflite").write_bytes(sketch.finish(y))
    with pytest.raises(vx.ModelError, match="give it a matrix"):
        vx.load(tmp_path / "model.tflite")


@pytest.mark.parametrize("name", FORMATS)
def test_upper_case_spaces_and_accents(name, tmp_path):
    (folder := tmp_path / "mes modèles").mkdir()
    paths = {folder / f"été 2.{file.upper()}": data for file, data in seeds(name)[0].items()}
    for path, data in paths.items():
        path.write_bytes(data)
    assert all(vx.load(path).outputs for path in paths)


@pytest.mark.parametrize(("orientation", "turns"), [(3, 2), (6, 1), (8, 3)])
def test_a_photo_is_turned_upright(orientation, turns, tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    Image.fromarray(np.rot90(PIXELS, turns)).save(tmp_path / "photo.png", exif=exif)
    np.testing.assert_array_equal(read_for(IMAGE, tmp_path / "photo.png")[0], PIXELS)


@pytest.mark.parametrize("array", [np.asfortranarray(PIXELS), (PIXELS / 255).astype(">f4")])
def test_an_array_in_another_order(array, tmp_path):
    with (tmp_path / "in.NPY").open("wb") as file:
        np.save(file, array)
    np.testing.assert_array_equal(read_for(IMAGE, tmp_path / "in.NPY")[0], PIXELS)


@pytest.mark.parametrize(
    ("array", "message"),
    [(PIXELS.astype(object), "Python objects"), (np.full(PIXELS.shape, np.nan), "holds NaN")],
)
def test_an_array_that_is_no_input(array, message, tmp_path):
    np.save(tmp_path / "in.npy", array)
    with pytest.raises(vx.Error, match=rf"in\.npy: .*{message}"):
        read_for(IMAGE, tmp_path / "in.npy")


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")
@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("kind", ["npy", "png", "jpeg", "bmp", "gif", "tiff"])
def test_a_damaged_input_is_read_or_refused(kind, tmp_path, monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10**6)  # a larger one is slow by right
    whole, rng, path, refusals = io.BytesIO(), random.Random(0), tmp_path / f"in.{kind}", 0
    if kind == "npy":
        np.save(whole, PIXELS)
    else:
        exif = Image.Exif()
        exif[ExifTags.Base.Orientation] = 6
        Image.fromarray(PIXELS).save(whole, kind, exif=exif)
    for _ in range(200):
        path.write_bytes(mutate_bytes(rng, whole.getvalue()))
        try:
            with capped():
                assert read_for(IMAGE, path).shape == IMAGE.array_shape
        except vx.Error:
            refusals += 1
    assert refusals


@pytest.fixture
def command(tmp_path):
    write_color_classifier(tmp_path / "model.tflite")
    np.save(tmp_path / "in.npy", solid_image((1, 2, 3)))
    return [sys.executable, "-m", "vx", "run", tmp_path / "model.tflite", tmp_path / "in.npy"]


def test_a_label_that_the_locale_cannot_spell(command, tmp_path):
    (tmp_path / "labels.txt").write_text("rouge\nvert\nété", "utf-8")
    command += ["--labels", tmp_path / "labels.txt"]
    environment = os.environ | {"PYTHONIOENCODING": "ascii"}
    assert rb"\xe9t\xe9" in subprocess.check_output(command, env=environment)


def test_a_closed_pipe_ends_the_command_in_silence(command):
    reader, writer = os.pipe()
    os.close(reader)
    result = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (result.returncode, result.stderr) == (141, b"")
