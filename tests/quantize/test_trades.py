"""Clamps in place of curves, and a detector's head on the host."""

import numpy as np
import pytest

import vx
from tests.quantize.models import Net, decibels, run_onnx, run_real, samples
from vx import ops
from vx._core.graph import metadata_of


def curves(graph):
    return sum(isinstance(op, ops.Swish) for op in graph.operations)


@pytest.fixture(scope="module")
def silu_net(tmp_path_factory):
    net = Net()
    x = net.silu(net.conv("x", 3, 8, gains=4))
    net.conv(net.silu(net.conv(x, 8, 8)), 8, 4, 1)
    return net.save(tmp_path_factory.mktemp("silu") / "m.onnx")


def test_decibels_alone_vouch_for_no_trade(silu_net):
    graph, report = vx.quantize_with_report(silu_net, samples())
    assert (curves(graph), report["clamps"]) == (2, [])


def test_more_trades_curves_for_time_and_its_plan_repeats_that(silu_net):
    _, plain = vx.quantize_with_report(silu_net, samples(), trade="none")
    graph, report = vx.quantize_with_report(silu_net, samples(), trade="more")
    assert curves(graph) == 2 - len(report["clamps"]) < 2
    assert report["estimated_ms"] < plain["estimated_ms"]
    unseen = samples(4, seed=2)
    assert decibels(run_real(graph, unseen), run_onnx(silu_net, unseen)) > 10
    again = vx.quantize(silu_net, samples(), plan=report["plan"])
    np.testing.assert_array_equal(run_real(again, unseen), run_real(graph, unseen))


def test_an_unknown_trade(silu_net):
    with pytest.raises(vx.UnsupportedError, match="use one of none, some, more"):
        vx.quantize(silu_net, samples(), trade="all")


def yolo26(graph):
    """Distances to a box's sides and three scores at each stride, decoded in the graph."""
    rng = np.random.default_rng(0)
    x = graph.create_tensor(vx.TensorSpec("float32", (64, 64, 3, 1), "input"))
    boxes, scores = [], []
    for stride in (8, 16, 32):
        pooled, side = ops.Pool2d("avg", ksize=(stride,) * 2, stride=(stride,) * 2)(x), 64 // stride

        def layer(count, gain, offset, pooled=pooled):
            kernel = np.float32(rng.normal(0, gain, (count, 3, 1, 1)))
            y = ops.Conv2d()(pooled, kernel, np.full(count, offset, np.float32))
            return ops.Reshape((-1, count, 1))(y)

        mix = stride * np.float32(
            [[-0.5, 0, 0.5, 0], [0, -0.5, 0, 0.5], [1, 0, 1, 0], [0, 1, 0, 1]]
        )
        centres = stride * (np.indices((side, side))[::-1].reshape(2, -1) + 0.5)
        sides = ops.Matmul()(mix[None], layer(4, 0.2, 1))
        boxes.append(ops.Add()(sides, np.float32([[*centres, *0 * centres]])))
        scores.append(ops.Sigmoid()(layer(3, 2, -2.5)))
    graph.mark_output(ops.Concat(1)(ops.Concat(0)(*boxes), ops.Concat(0)(*scores)))
    return graph


def test_a_detector_decodes_the_raw_head_and_the_model_keeps_its_outputs(graph, tmp_path):
    rng, source = np.random.default_rng(1), yolo26(graph)
    pictures = rng.integers(0, 256, (17, 4, 4, 3), np.uint8).repeat(16, 1).repeat(16, 2)
    feeds = list(pictures[1:].transpose(0, 3, 1, 2) / np.float32(255))
    quantized, report = vx.quantize_with_report(source, feeds, std=255)
    quantized.save(tmp_path / "m.vx")
    saved, detector = vx.load(tmp_path / "m.vx"), vx.vision.Detector(tmp_path / "m.vx")
    assert [y.shape for y in saved.outputs] == [y.shape for y in source.outputs]
    assert [y.name for y in detector.graph.outputs] == list(metadata_of(saved).raw_head) != []
    assert report["detector_ms"] < report["estimated_ms"]
    wanted, found = vx.vision.Detector(source, threshold=0.4)(pictures[0]), detector(pictures[0])
    assert wanted
    for each in wanted:
        assert min(np.abs(np.subtract(each.box, other.box)).max() for other in found) < 1
