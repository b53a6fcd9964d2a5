"""`TFLite_Detection_PostProcess` against TFLite's kernel."""

import numpy as np
import pytest
from flatbuffers import flexbuffers

import vx
from tests.formats.tflite.runtime import delegated, invoke, reference
from tests.formats.tflite.sketch import Sketch
from vx._formats.tflite.flexbuffer import read_numbers

OPTIONS = {
    "num_classes": 5,
    "max_detections": 12,
    "max_classes_per_detection": 1,
    "nms_score_threshold": 0.5,
    "nms_iou_threshold": 0.4,
    "y_scale": 10.0,
    "x_scale": 9.0,
    "h_scale": 5.0,
    "w_scale": 4.0,
}


def detector(rng, options, dtype="float32", background=1, width=4, count=60):
    """A model and its inputs."""

    def draw(shape, low, high):
        if dtype == "float32":
            return rng.uniform(low, high, shape).astype(dtype), None
        scale = (high - low) / 255
        return rng.integers(0, 256, shape, dtype), (scale, round(-low / scale))

    sketch = Sketch()
    drawn = [draw((1, count, width), -2, 2), draw((1, count, 5 + background), 0, 1)]
    inputs = [sketch.input(data.shape, dtype, quantization) for data, quantization in drawn]
    inputs.append(sketch.constant(*draw((count, 4), 0, 1)))
    outputs = [sketch.tensor(()) for _ in range(4)]
    custom = options if isinstance(options, bytes) else bytes(flexbuffers.Dumps(options))
    sketch.op("TFLite_Detection_PostProcess", inputs, *outputs, custom=custom)
    return sketch.finish(*outputs), [data for data, _ in drawn]


@pytest.fixture
def load(tmp_path):
    def load(model):
        (tmp_path / "model.tflite").write_bytes(model)
        return vx.load(tmp_path / "model.tflite")

    return load


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize(
    ("dtype", "changes"),
    [
        ("float32", {}),
        ("uint8", {}),
        ("uint8", {"nms_score_threshold": 0.99}),
        ("float32", {"nms_score_threshold": 2.0}),
        ("float32", {"max_classes_per_detection": 3}),
        ("float32", {"use_regular_nms": True}),
        ("uint8", {"use_regular_nms": True, "detections_per_class": 2}),
    ],
)
def test_equals_tflite(dtype, changes, seed, load):
    options, rng = OPTIONS | changes, np.random.default_rng(seed)
    model, inputs = detector(rng, options, dtype, background=seed % 2, width=4 + seed % 3)
    *ours, count = load(model)(*inputs)
    *theirs, expected_count = invoke(reference(model), *inputs)
    np.testing.assert_array_equal(count, expected_count)
    used = int(count[0]) * options["max_classes_per_detection"]
    for result, expected in zip(ours, theirs, strict=True):
        assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
        np.testing.assert_allclose(result[:, :used], expected[:, :used], atol=1e-6)
        assert not result[:, used:].any()  # TFLite leaves these rows unwritten


def test_the_delegate_leaves_it_to_tflite():
    (node,) = delegated(detector(np.random.default_rng(0), OPTIONS)[0])[1].report.nodes
    assert (node.op, node.delegated) == ("TFLite_Detection_PostProcess", False)
    assert "no NPU runs it" in node.reason


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (OPTIONS | {"num_classes": 3}, r"'scores' has shape \(6, 60, 1\); give \(3, 60, 1\)"),
        (OPTIONS | {"nms_iou_threshold": 1.5}, "nms_iou_threshold is 1.5"),
        (OPTIONS | {"max_detections": 0}, "max_detections is 0"),
        (OPTIONS | {"max_detections": 2**30}, "past the limit"),
        (OPTIONS | {"max_detections": float("nan")}, "not finite"),
        (OPTIONS | {"y_scale": "ten"}, "option 'y_scale' is missing"),
        (b"", "options are damaged"),
    ],
)
def test_bad_options(options, message, load):
    with pytest.raises(vx.Error, match=message):
        load(detector(np.random.default_rng(0), options)[0])


@pytest.mark.parametrize("number", [True, -3, 300, -70_000, 2**40, 0.5, 0.1])
def test_flexbuffer_numbers_of_every_width(number):
    builder = flexbuffers.Builder()
    with builder.Map():
        builder.Add("direct", number)
        builder.String("text", "x" * 300)
        (builder.IndirectFloat if isinstance(number, float) else builder.IndirectInt)("far", number)
    assert read_numbers(bytes(builder.Finish())) == {"direct": number, "far": number}


def test_damaged_flexbuffers_raise_only_model_errors():
    rng, intact = np.random.default_rng(0), np.frombuffer(flexbuffers.Dumps(OPTIONS), np.uint8)
    refused = 0
    for _ in range(1000):
        data = intact[rng.integers(2) * rng.integers(len(intact)) :].copy()
        data[rng.integers(len(data), size=4)] = rng.integers(256, size=4)
        try:
            read_numbers(data.tobytes())
        except vx.ModelError:
            refused += 1
    assert refused > 100
