import json
import shutil
import subprocess
from html.parser import HTMLParser

import numpy as np
import onnx
import pytest

import vx
from tests.analysis.models import HOSTILE, node, write_onnx, write_residual
from tests.formats.tflite.writer import run_tflite
from tests.support.paths import MODELS

IMAGE = np.random.default_rng(1).integers(-60, 60, (1, 6, 8, 3), np.int8)


@pytest.fixture
def model(tmp_path):
    return write_residual(tmp_path / "m.tflite")


def failures(report):
    return [layer["layer"] for layer in report["layers"] if not layer["passed"]]


def test_the_last_cumulative_error_is_that_of_the_real_graph(model, plant):
    plant("TFLite node 0", 3)
    report = vx.compare(model, [IMAGE], against="tflite")
    assert [layer["layer"] for layer in report["layers"]] == [f"TFLite node {n}" for n in range(5)]
    assert (failures(report), report["notes"]) == (["TFLite node 0"], [])
    ((theirs,),) = run_tflite(model.read_bytes(), [IMAGE])
    a, b = (y.ravel() - 3.0 for y in (vx.load(model)(IMAGE)[0], theirs))
    assert (a != b).any()
    assert report["layers"][-1]["cumulative"] == {
        "largest": abs(a - b).max(),
        "share": np.mean(a != b),
        "cosine": pytest.approx(a @ b / np.linalg.norm(a) / np.linalg.norm(b)),
    }


@pytest.mark.parametrize("layer", ["TFLite node 1", "TFLite node 2"])
def test_a_planted_error_is_blamed_on_its_layer_alone(cli, model, plant, layer):
    plant(layer, 9)
    np.save("in.npy", IMAGE)
    status, out, _ = cli("compare", model, "in.npy", "--against", "tflite", "--json")
    report = json.loads(out)
    assert (status, failures(report), report["first_failure"]) == (1, [layer], layer)
    assert report["layers"][-1]["cumulative"]["largest"] > 1
    assert f"The first is {layer}" in cli("compare", model, "--against", "tflite")[1]
    assert cli("compare", model, "--against", "tflite", "--tolerance", 10)[0] == 0


@pytest.mark.parametrize("name", ["", "same"])
def test_tensors_need_no_names_of_their_own(tmp_path, name):
    report = vx.compare(write_residual(tmp_path / "m.tflite", name=name), against="tflite")
    assert (len(report["layers"]), failures(report)) == (5, [])


def test_only_the_driver_is_held_to_exact_claims(model):
    report = vx.compare(model, [IMAGE], against="tflite")
    assert (report["tolerance"], report["surprises"]) == (1, [])
    assert [layer["strict"] for layer in report["layers"]] == [False] * 5


@pytest.mark.emulator
def test_the_command_against_the_driver(cli, model):
    np.save("in.npy", IMAGE)
    status, out, _ = cli("compare", model, "in.npy", "--against", "driver", "--tolerance", 0)
    assert status == 0
    assert out.endswith("every layer is within 0 step(s) of driver.\n")


@pytest.mark.emulator
def test_by_default_an_exact_layer_fails_at_one_step(cli, model, plant):
    plant("TFLite node 1", 1)
    command = ("compare", model, "--against", "driver")
    status, out, _ = cli(*command)
    assert status == 1
    assert "or 0 where claimed exact. The first is TFLite node 1" in out
    assert cli(*command, "--tolerance", 1)[0] == 0


def test_onnx_runtime_with_a_host_layer(tmp_path, plant):
    nodes = [
        node("Conv", "x w", "a"),
        node("Transpose", "a", "b", perm=[0, 2, 3, 1]),
        node("Tanh", "b", "c"),
        node("Transpose", "c", "d", perm=[0, 3, 1, 2]),
        node("ArgMax", "d", "y", axis=1),
    ]
    w = np.random.default_rng(0).normal(0, 0.2, (4, 3, 3, 3)).astype(np.float32)
    path = write_onnx(tmp_path / "m.onnx", nodes, ("n", 3, 7, 8), onnx.TensorProto.INT64, w=w)
    report = vx.compare(path, against="onnxruntime", input_shapes={"x": (2, 3, 7, 8)})
    assert [layer["tensor"] for layer in report["layers"]] == ["a", "c", "y"]
    assert failures(report) == []
    plant("a_node", np.float32("nan"))
    report = vx.compare(path, against="onnxruntime")
    assert failures(report) == ["a_node"]
    assert report["layers"][0]["isolated"]["largest"] is None
    json.dumps(report, allow_nan=False)


