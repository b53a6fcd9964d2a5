"""`Graph.save` to `.vx`, and the reader."""

import json
import struct
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest

import vx
from tests.ops.test_cases import trials
from tests.support.case import Trial
from vx import ops

VERSION_1 = Path(__file__).with_name("versions") / "1.vx"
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
    return graph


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


def test_version_1_still_opens():
    graph = vx.load(VERSION_1)
    real = (STORED[0] - 100.0) / 2
    mixed = np.rint([0.5 * real[0] - real[1], 0.75 * real[0] + real[1]]).clip(-128, 50)
    for runs in (1, 2):
        np.testing.assert_array_equal(graph(STORED)[0][0], 1 + runs * mixed)
    assert (graph.inputs[0].name, graph.operations[0].name) == ("picture ü", "mix")


def test_the_writer_still_writes_version_1(tmp_path):
    graph = showcase()
    graph(STORED)  # neither the input nor the state that it leaves is stored
    graph.save(tmp_path / "m.vx")
    assert (tmp_path / "m.vx").read_bytes() == VERSION_1.read_bytes()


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
        (lambda data: data[:8] + b"\2" + data[9:], "format version 2.*upgrade vx"),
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
