"""`Graph.save` to `.vx`, and the reader."""

import json
import struct
import subprocess
import sys
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import vx
from tests.ops.test_cases import trials
from tests.support.case import Trial
from vx import ops
from vx._cli import main
from vx._core.graph import metadata_of, with_metadata
from vx._core.metadata import Metadata
from vx._core.recipe import Recipe
from vx.vision import Camera

VERSIONS = Path(__file__).with_name("versions")
VERSION_1, VERSION_2 = VERSIONS / "1.vx", VERSIONS / "2.vx"
METADATA = Metadata(
    labels=("ant", "bée"),
    recipes={
        "picture ü": Recipe((1.0, 2.0), (3.0,), "crop:0.9", True, Camera("i420", 8, 6, 12), (6, 4))
    },
    family="yolov5",
    anchors=(10.0, 13.0),
    has_own_labels=True,
)
STORED = np.arange(48, dtype=np.uint8).reshape(1, 2, 4, 6) * 5


class Twice(vx.CompositeOp):
    offset: float = 0
    extra: object = None

    def infer(self, x):
        return x.shape

    def expand(self, inputs, outputs):
        ops.Linear(2, self.offset)(*inputs, out=outputs[0])


def showcase():
    """What the kept file holds: each kind of quantization, of field, and state."""
    graph = vx.Context(target="t527").create_graph()
    spec = vx.TensorSpec("uint8", (6, 4, 2, 1), "input", vx.Quantization.asymmetric(0.5, 100))
    x = graph.create_tensor(spec, name="picture ü")
    scales = vx.Quantization.per_channel(3, [0.5, 0.25])
    kernel = graph.create_constant(np.int8([1, -2, 3, 4]).reshape(2, 2, 1, 1), scales)
    wide = vx.Quantization.asymmetric(1, 128)
    y = ops.Conv2d("same", name="mix")(x, kernel, None, out=wide)
    y = ops.DataConvert()(
        y, out=vx.TensorSpec("int16", quantization=vx.Quantization.fixed_point(4))
    )
    y = ops.Clip(-np.inf, 50)(ops.DataConvert()(y, out=vx.TensorSpec("float32")))
    total = graph.create_tensor(vx.TensorSpec("float32", y.shape, "variable"), np.ones(48, "f4"))
    graph.carry(total, graph.mark_output(ops.Add()(total, y)))
    return with_metadata(graph, METADATA)


def rewritten(data, change):
    """The file with another header, and a checksum to match."""
    size = struct.unpack_from("<Q", data, 16)[0]
    header = json.loads(data[32 : 32 + size])
    change(header)
    body = (text := json.dumps(header).encode()) + data[32 + size :]
    return data[:12] + struct.pack("<IQ", zlib.crc32(body), len(text)) + data[24:32] + body


@pytest.mark.parametrize(("case", "variant"), list(trials()))
def test_every_op_comes_back(case, variant, graph, tmp_path):
    trial = Trial(case, variant)
    trial.build(graph).save(tmp_path / "m.vx")
    loaded = vx.load(tmp_path / "m.vx")
    assert loaded.operations == graph.operations
    trial.check(loaded)


@pytest.mark.parametrize("path", [VERSION_1, VERSION_2])
def test_each_version_opens(path):
    graph = vx.load(path)
    real = (STORED[0] - 100.0) / 2
    mixed = np.rint([0.5 * real[0] - real[1], 0.75 * real[0] + real[1]]).clip(-128, 50)
    for runs in (1, 2):
        np.testing.assert_array_equal(graph(STORED)[0][0], 1 + runs * mixed)
    assert (graph.inputs[0].name, graph.operations[0].name) == ("picture ü", "mix")


def test_version_2_holds_the_recipe():
    assert metadata_of(vx.load(VERSION_2)) == METADATA


def test_version_1_keeps_its_camera_and_labels(tmp_path):
    graph = vx.load(VERSIONS / "1_camera.vx")
    graph.save(tmp_path / "m.vx")
    for metadata in map(metadata_of, (graph, vx.load(tmp_path / "m.vx"))):
        (recipe,) = metadata.recipes.values()
        assert (recipe.camera, recipe.fit, recipe.size) == (
            Camera("grey", 8, 4),
            "letterbox",
            (4, 4),
        )
        assert metadata.labels == ("ant", "bee")
    (result,) = graph(np.full((4, 8), 200, np.uint8))
    assert result[0, :, 0, 0].tolist() == [114, 200, 200, 114]


def test_version_1_asks_for_the_scaling_that_it_lacks(tmp_path, capsys):
    Image.new("L", (4, 4), 200).save(picture := tmp_path / "a.png")
    run = ["run", str(VERSIONS / "1_calibrated.vx"), str(picture), "-o", str(tmp_path / "y.npy")]
    assert main(run) == 2
    assert "give the --mean and --std" in capsys.readouterr().err
    assert main([*run, "--mean", "100", "--std", "50"]) == 0
    assert set(np.load(tmp_path / "y.npy").flat) == {100 + 2 / 0.02}


