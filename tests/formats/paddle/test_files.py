"""The layouts that models come in, and files that are wrong."""

import contextlib
import pickle
import subprocess
import sys

import numpy as np
import pytest

import vx
from tests.formats.paddle.exports import recorded, run
from tests.formats.paddle.programs import op, program, tensor_header

ADD = op("elementwise_add", {"X": "x", "Y": "w"}, {"Out": "y"})


def assert_is_plain_network(path, exports):
    inputs, expected = recorded(exports / "paddle2/plain")
    np.testing.assert_allclose(run(path, inputs)[0], expected[0], rtol=1e-4)


@pytest.mark.parametrize(
    "path", ["plain/model.pdmodel", "plain/model.pdiparams", "separate", "separate/__model__"]
)
def test_any_part_names_the_model(exports, path):
    assert_is_plain_network(exports / "paddle2" / path, exports)


@pytest.mark.parametrize(("graph", "weights"), [("__model__", "__params__"), ("model", "params")])
def test_old_folder_with_combined_parameters(exports, copy_of, graph, weights):
    folder = copy_of("paddle2/plain")
    (folder / "model.pdmodel").rename(folder / graph)
    (folder / "model.pdiparams").rename(folder / weights)
    assert_is_plain_network(folder, exports)


def test_names_are_the_models(exports):
    model = vx.load(exports / "paddle2/plain")
    first = model.operations[0]
    assert [x.name for x in first.inputs[:2]] == ["photo", "create_parameter_0.w_0"]
    assert first.name == "Paddle op 1"
    assert "relu_0.tmp_0" in [y.name for each in model.operations for y in each.outputs]


def test_loading_needs_no_library(exports):
    code = (
        "import sys, vx; vx.load(sys.argv[1]); print({'paddle', 'google', 'onnx'} & {*sys.modules})"
    )
    command = [sys.executable, "-c", code, exports / "paddle3/classifier"]
    assert subprocess.check_output(command, text=True) == "set()\n"


def test_open_sizes_ask_for_input_shapes(exports):
    with pytest.raises(vx.ModelError, match=r"open sizes.*input_shapes=\{'photo'"):
        vx.load(exports / "paddle3/recognizer")


def test_folder_must_hold_one_model(tmp_path):
    (tmp_path / "config.json").write_text("{}")
    with pytest.raises(vx.ModelError, match="a folder with no Paddle program"):
        vx.load(tmp_path)
    with pytest.raises(vx.ModelError, match="not a Paddle program"):
        vx.load(tmp_path / "config.json")
    (tmp_path / "a.pdmodel").touch()
    (tmp_path / "b.pdmodel").touch()
    with pytest.raises(vx.ModelError, match=r"several models.*a\.pdmodel.*name one"):
        vx.load(tmp_path)


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (None, "No such file.*keep the parameters beside"),
        (b"", "the file is empty"),
        (pickle.dumps({"w": [1.0]}), "pickled checkpoint"),
        (tensor_header([3, 2]) + bytes(24), r"'w' has shape \(3, 2\), not \(2, 3\)"),
        (tensor_header([2, 3]) + bytes(25), "more than the program's 1 parameters"),
        (bytes(4) + b"\xff" * 16, "ends inside parameter 'w'"),
    ],
    ids=["missing", "empty", "pickle", "other shape", "too long", "endless offsets"],
)
def test_wrong_parameters(tmp_path, contents, message):
    (tmp_path / "m.pdmodel").write_bytes(program([2, 3], ADD, parameters={"w": [2, 3]}))
    if contents is not None:
        (tmp_path / "m.pdiparams").write_bytes(contents)
    with pytest.raises(vx.ModelError, match=rf"m\.pdmodel: m\.pdiparams: .*{message}"):
        vx.load(tmp_path / "m.pdmodel")


def test_checkpoint_is_not_opened(tmp_path):
    with pytest.raises(vx.ModelError, match=r"pickled checkpoint.*paddle\.jit\.save"):
        vx.load(tmp_path / "model.pdparams")


def test_huge_parameter_is_not_allocated(tmp_path):
    shape = [2**30, 2**30]
    (tmp_path / "__model__").write_bytes(program([1], ADD, parameters={"w": shape}))
    (tmp_path / "w").write_bytes(tensor_header(shape))
    with pytest.raises(vx.ModelError, match="ends inside parameter 'w'"):
        vx.load(tmp_path)


@pytest.mark.parametrize("name", ["../w", "{outside}", "link", "a\0b"])
def test_parameters_stay_in_the_folder(tmp_path, name):
    outside, folder = tmp_path / "w", tmp_path / "model"
    outside.write_bytes(tensor_header([1]) + bytes(4))
    folder.mkdir()
    (folder / "link").symlink_to(outside)
    parameters = {name.format(outside=outside): [1]}
    (folder / "__model__").write_bytes(program([1], ADD, parameters=parameters))
    with pytest.raises(vx.ModelError, match="the model's folder"):
        vx.load(folder)


@pytest.mark.parametrize(
    "file",
    [
        "paddle2/plain/model.pdmodel",
        "paddle2/plain/model.pdiparams",
        "paddle3/classifier/model.json",
    ],
)
def test_damage_gives_a_vx_error_or_a_model(copy_of, file):
    case, _, name = file.rpartition("/")
    path = copy_of(case) / name
    whole, rng = path.read_bytes(), np.random.default_rng(0)
    for size in (1, len(whole) // 3, len(whole) - 1):
        path.write_bytes(whole[:size])
        with pytest.raises(vx.ModelError, match=f"{name}.*damaged"):
            vx.load(path.parent)
    for _ in range(60):
        data = bytearray(whole)
        data[rng.integers(len(data))] = rng.choice(list(b"\x00\x7f\xff019-"))
        path.write_bytes(data)
        with contextlib.suppress(vx.Error):
            vx.load(path.parent)
