"""`vx.quantize` on whole models, against ONNX Runtime and NumPy."""

from collections import Counter

import numpy as np
import pytest
from onnxruntime import quantization as ort

import vx
from tests.analysis.models import write_residual
from tests.cases import CASES
from tests.formats.tflite.writer import run_tflite
from tests.quantize.models import Net, decibels, run_onnx, run_real, samples
from tests.support.case import Trial
from tests.support.paths import SHARED
from vx import ops
from vx._npu.chips import TARGETS
from vx._quantize.fitting_builder import FittingBuilder

UNSEEN = samples(16, seed=2)
ON_STORED_INTEGERS = (ops.Cast, ops.TinyYolov4Postprocess)


def kinds(graph):
    return Counter(type(op).__name__ for op in graph.operations)


def layers(graph):
    weighted = ops.Conv2d | ops.GroupedConv2d | ops.FullyConnected
    return [op for op in graph.operations if isinstance(op, weighted)]


@pytest.mark.parametrize("chain", ["Relu Min", "Clip Min", "Min Clip", "Clip Min Clip"])
def test_a_limit_for_each_channel_becomes_a_range_even_if_one_is_zero(chain, tmp_path):
    net = Net()
    limits = np.reshape([0.5, 0, 2, 1], (1, 4, 1, 1))
    operands = {"Relu": [], "Min": [limits], "Clip": [np.array(0), np.array(1.5)]}
    x = net.conv("x", 3, 4)
    for op in chain.split():
        x = net.op(op, x, *operands[op])
    net.conv(x, 4, 5)
    path = net.save(tmp_path / "m.onnx")
    graph = vx.quantize(path, samples(), "stm32mp25")
    assert kinds(graph) == {"Conv2d": 2}
    assert decibels(run_real(graph, UNSEEN), run_onnx(path, UNSEEN)) > 30


def quantize_in_ort(source, path, **options):
    class Reader(ort.CalibrationDataReader):
        feeds = iter([{"x": x} for x in samples()])

        def get_next(self):
            return next(self.feeds, None)

    ort.quantize_static(source, path, Reader(), **options)
    return path


@pytest.mark.parametrize("target", TARGETS)
def test_beats_onnx_runtimes_per_channel_result(mobile, target, tmp_path):
    expected = run_onnx(mobile, UNSEEN)
    theirs = vx.load(quantize_in_ort(mobile, tmp_path / "q.onnx", per_channel=True), target="t527")
    ours = vx.quantize(mobile, samples(), target)
    assert decibels(run_real(ours, UNSEEN), expected) > decibels(run_real(theirs, UNSEEN), expected)
    for layer in layers(ours):
        _, kernel, bias = layer.inputs
        assert (kernel.quantization.channel_dim is not None) == TARGETS[target].per_channel_on_core
        assert bias.datatype is vx.DataType.INT32


@pytest.mark.parametrize("target", TARGETS)
def test_layers_are_fitted_to_the_bits_of_the_whole_graph(target, monkeypatch, tmp_path):
    """A sum that is simulated alone would run on another engine, and round otherwise."""
    net = Net()
    x = net.op("Relu", net.conv("x", 3, 8))
    x = net.op("Relu", net.op("Add", net.conv(net.op("Relu", net.conv(x, 8, 8)), 8, 8), x))
    x = net.op("Relu", net.op("Add", net.conv(x, 8, 6), net.conv(x, 8, 6, 1)))
    net.conv(net.op("Add", x, net.op("Sigmoid", x)), 6, 4)
    builders, build = [], FittingBuilder.build
    monkeypatch.setattr(FittingBuilder, "build", lambda self: builders.append(self) or build(self))
    graph = vx.quantize(net.save(tmp_path / "m.onnx"), samples(4), target)
    whole = [graph(graph.inputs[0].spec.quantize(x))[0] for x in samples(4)[:3]]
    np.testing.assert_array_equal(builders[0].live[graph.outputs[0]], whole)