def test_the_writer_writes_version_2(tmp_path):
    graph = showcase()
    graph(STORED)  # neither the input nor the state that it leaves is stored
    graph.save(tmp_path / "m.vx")
    assert (tmp_path / "m.vx").read_bytes() == VERSION_2.read_bytes()


def test_the_saved_target_is_only_a_default(monkeypatch):
    assert vx.load(VERSION_1).context.target == "t527"
    assert vx.load(VERSION_1, target="a311d").context.target == "a311d"
    monkeypatch.setenv("VX_TARGET", "v853")
    assert vx.load(VERSION_1).context.target == "v853"


def test_loading_needs_no_converter():
    code = "import sys, vx; vx.load(sys.argv[1]); print({'onnx', 'flatbuffers'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code, VERSION_1], text=True) == "set()\n"


def test_an_op_of_ones_own(graph, tmp_path):
    graph.mark_output(Twice(1)(graph.create_tensor(vx.TensorSpec("float32", (2,), "input"))))
    graph.save(path := tmp_path / "m.vx")
    assert vx.load(path)([1, 2])[0].tolist() == [3, 5]
    path.write_bytes(rewritten(path.read_bytes(), lambda h: h["ops"][0].update(op="this:Zen")))
    with pytest.raises(vx.UnsupportedError, match="your own op 'Zen' of the module 'this'"):
        vx.load(path)
    assert "this" not in sys.modules


def test_a_failed_save_leaves_the_old_file(graph, tmp_path):
    (path := tmp_path / "m.vx").write_bytes(b"old")
    x = graph.create_tensor(vx.TensorSpec("float32", (2,), "input"))
    graph.mark_output(Twice(extra={1})(x))
    with pytest.raises(vx.UnsupportedError, match=r"Twice \(op 0\): a field of type set"):
        graph.save(path)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[:20], "cut off"),
        (lambda data: data[:-1], r"it has \d+ bytes, not"),
        (lambda data: data.replace(b"\r\n", b"\n"), "copied as text"),
        (lambda data: data[:-1] + b"\xff", "checksum"),
        (lambda data: data[:8] + b"\3" + data[9:], "format version 3.*upgrade vx"),
    ],
)
def test_damage_is_named(damage, message, tmp_path):
    (path := tmp_path / "m.vx").write_bytes(damage(VERSION_1.read_bytes()))
    with pytest.raises(vx.ModelError, match=message):
        vx.load(path)


STRANGE = (
    *(None, True, -1, 0, 1, 3, 2**31, 2**70, 10**400, 0.5, 1e300, "", "uint8", "Add", "output"),
    *(
        [],
        [0],
        [[1]],
        [2**40] * 4,
        {},
        {"member": "MAX"},
        {"float": "nan"},
        {"offset": 0, "bytes": 4},
    ),
)


def mutate(header, rng):
    places, pending = [], [header]
    while pending:
        node = pending.pop()
        keys = list(node) if isinstance(node, dict) else range(len(node))
        places += [(node, key) for key in keys]
        pending += [node[key] for key in keys if isinstance(node[key], dict | list)]
    node, key = places[rng.integers(len(places))]
    if rng.random() < 0.15:
        del node[key]
    else:
        node[key] = STRANGE[rng.integers(len(STRANGE))]


@pytest.mark.parametrize("seed", range(8))
def test_any_header_gives_a_graph_or_a_vx_error(seed, tmp_path):
    rng, path, refused = np.random.default_rng(seed), tmp_path / "m.vx", 0
    cases = [param.values for param in trials()]
    for number in range(300):
        if number % 20 == 0:
            trial = Trial(*cases[rng.integers(len(cases))])
            (trial.build(vx.Context().create_graph()) if number else showcase()).save(path)
            data = path.read_bytes()
        path.write_bytes(rewritten(data, lambda header: mutate(header, rng)))
        try:
            vx.load(path).compile()
        except vx.Error:
            refused += 1
    assert 150 < refused < 300


def test_any_metadata_gives_a_result_or_a_vx_error(tmp_path):
    rng, path, refused = np.random.default_rng(0), tmp_path / "m.vx", 0
    graph = vx.load(VERSIONS / "1_calibrated.vx")
    recipes = {graph.inputs[0].name: Recipe((100.0,), (50.0,), "crop", False)}
    with_metadata(graph, replace(METADATA, recipes=recipes, family="")).save(path)
    Image.new("L", (4, 4), 200).save(picture := tmp_path / "a.png")
    for data in [path.read_bytes(), VERSION_2.read_bytes()] * 150:
        path.write_bytes(rewritten(data, lambda header: mutate(header["metadata"], rng)))
        status = main(["run", str(path), str(picture)])
        assert status in (0, 2)
        refused += bool(status)
    assert 150 < refused < 300
