"""The estimate against times from real boards, where each job lands, and the advice."""

import json
import shlex

import numpy as np
import pytest

import vx
from benchmarks.latency.layers import Net
from benchmarks.latency.published import PUBLISHED
from tests.analysis.models import write_residual
from tests.quantize import models
from tests.support.build import add_input
from tests.support.paths import MODELS
from vx import ops
from vx._analysis.jobs.matching import match_jobs
from vx._npu.chips import TARGETS
from vx._passes.pipeline import lower
from vx.ffi._profile import LoggedJob

SMALL = [
    entry
    for entry in PUBLISHED
    if entry.network.__name__ in ("mobilenet_v1", "mobilenet_v2", "lenet", "resnet8")
]


def published(target, source, model, datatype="uint8"):
    key = target, source, model, datatype
    return next(p for p in PUBLISHED if (p.target, p.source, p.model, p.datatype) == key)


def new_net(target="imx8mp"):
    return Net(vx.Context(target=target), datatype="uint8", channels_last=False)


@pytest.mark.parametrize("entry", SMALL, ids=lambda entry: f"{entry.target} {entry.name}")
def test_the_rough_estimate_is_within_twice_the_boards_time(entry):
    report = vx.inspect(entry.build())
    assert entry.ms / 2 < report["estimated_ms"] < entry.ms * 2
    assert report["frames_per_second"] == pytest.approx(1000 / report["estimated_ms"])


@pytest.mark.emulator
def test_the_profile_is_within_its_band_and_knows_the_binarys_size():
    entry = published("imx8mp", "imx-benchmarks", "mobilenet_v1")
    report = vx.profile(entry.build())
    low, high = report["estimated_range_ms"]
    assert low < entry.ms < high == pytest.approx(9 * low)
    weights, largest_pair = 4.2e6, 112 * 112 * (32 + 64)
    assert 0.6 * weights < report["binary_bytes"] < 1.2 * weights
    assert report["peak_memory_bytes"] - report["binary_bytes"] == largest_pair + 224**2 * 3 + 1001
    assert report["unattributed_ms"] == 0


def test_the_saving_of_per_tensor_weights_is_near_what_st_measured():
    slow, fast = (published("stm32mp25", "ST", "mobilenet_v2", each) for each in ("int8", "uint8"))
    advice = vx.inspect(slow.build())["savings"][0]
    assert advice["saves_ms"] == pytest.approx(slow.ms - fast.ms, rel=0.25)
    assert len(advice["layers"]) == 53
    assert advice["layers"][0] in advice["text"]


@pytest.mark.parametrize(
    ("target", "note", "factor"),
    [("v853", "No time has been published", 6), ("s905d3", "only 3", 3), ("t527", None, 3)],
)
def test_a_chip_with_little_data_says_so(target, note, factor, tmp_path):
    report = vx.inspect(write_residual(tmp_path / "m.tflite"), target=target)
    assert [note in each for each in report["estimate_notes"]] == [True] * bool(note)
    assert report["estimated_range_ms"][1] == pytest.approx(factor * report["estimated_ms"])


def test_an_unlisted_chip_has_no_estimate():
    graph = vx.Context("driver", "VIP8000_PID0X1234").create_graph()
    graph.mark_output(ops.Relu()(add_input(graph, (4, 3))))
    report = vx.inspect(graph)
    assert (report["estimated_ms"], report["layers"][0]["estimated_ms"]) == (None, None)
    assert "no figures" in report["estimate_notes"][0]


def with_int16_data(target):
    graph, free = vx.Context(target=target).create_graph(), vx.Quantization.asymmetric(0.003)
    kernel = graph.create_constant(np.ones((4, 3, 3, 3), np.int8), free)
    x = add_input(graph, (9, 8, 3, 1), "int16", free)
    graph.mark_output(ops.Conv2d(name="wide")(x, kernel, out=free))
    return graph


