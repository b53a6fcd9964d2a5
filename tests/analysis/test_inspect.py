import html
import json
import os
import pickle
import shutil
import subprocess
import sys

import numpy as np
import onnx
import pytest

import vx
from tests.analysis.models import HOSTILE, node, write_onnx, write_residual
from tests.formats.tflite.writer import Writer
from tests.support.paths import MODELS
from vx._cli import main
from vx._passes.workarounds.example import IMAGE, Example


def source_layers(report):
    return [layer for layer in report["layers"] if not layer["layer"].startswith("layout of")]


def test_layers_have_the_models_shapes_and_their_macs(cli, tmp_path):
    status, out, _ = cli("inspect", write_residual(tmp_path / "m.tflite"), "--json")
    report = json.loads(out)
    assert (status, report) == (0, vx.inspect("m.tflite"))
    assert report["inputs"] == [
        {
            "name": "t0",
            "dtype": "int8",
            "shape": [1, 6, 8, 3],
            "scales": [pytest.approx(0.05)],
            "zero_points": [3],
        }
    ]
    layers = source_layers(report)
    assert [layer["op"] for layer in layers] == ["Conv2d"] * 3 + ["Add", "Conv2d"]
    assert [layer["outputs"][0]["shape"] for layer in layers] == [
        [1, 6, 8, depth] for depth in (5, 4, 5, 5, 2)
    ]
    assert [layer["macs"] for layer in layers] == [48 * n for n in (135, 20, 180, 0, 10)]
    claims = {claim.layer: claim.status for claim in vx.load("m.tflite").exactness()}
    assert layers[0]["exactness"] == claims["Conv2d (TFLite node 0)"]
    assert (report["unsupported"], report["savings"]) == ([], [])


@pytest.mark.parametrize(
    ("op", "shapes", "macs"),
    [
        (vx.ops.Conv2d(multiplier=2), [(6, 5, 3, 2), (3, 2, 6, 1)], 4 * 4 * 6 * 2 * 6),
        (vx.ops.FullyConnected(), [(7, 3), (7, 5)], 3 * 7 * 5),
        (vx.ops.Matmul(transpose_a=True), [(3, 7, 2), (5, 7, 2)], 2 * 3 * 7 * 5),
    ],
)
def test_macs_of_a_graph(graph, op, shapes, macs):
    inputs = [graph.create_tensor(vx.TensorSpec("float32", shape, "input")) for shape in shapes]
    graph.mark_output(op(*inputs))
    report = vx.inspect(graph)
    assert report["macs"] == macs
    assert "compute in float" in report["savings"][0]["text"]


def test_advice_on_per_channel_weights_depends_on_the_chip(tmp_path):
    path = write_residual(tmp_path / "m.tflite", per_channel=True)
    (advice,) = (each["text"] for each in vx.inspect(path, target="imx8mp")["savings"])
    assert advice.startswith("4 layer(s) have per-channel weights")
    assert vx.inspect(path, target="t527")["savings"] == []


def test_a_host_layer(tmp_path):
    nodes = [node("ArgMax", "x", "y", axis=1)]
    report = vx.inspect(write_onnx(tmp_path / "m.onnx", nodes, (2, 3), onnx.TensorProto.INT64))
    assert [layer["place"] for layer in report["layers"]] == ["npu", "host"]
    assert "run on the host" in report["savings"][0]["text"]


def test_every_unsupported_op_is_listed_beside_the_other_layers(cli, tmp_path):
    writer = Writer()
    x = writer.input((2, 3))
    for name in ("RELU", "Mystery", "TANH", "Riddle", "LOGISTIC"):
        x = writer.op(name, [x], writer.tensor((2, 3)))
    (tmp_path / "m.tflite").write_bytes(writer.finish(x))
    report = vx.inspect(tmp_path / "m.tflite")
    assert [layer["op"] for layer in report["layers"]] == ["Relu", "Tanh", "Sigmoid"]
    assert [entry["layer"] for entry in report["unsupported"]] == ["TFLite node 1", "TFLite node 3"]
    status, out, _ = cli("inspect", "m.tflite")
    assert status == 1
    assert all(entry["reason"] in out for entry in report["unsupported"])
    with pytest.raises(vx.UnsupportedError) as caught:
        vx.load("m.tflite")
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_ops_that_cannot_be_lowered_are_listed_too(tmp_path):
    writer, deep = Writer(), (2, 1, 2, 1, 2, 1, 2)
    y = writer.op("RELU", [writer.input((16,))], writer.tensor((16,)))
    outputs = [
        writer.op("RESHAPE", [y, writer.constant(np.int32(deep))], writer.tensor(deep))
        for _ in range(2)
    ]
    (tmp_path / "m.tflite").write_bytes(writer.finish(*outputs))
    report = vx.inspect(tmp_path / "m.tflite")
    assert [layer["op"] for layer in report["layers"]] == ["Relu"]
    assert ["up to 6 axes" in entry["reason"] for entry in report["unsupported"]] == [True, True]


