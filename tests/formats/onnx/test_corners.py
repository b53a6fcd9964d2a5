"""Where the NPU's own op is not ONNX's, and forms that ONNX Runtime's quantizer writes."""

import numpy as np
import onnx
import pytest
from onnxruntime.quantization import quantize_dynamic

import vx
from tests.formats.onnx.models import load, noise, parse, reference

BYTES = np.arange(256, dtype=np.uint8)
QDQ = "(float[8] x) => (float[8] y) { q = QuantizeLinear(x, s, z) y = DequantizeLinear(q, s, z) }"
TIES = np.float32([-300, -0.75, -0.25, 0.25, 0.75, 1.25, 0.3, 40_000])
CASES = {
    "cast to uint8": ("(int32[3] x) => (uint8[3] y) { y = Cast<to=2>(x) }", np.int32([300, -1, 7])),
    "cast to int16": (
        "(int32[2] x) => (int16[2] y) { y = Cast<to=5>(x) }",
        np.int32([70_000, -40_000]),
    ),
    "cast to int8": ("(uint8[256] x) => (int8[256] y) { y = Cast<to=3>(x) }", BYTES),
    "add": ("(uint8[256] x) => (uint8[256] y) { y = Add(x, x) }", BYTES),
    "multiply": ("(int8[256] x) => (int8[256] y) { y = Mul(x, x) }", BYTES.view(np.int8)),
    "negate": ("(int8[256] x) => (int8[256] y) { y = Neg(x) }", BYTES.view(np.int8)),
    "ties": ("(float[8] x) => (uint8[8] y) { y = QuantizeLinear(x, s, z) }", TIES),
    "ties and back": (QDQ, TIES),
}


@pytest.mark.parametrize("name", CASES)
def test_it_equals_onnx_runtime(name, backend):
    text, x = CASES[name]
    model = parse(text, s=0.5, z=np.uint8(3))
    np.testing.assert_array_equal(load(model, backend=backend)(x), reference(model, x), strict=True)


def test_uint16_activations_stay_in_float(backend):
    model = parse(QDQ, 21, s=0.5, z=np.uint16(301))
    np.testing.assert_array_equal(load(model, backend=backend)(TIES), reference(model, TIES))


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_the_least_of_integers(dtype, backend):
    x = np.uint8([5, 128, 0, 255, 127]).view(dtype)
    text = f"({dtype}[5] x) => ({dtype}[5] y, int64[5] i) {{ y, i = TopK<largest=0>(x, k) }}"
    values, indices = load(parse(text, k=[5]), backend=backend)(x)
    assert (values.tolist(), indices.tolist()) == (sorted(x), x.argsort().tolist())


@pytest.mark.parametrize("size", [1e-7, 1e-12, 1, 1e10, 1e12, 1e18])
def test_a_vector_of_any_length_is_normalized(size, backend):
    model = parse("(float[1,2] x) => (float[1,2] y) { y = LpNormalization(x) }")
    (y,) = load(model, backend=backend)(np.float32([[size, size]]))
    np.testing.assert_allclose(y, 0.5**0.5, 1e-5)


def test_a_normalization_quantizes_to_one_op():
    text = "(float[1,16] x) => (float[1,8] y) { h = MatMul(x, w) y = LpNormalization(h) }"
    samples = [noise(1, 16, seed=seed) for seed in range(48)]
    graph, report = vx.quantize_with_report(load(parse(text, w=noise(16, 8))), samples)
    assert [type(op).__name__ for op in graph.operations] == ["FullyConnected", "L2Normalization"]
    assert report["outputs"][0]["snr_db"] > 30


def test_a_dynamically_quantized_model_runs_in_float_and_can_be_quantized(tmp_path):
    text = (
        "(float[1,3,6,6] x) => (float[1,8,4,5] y) { c = Conv(x, k) r = Relu(c) y = MatMul(r, w) }"
    )
    source = parse(text, k=noise(8, 3, 3, 3), w=noise(4, 5))
    quantize_dynamic(source, tmp_path / "dynamic.onnx")
    dynamic, x = onnx.load(tmp_path / "dynamic.onnx"), noise(1, 3, 6, 6)
    assert {"ConvInteger", "MatMulInteger"} <= {node.op_type for node in dynamic.graph.node}
    (wanted,) = reference(parse(text, k=noise(8, 3, 3, 3), w=noise(4, 5)), x)
    np.testing.assert_allclose(load(dynamic)(x)[0], wanted, atol=0.01 * abs(wanted).max())
    samples = [noise(1, 3, 6, 6, seed=seed) for seed in range(16)]
    _, report = vx.quantize_with_report(tmp_path / "dynamic.onnx", samples)
    assert report["outputs"][0]["snr_db"] > 25


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_compare_runs_qlinear_models_of_either_sign(dtype, tmp_path):
    text = f"({dtype}[1,16,4,4] x) => ({dtype}[1,8,4,4] y)"
    text += "{ y = QLinearConv(x, s, z, w, s, zero, out, z) }"
    constants = {"s": 0.02, "out": 0.2, "z": np.array(9, dtype), "zero": np.int8(0)}
    onnx.save(parse(text, w=noise(8, 16, 1, 1, dtype=np.int8), **constants), tmp_path / "m.onnx")
    assert vx.compare(tmp_path / "m.onnx", against="onnxruntime")["first_failure"] is None


def test_too_much_external_data_is_refused_before_any_is_read():
    model = parse("(float[1] x) => (float[1] y) { y = Relu(x) }")
    for name in "abc":
        tensor = model.graph.initializer.add(name=name, data_type=1, dims=[2**28], data_location=1)
        tensor.external_data.add(key="location", value="not-there.bin")
    with pytest.raises(vx.ModelError, match="past the limit of 2 GiB in all"):
        load(model)