@pytest.mark.emulator
@pytest.mark.parametrize("target", TARGETS)
def test_inspect_knows_which_layers_the_driver_leaves_to_the_cpu(target):
    rough, listed = vx.inspect(with_int16_data(target)), vx.profile(with_int16_data(target))
    on_cpu = listed["layers"][0]["engines"] == ["SW"]
    assert rough["layers"][0]["place"] == ("cpu" if on_cpu else "npu")
    for report in (rough, listed):
        assert (report["layers"][0]["estimated_ms"] is None) == on_cpu
        assert any("on the CPU" in note for note in report["estimate_notes"]) == on_cpu
    assert (listed["binary_bytes"] is None) == on_cpu


@pytest.mark.emulator
def test_each_product_of_a_transformer_gets_its_own_jobs():
    net = new_net("t527")
    x = add_input(net.graph, (24, 17, 1), "uint8", net.range())

    def dense(x, features, name):
        kernel = net.weights((features, x.shape[0]), 1)
        return net.apply(ops.FullyConnected(name=name), x, kernel)

    for block in "ab":
        hidden = net.apply(ops.Gelu(name=f"gelu {block}"), dense(x, 40, f"up {block}"))
        x = net.apply(ops.Add(name=f"sum {block}"), x, dense(hidden, 24, f"down {block}"))
    net.graph.mark_output(x)
    layers = {layer["layer"]: layer for layer in vx.profile(net.graph)["layers"]}
    for block in "ab":
        for name in ("up", "down"):
            assert set(layers[f"{name} {block}"]["engines"]) == {"TP", "NN"}
        assert layers[f"gelu {block}"]["engines"] == ["TP"]
        assert layers[f"sum {block}"]["engines"] == ["NN"]


def test_a_job_that_fits_nothing_is_a_stray_and_the_next_product_is_found_again():
    net = new_net()
    x = net.conv(net.conv(net.conv(net.input(8), 5), 6), 7)
    net.graph.mark_output(x)

    def job(number, name, depth, channels):
        shapes = (8, 8, depth, 1), (8, 8, channels, 1), (1, 1, depth)
        return LoggedJob(number, str(number), "NN", name, *shapes, (number - 1,), 1, 1, 1)

    jobs = [job(0, "CONVOLUTION", 3, 5), job(1, "Mystery", 9, 9), job(2, "CONVOLUTION", 6, 7)]
    program = lower(net.graph).program
    first, stray, last = match_jobs(program, TARGETS["imx8mp"], jobs)
    assert (first.node, stray.is_stray, last.node) == (program.nodes[0], True, program.nodes[2])
    assert not last.certain


def test_the_advised_command_runs_and_saves_time(cli, tmp_path):
    path = models.mobile(tmp_path / "it's a $model.onnx")
    (tmp_path / "SAMPLES").mkdir()
    for number, sample in enumerate(models.samples(6)):
        np.save(tmp_path / "SAMPLES" / f"{number}.npy", sample)
    before = json.loads(cli("inspect", path, "--json", "--target", "stm32mp25")[1])
    (advice,) = before["savings"]
    assert cli(*shlex.split(advice["command"])[1:])[0] == 0
    after = vx.inspect("quantized.vx", target="stm32mp25")
    assert after["estimated_ms"] < before["estimated_ms"]
    assert after["savings"] == []


@pytest.mark.shared
def test_the_advised_cut_leaves_no_host_layer():
    path = MODELS / "ssd_mobilenet_v1_coco_uint8.tflite"
    words = shlex.split(vx.inspect(path)["savings"][-1]["command"])
    outputs = words[words.index("--outputs") + 1].split(",")
    assert {layer["place"] for layer in vx.inspect(path, outputs=outputs)["layers"]} == {"npu"}


@pytest.mark.shared
def test_clamps_in_a_shader_are_named():
    savings = vx.inspect(MODELS / "mobilenet_v2_1.0_224_qdq.onnx", target="stm32mp25")["savings"]
    assert [len(advice["layers"]) for advice in savings if "clamp" in advice["text"]] == [17]