def test_few_rows_leave_a_bias_to_its_own_layers_error(graph):
    """The input's mean is rounded down. With too few rows to refit, that must not move the bias."""
    x = graph.create_tensor(vx.TensorSpec("float32", (64, 1), "input"))
    graph.mark_output(ops.FullyConnected()(x, np.full((2, 64), -1, "f4"), np.float32([3, 5])))
    inputs = np.full((9, 1, 64), 0.4, np.float32)
    inputs[:, 0, 0] = 255 - np.arange(9) / 99
    bias = vx.quantize(graph, inputs).operations[0].inputs[2]
    np.testing.assert_allclose(
        bias.spec.dequantize(bias.copy_data_from_tensor()), [3, 5], atol=0.01
    )


def test_it_writes_for_the_npu(mobile):
    graph = vx.quantize(mobile, samples(), "stm32mp25")
    found = kinds(graph)
    assert (found["HardSwish"], found["Swish"], found["Multiply"]) == (1, 1, 1)
    assert not found.keys() & {"DataConvert", "Clip", "Relu6", "HardSigmoid", "Sigmoid", "Div"}
    (concat,) = (op for op in graph.operations if isinstance(op, ops.Concat))
    assert len({x.quantization for x in (*concat.inputs, *concat.outputs)}) == 1
    assert {layer.status for layer in graph.exactness()} == {"exact"}
    assert {layer.engine for layer in graph.exactness() if layer.kind == "CONV2D"} == {"NN"}


@pytest.mark.emulator
@pytest.mark.parametrize("target", ["stm32mp25", "t527"])
def test_the_saved_files_equal_the_emulator(mobile, target, tmp_path):
    graph = vx.quantize(mobile, samples(), target)
    for name in ("model.vx", "model.tflite"):
        graph.save(tmp_path / name)
        with vx.load(tmp_path / name, "driver", target) as on_chip:
            np.testing.assert_array_equal(
                run_real(on_chip, UNSEEN[:2]), run_real(graph, UNSEEN[:2])
            )


@pytest.mark.parametrize("target", ["imx8mp", "t527"])
@pytest.mark.parametrize("model", ["mobile", "detector"])
def test_the_tflite_file_has_the_same_bits_and_runs_in_litert(model, target, request, tmp_path):
    source = request.getfixturevalue(model)
    graph = vx.quantize(source, samples(), target)
    graph.save(path := tmp_path / "model.tflite")
    loaded = vx.load(path, target=target)
    np.testing.assert_array_equal(run_real(loaded, UNSEEN), run_real(graph, UNSEEN))
    runs = run_tflite(path.read_bytes(), *([graph.inputs[0].spec.quantize(x)] for x in UNSEEN))
    real = graph.outputs[0].spec.dequantize([y for (y,) in runs])
    assert decibels(real, run_onnx(source, UNSEEN)) > 25


def test_the_same_samples_give_the_same_file(mobile, tmp_path):
    for name in "ab":
        vx.quantize(mobile, iter(samples())).save(tmp_path / f"{name}.vx")
    assert (tmp_path / "a.vx").read_bytes() == (tmp_path / "b.vx").read_bytes()


def test_scores_beside_boxes_survive(detector):
    graph, report = vx.quantize_with_report(detector, samples())
    actual, expected = run_real(graph, UNSEEN), run_onnx(detector, UNSEEN)
    assert np.abs(actual - expected)[:, :, 4:].mean() < 0.005
    assert np.abs(actual - expected)[:, :, :4].mean() < 0.3  # pixels, of up to 640
    assert [row["part"] for row in report["outputs"]] == ["Multiply", "Sigmoid"]
    assert report["macs"].keys() == {"uint8"}


def test_compare_fails_a_detector_whose_scores_are_all_zero(detector, tmp_path):
    theirs = quantize_in_ort(detector, tmp_path / "q.onnx")
    assert not run_onnx(theirs, UNSEEN)[:, :, 4:].any()
    for given in ({"samples": UNSEEN}, {"inputs": UNSEEN[:1]}, {}):
        report = vx.compare(theirs, against=detector, **given)
        assert [row["passed"] for row in report["outputs"]] == [True, False]
        assert not report["passed"]
    assert report["layers"][1]["snr_db"] > 25


