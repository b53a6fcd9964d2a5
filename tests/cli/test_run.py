"""`vx run`, as a user types it."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import vx
from tests.support.paths import MODELS, ROOT, SAMPLES
from tests.support.tiny_model import solid_image, write_color_classifier
from vx._cli import main


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_color_classifier(Path("model.tflite"))
    Image.fromarray(solid_image((10, 200, 90), 30, 20)).save("green.png")
    Path("labels.txt").write_text("red\ngreen\nblue\n")
    return lambda *arguments: (main(["run", *map(str, arguments)]), *capsys.readouterr())


def test_prints_the_top_classes(run, backend):
    status, out, err = run(
        "model.tflite", "green.png", "--labels", "labels.txt", "--backend", backend
    )
    assert (status, err) == (0, "")
    assert [line.split()[1:] for line in out.splitlines()] == [
        ["1", "green"],
        ["2", "blue"],
        ["0", "red"],
    ]


def test_json(run):
    _, out, _ = run("model.tflite", "green.png", "--labels", "labels.txt", "--top", 1, "--json")
    assert json.loads(out) == {
        "backend": "sim",
        "target": "imx8mp",
        "outputs": [{"name": "scores", "dtype": "uint8", "shape": [1, 3]}],
        "top": [{"index": 1, "label": "green", "score": pytest.approx(200 / 255)}],
    }


@pytest.mark.parametrize("array", [solid_image((1, 2, 3))[None], solid_image((1, 2, 3)) / 255])
def test_arrays_of_stored_or_real_values(run, array):
    np.save("in.npy", array)
    assert run("model.tflite", "in.npy", "-o", "out.npz")[:2] == (0, "scores: uint8 (1, 3)\n")
    assert np.load("out.npz")["arr_0"].tolist() == [[1, 2, 3]]


def test_mean_and_std(run):
    run("model.tflite", "green.png", "--mean", 10, 0, 50, "--std", 510, "-o", "out.npy")
    assert np.load("out.npy").tolist() == [[0, 100, 20]]


@pytest.mark.parametrize(
    ("image", "expected"),
    [
        (Image.new("L", (5, 5), 77), [77, 77, 77]),
        (Image.new("I;16", (5, 5), 77 * 257), [77, 77, 77]),
        (Image.new("RGBA", (5, 5), (9, 8, 7, 255)), [9, 8, 7]),
        (Image.new("RGB", (5, 5), (9, 8, 7)).quantize(), [9, 8, 7]),
    ],
)
def test_image_modes_and_awkward_paths(run, image, expected):
    image.save("mon été.PNG")
    run("model.tflite", "mon été.PNG", "-o", "out.npy")
    assert np.load("out.npy").tolist() == [expected]


@pytest.mark.parametrize(
    "text",
    [
        "red\r\ngreen\r\nblue",
        "\ufeffred\ngreen\nblue\n\n",
        "0 red\n1  green\n2\tblue",
        "2: blue\n1: green\n",
    ],
)
def test_label_files_as_people_save_them(run, text):
    Path("labels.txt").write_bytes(text.encode())
    assert run("model.tflite", "green.png", "--labels", "labels.txt")[1].split()[1:3] == [
        "1",
        "green",
    ]


def test_a_label_cannot_steer_the_terminal(run):
    Path("labels.txt").write_text("red\n\x1b[2Jgreen\nblue")
    assert r"\x1b[2Jgreen" in run("model.tflite", "green.png", "--labels", "labels.txt")[1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("absent.tflite green.png", "absent.tflite: No such file"),
        ("labels.txt green.png", "labels.txt: "),
        ("cut.tflite green.png", "cut.tflite: it is truncated"),
        ("model.tflite labels.txt", "give an image"),
        ("model.tflite green.png green.png", "2 file(s) came for 1 input(s)"),
        ("model.tflite small.npy", "give one of shape (1, 6, 8, 3)"),
        ("model.tflite green.png --labels two.txt", "name 2 classes but the model scores 3"),
        ("model.tflite green.png -o out.txt", ".npy or .npz"),
        ("model.tflite green.png -o nowhere/out.npy", "no folder nowhere"),
        ("model.tflite green.png --target imx9", "'imx9'"),
        ("model.tflite green.png --input-shape x=1,6,8,3", "the inputs are ['image']"),
    ],
)
def test_bad_input_is_one_message_and_status_2(run, arguments, message):
    Path("cut.tflite").write_bytes(Path("model.tflite").read_bytes()[:200])
    Path("two.txt").write_text("a\nb\n")
    np.save("small.npy", np.zeros(3, np.uint8))
    status, out, err = run(*arguments.split())
    assert (status, out) == (2, "")
    assert message in err


@pytest.mark.shared
@pytest.mark.emulator
@pytest.mark.parametrize(
    "name", ["v1_0.25_128", pytest.param("v2_1.0_224", marks=pytest.mark.slow)]
)
def test_mobilenet_gives_the_same_1001_logits_on_both_backends(run, name):
    model, labels = MODELS / f"mobilenet_{name}_uint8.tflite", SAMPLES / "imagenet_labels.txt"
    for backend in ("sim", "driver"):
        _, out, _ = run(
            model,
            SAMPLES / "cat.bmp",
            "--labels",
            labels,
            "--backend",
            backend,
            "-o",
            f"{backend}.npy",
        )
        assert out.splitlines()[0].endswith("Egyptian cat")
    assert np.load("sim.npy").shape == (1, 1001)
    np.testing.assert_array_equal(np.load("sim.npy"), np.load("driver.npy"))


def vx_in_a_shell(script):
    command = f'vx() {{ "{sys.executable}" -m vx "$@"; }}; {script}'
    return subprocess.run(["bash", "-c", command], capture_output=True, text=True, check=False)


@pytest.mark.parametrize("name", ["out.npy", "out.npz"])
def test_a_full_disk_leaves_the_old_output(run, name):
    Path(name).write_text("old")
    result = vx_in_a_shell(f"ulimit -f 0; vx run model.tflite green.png -o {name}")
    assert (result.returncode, Path(name).read_text()) == (2, "old")
    assert result.stderr == f"vx: cannot write {name}: File too large; choose another place\n"


def test_a_full_standard_output_is_one_line(run):
    result = vx_in_a_shell("vx inspect model.tflite > /dev/full")
    assert result.returncode == 2
    assert result.stderr.splitlines() == [
        "vx: cannot write: No space left on device; make room, or write elsewhere"
    ]


def test_means_may_come_with_commas_or_spaces(run):
    common = ("model.tflite", "green.png", "--labels", "labels.txt", "--std", 255, "--mean")
    assert run(*common, "0,190,0") == run(*common, 0, 190, 0) != run(*common, 0)


def test_means_meant_for_pixels_up_to_1_are_refused(run):
    status, _, err = run("model.tflite", "green.png", "--mean", 0.485, "--std", 0.229)
    assert (status, "give --mean 123.675 --std 58.395" in err) == (2, True)


def test_labels_numbered_from_1(run):
    Path("labels.txt").write_text("1 red\n2 green\n3 blue\n")
    status, _, err = run("model.tflite", "green.png", "--labels", "labels.txt")
    assert (status, "number them from 0" in err) == (2, True)


def test_the_manuals_picture_gives_the_commands_output(run):
    page = (ROOT / "docs/inputs.md").read_text("utf-8")
    names = {"vx": vx, "np": np, "Image": Image}
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (9, 7, 3), np.uint8)).save("cat.jpg")
    exec(re.search(r"```python\n(model = .*?)```", page, re.S)[1], names)
    run("model.tflite", "cat.jpg", "-o", "out.npy")
    np.testing.assert_array_equal(names["scores"], np.load("out.npy"))
