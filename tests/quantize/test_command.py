"""`vx quantize` and `vx compare --against SOURCE`, with good samples and bad."""

import itertools
import json
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image

import vx
from tests.analysis.models import HOSTILE, write_residual
from tests.quantize.models import SHAPE, samples

SCALING = ("--mean", 128, "--std", 40)


@pytest.fixture
def pictures(tmp_path):
    (folder := tmp_path / "pictures" / "more").mkdir(parents=True)
    for number, sample in enumerate(samples(12)):
        pixels = np.uint8(np.clip(sample[0].transpose(1, 2, 0) * 40 + 128, 0, 255))
        Image.fromarray(pixels).save(folder / f"{number}.PNG")
    for name in ("README.txt", "._0.PNG", ".DS_Store"):
        (folder / name).write_text("no picture")
    return folder.parent


@pytest.mark.parametrize("name", ["q.vx", "q.tflite"])
def test_quantize_run_and_compare(cli, mobile, pictures, name):
    status, out, _ = cli("quantize", mobile, pictures, "--target", "a311d", *SCALING, "-o", name)
    assert status == 0
    assert "On a311d, every output passes" in out
    assert "was fitted to 11 sample(s)" in out
    assert cli("run", name, pictures / "more/0.PNG", *SCALING)[0] == 0
    status, out, _ = cli("compare", name, pictures, "--against", mobile, "--json", *SCALING)
    report = json.loads(out)
    assert (status, report["samples"]) == (0, 12)
    assert min(row["snr_db"] for row in report["layers"]) > 20


def test_a_missed_goal_has_status_1_and_keeps_the_file(cli, mobile, pictures):
    status, out, _ = cli(
        "quantize", mobile, pictures, *SCALING, "--goal", 150, "--json", "-o", "q.vx"
    )
    assert (status, json.loads(out)["passed"], Path("q.vx").exists()) == (1, False, True)
    assert cli("compare", "q.vx", pictures, "--against", mobile, "--goal", 150, *SCALING)[0] == 1


def test_arrays_alone_stacked_and_in_archives(cli, mobile):
    Path("arrays").mkdir()
    np.save("arrays/a.npy", np.float64(samples(1)[0][0]))
    np.save("arrays/b.npy", np.concatenate(samples(5)))
    np.savez("arrays/c.npz", x=samples(1, seed=3)[0])
    report = json.loads(cli("quantize", mobile, "arrays", "-o", "q.vx", "--json")[1])
    assert report["samples"] + report["fitted_samples"] == 7


def test_the_page_keeps_names_as_text(cli):
    model = write_residual(Path("m.tflite"), name=HOSTILE)
    np.save("x.npy", np.random.default_rng(0).integers(-128, 128, (6, 6, 8, 3), np.int8))
    status, out, _ = cli("quantize", model, "x.npy", "-o", "q.vx", "--html", "q.html")
    page = Path("q.html").read_text()
    assert (status, page.count("<circle")) == (0, 5)
    assert "<script" not in page
    assert "\x1b" not in out + page


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("empty",), "holds no pictures"),
        (("missing", *SCALING), "missing: No such file"),
        (("pictures",), "give --mean and --std"),
        (("pictures", "broken.jpg", *SCALING), "broken.jpg: cannot identify"),
        (("pictures/more/0.PNG", *SCALING), "one sample cannot"),
        (("shape.npy",), "shape.npy: the array has shape (2, 2); give one of shape (1, 3, 12, 16)"),
        (("nan.npy",), "nan.npy: it holds NaN"),
        (("bytes.npy",), "the array is uint8, and the model takes float32"),
        (("broken.npz",), "save it again with np.savez"),
        (("pictures", *SCALING, "--type", "conv55=int16"), "such as 'conv5'"),
        (("pictures", *SCALING, "--type", "conv5=int4"), "use one of uint8"),
        (("pictures", *SCALING, "--goal", "nan"), "give a signal-to-noise ratio"),
        (("pictures", *SCALING, "-o", "q.onnx"), "vx saves .vx and .tflite"),
        (("pictures", *SCALING, "--outputs", "conv5_ou"), "nearest names are 'conv5_out'"),
    ],
)
def test_bad_input(cli, mobile, pictures, arguments, message):
    Path("empty").mkdir()
    for name in ("broken.jpg", "broken.npz"):
        Path(name).write_text("PK\3\4 and no more")
    np.save("shape.npy", np.zeros((2, 2)))
    np.save("nan.npy", np.full(SHAPE, np.nan))
    np.save("bytes.npy", np.zeros(SHAPE, np.uint8))
    status, _, err = cli("quantize", "-o", "q.vx", mobile, *arguments)
    assert (status, Path("q.vx").exists()) == (2, False)
    assert message in err


def test_real_values_outside_a_quantized_inputs_range(tmp_path):
    with pytest.raises(
        vx.GraphError, match="sample 0: the array runs from 255 to 255, and the model takes"
    ):
        vx.quantize(write_residual(tmp_path / "m.tflite"), np.full((4, 6, 8, 3), 255.0))


def test_a_sample_on_another_scale_is_named(mobile, caplog):
    vx.quantize(mobile, [*samples(7), 255 * samples(1)[0]])
    assert "sample 7 reaches" in caplog.text


def test_endless_samples_are_capped(mobile):
    _, report = vx.quantize_with_report(mobile, itertools.cycle(samples()))
    assert report["samples"] + report["fitted_samples"] == 256
    assert "Only 256 of the samples" in report["warnings"][0]


def test_a_source_of_another_shape(cli, mobile, detector):
    status, _, err = cli("compare", mobile, "--against", detector)
    assert status == 2
    assert "give the model that it was quantized from" in err


def test_the_source_is_never_overwritten(cli, mobile, pictures):
    before = onnx.load(mobile)
    assert cli("quantize", mobile, pictures, *SCALING, "-o", "q.vx", "--html", mobile)[0] == 2
    assert onnx.load(mobile) == before