def test_the_report_agrees_with_onnx_runtime(mobile):
    graph = vx.quantize(mobile, samples())
    (row,) = vx.compare(graph, against=mobile, samples=UNSEEN)["outputs"]
    actual, expected = run_real(graph, UNSEEN), run_onnx(mobile, UNSEEN)
    centred = expected - expected.mean(-1, keepdims=True)
    snr = 10 * np.log10(np.sum(centred**2) / np.sum((actual - expected) ** 2))
    assert row["snr_db"] == pytest.approx(snr, abs=0.02)
    assert row["largest"] == pytest.approx(np.abs(actual - expected).max(), rel=1e-3)


def test_channels_of_very_different_sizes_survive(tmp_path):
    net = Net()
    net.conv(net.op("Relu", net.conv("x", 3, 8)), 8, 2, gains=np.array([300, 0.3]))
    path = net.save(tmp_path / "m.onnx")
    actual = run_real(vx.quantize(path, samples()), UNSEEN)
    assert decibels(actual[:, :, 1], run_onnx(path, UNSEEN)[:, :, 1]) > 15


@pytest.mark.parametrize("target", ["imx8mp", "s905d3", "t527"])
def test_a_goal_raises_some_layers(mobile, target):
    _, plain = vx.quantize_with_report(mobile, samples(), target)
    goal = plain["outputs"][0]["snr_db"] + 4
    graph, report = vx.quantize_with_report(mobile, samples(), target, goal=goal)
    assert report["passed"]
    assert 0 < len(report["raised"]) < len(plain["layers"]) - 2
    assert any("get more than 8 bits" in note for note in report["notes"])
    assert 0.3 < sum(each["noise_share"] for each in report["reasons"]) < 1
    assert report["estimated_ms"] == vx.inspect(graph)["estimated_ms"]
    assert decibels(run_real(graph, UNSEEN), run_onnx(mobile, UNSEEN)) > goal - 2


def test_a_higher_goal_gives_no_worse_a_model(mobile):
    reports = [vx.quantize_with_report(mobile, samples(), goal=db)[1] for db in range(20, 48, 4)]
    found = [report["outputs"][0]["snr_db"] for report in reports]
    assert found == sorted(found)
    assert found[-1] > found[0] + 10


@pytest.mark.emulator
@pytest.mark.parametrize("target", ["imx8mp", "stm32mp25", "a733"])
def test_raised_layers_have_the_emulators_bits(mobile, target, tmp_path):
    _, plain = vx.quantize_with_report(mobile, samples(), target)
    graph = vx.quantize(mobile, samples(), target, goal=plain["outputs"][0]["snr_db"] + 4)
    assert {layer.status for layer in graph.exactness()} == {"exact"}
    graph.save(tmp_path / "raised.vx")
    on_driver = vx.load(tmp_path / "raised.vx", "driver")
    np.testing.assert_array_equal(run_real(graph, UNSEEN), run_real(on_driver, UNSEEN))


def test_a_layer_without_a_claim_is_named(mobile):
    _, report = vx.quantize_with_report(mobile, samples(), types={"conv5": "float16"})
    assert any("conv5" in note and "very bits" in note for note in report["notes"])


@pytest.mark.parametrize("target", ["imx8mp", "t527"])
def test_its_ranges_need_no_guard_against_lost_saturation(tmp_path, target):
    net, by_channel = Net(), np.linspace(0.5, 2, 8).reshape(1, 8, 1, 1)
    x = net.op("LeakyRelu", net.conv("x", 3, 8), alpha=0.1)
    x = net.op("Add", net.op("Mul", x, by_channel), by_channel - 1)
    net.conv(net.op("LeakyRelu", net.conv(net.op("Relu", x), 8, 8), alpha=0.2), 8, 4)
    graph = vx.quantize(net.save(tmp_path / "m.onnx"), samples(), target)
    assert [w["id"] for w in vx.inspect(graph)["workarounds"] if "saturation" in w["id"]] == []


@pytest.mark.emulator
def test_raised_layers_stay_on_the_core(mobile):
    graph = vx.quantize(mobile, samples(), "imx8mp", types={"conv*": "int16"})
    profile = vx.profile(graph)
    assert all("NN" in row["engines"] for row in profile["layers"] if "Conv2d" in row["op"])


