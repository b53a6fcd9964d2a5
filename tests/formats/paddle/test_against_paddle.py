"""Exports of Paddle 2 and 3 give what Paddle's own predictor gave."""

import numpy as np
import pytest

import vx
from tests.formats.paddle.exports import FIXTURES, case_names, recorded, run
from tests.support.paths import MODELS

CASES = case_names()
QUANTIZED = [name for name in CASES if "/quantized_" in name]
ON_EMULATOR = [
    f"paddle2/{name}"
    for name in (
        "classifier",
        "quantized_linear",
        "pad",
        "pad3d",
        "pad_grad",
        "grid_sampler",
        "nms",
    )
]


def check(folder, backend):
    inputs, expected = recorded(folder)
    outputs = run(folder, inputs, backend)
    assert len(outputs) == len(expected)
    for index, (got, wanted) in enumerate(zip(outputs, expected, strict=True)):
        if folder.name.startswith("nms") and index < 2:  # Paddle's has only the rows in use
            got, unused = np.split(got, [len(wanted)])
            assert (unused == -1).all()
        assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype), f"output {index}"
        np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=1e-5, err_msg=f"output {index}")


@pytest.mark.parametrize("case", CASES)
def test_simulator(exports, case):
    check(exports / case, "sim")


@pytest.mark.slow
@pytest.mark.emulator
@pytest.mark.parametrize("case", ON_EMULATOR)
def test_emulator(exports, case):
    check(exports / case, "driver")


@pytest.mark.parametrize("case", QUANTIZED)
def test_quantized_convolutions_work_on_integers(exports, case):
    model = vx.load(exports / case)
    layers = [op for op in model.operations if isinstance(op, vx.ops.Conv2d | vx.ops.GroupedConv2d)]
    assert len(layers) == 2
    for layer in layers:
        assert {x.datatype for x in (*layer.inputs[:2], *layer.outputs)} == {vx.DataType.INT8}


@pytest.mark.parametrize("case", QUANTIZED)
def test_quantizing_again_takes_the_float_bias_into_its_layer(exports, case):
    model, rng = vx.load(exports / case), np.random.default_rng(0)
    shape = model.inputs[0].spec.array_shape
    again = vx.quantize(model, [np.float32(rng.normal(0, 1, shape)) for _ in range(4)])
    assert not {type(op) for op in again.operations} & {vx.ops.DataConvert, vx.ops.Add}
    assert vx.inspect(again)["estimated_ms"] < vx.inspect(model)["estimated_ms"]


@pytest.mark.parametrize("version", ["paddle2", "paddle3"])
def test_batch_norm_and_biases_fold_into_layers(exports, version):
    kinds = {type(op) for op in vx.load(exports / version / "classifier").operations}
    assert vx.ops.Conv2d in kinds
    assert not kinds & {vx.ops.BatchNorm, vx.ops.Add}


def check_pp_ocr(name, backend, batch=None):
    with np.load(FIXTURES / "ppocr.npz") as samples:
        page, expected = samples[f"{name}.input"].astype(np.float32), samples[name]
    (output,) = run(MODELS / f"{name}.pdmodel", {"x": page[:batch]}, backend)
    sample = output.ravel()[:: 7 if output.size > 100 else 1]
    expected = expected.reshape(len(page), -1)[:batch].ravel()
    assert np.ptp(expected) > 0.05
    assert np.abs(sample - expected).max() <= 1e-3 * np.ptp(expected)


@pytest.mark.shared
@pytest.mark.parametrize("name", ["ppocr_mobile_v2_cls", "ppocr_v3_det_ch"])
def test_pp_ocr(name):
    check_pp_ocr(name, "sim")


@pytest.mark.slow
@pytest.mark.shared
@pytest.mark.emulator
def test_pp_ocr_on_the_emulator():
    check_pp_ocr("ppocr_mobile_v2_cls", "driver", batch=1)
