"""A saved model knows how it is fed, and no command loses a file."""

import json
import logging
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

import vx
from tests.vision.heads import CLASSES, planted, yolov8
from vx._cli import main
from vx.vision import Camera, Detector, with_camera

SIDE = 16
MEAN, STD = np.array([123.7, 116.3, 103.5]), np.array([58.4, 57.1, 57.4])
NORMALIZE = "--mean", *MEAN, "--std", *STD
KERNEL = np.random.default_rng(0).normal(0, 0.05, (5, SIDE, SIDE, 3)).astype(np.float32)
NAMES = ["ant", "bee", "cat", "dog", "eel"]


def command(*arguments):
    return main(list(map(str, arguments)))


def photo(seed, brightness=1.0, size=(48, 32)):
    coarse = np.random.default_rng(seed).integers(0, 256, (4, 4, 3)) * brightness
    return Image.fromarray(coarse.astype(np.uint8)).resize(size, Image.Resampling.BICUBIC)


def fill(folder, brightness=1.0):
    Path(folder).mkdir()
    for seed in range(24):
        photo(seed, brightness).save(f"{folder}/{seed}.png")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """A linear classifier in float, samples for it, and a picture that is none of them."""
    monkeypatch.chdir(tmp_path)
    graph = vx.Context().create_graph()
    x = graph.create_tensor(vx.TensorSpec("float32", (3, SIDE, SIDE, 1), "input"), name="x")
    rows = vx.ops.Reshape((KERNEL[0].size, 1))(x)
    weights = graph.create_constant(KERNEL.reshape(5, -1))
    graph.mark_output(vx.ops.FullyConnected(0)(rows, weights, None))
    graph.save("source.vx")
    fill("pictures")
    photo(99).save("cat.png")
    Path("labels.txt").write_text("\n".join(NAMES))


def quantize(*options, output="model.vx", samples="pictures"):
    return command("quantize", "source.vx", samples, *NORMALIZE, "-o", output, *options)


def scores(model, *arguments):
    assert command("run", model, *arguments, "-o", "scores.npy") == 0
    return vx.load(model).outputs[0].spec.dequantize(np.load("scores.npy"))[0]


def stretched(image):
    return np.asarray(image.resize((SIDE, SIDE), Image.Resampling.BILINEAR))


def assert_scores(actual, pixels, most=0.12):
    np.testing.assert_allclose(actual, np.tensordot(KERNEL, (pixels - MEAN) / STD, 3), atol=most)


@pytest.mark.parametrize("output", ["model.vx", "model.tflite"])
@pytest.mark.parametrize(
    ("options", "prepare"),
    [
        ((), stretched),
        (("--bgr",), lambda image: stretched(image)[..., ::-1]),
        (("--fit", "crop"), lambda image: stretched(image.crop((8, 0, 40, 32)))),
        (("--fit", "crop:0.5"), lambda image: stretched(image.crop((16, 8, 32, 24)))),
    ],
)
def test_a_run_needs_no_option_and_may_repeat_them(output, options, prepare):
    assert quantize(*options, output=output) == 0
    assert_scores(plain := scores(output, "cat.png"), prepare(photo(99)))
    np.testing.assert_array_equal(scores(output, "cat.png", *NORMALIZE, *options), plain)


@pytest.mark.parametrize(
    ("options", "both"),
    [
        (("--mean", 1, "--std", 2), "mean is 1, but the model was saved with 123.7 116.3 103.5"),
        (("--std", *STD), "mean is 0, but"),
        (("--fit", "crop"), "fit is crop, but the model was saved with stretch"),
        (("--bgr",), "bgr is True, but the model was saved with False"),
    ],
)
def test_an_option_that_contradicts_the_file_is_refused(options, both, capsys):
    quantize()
    assert command("run", "model.vx", "cat.png", *options) == 2
    assert both in capsys.readouterr().err


@pytest.mark.parametrize("output", ["model.vx", "model.tflite"])
def test_the_labels_and_the_chip_are_kept(output, capsys):
    quantize("--labels", "labels.txt", "--target", "a733", output=output)
    capsys.readouterr()
    assert command("run", output, "cat.png", "--json") == 0
    report = json.loads(capsys.readouterr().out)
    best = np.tensordot(KERNEL, (stretched(photo(99)) - MEAN) / STD, 3).argmax()
    assert (report["target"], report["top"][0]["label"]) == ("a733", NAMES[best])
    assert vx.quantize_with_report(output, "pictures")[1]["target"] == "a733"
    Path("labels.txt").write_text("\n".join(NAMES[::-1]))
    assert command("run", output, "cat.png", "--labels", "labels.txt") == 2


def test_a_chip_from_the_environment_is_announced(monkeypatch, caplog):
    quantize("--target", "a733")
    monkeypatch.setenv("VX_TARGET", "t527")
    with caplog.at_level(logging.WARNING, "vx"):
        assert vx.load("model.vx").context.target == "t527"
    assert "as t527; it was saved for a733" in caplog.text


def test_the_per_channel_mode_is_kept():
    graph = vx.Context("sim", "imx8mp", per_channel="shader").create_graph()
    quantized = vx.Quantization.asymmetric
    x = graph.create_tensor(vx.TensorSpec("int8", (8, 8, 2, 1), "input", quantized(0.1, 0)))
    scales = vx.Quantization.per_channel(3, [0.5, 0.25])
    kernel = graph.create_constant(np.int8([1, -2, 3, 4]).reshape(2, 2, 1, 1), scales)
    graph.mark_output(vx.ops.Conv2d()(x, kernel, None, out=quantized(0.2, 0)))
    graph.save("model.vx")
    usual = vx.load("model.vx", context=vx.Context("sim", "imx8mp", per_channel="core"))
    saved, own, other = (
        [x.engine for x in g.exactness()] for g in (vx.load("model.vx"), graph, usual)
    )
    assert saved == own != other


