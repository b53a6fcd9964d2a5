"""`input_values`, `state` and `seed`."""

import numpy as np
import pytest

import vx
from tests.formats.onnx.models import load, parse
from tests.formats.onnx.streams import FIXED, SHAPES, frames, listen, voice_detector
from vx._cli import main


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return voice_detector(tmp_path_factory.mktemp("vad") / "vad.onnx")


def test_the_state_is_fed_back_saved_and_reset(path, tmp_path, backend):
    vx.load(path, **FIXED).save(tmp_path / "vad.vx")
    with vx.load(tmp_path / "vad.vx", backend) as graph:
        assert [x.name for x in (*graph.inputs, *graph.outputs)] == ["input", "output"]
        for _ in range(2):
            found = [graph(x)[0] for x in frames(8)]
            np.testing.assert_allclose(found, listen(path, frames(8)), atol=1e-5)
            graph.reset_state()


@pytest.mark.parametrize("suffix", [".vx", ".tflite"])
def test_other_formats_take_values_and_state_of_another_scale(graph, tmp_path, suffix):
    def spec(scale, role=vx.TensorAttribute.INPUT):
        return vx.TensorSpec("uint8", (2,), role, vx.Quantization.asymmetric(scale, 0))

    x, step, total = (graph.create_tensor(spec(1), name=name) for name in ("x", "step", "total"))
    later = vx.ops.Add()(total, step, out=spec(0.5, vx.TensorAttribute.TRANSIENT))
    graph.mark_output(vx.ops.Add()(later, x, out=x.quantization)).name = "y"
    graph.mark_output(later).name = "later"
    graph.save(file := tmp_path / f"model{suffix}")
    model = vx.load(file, input_values={"step": [1, 3]}, state={"total": "later"})
    found = [model(np.full(2, 10, np.uint8))[0].tolist() for _ in range(3)]
    assert found == [[11, 13], [12, 16], [13, 19]]


def test_a_quantized_stream_makes_the_same_decisions(path):
    graph, report = vx.quantize_with_report(path, frames(120), **FIXED)
    assert (report["task"], report["passed"]) == ("classification", True)
    (x,), (y,), others = graph.inputs, graph.outputs, -frames(60)
    found = np.stack([y.spec.dequantize(graph(x.spec.quantize(frame))[0]) for frame in others])
    assert np.abs(found - listen(path, others)).mean() < 0.02


def test_compare_gives_the_runtime_the_same_values(path):
    options = {"input_shapes": SHAPES, "input_values": {"sr": 8000}}
    assert vx.compare(path, against="onnxruntime", **options)["first_failure"] is None


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"input_values": {}}, r"input_values=\{'sr': ...\}"),
        (
            {"input_values": {"rate": 1}},
            r"names 'rate', but the inputs are \['input', 'state', 'sr'",
        ),
        ({"input_values": {"sr": 0.5}}, "the value 0.5; give one that its type, int64, can hold"),
        ({"input_values": {"sr": "fast"}}, "'fast'; give a number or an array"),
        ({"input_values": {"sr": [1, 2]}}, r"the shape \(2,\); give \(\)"),
        ({"state": {"h": "stateN"}}, "state names 'h', but the inputs are"),
        ({"state": {"state": "h"}}, "state names 'h', but the outputs are"),
        ({"state": {"state": "output"}}, r"\(2, 1, 128\), and the output 'output' is .* \(1, 1\)"),
        ({"seed": -1}, "the seed is -1"),
    ],
)
def test_bad_options(path, change, message):
    with pytest.raises(vx.Error, match=message):
        vx.load(path, **FIXED | change)


@pytest.mark.parametrize("option", ["--state=state", "--input-value=sr=fast", "--input-value=sr"])
def test_bad_arguments(path, option, capsys):
    with pytest.raises(SystemExit):
        main(["inspect", str(path), option])
    assert "error: argument --" in capsys.readouterr().err


def test_noise_is_new_on_each_run_and_follows_its_seed(tmp_path, backend):
    text = """(float[4000] x) => (float[4000] y, float[4000] z) {
        n = RandomNormalLike<mean=1.0, scale=2.0>(x)  y = Add(x, n)
        z = RandomUniformLike<low=2.0, high=3.0>(x) }"""
    load(parse(text), seed=7).save(tmp_path / "model.vx")
    x = np.zeros(4000, np.float32)
    with vx.load(tmp_path / "model.vx", backend) as graph:
        (y, z), (second, _) = graph(x), graph(x)
        graph.reset_state()
        np.testing.assert_array_equal(graph(x)[0], y)
    assert (y.mean(), y.std(), z.min(), z.max()) == pytest.approx((1, 2, 2, 3), abs=0.1)
    assert abs(np.corrcoef(y, second)[0, 1]) < 0.1
    np.testing.assert_array_equal(load(parse(text), seed=7)(x)[0], y)
    assert abs(np.corrcoef(vx.load(tmp_path / "model.vx", seed=8)(x)[0], y)[0, 1]) < 0.1
