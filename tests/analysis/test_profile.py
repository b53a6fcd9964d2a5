import json

import numpy as np
import pytest

import vx
from tests.analysis.models import write_residual
from tests.ffi.support import OLD_SDK, installed
from tests.support.paths import MODELS
from vx._analysis import profiling
from vx._analysis.jobs.matching import match_jobs
from vx._npu.chips import TARGETS
from vx._passes.pipeline import lower
from vx.ffi._installation import find_installation
from vx.ffi._profile import LoggedJob, parse_jobs


def write_branches(context):
    """Two convolutions of one tensor, pooled, joined and classified."""
    graph, rng = context.create_graph(), np.random.default_rng(0)
    bytes_ = vx.Quantization.asymmetric(0.05, 120)

    def weighted(op, x, *shape):
        kernel = graph.create_constant(rng.integers(0, 256, shape, np.uint8), bytes_)
        return op(x, kernel, out=bytes_)

    x = graph.create_tensor(vx.TensorSpec("uint8", (12, 8, 3, 1), "input", bytes_))
    x = weighted(vx.ops.Conv2d("same", (2, 2), name="stem"), x, 4, 3, 3, 3)
    narrow = weighted(vx.ops.Conv2d("same", name="narrow"), x, 5, 4, 1, 1)
    wide = weighted(vx.ops.Conv2d("same", name="wide"), x, 5, 4, 3, 3)
    wide = vx.ops.Sigmoid(name="gate")(wide, out=vx.Quantization.asymmetric(1 / 256, 0))
    x = vx.ops.Add(name="sum")(narrow, wide, out=bytes_)
    x = vx.ops.Relu(name="relu")(weighted(vx.ops.Conv2d("same", name="head"), x, 7, 5, 3, 3))
    x = vx.ops.Pool2d("max", ksize=(2, 2), stride=(2, 2), name="pool")(x)
    graph.mark_output(weighted(vx.ops.FullyConnected(axis=2, name="dense"), x, 9, 42))
    return graph


@pytest.mark.emulator
def test_each_layer_gets_its_engine_and_the_totals_add_up(tmp_path, monkeypatch):
    monkeypatch.setenv("VIVANTE_SDK_DIR", str(find_installation().root))
    monkeypatch.setenv("VX_CACHE_MB", "10")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    report = vx.profile(write_branches(vx.Context()))
    layers = {layer["layer"]: layer for layer in report["layers"]}
    for name in ("stem", "narrow", "wide", "head"):
        assert (layers[name]["engines"][-1], layers[name]["certain"]) == ("NN", True)
    assert layers["gate"]["engines"] == ["TP"]
    assert (layers["relu"]["engines"], layers["relu"]["predicted"]["cycles"]) == ([], None)
    cycles = {name: layer["predicted"]["cycles"] or 0 for name, layer in layers.items()}
    assert sum(cycles.values()) == report["predicted"]["cycles"] > 0
    assert sum(part["cycles"] for part in report["engines"].values()) == sum(cycles.values())
    times = {name: layer["estimated_ms"] for name, layer in layers.items()}
    assert [times[name] for name in report["worst"]] == sorted(times.values())[::-1][:5]
    assert 0 < report["estimated_ms"] - sum(times.values()) < 0.1  # the cost of a run
    assert report["measured_ms"] is None
    assert vx.profile(write_branches(vx.Context())) == report
    assert not list(tmp_path.iterdir())


@pytest.mark.emulator
def test_a_board_is_timed_too(monkeypatch):
    monkeypatch.setattr(profiling, "is_board", lambda options: True)
    assert vx.profile(write_branches(vx.Context()))["measured_ms"] > 0


@pytest.mark.emulator
def test_the_command(cli, tmp_path):
    path = write_residual(tmp_path / "m.tflite")
    status, out, _ = cli("profile", path, "--json")
    report = json.loads(out)
    convolutions = [layer for layer in report["layers"] if layer["op"] == "Conv2d"]
    assert (status, [layer["engines"] for layer in convolutions]) == (0, [["NN"]] * 4)
    _, out, _ = cli("profile", path)
    assert f"{report['predicted']['cycles']:,}  100.0%" in out
    assert "* Predicted" in out
    assert "frames a second" in out