def test_an_input_takes_daylight_after_dim_samples():
    fill("dim", 0.3)
    quantize(samples="dim")
    spec = vx.load("model.vx").inputs[0].spec
    for pixel in (0, 255):
        real = np.broadcast_to((pixel - MEAN) / STD, spec.array_shape)
        np.testing.assert_allclose(spec.dequantize(spec.quantize(real)), real, atol=spec.scale)


def test_a_picture_and_its_normalized_array_are_the_same_sample():
    order = sorted(range(24), key=str)
    arrays = [np.float32((stretched(photo(seed)) - MEAN) / STD) for seed in order]
    vx.quantize("source.vx", arrays, mean=MEAN, std=STD).save("arrays.vx")
    quantize()
    assert Path("arrays.vx").read_bytes() == Path("model.vx").read_bytes()
    np.savez("cat.npz", x=np.float32((stretched(photo(99)) - MEAN) / STD))
    np.testing.assert_array_equal(scores("model.vx", "cat.npz"), scores("model.vx", "cat.png"))


def test_wrong_scaling_is_an_error(capsys):
    quantize()
    np.save("pixels.npy", np.float32(stretched(photo(99))))
    assert command("run", "model.vx", "pixels.npy") == 2
    assert "scale it as in training" in capsys.readouterr().err
    assert command("run", "source.vx", "cat.png", "--mean", 0.485, "--std", 0.229) == 2
    assert "give --mean 123.675 --std 58.395" in capsys.readouterr().err


def test_labels_of_another_model_are_refused():
    assert Detector(planted(yolov8()), labels=list("abcdefg")[:CLASSES])(photo(0))
    with pytest.raises(vx.Error, match="name 5 classes but the model scores 7"):
        Detector(planted(yolov8()), labels=NAMES)


def nv12(image):
    y, u, v = np.split(
        cv2.cvtColor(np.asarray(image), cv2.COLOR_RGB2YUV_I420).ravel(), [1536, 1920]
    )
    return np.concatenate([y, np.stack([u, v], 1).ravel()])


def test_a_classifier_takes_raw_frames_and_sees_no_grey_bars(capsys):
    quantize("--camera", "nv12:48x32", "--labels", "labels.txt")
    Path("frame.raw").write_bytes(nv12(photo(99)).tobytes())
    seen = Image.fromarray(cv2.cvtColor(nv12(photo(99)).reshape(48, 48), cv2.COLOR_YUV2RGB_NV12))
    assert_scores(actual := scores("model.vx", "frame.raw"), stretched(seen), 0.25)
    Path("set", NAMES[actual.argmax()]).mkdir(parents=True)
    Path("frame.raw").rename(Path("set", NAMES[actual.argmax()], "frame.raw"))
    capsys.readouterr()
    assert command("eval", "model.vx", "set", "--jobs", 1, "--json") == 0
    assert json.loads(capsys.readouterr().out)["top1"] == 1


@pytest.mark.parametrize("datatype", ["uint8", "int16"])
def test_a_camera_added_later_normalizes_once(datatype):
    quantize("--type", f"*={datatype}")
    camera, frame = Camera("rgb", SIDE, SIDE), stretched(photo(99))
    for options in ({}, {"mean": MEAN, "std": STD}):
        graph = with_camera("model.vx", camera, **options)
        assert_scores(graph.outputs[0].spec.dequantize(graph(frame)[0])[0], frame)


def test_a_failed_result_goes_beside_the_good_file(capsys):
    quantize()
    good = Path("model.vx").read_bytes()
    for name in ("model.failed.vx", "model.failed2.vx"):
        assert quantize("--goal", 90, "--type", "*=uint8") == 1
        assert name in capsys.readouterr().err
        assert vx.load(name).inputs
    assert Path("model.vx").read_bytes() == good


@pytest.mark.parametrize("victim", ["pictures/0.png", "source.vx"])
def test_no_output_overwrites_an_input(victim):
    before = Path(victim).read_bytes()
    assert quantize("--html", victim) == 2
    assert Path(victim).read_bytes() == before


def test_saving_keeps_the_mode_and_the_link():
    Path("out").mkdir()
    Path("out/release.vx").touch(0o600)
    Path("out/current.vx").symlink_to("release.vx")
    vx.load("source.vx").save("out/current.vx")
    assert Path("out/current.vx").is_symlink()
    assert Path("out/release.vx").stat().st_mode & 0o777 == 0o600
    assert Path("out/release.vx").read_bytes() == Path("source.vx").read_bytes()
    assert len(list(Path("out").iterdir())) == 2


def test_links_are_followed_once_and_skipped_files_are_counted():
    Path("set").mkdir()
    Path("set/day").symlink_to("../pictures")
    Path("set/loop").symlink_to(".")
    for name in ("a.heic", "b.HEIC", "weights.h5"):
        Path("set", name).write_bytes(b"\x89HDF\r\n\x1a\n")
    _, report = vx.quantize_with_report("source.vx", "set", mean=MEAN, std=STD)
    assert report["fitted_samples"] + report["samples"] == 24
    assert "3 file(s) are skipped" in report["warnings"][0]
    assert "1 .h5, 2 .heic. Convert HEIC" in report["warnings"][0]


def test_a_pillow_image_is_turned_upright():
    exif = Image.Exif()
    exif[274] = 6
    photo(0, size=(96, 64)).rotate(90, expand=True).save("phone.png", exif=exif)
    detector = Detector(planted(yolov8()))
    with Image.open("phone.png") as image:
        assert detector(image)[0].box == detector(photo(0, size=(96, 64)))[0].box