def test_a_model_with_no_supported_op(cli, tmp_path):
    write_onnx(tmp_path / "m.onnx", [node("Det", "x", "y")], (3, 3))
    status, out, _ = cli("inspect", "m.onnx")
    assert status == 1
    assert "Det (y_node)" in out


def test_names_stay_text_in_the_terminal(cli, tmp_path):
    _, out, _ = cli("inspect", write_residual(tmp_path / "m.tflite", name=HOSTILE))
    assert "<script>" in out
    assert "\x1b" not in out


def test_names_stay_text_in_dot(cli, tmp_path):
    name = '<script>\\N&lt;"];'
    _, out, _ = cli("inspect", write_residual(tmp_path / "m.tflite", name=name), "--dot")
    assert r'label="<script>\\N&amp;lt;\"];\n' in out
    if shutil.which("dot"):
        drawn = subprocess.run(["dot", "-Tsvg"], input=out, capture_output=True, text=True).stdout
        assert "<script>" not in drawn
        assert f">{name}</text>" in html.unescape(drawn)


def test_dot_has_an_edge_for_each_input_of_a_layer(cli, tmp_path):
    _, out, _ = cli("inspect", write_residual(tmp_path / "m.tflite"), "--dot")
    numbers = {layer["layer"]: n for n, layer in enumerate(vx.inspect("m.tflite")["layers"])}
    first, third, add = (numbers[f"TFLite node {n}"] for n in (0, 2, 3))
    assert f"layer{first} -> layer{add} " in out
    assert f"layer{third} -> layer{add} " in out
    assert "-> output0" in out


def test_bad_input(cli):
    status, out, err = cli("inspect", "missing.tflite")
    assert (status, out) == (2, "")
    assert "missing.tflite" in err


def test_the_tools_load_on_first_use():
    script = (
        "import sys, vx; assert not {'PIL', 'tqdm', 'vx._analysis', 'vx.ffi'} & set(sys.modules);"
        "assert all(getattr(vx, name) for name in vx.__all__); assert not hasattr(vx, 'nothing')"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.shared
def test_mobilenet_has_the_macs_that_its_paper_gives():
    report = vx.inspect(MODELS / "mobilenet_v2_1.0_224_uint8.tflite")
    assert report["macs"] == pytest.approx(300e6, rel=0.01)


def space_to_depth(context):
    graph = context.create_graph()
    g = Example(graph)
    g.output(g.conv(vx.ops.SpaceToDepth((2, 2))(g.input(IMAGE)), stride=(2, 2)))
    return graph, g.feeds


def test_a_graph_keeps_its_settings_on_another_chip():
    off = vx.Context("sim", disable_workarounds=["stride-after-space-to-depth"])
    for context, count in ((vx.Context("sim"), 1), (off, 0)):
        report = vx.inspect(space_to_depth(context)[0], target="t527")
        assert (report["target"], len(report["workarounds"])) == ("t527", count)


def test_a_context_replaces_a_graphs_own_and_a_files(tmp_path):
    graph, feeds = space_to_depth(vx.Context("sim"))
    graph.save(tmp_path / "model.vx")
    context = vx.Context("sim", "a311d", per_channel="core")
    for model in (graph, tmp_path / "model.vx"):
        assert vx.inspect(model, context=context)["target"] == "a311d"
        quantized = vx.quantize(model, [feeds[0], feeds[0] // 2], context=context)
        assert (quantized.context.target, quantized.context.per_channel) == ("a311d", "core")
    assert vx.quantize(quantized, [feeds[0], feeds[0] // 2], "s905d3").context.per_channel == "core"


def test_a_command_leaves_the_environment_alone(tmp_path):
    space_to_depth(vx.Context("sim"))[0].save(tmp_path / "model.vx")
    before, options = (
        dict(os.environ),
        ["--per-channel", "shader", "--disable-workaround", "idle-relu"],
    )
    assert main(["inspect", str(tmp_path / "model.vx"), *options]) == 0
    assert dict(os.environ) == before