@pytest.mark.emulator
def test_a_network_binary_is_refused(cli, tmp_path):
    (tmp_path / "m.nb").write_bytes(write_branches(vx.Context("driver")).compile_to_binary())
    for command in (["profile"], ["compare", "--against", "driver"]):
        status, _, err = cli(*command, "m.nb")
        assert status == 2
        assert "give the model that it was compiled from" in err


@pytest.mark.emulator
@pytest.mark.slow
def test_the_older_drivers_log_gives_the_same_engines(monkeypatch):
    def engines():
        layers = vx.profile(write_branches(vx.Context()))["layers"]
        return [(layer["engines"], bool(layer["predicted"]["cycles"])) for layer in layers]

    expected = engines()
    monkeypatch.setenv("VIVANTE_SDK_DIR", str(installed(OLD_SDK)))
    assert engines() == expected


def test_tiles_add_up_and_missing_figures_stay_blank():
    table = (
        "  0 (  7)  NN [( 8 6 3 1, 144, 0x1(0x1) -> 8 6 5 1, 240, 0x2(0x2)) k(3 3 3, 9)] C[ 1]\n"
        "  1 (  8)  SH [( 8 6 5 1, 240, 0x2(0x2) -> 8 6 5 1, 240, 0x3(0x3)) k(0 0 0, 0)] P[ 0]\n"
    )
    fields = "abs_op_id:0\nuid:-1\nAXIReadBW: 9\nReadBW: 5\nCycleCount: {}"
    tile = f"**Show Perf**\n{fields}\n**Show Perf End**\n"
    first, second = parse_jobs(table * 2 + tile.format(100) + tile.format(20))
    assert (first.cycles, first.read_bytes, first.written_bytes) == (120, 10, None)
    assert (second.engine, second.parents, second.cycles) == ("SH", (0,), None)


def test_branches_that_look_alike_are_marked_doubtful(graph):
    x = graph.create_tensor(vx.TensorSpec("float32", (8, 6), "input"))
    graph.mark_output(vx.ops.Add()(vx.ops.Tanh()(x), vx.ops.Sigmoid()(x)))
    shape = (8, 6, 1, 1)
    jobs = [
        LoggedJob(number, str(number), "SH", name, shape, shape, (), parents, 1, 1, 1)
        for number, (name, parents) in enumerate(
            [("ActivationLayer", ()), ("ActivationLayer", ()), ("TensorAdd", (0, 1))]
        )
    ]
    matches = match_jobs(lower(graph).program, TARGETS["imx8mp"], jobs)
    assert [(match.node.kind, match.certain) for match in matches] == [
        ("TANH", False),
        ("SIGMOID", False),
        ("ADD", True),
    ]


def test_a_concat_is_copied_in_pieces_between_other_jobs(graph):
    x = graph.create_tensor(vx.TensorSpec("float32", (8, 6), "input"))
    graph.mark_output(vx.ops.Concat(0)(x, vx.ops.Tanh()(x)))
    shape = (8, 6, 1, 1)
    steps = [("ConcatLayer", ()), ("ActivationLayer", ()), ("ConcatLayer", (1,))]
    jobs = [
        LoggedJob(number, name, "TP", name, shape, shape, (), parents, 1, 1, 1)
        for number, (name, parents) in enumerate(steps)
    ]
    matches = match_jobs(lower(graph).program, TARGETS["imx8mp"], jobs)
    assert [(m.node.kind, len(m.jobs), m.certain) for m in matches] == [
        ("TANH", 1, True),
        ("CONCAT", 2, True),
    ]


@pytest.mark.emulator
@pytest.mark.shared
@pytest.mark.slow
@pytest.mark.parametrize(("name", "engine"), [("uint8", "NN"), ("int8_perchannel", "SH")])
def test_mobilenet_convolutions_run_where_their_quantization_allows(name, engine, monkeypatch):
    monkeypatch.setenv("VX_PER_CHANNEL", "shader")  # in the other mode some layers reach the core
    report = vx.profile(MODELS / f"mobilenet_v2_1.0_224_{name}.tflite", target="imx8mp")
    convolutions = [layer for layer in report["layers"] if layer["op"] == "Conv2d"]
    assert len(convolutions) >= 52
    assert {(layer["engines"][-1], layer["certain"]) for layer in convolutions} == {(engine, True)}
