"""`vx run` and `vx eval` on detectors, and the labels in their files."""

import json
import zipfile
from dataclasses import replace

import numpy as np
import onnx
import pytest
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import vx
from tests.formats.onnx import models
from tests.support.paths import MODELS, SHARED
from tests.vision import heads
from tests.vision.heads import BOXES, planted
from tests.vision.test_detector import NAMED
from tests.vision.test_front import convolution
from vx._cli import main
from vx._core.graph import metadata_of, with_metadata
from vx._core.metadata import Metadata


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    planted(heads.yolov8(), metadata=NAMED).save("yolo.vx")
    (tmp_path / "images").mkdir()
    for scale in (1, 2, 3):
        Image.new("RGB", (96 * scale, 64 * scale)).save(f"images/{scale}.png")


def report(capsys, command):
    assert main([*command.split(), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def annotations(**changes):
    random = np.random.default_rng(0)
    objects = [
        {"image_id": scale, "category_id": category, "bbox": bbox, "area": 500, "iscrowd": 0}
        for scale in (1, 2, 3)
        for category, box in zip((30, 60), BOXES * scale, strict=True)
        for bbox in [(np.r_[box[:2], box[2:] - box[:2]] + random.normal(0, 3, 4)).tolist()]
    ]
    return {
        "images": [{"id": scale, "file_name": f"{scale}.png"} for scale in (1, 2, 3)],
        "categories": [{"id": 60, "name": "F"}, {"id": 30, "name": "c"}],
        "annotations": [{**entry, "id": number} for number, entry in enumerate(objects, 1)],
        "info": {},
    } | changes


def test_run_prints_and_draws_the_detections(capsys):
    found = report(capsys, "run yolo.vx images/2.png --draw out.png")["detections"]
    assert [(entry["index"], entry["label"]) for entry in found] == [(2, "c"), (5, "f")]
    np.testing.assert_allclose([entry["box"] for entry in found], BOXES * 2)
    assert Image.open("out.png").getpixel((84, 76)) != (0, 0, 0)
    assert report(capsys, "run yolo.vx images/2.png --threshold 0.95")["detections"] == []


def test_run_takes_a_raw_frame(capsys, tmp_path):
    vx.vision.with_camera("yolo.vx", vx.vision.Camera("nv12", 192, 128)).save("camera.vx")
    (tmp_path / "frame.yuv").write_bytes(bytes(192 * 192))
    np.testing.assert_allclose(
        report(capsys, "run camera.vx frame.yuv")["detections"][1]["box"], BOXES[1] * 2
    )
    assert main(["run", "camera.vx", "images/2.png"]) == 2
    assert "takes frames of nv12:192x128" in capsys.readouterr().err


def test_an_ambiguous_model_still_runs_and_says_what_to_give(capsys):
    planted(heads.selected()).save("unclear.vx")
    assert main(["run", "unclear.vx", "images/1.png"]) == 0
    out, err = capsys.readouterr()
    assert "float32 (1, 300, 6)" in out
    assert "--family yolo26" in err


@pytest.mark.parametrize("jobs", [1, 2])
def test_map_is_pycocotools(capsys, tmp_path, jobs):
    (tmp_path / "truth.json").write_text(json.dumps(annotations()))
    ours = report(capsys, f"eval yolo.vx images --annotations truth.json --jobs {jobs}")
    detector, truth = vx.vision.Detector("yolo.vx", threshold=0.001), COCO("truth.json")
    results = [
        {"image_id": n, "category_id": {2: 30, 5: 60}[d.index], "score": d.score, "bbox": bbox}
        for n in (1, 2, 3)
        for d in detector(f"images/{n}.png")
        for bbox in [[*d.box[:2], d.box[2] - d.box[0], d.box[3] - d.box[1]]]
    ]
    theirs = COCOeval(truth, truth.loadRes(results), "bbox")
    for step in (theirs.evaluate, theirs.accumulate, theirs.summarize):
        step()
    assert [ours["map"], ours["map50"], ours["map75"]] == theirs.stats[:3].tolist()
    assert 0.2 < ours["map"] < 0.9


def test_a_source_stands_in_for_annotations(capsys):
    assert report(capsys, "eval yolo.vx images --against yolo.vx")["map"] == pytest.approx(1)
    moved = heads.yolov8()
    moved[0, 0] += 4  # overlaps of 20/28 and 26/34, which pass 5 and 6 of the 10 limits
    planted(moved).save("moved.vx")
    assert report(capsys, "eval moved.vx images --against yolo.vx")["map"] == pytest.approx(0.55)


def test_a_classifier_against_its_source(capsys):
    planted(np.arange(9.0)[None]).save("a.vx")
    planted(np.array([[0.0, 1, 2, 3, 4, 5, 9, 7, 8]])).save("b.vx")
    scores = report(capsys, "eval a.vx images --against b.vx")
    assert (scores["images"], scores["top1"], scores["top5"]) == (3, 0, 1)


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        ("{", "not JSON"),
        ([], "no list of 'images'"),
        (annotations(images=[{"file_name": "1.png"}]), "images[0] lacks"),
        (annotations(annotations=[{"image_id": 9}]), "image_id 9, which is unlisted"),
        (annotations(annotations=[{"image_id": 1, "category_id": 30, "bbox": [1]}]), "no 'bbox'"),
        (annotations(annotations=[]), "no object"),
        (annotations(categories=[{"id": k, "name": "yak"} for k in (30, 60)]), "class named 'yak'"),
    ],
)
def test_malformed_annotations(capsys, tmp_path, document, cause):
    (tmp_path / "bad.json").write_text(document if document == "{" else json.dumps(document))
    assert main(["eval", "yolo.vx", "images", "--annotations", "bad.json"]) == 2
    assert cause in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "text", "wanted"),
    [
        ("labelmap.txt", "cat\r\ndog\r\n", Metadata(("cat", "dog"))),
        (
            "metadata.json",
            '{"names": {"0": "cat"}, "task": "detect"}',
            Metadata(("cat",), "detect"),
        ),
        (
            "temp_meta.txt",
            "{'kpt_shape': [4, 2], 'args': {'nms': True}}",
            Metadata((), "", (4, 2), True),
        ),
        ("temp_meta.txt", "__import__('os')", Metadata()),
    ],
)
def test_metadata_at_the_end_of_a_tflite_file(name, text, wanted):
    convolution().save("a.tflite")
    with zipfile.ZipFile("a.tflite", "a") as archive:
        archive.writestr(name, text)
    assert metadata_of(vx.load("a.tflite")) == wanted


def test_metadata_survives_quantizing_and_saving():
    model = models.parse(
        "(float[1,3,8,8] x) => (float[1,2,8,8] y) { y = Conv(x, w) }", w=models.noise(2, 3, 1, 1)
    )
    onnx.helper.set_model_props(
        model, {"names": "{0: 'c\u00e9'}", "task": "pose", "kpt_shape": "[2, 3]"}
    )
    quantized = vx.quantize(
        models.load(model), [models.noise(1, 3, 8, 8, seed=n) for n in range(4)]
    )
    for name in ("a.vx", "a.tflite"):
        quantized.save(name)
        assert replace(metadata_of(vx.load(name)), recipes={}) == Metadata(
            ("c\u00e9",), "pose", (2, 3)
        )
    with pytest.raises(vx.UnsupportedError, match="task is 'obb'"):
        vx.vision.Detector(with_metadata(quantized, Metadata(task="obb")))


@pytest.mark.shared
def test_the_shared_ssd_names_a_person(capsys):
    model, picture = (
        MODELS / "ssd_mobilenet_v1_coco_uint8.tflite",
        SHARED / "silicon/grace_hopper.bmp",
    )
    assert report(capsys, f"run {model} {picture}")["detections"][0]["label"] == "person"
