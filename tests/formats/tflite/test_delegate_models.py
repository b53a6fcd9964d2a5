"""The shared models through the delegate."""

import numpy as np
import pytest
from PIL import Image

import vx
from tests.formats.tflite.runtime import delegated, invoke, reference
from tests.support.paths import MODELS, SAMPLES

pytestmark = pytest.mark.shared

SSD = "ssd_mobilenet_v1_coco_uint8"
FLOAT = [
    "blazeface_short_range_float16",
    "hand_landmark_lite_float16",
    "keyword_transformer_kwt1",
    "mlperf_tiny_resnet8_float32",
]
QUANTIZED = [
    "deeplabv3_mnv2_dm05_513_uint8",
    "face_landmark_192_int8",
    "keyword_svdf_scrambled_int8",
    "kws_ds_cnn_small_int16",
    "mlperf_tiny_anomaly_int8",
    "mlperf_tiny_kws_int8",
    "mlperf_tiny_resnet8_int8",
    "mlperf_tiny_vww_int8",
    "mnist_lstm_int8",
    "mobilenet_v1_0.25_128_uint8",
    "mobilenet_v2_1.0_224_int8_perchannel",
    "mobilenet_v2_1.0_224_uint8",
    "movenet_lightning_192_int8",
    "selfie_segmenter_256_int8",
    SSD,
    "yolo_face_nxp_int8",
]


def read(name):
    return (MODELS / f"{name}.tflite").read_bytes()


def noise(interpreter, seed=0):
    (detail,), rng = interpreter.get_input_details(), np.random.default_rng(seed)
    if detail["dtype"] == np.float32:
        return rng.random(detail["shape"], np.float32)
    limits = np.iinfo(detail["dtype"])
    return rng.integers(limits.min, limits.max, detail["shape"], detail["dtype"], endpoint=True)


def picture(sample, interpreter):
    _, height, width, _ = interpreter.get_input_details()[0]["shape"]
    with Image.open(SAMPLES / sample) as image:
        return np.asarray(image.convert("RGB").resize((width, height), Image.BILINEAR))[None]


def test_every_model_is_listed():
    assert {path.stem for path in MODELS.glob("*.tflite")} == {*FLOAT, *QUANTIZED}


@pytest.mark.parametrize("name", [*FLOAT, *QUANTIZED])
def test_one_partition_that_equals_the_loader(name):
    """The second run shows that state lasts, and the third that it is reset."""
    interpreter, delegate = delegated(read(name))
    left = [node.op for node in delegate.report.nodes if not node.delegated]
    assert left == (["TFLite_Detection_PostProcess"] if name == SSD else []), delegate.report
    assert delegate.report.partitions == 1
    with vx.load(MODELS / f"{name}.tflite") as graph:
        for run in range(3 if graph._initial_state else 1):
            if run == 2:
                interpreter.reset_all_variables()
                graph.reset_state()
            x = noise(interpreter, run)
            for ours, loaded in zip(invoke(interpreter, x), graph(x), strict=True):
                np.testing.assert_allclose(ours, loaded, rtol=0, atol=1e-6 if name == SSD else 0)


@pytest.mark.parametrize("name", FLOAT)
def test_float_models_equal_tflite(name):
    interpreter, _ = delegated(read(name))
    x = noise(interpreter)
    for ours, theirs in zip(invoke(interpreter, x), invoke(reference(read(name)), x), strict=True):
        spread = np.ptp(theirs) or abs(theirs).max()
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-3 * spread)


@pytest.mark.parametrize(
    "name", ["mobilenet_v2_1.0_224_uint8", "mobilenet_v2_1.0_224_int8_perchannel"]
)
def test_classifiers_know_the_samples(name):
    interpreter, _ = delegated(read(name))
    for sample, label in {"cat.bmp": 286, "bird.bmp": 20, "hot_dog.jpg": 935}.items():
        assert invoke(interpreter, picture(sample, interpreter))[0].argmax() == label


def test_the_detector_knows_the_samples():
    interpreter, _ = delegated(read(SSD))
    for sample, label in {"cat.bmp": 16, "parrot.jpg": 15, "grace_hopper.bmp": 0}.items():
        assert invoke(interpreter, picture(sample, interpreter))[1][0, 0] == label


@pytest.mark.emulator
def test_a_small_model_on_the_driver():
    model = read("mlperf_tiny_anomaly_int8")
    (on_driver, delegate), (on_sim, _) = delegated(model, "driver"), delegated(model)
    x = noise(on_sim)
    np.testing.assert_array_equal(invoke(on_driver, x), invoke(on_sim, x))
    assert all(node.delegated for node in delegate.report.nodes)
