"""`Graph.exactness()`, and the logic that turns measurements into claims."""

import dataclasses
import json

import numpy as np
import pytest

import vx
from tests.npu.arithmetic.recording import Result, find_claims
from tests.support.build import add_input, random_stored
from tests.support.paths import MODELS
from vx import ops
from vx._backend import BACKENDS
from vx._measure.draw import Draw
from vx._npu.jobs import Arithmetic


def start(target="imx8mp", backend="sim"):
    draw = Draw(vx.Context(backend, target).create_graph(), "exactness", 0)
    draw.datatype = "uint8"
    return draw, draw.centred_input((6, 5, 4, 1))


def summary(y):
    y.graph.mark_output(y)
    return [(layer.kind, layer.engine, layer.status) for layer in y.graph.exactness()]


@pytest.mark.parametrize("backend", BACKENDS)
def test_each_layer_gets_a_plain_record_without_compiling(backend):
    draw, x = start(backend=backend)
    y = ops.Softmax()(draw.pointwise(x), out=draw.spec(1 / 256, 0))
    draw.graph.mark_output(ops.Neg()(y, out=draw.out(1)))
    layers = draw.graph.exactness()
    assert [dataclasses.astuple(layer)[1:] for layer in layers] == [
        ("CONV2D", "NN", "exact", 0),
        ("SOFTMAX", "SH", "exact", 0),
        ("NEG", None, "unmeasured", None),
    ]
    assert [layer.layer for layer in layers] == [str(op) for op in draw.graph.operations]
    assert json.dumps([dataclasses.asdict(layer) for layer in layers])
    draw.input()  # the graph can still be edited


def test_a_fused_layer_runs_where_its_host_does():
    draw, x = start()
    y = ops.Relu()(draw.pointwise(x), out=draw.out(0.01))
    assert summary(y) == [("CONV2D", "NN", "exact"), ("RELU", "NN", "exact")]


def test_exposing_a_tensor_moves_an_add_to_a_shader():
    for is_exposed, engine in ((False, "NN"), (True, "SH")):
        draw, x = start()
        a, b = draw.pointwise(x), draw.pointwise(x)
        if is_exposed:
            draw.graph.mark_output(a)
        assert summary(ops.Add()(a, b, out=draw.out(0.1)))[-1] == ("ADD", engine, "exact")


def test_a_fusion_that_is_not_reproduced_voids_both_claims():
    _, x = start()
    finer = ops.DataConvert()(x, out=vx.Quantization.asymmetric(x.spec.scale / 3, 0))
    y = ops.DataConvert()(finer, out=vx.TensorSpec("float32"))
    assert [status for *_, status in summary(y)] == ["unmeasured", "unmeasured"]


def test_floats_are_unmeasured(graph):
    assert summary(ops.Relu()(add_input(graph, (4,)))) == [("RELU", None, "unmeasured")]


def test_a_chip_without_a_recording_has_no_claims():
    draw, x = start("VIP9000NANODI_PID0X10000020", "driver")
    assert summary(draw.pointwise(x)) == [("CONV2D", None, "unmeasured")]


def test_a_closed_graph_is_refused(graph):
    graph.close()
    with pytest.raises(vx.GraphError, match="closed"):
        graph.exactness()


@pytest.mark.shared
@pytest.mark.parametrize(
    "model", ["mlperf_tiny_resnet8_int8", "yolo_face_nxp_int8", "ssd_mobilenet_v1_coco_uint8"]
)
def test_only_a_softmax_is_inexact_in_these_models(model):
    layers = vx.load(MODELS / f"{model}.tflite").exactness()
    assert {layer.kind for layer in layers if layer.status != "exact"} <= {"SOFTMAX"}


def test_a_difference_counts_against_the_rule_that_made_it():
    good, off, far, rare, rough = (
        Arithmetic(name, None, name == "rough") for name in ("good", "off", "far", "rare", "rough")
    )
    zeros = np.zeros(4, np.int16)
    runs = [([good], 0), ([good, off], 1), ([off, rough, good], 2), ([far], 3), ([rough], 0)] * 3
    runs.append(([rare], 0))
    rules = {index: used for index, (used, _) in enumerate(runs)}
    results = {index: Result.of(zeros + steps, zeros) for index, (_, steps) in enumerate(runs)}
    assert find_claims(rules, results) == {"good": 0, "off": 1, "rough": 1}


def test_a_result_explains_only_the_simulation_that_it_was_made_from():
    chip, simulated = np.int16([3, 7, 9]), np.int16([3, 8, 9])
    result = Result.of(chip, simulated)
    assert result.explains(simulated)
    assert not result.explains(chip)


@pytest.mark.emulator
@pytest.mark.parametrize("datatype", ["uint8", "int8"])
def test_an_output_that_also_feeds_an_add(datatype):
    def run(backend):
        rng, quant = np.random.default_rng(0), vx.Quantization.asymmetric
        graph = vx.Context(backend).create_graph()
        x = add_input(graph, (9, 8, 4, 1), datatype, quant(0.05, 20))
        kernel = vx.TensorSpec(datatype, (1, 1, 4, 4), "constant", quant(0.002, 0))
        a, b = (
            vx.ops.Conv2d()(x, graph.create_tensor(kernel, random_stored(rng, kernel)), out=out)
            for out in (quant(0.031, 9), quant(0.047, 30))
        )
        graph.mark_output(a)
        graph.mark_output(vx.ops.Add()(a, b, out=quant(0.071, 11)))
        assert {layer.status for layer in graph.exactness()} == {"exact"}
        return graph(random_stored(rng, x.spec))

    np.testing.assert_array_equal(run("sim"), run("driver"))
