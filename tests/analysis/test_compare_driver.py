"""`vx.compare` names the layer, whichever way the driver lets inner values be read."""

from dataclasses import replace

import numpy as np
import pytest

import vx
from tests.ffi.support import OLD_SDK, installed
from tests.support.paths import MODELS
from vx import ops
from vx._analysis.compare import driver_values
from vx._passes.workarounds import all_workarounds
from vx._passes.workarounds.example import IMAGE, WIDE, Example

pytestmark = pytest.mark.emulator


def failures(report):
    return [layer["layer"] for layer in report["layers"] if not layer["passed"]]


def rows(report):
    return [(row["layer"], row["includes"], row["passed"]) for row in report["layers"]]


@pytest.fixture
def summed(graph):
    """x ─ a ─ b ─ c ─ sum, which also reads a. The Add is on the core while a and c are inner."""
    first, second = (vx.Quantization.asymmetric(scale, 128) for scale in (0.05, 0.037))
    generator = np.random.default_rng(0)

    def convolve(name, x, out):
        weights = generator.integers(116, 140, (3, 3, 1, 1), np.uint8)
        return vx.ops.Conv2d(name=name)(x, graph.create_constant(weights, first), out=out)

    x = graph.create_tensor(vx.TensorSpec("uint8", (16, 12, 3, 1), "input", first))
    a = convolve("a", x, first)
    c = convolve("c", convolve("b", a, first), second)
    graph.mark_output(vx.ops.Add(name="sum")(a, c, out=first))
    return graph


@pytest.fixture
def no_dump(monkeypatch):
    run = driver_values.run_with_dump
    monkeypatch.setattr(driver_values, "run_with_dump", lambda *a: replace(run(*a), tensors=[]))


def test_the_dump_shows_the_inputs_of_an_add_and_leaves_it_on_the_core(summed):
    report = vx.compare(summed, against="driver", tolerance=0)
    assert rows(report) == [(name, [], True) for name in ("a", "b", "c", "sum")]
    assert len(report["notes"]) == 1


@pytest.mark.slow
def test_the_older_driver_dumps_too(summed, monkeypatch):
    monkeypatch.setenv("VIVANTE_SDK_DIR", str(installed(OLD_SDK)))
    assert len(vx.compare(summed, against="driver")["layers"]) == 4


@pytest.mark.parametrize("error", [1, 4, 90])
@pytest.mark.parametrize("layer", ["a", "c", "sum"])
def test_a_planted_error_is_blamed_on_its_layer_alone(summed, plant, layer, error):
    plant(layer, error)
    assert failures(vx.compare(summed, against="driver")) == [layer]


def test_a_slice_that_has_no_job_does_not_take_a_tensor_like_it(graph):
    g = Example(graph)
    half = ops.Slice(4, (0, 0, 2, 0), (10, 8, 2, 1), name="half")(g.conv(g.input(IMAGE)))
    g.output(g.conv(ops.Relu(name="relu")(half)))
    report = vx.compare(graph, g.feeds, against="driver")
    assert "relu" in [row["layer"] for row in report["layers"]]
    assert failures(report) == []


def test_a_real_fault_is_found_among_sound_layers():
    (entry,) = (entry for entry in all_workarounds() if entry.id == "max-pool-after-stride")

    def compare(disabled):
        g = Example(vx.Context("sim", "imx8mp", disable_workarounds=disabled).create_graph())
        y = entry.example(g)
        last = f"op {len(g.graph.operations) - 1}"
        g.output(g.conv(ops.Tanh()(y, out=WIDE), (3, 3), padding="same"))
        return failures(vx.compare(g.graph, g.feeds, against="driver")), last

    found, last = compare([entry.id])
    assert (found, compare([])[0]) == ([last], [])


@pytest.mark.usefixtures("no_dump")
def test_without_a_dump_the_driver_keeps_the_inputs_of_an_add_to_itself(summed, plant):
    report = vx.compare(summed, against="driver", tolerance=0)
    assert rows(report) == [("b", ["a"], True), ("sum", ["a", "c"], True)]
    assert "this driver writes none" in report["notes"][-1]
    plant("b", 9)
    assert failures(vx.compare(summed, against="driver")) == ["b"]


@pytest.mark.usefixtures("no_dump")
@pytest.mark.parametrize("layer", ["a", "c", "sum", None])
def test_the_model_is_cut_if_all_reading_changes_its_outputs(summed, plant, monkeypatch, layer):
    def everything(program, values, target):
        return [value for value in values if value.is_transient]

    monkeypatch.setattr(driver_values, "safe_to_expose", everything)
    plant(layer, 9)
    report = vx.compare(summed, against="driver")
    assert report["first_failure"] == layer
    assert ("was cut" in report["notes"][-1]) == bool(layer)


@pytest.mark.shared
@pytest.mark.slow
def test_a_detector(plant):
    path = MODELS / "yolo_face_nxp_int8.tflite"
    report = vx.compare(path, against="driver", target="t527")
    assert (len(report["layers"]) > 40, failures(report)) == (True, [])
    plant(layer := report["layers"][20]["layer"], 1)
    assert failures(vx.compare(path, against="driver", target="t527")) == [layer]