def test_a_missed_goal_is_no_quiet_success(mobile, caplog):
    vx.quantize(mobile, samples(8), goal=150)
    assert "too far from the source's" in caplog.text


@pytest.mark.parametrize("datatype", ["int16", "float16", "float32"])
def test_a_pin(mobile, datatype):
    graph = vx.quantize(mobile, samples(), types={"conv5": datatype})
    types = {op.name: op.inputs[1].datatype.value for op in layers(graph)}
    assert types.pop("conv5") == datatype
    assert set(types.values()) == {"uint8"}
    assert decibels(run_real(graph, UNSEEN), run_onnx(mobile, UNSEEN)) > 25


def test_a_per_channel_source_keeps_its_input(tmp_path):
    path = write_residual(tmp_path / "m.tflite", per_channel=True)
    inputs = np.random.default_rng(0).integers(-128, 128, (40, 1, 6, 8, 3), np.int8)
    graph, source = vx.quantize(path, inputs[:32], "stm32mp25"), vx.load(path)
    assert graph.inputs[0].spec == source.inputs[0].spec
    theirs = [y for (y,) in run_tflite(path.read_bytes(), *([x] for x in inputs[32:]))]
    ours = graph.outputs[0].spec.dequantize([graph(x)[0] for x in inputs[32:]])
    assert decibels(ours, source.outputs[0].spec.dequantize(theirs)) > 25


def test_a_sources_saturation_is_kept(graph):
    x = graph.create_tensor(
        vx.TensorSpec("uint8", (32,), "input", vx.Quantization.asymmetric(1, 128))
    )
    graph.mark_output(ops.Add()(x, x, out=vx.Quantization.asymmetric(0.25, 100)))
    inputs = np.random.default_rng(0).integers(0, 256, (8, 32), np.uint8)
    real = inputs - 128.0
    actual = run_real(vx.quantize(graph, inputs), real)
    np.testing.assert_allclose(actual, np.clip(2 * real, -25, 38.75), atol=0.3)


def test_state_and_several_inputs(graph):
    a, b = (graph.create_tensor(vx.TensorSpec("float32", (8, 1), "input")) for _ in "ab")
    state = graph.create_tensor(vx.TensorSpec("float32", (8, 1), "variable"))
    weights = np.float32(np.random.default_rng(0).normal(0, 0.15, (8, 8)))
    update = ops.Tanh()(ops.Add()(ops.FullyConnected()(state, weights), ops.Sub()(a, b)))
    graph.carry(state, graph.mark_output(update))
    inputs = np.float32(np.random.default_rng(1).uniform(-1, 1, (30, 2, 1, 8)))
    quantized, expected = vx.quantize(graph, map(tuple, inputs)), np.zeros((1, 8))
    for pair in inputs:
        expected = np.tanh(expected @ weights.T + pair[0] - pair[1])
        (y,) = quantized(*(x.spec.quantize(v) for x, v in zip(quantized.inputs, pair, strict=True)))
        np.testing.assert_allclose(quantized.outputs[0].spec.dequantize(y), expected, atol=0.06)


def test_an_op_with_no_8_bit_form_is_named(tmp_path):
    net = Net()
    net.conv(net.op("Exp", net.conv("x", 3, 4, gains=0.3)), 4, 4)
    graph, report = vx.quantize_with_report(net.save(tmp_path / "m.onnx"), samples())
    assert "Exp (exp1) stays in float32" in report["notes"][0]
    assert [op.inputs[0].datatype.value for op in layers(graph)] == ["uint8", "uint8"]


def test_a_dead_layer_is_named(tmp_path, caplog):
    net = Net()
    net.op("Add", net.op("Relu", net.conv("x", 3, 3, offset=-99)), "x")
    graph = vx.quantize(net.save(tmp_path / "m.onnx"), samples())
    assert "Relu (relu1) is dead" in caplog.text
    assert decibels(run_real(graph, UNSEEN), np.stack(UNSEEN)) > 30