def test_onnx_runtime_on_a_quantized_model(tmp_path):
    nodes = [
        node("QuantizeLinear", "x s z", "xq"),
        node("DequantizeLinear", "xq s z", "xd"),
        node("DequantizeLinear", "w s", "wd"),
        node("Conv", "xd wd", "a"),
        node("QuantizeLinear", "a s z", "aq"),
        node("DequantizeLinear", "aq s z", "y"),
    ]
    w = np.random.default_rng(0).integers(-20, 20, (4, 3, 3, 3), np.int8)
    constants = {"w": w, "s": np.float32(0.01), "z": np.int8(-5)}
    path = write_onnx(tmp_path / "m.onnx", nodes, (1, 3, 7, 8), **constants)
    report = vx.compare(path, against="onnxruntime")
    assert [(row["tensor"], row["passed"]) for row in report["layers"]] == [
        ("xq", True),
        ("aq", True),
        ("y", True),
    ]


def test_onnx_runtime_is_kept_from_saturating(tmp_path):
    nodes = [
        node("QuantizeLinear", "x s z", "xq"),
        node("QLinearConv", "xq s z w s wz sy z", "y"),
    ]
    constants = {"w": np.full((4, 8, 1, 1), 127, np.int8), "wz": np.int8(0), "z": np.uint8(0)}
    constants |= {"s": np.float32(1 / 255), "sy": np.float32(0.02)}
    path = write_onnx(tmp_path / "m.onnx", nodes, (1, 8, 3, 5), onnx.TensorProto.UINT8, **constants)
    assert failures(vx.compare(path, against="onnxruntime")) == []


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.text += dict(attributes).get("title", "")  # a shortened name is whole there
        assert all(value.startswith("#") for name, value in attributes if name in ("href", "src"))

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def page(cli, tmp_path, plant):
    plant("TFLite node 2", 9)
    path = write_residual(tmp_path / "<i>.tflite", name=HOSTILE)
    status, out, _ = cli("compare", path, "--against", "tflite", "--html", "page.html")
    assert status == 1
    assert "<script>" in out
    assert "\x1b" not in out
    return tmp_path / "page.html"


def check_page(text):
    page = Page(text)
    assert not {"script", "i", "link"} & set(page.tags)
    assert (page.tags.count("polyline"), page.tags.count("circle")) == (2, 10)
    assert page.text.count(HOSTILE.replace("\x1b", r"\x1b")) == 6


def test_the_page_keeps_names_as_text(page):
    check_page(page.read_text("utf-8"))


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_the_page_in_a_browser(page, tmp_path):
    offline = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
    options = ["--headless", "--no-sandbox", f"--user-data-dir={tmp_path}/profile", *offline]
    command = ["chromium", *options, "--dump-dom", page.as_uri()]
    check_page(subprocess.run(command, capture_output=True, text=True, timeout=300).stdout)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--against onnxruntime", "is not an ONNX model"),
        ("--against tflite --tolerance -1", "give 0 or more"),
        ("--against tflite --html nowhere/page.html", "there is no folder"),
        ("--against tflite --html m.tflite", "the model itself"),
        ("a.npy b.npy --against tflite", "2 file(s) came for 1 input(s)"),
    ],
)
def test_bad_input(cli, model, arguments, message):
    status, out, err = cli("compare", model, *arguments.split())
    assert (status, out) == (2, "")
    assert message in err


def test_inputs_may_follow_the_options(cli, model):
    np.save("in.npy", IMAGE)
    status, out, _ = cli("compare", model, "--against", "tflite", "in.npy", "--json")
    assert (status, json.loads(out)["notes"]) == (0, [])


def test_bad_arguments(model):
    with pytest.raises(vx.GraphError, match="a list with one array for each of 't0'"):
        vx.compare(model, IMAGE, against="tflite")
    with pytest.raises(vx.UnsupportedError, match="cannot run a Graph"):
        vx.compare(vx.load(model), against="tflite")
    with pytest.raises(vx.UnsupportedError, match="use one of tflite, onnxruntime, driver"):
        vx.compare(model, against="torch")


@pytest.mark.shared
@pytest.mark.parametrize("name", ["resnet8_int8", "resnet8_float32", "kws_int8"])
def test_published_models_are_within_a_step_of_tflite(name):
    report = vx.compare(MODELS / f"mlperf_tiny_{name}.tflite", against="tflite")
    assert len(report["layers"]) >= 13
    assert failures(report) == []
