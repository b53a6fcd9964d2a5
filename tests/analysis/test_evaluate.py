import json
import os
import pickle
import sys
from concurrent.futures import Executor, Future, ThreadPoolExecutor

import numpy as np
import pytest
from distributed import LocalCluster
from PIL import Image

import vx
from tests.analysis.models import node, write_onnx, write_residual
from tests.support.tiny_model import solid_image, write_color_classifier
from vx._analysis.evaluate import scoring
from vx._data.dataset import find_classes

COLORS = {"red": (200, 30, 10), "green": (20, 180, 90), "blue": (0, 50, 220)}


@pytest.fixture
def files(tmp_path):
    """Each class has 9 images of its own color, and one of another."""
    for name, stranger in zip(COLORS, ["green", "blue", "red"], strict=True):
        folder = tmp_path / "images" / name
        (folder / "more").mkdir(parents=True)
        for number in range(9):
            Image.fromarray(solid_image(COLORS[name], 5 + number)).save(folder / f"{number}.png")
        Image.fromarray(solid_image(COLORS[stranger])).save(folder / "more" / "odd.bmp")
    (folder / "notes\x1b.txt").write_text("no image")
    (folder / "cut.png").write_bytes((folder / "0.png").read_bytes()[:50])
    (folder / ".DS_Store").touch()
    os.mkfifo(folder / "pipe")
    (tmp_path / "labels.txt").write_text("\n".join(COLORS))
    write_color_classifier(tmp_path / "m.tflite")
    return tmp_path


def evaluate(files, **arguments):
    return vx.evaluate(
        files / "m.tflite", files / "images", labels=files / "labels.txt", **arguments
    )


def test_scores_and_unreadable_files(files, backend):
    report = evaluate(files, jobs=1, tflite=True, backend=backend)
    assert (report["images"], report["top1"], report["top5"]) == (30, 0.9, 1.0)
    assert report["tflite"] == {"top1": 0.9, "top5": 1.0}
    names = [entry["path"].rpartition("/")[2] for entry in report["unreadable"]]
    assert names == ["cut.png", "notes\x1b.txt", "pipe"]


def test_the_table(files, cli):
    status, out, _ = cli("eval", "m.tflite", "images", "--labels", "labels.txt", "--jobs", 1)
    assert status == 0
    assert r"skipped images/blue/notes\x1b.txt: it is not an image" in out
    assert out.splitlines()[-1].split() == ["imx8mp", "(sim)", "90.00%", "100.00%"]


def test_two_processes_agree_with_one(files):
    assert evaluate(files, jobs=2, tflite=True) == evaluate(files, jobs=1, tflite=True)


@pytest.mark.parametrize("processes", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_dask_cluster_agrees(files, cli, processes):
    expected = evaluate(files, jobs=1)
    settings = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(
        n_workers=2, threads_per_worker=1, processes=processes, **settings
    ) as cluster:
        arguments = ["--labels", "labels.txt", "--json", "--scheduler", cluster.scheduler_address]
        assert json.loads(cli("eval", "m.tflite", files / "images", *arguments)[1]) == expected
        with cluster.get_client() as client:
            assert evaluate(files, executor=client.get_executor()) == expected


class Watched(ThreadPoolExecutor):
    models = most_unfinished = 0

    def submit(self, function, *arguments):
        self.models += function is scoring.score_with
        self.futures = [f for f in getattr(self, "futures", []) if not f.done()]
        self.futures.append(super().submit(function, *arguments))
        self.most_unfinished = max(self.most_unfinished, len(self.futures))
        return self.futures[-1]


def test_the_model_travels_once_and_few_images_are_under_way(files):
    for number in range(100):
        (files / f"images/red/copy{number}.png").hardlink_to(files / "images/red/0.png")
    with Watched(2) as executor:
        assert evaluate(files, executor=executor, jobs=2) == evaluate(files, jobs=1)
    assert executor.models == 1
    assert executor.most_unfinished <= 4


class Remote(Executor):
    """Everything passes through pickle, as it does to another machine."""

    def submit(self, function, *arguments):
        future = Future()
        future.set_result(function(*pickle.loads(pickle.dumps(arguments))))
        return future


def test_top_five_and_ties_on_a_float_model_with_a_host_layer(tmp_path):
    nodes = [node("Flatten", "x", "a"), node("Cast", "a", "y", to=7)]
    model = write_onnx(tmp_path / "m.onnx", nodes, (1, 1, 2, 4), y_type=7)
    pixels = np.uint8([[9, 9, 8, 7], [6, 6, 0, 1]])  # class n has rank n
    for label in (0, 1, 4, 5):
        (tmp_path / f"images/{label}").mkdir(parents=True)
        Image.fromarray(pixels).save(tmp_path / f"images/{label}/a.png")
    with pytest.raises(vx.Error, match="give --mean and --std"):
        vx.evaluate(model, tmp_path / "images")
    report = vx.evaluate(model, tmp_path / "images", mean=[0], executor=Remote())
    assert (report["top1"], report["top5"], report["tflite"]) == (0.25, 0.75, None)


@pytest.mark.parametrize(
    ("names", "labels", "expected"),
    [
        ("b a c", None, {"a": 0, "b": 1, "c": 2}),
        ("2 00", None, {"2": 2, "00": 0}),
        ("Hot_Dog 1", ["crane", "crane", "hot dog"], {"Hot_Dog": 2, "1": 1}),
        ("n01440764 carp", ["x", "n01440764 tench", "koi, carp"], {"n01440764": 1, "carp": 2}),
        ("a b", None, "2 subfolders but the model scores 3"),
        ("3", None, "past the model's 3 classes"),
        ("crane", ["crane", "crane", "dog"], r"fits the classes \[0, 1\]"),
        ("cat", ["a", "b", "c"], "is not among the labels"),
        ("a", ["a", "b"], "the labels name 2 classes"),
        ("", None, "has no subfolders"),
    ],
)
def test_subfolders_find_their_classes(tmp_path, names, labels, expected):
    for name in names.split():
        (tmp_path / name).mkdir()
    labels = labels and dict(enumerate(labels))
    if isinstance(expected, str):
        with pytest.raises(vx.Error, match=expected):
            find_classes(tmp_path, 3, labels)
    else:
        assert {path.name: n for path, n in find_classes(tmp_path, 3, labels).items()} == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("m.tflite nowhere", "nowhere: No such file"),
        ("m.tflite empty", "has no readable image"),
        ("m.tflite images --jobs 0", "give 1 or more"),
        ("other.tflite images", "give a classifier"),
        ("m.tflite images --scheduler tcp://127.0.0.1:1", "pip install 'vx-npu[dask]'"),
    ],
)
def test_bad_input(files, cli, monkeypatch, arguments, message):
    monkeypatch.setitem(sys.modules, "distributed", None)
    (files / "empty/0").mkdir(parents=True)
    write_residual(files / "other.tflite")
    status, out, err = cli("eval", *arguments.split())
    assert (status, out) == (2, "")
    assert message in err
