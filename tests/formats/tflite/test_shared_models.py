"""Published models through `vx.load`, against TFLite's reference kernels."""

import wave
from dataclasses import replace

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter, OpResolverType

import vx
from tests.support.paths import MODELS, SAMPLES
from tests.support.tiny_model import read_for
from vx._formats.tflite.convert import convert
from vx._formats.tflite.reader import read_model

pytestmark = [pytest.mark.shared, pytest.mark.filterwarnings("ignore:.*preserve_all_tensors")]

FLOAT = [
    "mlperf_tiny_resnet8_float32",
    "blazeface_short_range_float16",
    "hand_landmark_lite_float16",
    "keyword_transformer_kwt1",
]
QUANTIZED = [
    "mlperf_tiny_anomaly_int8",
    "keyword_svdf_scrambled_int8",
    "mnist_lstm_int8",
    "mlperf_tiny_kws_int8",
    "kws_ds_cnn_small_int16",
    "mlperf_tiny_resnet8_int8",
    "mlperf_tiny_vww_int8",
    "mobilenet_v1_0.25_128_uint8",
    "yolo_face_nxp_int8",
    "face_landmark_192_int8",
    "selfie_segmenter_256_int8",
    "movenet_lightning_192_int8",
    "mobilenet_v2_1.0_224_uint8",
    "mobilenet_v2_1.0_224_int8_perchannel",
    "ssd_mobilenet_v1_coco_uint8",
    "deeplabv3_mnv2_dm05_513_uint8",
]
SMALLEST, *OTHERS = QUANTIZED + FLOAT
PICTURES = {
    "cat.bmp": (286, 16),
    "bird.bmp": (20, 15),
    "dragonfly.bmp": (320, None),
    "parrot.jpg": (89, 15),
    "hot_dog.jpg": (935, 57),
    "grace_hopper.bmp": (653, 0),
}
"""The ImageNet class and the COCO class of each."""


def path_of(name):
    return MODELS / f"{name}.tflite"


def sound(name):
    with wave.open(str(SAMPLES / f"{name}_1000ms.wav")) as file:
        return np.frombuffer(file.readframes(16000), "<i2")[None] / np.float32(32768)


def digit(number, spec):
    return read_for(spec, SAMPLES / f"digit_{number}.png", std=255)


def sample_for(graph):
    spec = graph.inputs[0].spec
    if spec.shape == (16000, 1):
        return sound("yes")
    if spec.shape == (28, 28, 1):
        return digit(3, spec)
    if spec.shape[0] == 3:
        scaling = 255 if spec.datatype.is_float else None
        return read_for(spec, SAMPLES / "grace_hopper.bmp", std=scaling)
    noise = np.random.default_rng(0).integers(*spec.datatype.limits, spec.array_shape)
    return (spec.zero_point + (noise - spec.zero_point) // 4).astype(spec.dtype)


def run_tflite(name, *samples):
    """The interpreter after a run on each sample, with every tensor still readable."""
    interpreter = Interpreter(
        str(path_of(name)),
        experimental_op_resolver_type=OpResolverType.BUILTIN_REF,
        experimental_preserve_all_tensors=True,
    )
    interpreter.allocate_tensors()
    for sample in samples:
        interpreter.set_tensor(interpreter.get_input_details()[0]["index"], sample)
        interpreter.invoke()
    return interpreter


def outputs_of(interpreter):
    return [interpreter.get_tensor(detail["index"]) for detail in interpreter.get_output_details()]


def assert_floats_agree(results, expected):
    for ours, theirs in zip(results, expected, strict=True):
        spread = np.ptp(theirs) if theirs.size > 1 else abs(theirs.item())
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-3 * spread, strict=True)


def exact_softmax(stored, x, y):
    """TFLite's int16 kernel interpolates a table of exp, which costs it up to 22 steps."""
    powers = np.exp((np.float64(stored) - stored.max()) * x.scales[0])
    return np.rint(powers / powers.sum() / y.scales[0]).clip(0, 32767)


def overflows(svdf, interpreter):
    """Where TFLite's int32 sum wraps round, as it does with scrambled biases."""
    times, bias, state = (np.int64(interpreter.get_tensor(index)) for index in svdf.inputs[2:])
    return np.abs((times * state.reshape(times.shape)).sum(axis=1) + bias)[None] >= 2**31


def test_every_model_is_listed():
    assert sorted(FLOAT + QUANTIZED) == sorted(path.stem for path in MODELS.glob("*.tflite"))