def test_nan_inside_names_its_layer(tmp_path):
    net = Net()
    net.op("Sqrt", net.conv("x", 3, 3))
    with pytest.raises(vx.GraphError, match=r"Sqrt \(sqrt1\): it gives NaN"):
        vx.quantize(net.save(tmp_path / "m.onnx"), samples())


IN_8_BITS = """
    Abs Add AddN Batch2Space BatchNorm Broadcast Clip Concat Conv1d Conv2d Conv3d
    DeConv1d DeConv2d DepthToSpace Dropout Elu EmbeddingLookup FullyConnected Gather GatherElements
    GatherNd Gelu GroupedConv1d GroupedConv2d HardSigmoid HardSwish InstanceNormalization
    L2Normalization LayerNormalization LeakyRelu Linear Matmul Maximum Minimum Mish Multiply Neg
    Pad PadV2 Pool1d Pool2d Prelu ReduceMax ReduceMean ReduceMin ReduceSum Relu Relu1 Relu6 Reshape
    Resize Reverse ShuffleChannel Sigmoid Slice Softmax Space2Batch SpaceToDepth Split Squeeze
    Stack StridedSlice Sub Swish Tanh Tile Transpose Unstack
""".split()  # noqa: SIM905


def one_row_of_each_class(variant):
    rows = {}
    for case in CASES:
        if variant in case.variants:
            rows.setdefault(f"{type(case.op).__name__}-{variant}", (case, variant))
    return [pytest.param(*row, id=name) for name, row in rows.items()]


@pytest.mark.parametrize("target", ["imx8mp", "t527"])
@pytest.mark.parametrize(
    ("case", "variant"), [*one_row_of_each_class("float32"), *one_row_of_each_class("uint8")]
)
def test_every_op_quantizes(case, variant, target, graph):
    """On the very data that it was calibrated with, each result is near NumPy's."""
    trial = Trial(case, variant)
    source = trial.build(graph)
    if not trial.feeds or (isinstance(case.op, ON_STORED_INTEGERS) and variant == "uint8"):
        with pytest.raises(vx.Error, match=r"has no input|works on stored integers"):
            vx.quantize(source, [tuple(trial.feeds)] * 2, target)
        return
    quantized, _ = vx.quantize_with_report(source, [tuple(trial.feeds)] * 2, target)
    feeds = [
        new.spec.quantize(old.spec.dequantize(stored)) if new.spec != old.spec else stored
        for old, new, stored in zip(source.inputs, quantized.inputs, trial.feeds, strict=True)
    ]
    for y, stored, real in zip(quantized.outputs, quantized(*feeds), trial.expected, strict=True):
        error = np.abs(y.spec.dequantize(stored) - real)
        assert error.mean() <= 0.02 * np.abs(real).max()
    # Left in float32, any op would be near.
    if variant == "float32" and type(case.op).__name__ in IN_8_BITS:
        assert {y.datatype.bits for y in quantized.outputs if not y.datatype.is_float} == {8}


@pytest.mark.shared
def test_the_per_channel_mobilenet_keeps_its_answers():
    models = SHARED / "models"
    path = models / "mobilenet_v2_1.0_224_int8_perchannel.tflite"
    _, report = vx.quantize_with_report(path, models / "samples", "stm32mp25")
    assert report["macs"] == {"uint8": 300_775_552}
    assert report["passed"]


def test_a_source_that_is_faster_stays_as_it_is(graph):
    """vx would keep the Exp in float32."""
    steps = vx.Quantization.asymmetric(1 / 64, 128)
    x = graph.create_tensor(vx.TensorSpec("uint8", (4096,), "input", steps))
    graph.mark_output(ops.Exp()(x, out=vx.Quantization.asymmetric(1 / 32)))
    inputs = np.random.default_rng(0).integers(0, 256, (8, 4096), np.uint8)
    result, report = vx.quantize_with_report(graph, inputs)
    assert report["estimated_ms"] == vx.inspect(graph)["estimated_ms"]
    assert "the result is the source" in report["notes"][0]
    np.testing.assert_array_equal(result(inputs[0]), graph(inputs[0]))
