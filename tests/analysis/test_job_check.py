"""The schedule against the driver's log. A surprise is planted with another chip's log."""

import json
from dataclasses import replace

import pytest

import vx
from tests.analysis.models import write_residual
from tests.support.paths import MODELS
from vx import ops
from vx._analysis.jobs import surprises as job_check
from vx._analysis.jobs.surprises import check_jobs, find_surprises
from vx._backend import options_of
from vx._npu import schedule
from vx._npu.chips import TARGETS
from vx._passes.pipeline import lower
from vx._passes.workarounds.example import FINE, IMAGE, RECTIFIED, WIDE, Example
from vx.ffi._profile import LoggedJob, list_jobs

COARSE = vx.Quantization.asymmetric(0.25, 128)


def residual(g):
    x = g.conv(g.input(IMAGE))
    return ops.Add(name="sum")(x, g.conv(x, (3, 3), padding="same"), out=WIDE)


def rectified(g):
    return ops.Relu(name="relu")(g.conv(g.input(IMAGE), out=COARSE), out=RECTIFIED)


def sloped(g):
    return g.conv(ops.LeakyRelu(0.1, name="slope")(g.conv(g.input(IMAGE)), out=FINE))


def gated(g):
    x = g.conv(g.input(IMAGE), (3, 3), stride=(2, 2))
    gate = ops.Sigmoid()(x, out=vx.Quantization.asymmetric(1 / 256, 0))
    return g.conv(ops.Multiply()(x, gate, out=WIDE))


def pooled(g):
    return g.dense(g.pool(g.conv(g.input(IMAGE)), "max", 2, 2), axis=2)


def in_int16(g):
    fixed = vx.TensorSpec("int16", quantization=vx.Quantization.fixed_point(8))
    x = g.input(IMAGE)
    return ops.Add()(g.conv(x, out=fixed), g.conv(x, (3, 3), padding="same", out=fixed), out=fixed)


def build(block, chip):
    example = Example(vx.Context("sim", chip).create_graph())
    example.output(block(example))
    return example.graph


def surprises(graph):
    return [tuple(s.values()) for s in find_surprises(lower(graph).program, options_of(graph))]


@pytest.fixture
def swap_driver(monkeypatch):
    """Have the driver list the jobs of another chip than the graph's."""

    def swap(chip):
        def listing(options, program, with_cycles):
            return list_jobs(replace(options, target=TARGETS[chip]), program, with_cycles)

        monkeypatch.setattr(job_check, "list_jobs", listing)

    return swap


@pytest.mark.emulator
@pytest.mark.parametrize("block", [residual, rectified, sloped, gated, pooled])
@pytest.mark.parametrize("chip", TARGETS)
def test_the_driver_makes_the_jobs_of_the_schedule(chip, block):
    assert surprises(build(block, chip)) == []


@pytest.mark.emulator
def test_the_core_may_take_a_sum_of_int16():
    assert surprises(build(in_int16, "imx8mp")) == []


@pytest.mark.emulator
def test_a_node_that_should_be_fused_has_a_job(swap_driver):
    swap_driver("imx8mp")
    assert surprises(build(sloped, "t527")) == [
        ("slope", "LeakyRelu", "it to be fused into Conv2d (op 0)", "a job on TP")
    ]


@pytest.mark.emulator
def test_a_node_that_should_have_a_job_is_fused(swap_driver):
    swap_driver("t527")
    assert surprises(build(sloped, "imx8mp")) == [
        ("slope", "LeakyRelu", "a job on TP", "no job of its own")
    ]


@pytest.mark.emulator
def test_a_job_runs_on_another_engine(swap_driver):
    swap_driver("t527")
    found = surprises(build(lambda g: g.conv_per_channel(g.input(IMAGE)), "a311d"))
    assert [row[1:] for row in found] == [("Conv2d", "a job on SH", "a job on NN")]


@pytest.mark.emulator
def test_a_fusion_that_changes_no_bit_is_no_surprise(monkeypatch):
    def rectified_in_place(g):
        return g.conv(ops.Relu()(g.conv(g.input(IMAGE))))

    monkeypatch.setattr(schedule, "fuse", lambda grouping: None)
    assert surprises(build(rectified_in_place, "imx8mp")) == []
    assert [layer for layer, *_ in surprises(build(rectified, "imx8mp"))] == ["relu"]


@pytest.mark.emulator
def test_the_commands_warn(cli, tmp_path, swap_driver):
    path = write_residual(tmp_path / "m.tflite")
    compiling = ("compile", path, "--target", "t527", "-o", "m.nb", "--json")
    comparing = ("compare", path, "--target", "t527", "--against", "driver")
    usual = json.loads(cli(*compiling)[1])["notes"]
    assert json.loads(cli(*comparing, "--json")[1])["surprises"] == []
    swap_driver("imx8mp")
    expected = "it to be fused into Conv2d (TFLite node 2)"
    warning = f"Add (TFLite node 3): vx expects {expected}, but the driver gives it a job on NN"
    status, out, _ = cli(*compiling)
    assert status == 0
    assert json.loads(out)["notes"][len(usual)].startswith(warning)
    assert warning in cli(*comparing)[1]
    assert json.loads(cli(*comparing, "--json")[1])["surprises"][0] == {
        "layer": "TFLite node 3",
        "op": "Add",
        "expected": expected,
        "found": "a job on NN",
    }


@pytest.mark.parametrize(("branches", "count"), [(1, 1), (2, 0)])
def test_a_doubtful_match_is_no_surprise(graph, branches, count):
    x, shape = Example(graph).input(IMAGE), IMAGE
    for curve in (ops.Tanh(), ops.Sigmoid())[:branches]:
        graph.mark_output(curve(x, out=vx.Quantization.asymmetric(1 / 128, 128)))
    logged = [
        LoggedJob(number, str(number), "SH", "ActivationLayer", shape, shape, (), (), 1, 1, 1)
        for number in range(branches)
    ]
    assert len(check_jobs(lower(graph).program, TARGETS["imx8mp"], logged)) == count


@pytest.mark.emulator
@pytest.mark.shared
@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        "face_landmark_192_int8",
        "mlperf_tiny_kws_int8",
        "mlperf_tiny_resnet8_int8",
        "mobilenet_v2_1.0_224_uint8",
        "selfie_segmenter_256_int8",
        "yolo_face_nxp_int8",
    ],
)
@pytest.mark.parametrize("chip", ["imx8mp", "t527"])
def test_published_models_hold_no_surprise(chip, name):
    assert surprises(vx.load(MODELS / f"{name}.tflite", target=chip)) == []
