"""examples/delegate.py and examples/detect.py."""

import runpy
import sys

import numpy as np
import pytest
from flatbuffers import flexbuffers
from PIL import Image

from tests.formats.tflite.sketch import Sketch, relu_plus_one
from tests.formats.tflite.test_detection import OPTIONS
from tests.support.paths import ROOT


@pytest.fixture
def run_example(tmp_path, monkeypatch, capsys):
    def run(name, model, *arguments):
        (tmp_path / "model.tflite").write_bytes(model)
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", [name, "model.tflite", *arguments])
        runpy.run_path(str(ROOT / "examples" / name), run_name="__main__")
        return capsys.readouterr().out

    return run


def red_detector():
    """It takes one pixel for the scores of three classes, in a box at a fixed place."""
    sketch, unit = Sketch(), (1 / 255, 0)
    inputs = [sketch.input((1, 1, 1, 3), "uint8", unit), sketch.constant(np.int32([1, 1, 3]))]
    scores = sketch.op("RESHAPE", inputs, sketch.tensor((1, 1, 3), "uint8", unit))
    encodings = sketch.constant(np.zeros((1, 1, 4), np.float32))
    anchors = sketch.constant(np.float32([[0.5, 0.25, 0.8, 0.3]]))
    outputs = [sketch.tensor(()) for _ in range(4)]
    custom = bytes(flexbuffers.Dumps(OPTIONS | {"num_classes": 3}))
    sketch.op("TFLite_Detection_PostProcess", [encodings, scores, anchors], *outputs, custom=custom)
    return sketch.finish(*outputs)


def test_the_delegate_example(run_example):
    assert run_example("delegate.py", relu_plus_one()).splitlines() == [
        "vx runs 2 of 2 nodes, in 1 partition(s)",
        "'t3' float32 (2, 3) differs from the CPU's by at most 0",
    ]


def test_the_detector_draws_its_box(run_example, tmp_path):
    Image.new("RGB", (300, 100), (204, 0, 0)).save(tmp_path / "in.png")
    (tmp_path / "labels").write_text("red\ngreen\nblue\n")
    printed = run_example("detect.py", red_detector(), "in.png", "out.png", "--labels", "labels")
    assert printed == "red 80% at [30, 10, 120, 90]\n"
    with Image.open(tmp_path / "out.png") as drawn:
        rows, columns = (np.asarray(drawn) != (204, 0, 0)).any(axis=2).nonzero()
    corners = [columns.min(), rows.min(), columns.max(), rows.max()]
    np.testing.assert_allclose(corners, [30, 10, 120, 90], atol=1)


def test_the_detector_refuses_other_models(run_example, tmp_path):
    Image.new("RGB", (3, 2)).save(tmp_path / "in.png")
    with pytest.raises(SystemExit, match="give an SSD"):
        run_example("detect.py", relu_plus_one(), "in.png", "out.png")
