"""The model of the NPU fuses only what a kernel can run, and its schedule is plain data."""

import pickle

import numpy as np
import pytest

import vx
from tests.support.build import add_input, random_stored
from tests.support.paths import ROOT
from vx import ops
from vx._npu.arithmetic import arithmetic_names
from vx._npu.chips import TARGETS
from vx._npu.jobs import Engine, Stage
from vx._npu.schedule import schedule
from vx._passes.pipeline import lower

Q = vx.Quantization.asymmetric
FINE, WIDE = Q(0.01, 128), Q(0.02, 128)


def pooled(x, real):
    y = ops.Pool2d("avg", ksize=(2, 2), stride=(2, 2))(x)
    return y, real.reshape(1, 2, 2, 2, 2, 2).mean((3, 5))


def averaged(x, real):
    return ops.ReduceMean((0, 1), True)(x), real.mean((2, 3), keepdims=True)


def convolved(x, real):
    kernel = x.graph.create_constant(np.uint8([[178, 98], [108, 168]])[:, :, None, None], FINE)
    mixed = np.einsum("nchw,oc->nohw", real, [[0.5, -0.3], [-0.2, 0.4]])
    return ops.Conv2d()(x, kernel, out=FINE), mixed


def summed(x, real):
    turned = ops.Transpose((1, 0, 2, 3))
    return ops.Add()(turned(x), ops.Reverse([0])(x), out=WIDE), real.swapaxes(2, 3) + real[
        ..., ::-1
    ]


def residual(x, real):
    y, mixed = convolved(x, real)
    return ops.Add()(y, ops.Reverse([0])(x), out=WIDE), mixed + real[..., ::-1]


RESULTS = {
    "uint8": vx.TensorSpec("uint8", quantization=WIDE),
    "int8": vx.TensorSpec("int8", quantization=Q(0.02, 0)),
    "int16": vx.TensorSpec("int16", quantization=vx.Quantization.fixed_point(10)),
    "float16": vx.TensorSpec("float16"),
    "float32": vx.TensorSpec("float32"),
}


@pytest.mark.parametrize("target", ["imx8mp", "t527"])
@pytest.mark.parametrize("result", RESULTS)
@pytest.mark.parametrize("last", [ops.Relu(), ops.DataConvert()], ids=str)
@pytest.mark.parametrize("anchor", [pooled, averaged, convolved, summed, residual])
def test_a_fusion_never_loses_an_op_whatever_the_types(anchor, last, result, target):
    graph = vx.Context("sim", target).create_graph()
    x = add_input(graph, (4, 4, 2, 1), "uint8", FINE)
    data = random_stored(np.random.default_rng(0), x.spec)
    y, real = anchor(x, x.spec.dequantize(data))
    y = graph.mark_output(last(y, out=RESULTS[result]))
    (stored,) = graph(data)
    expected = real.clip(0) if last == ops.Relu() else real
    # Half a step for each of two roundings, and the 8-bit weights of a sum.
    np.testing.assert_allclose(y.spec.dequantize(stored), expected, atol=0.025)
    if result not in ("uint8", "int8") and last == ops.Relu():
        assert graph.exactness()[-1].status == ("exact" if result == "int16" else "unmeasured")


def test_a_job_states_its_engine_requantization_and_epilogue():
    graph = vx.Context("sim", "t527").create_graph()
    x = add_input(graph, (4, 4, 2, 1), "uint8", FINE)
    graph.mark_output(ops.Relu()(residual(x, np.zeros((1, 2, 4, 4)))[0]))
    _, job = schedule(lower(graph).program, TARGETS["t527"]).jobs
    assert [node.kind for node in job.nodes] == ["CONV2D", "ADD", "RELU"]
    assert (job.engine, job.arithmetic.name) == (Engine.CORE, "convolution_and_add")
    assert job.epilogue.stages == Stage.RESIDUAL | Stage.RELU
    np.testing.assert_allclose(job.requantization.multipliers, [0.01 * 0.01 / 0.02], rtol=1e-6)


def test_a_program_and_its_schedule_hold_no_code(graph):
    scores, anchors = add_input(graph, (2, 5, 1)), add_input(graph, (4, 5))
    boxes = ops.Relu()(add_input(graph, (4, 5, 1)))
    graph.mark_output(ops.DetectionPostProcess(2, 3, 0.1, 0.5)(boxes, scores, anchors)[0])
    program = lower(graph).program
    pickled = pickle.dumps((program, schedule(program, TARGETS["imx8mp"])))
    assert b"vx.ops" not in pickled
    assert b"vx._core.graph" not in pickled
    host = pickle.loads(pickled)[0].nodes[-1]
    assert (host.on_host, host.origin.op, host.origin.layer) == (
        True,
        "DetectionPostProcess",
        "op 1",
    )


def test_the_docs_give_every_arithmetic():
    page = (ROOT / "docs" / "arithmetic.md").read_text("utf-8")
    assert [name for name in arithmetic_names() if f"`{name}`" not in page] == []