@pytest.mark.parametrize("name", FLOAT)
def test_float_models(name):
    graph = vx.load(path_of(name))
    sample = sample_for(graph)
    assert_floats_agree(graph(sample), outputs_of(run_tflite(name, sample)))


@pytest.mark.parametrize("name", QUANTIZED)
def test_quantized_models_differ_by_rounding_only(name):
    """Each layer gets the inputs that TFLite gave its own, so differences do not add up."""
    context = vx.Context(per_channel="shader")  # in the other mode the driver changes weights
    graph, model = vx.load(path_of(name), context=context), read_model(path_of(name).read_bytes())
    sample = sample_for(graph)
    interpreter = run_tflite(name, sample)
    forms = [(y.shape, y.dtype) for y in outputs_of(interpreter)]
    assert [(y.shape, y.dtype) for y in graph(sample)] == forms

    computed = {*model.inputs, *(index for op in model.ops for index in op.outputs)}
    too_far = {}
    for op in model.ops:
        inputs = tuple(computed.intersection(op.inputs))
        feeds = [interpreter.get_tensor(index) for index in inputs]
        tensors = list(model.tensors)
        for index, feed in zip(inputs, feeds, strict=True):
            tensors[index] = replace(tensors[index], shape=feed.shape, open_axes=())
        layer = replace(model, tensors=tensors, ops=[op], inputs=inputs, outputs=op.outputs)
        results = convert(layer, graph.context)(*feeds)
        for index, ours in zip(op.outputs, results, strict=True):
            theirs = interpreter.get_tensor(index)
            assert ours.shape == theirs.shape
            if theirs.dtype.kind == "f":
                np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=1e-6, err_msg=op.name)
                continue
            if op.name == "SOFTMAX" and feeds[0].dtype == np.int16:
                theirs = exact_softmax(feeds[0], tensors[op.inputs[0]], tensors[index])
            gaps = np.abs(ours.astype(np.int64) - theirs)
            steps = gaps[~overflows(op, interpreter)].max() if op.name == "SVDF" else gaps.max()
            if steps > (1 if any(tensors[index].scales) else 0):
                too_far[f"{op.name} {op.index}"] = int(steps)
    assert not too_far


@pytest.mark.parametrize("kind", ["uint8", "int8_perchannel"])
def test_mobilenet_names_the_pictures(kind):
    graph = vx.load(path_of(f"mobilenet_v2_1.0_224_{kind}"))
    for picture, (label, _) in PICTURES.items():
        assert graph(read_for(graph.inputs[0].spec, SAMPLES / picture))[0].argmax() == label


def test_the_ssd_finds_what_the_pictures_show():
    graph = vx.load(path_of("ssd_mobilenet_v1_coco_uint8"))
    for picture, (_, label) in PICTURES.items():
        _, classes, _, _ = graph(read_for(graph.inputs[0].spec, SAMPLES / picture))
        assert label in (None, classes[0, 0])


def test_the_transformer_hears_the_words():
    graph = vx.load(path_of("keyword_transformer_kwt1"))
    labels = (SAMPLES / "kwt_labels.txt").read_text().split()
    assert [labels[graph(sound(word))[0].argmax()] for word in ("yes", "no")] == ["yes", "no"]


def test_the_lstm_reads_the_digits():
    graph = vx.load(path_of("mnist_lstm_int8"))
    for number in (0, 3, 7):
        graph.reset_state()
        assert graph(digit(number, graph.inputs[0].spec))[0].argmax() == number


@pytest.mark.emulator
@pytest.mark.parametrize(
    "name", [SMALLEST, *(pytest.param(name, marks=pytest.mark.slow) for name in OTHERS)]
)
def test_on_the_driver(name):
    """Rounding spreads through a model, so the yardstick is how far TFLite's own takes it."""
    with vx.load(path_of(name), "driver") as graph:
        sample = sample_for(graph)
        results = graph(sample)
    expected = outputs_of(run_tflite(name, sample))
    if name in FLOAT:
        assert_floats_agree(results, expected)
        return
    simulated = vx.load(path_of(name), "sim")(sample)
    for driver, sim, tflite in zip(results, simulated, expected, strict=True):
        gap, yardstick = (np.abs(np.float64(y) - sim).mean() for y in (driver, tflite))
        print(
            f"{np.sum(driver != sim)} of {sim.size} differ; mean {gap:.3g}, TFLite {yardstick:.3g}"
        )
        assert gap <= 2 * yardstick + np.ptp(np.float64(tflite)) / 255
