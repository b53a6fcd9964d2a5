"""QDQ and QLinear models become quantized graphs that agree with ONNX Runtime."""

import numpy as np
import pytest

from tests.formats.onnx.models import check, noise, op_names, parse

RANGES = {"sx": 0.02, "zx": np.uint8(120), "sy": 0.05, "zy": np.uint8(100)}


def qdq(body, shape=(2, 3, 6, 5), **initializers):
    """`body` computes `b` from `a`, between a dequantize and a quantize op."""
    text = f"""(uint8{list(shape)} x) => (y) {{
        a = DequantizeLinear(x, sx, zx)
        {body}
        y = QuantizeLinear(b, sy, zy) }}"""
    return parse(text, **RANGES | initializers)


def weights(*shape, axis=None):
    count = () if axis is None else shape[axis]
    scales = np.linspace(0.002, 0.004, count) if count else 0.003
    return {"w": noise(*shape, dtype=np.int8), "sw": scales, "zw": np.zeros(count, np.int8)}


def is_quantized(graph):
    return all(y.quantization for op in graph.operations for y in op.outputs)


@pytest.mark.parametrize(
    "body",
    [
        "b = Sigmoid(a)",
        "b = Softmax<axis=1>(a)",
        "b = Mul(a, a)",
        "b = Div(a, sy)",
        "b = Add(a, sy)",
        "b = AveragePool<kernel_shape=[2,3]>(a)",
        "b = GlobalAveragePool(a)",
        "b = ReduceSum<keepdims=0>(a, axes)",
        "b = ReduceSum<keepdims=1>(a, axes)",
        "b = Pad(a, pads, sy)",
        "c = Transpose<perm=[0,1,3,2]>(a)\n b = MatMul(a, c)",
        "c = MaxPool<kernel_shape=[2,2]>(a)\n d = Tanh(c)\n b = Flatten(d)",
        'b = Resize<mode="linear">(a, , scales)',
        "b = InstanceNormalization(a, three, three)",
        "b = Concat<axis=1>(a, floats)",
    ],
)
def test_an_op_between_converters_is_quantized(body):
    constants = {"axes": [1, 3], "pads": [0, 0, 1, 2] * 2, "scales": [1.0, 1, 2, 2]}
    assert is_quantized(check(qdq(body, **constants, three=noise(3), floats=noise(2, 1, 6, 5))))


@pytest.mark.parametrize("axis", [None, 0])
@pytest.mark.parametrize(("zero", "expected"), [(0, ["Conv2d"]), (100, ["Conv2d", "Relu"])])
def test_convolution_absorbs_batch_norm_and_a_relu_that_its_range_makes(axis, zero, expected):
    body = """k = DequantizeLinear<axis=0>(w, sw, zw)
        c = Conv(a, k)
        n = BatchNormalization(c, gamma, beta, beta, var)
        b = Relu(n)"""
    kernel = weights(4, 3, 2, 2, axis=axis)
    kernel["w"] = np.maximum(kernel["w"], -127)
    norm = {"gamma": [1.5, -0.5, 0, 1], "beta": noise(4), "var": [1.0, 2, 3, 4]}
    graph = check(qdq(body, **kernel, **norm, zy=np.uint8(zero)))
    assert op_names(graph) == expected
    assert is_quantized(graph)


@pytest.mark.parametrize(
    ("layer", "shape", "axis"),
    [
        ("b = MatMul(a, k)", (5, 4), 1),
        ("m = MatMul(a, k)\n b = Add(m, bias)", (5, 4), None),
        ("f = Flatten(a)\n b = Gemm<transB=1>(f, k, bias)", (4, 90), 0),
        ("b = ConvTranspose<strides=[2,2]>(a, k, bias)", (3, 4, 2, 2), 1),
        ("b = Conv<group=3>(a, k)", (6, 1, 3, 3), 0),
    ],
)
def test_weights_stay_integers(layer, shape, axis):
    """The bias has a scale of its own, which is not the input's times the weights'."""
    body = f"""k = DequantizeLinear<axis={axis or 0}>(w, sw, zw)
        bias = DequantizeLinear(steps, sb)
        {layer}"""
    model = qdq(body, **weights(*shape, axis=axis), steps=np.int32([9, -70, 3, 40]), sb=0.01)
    assert is_quantized(check(model))


def test_weights_that_are_quantized_in_the_graph(backend):
    body = "q = QuantizeLinear(f, sw, zw)\n k = DequantizeLinear(q, sw, zw)\n b = Conv(a, k)"
    model = qdq(body, f=noise(4, 3, 2, 2) / 4, sw=0.004, zw=np.int8(0))
    assert op_names(check(model, backend=backend)) == ["Conv2d"]


def test_ops_with_no_range_between_them_stay_float():
    graph = check(qdq("c = Exp(a)\n b = Sqrt(c)"))
    assert op_names(graph) == ["DataConvert", "Exp", "Sqrt", "DataConvert"]


def test_a_float_reader_sees_values_that_the_quantized_one_clips():
    text = """(uint8[4,9] x) => (y, b) {
        a = DequantizeLinear(x, sx, zx)
        b = Exp(a)
        y = QuantizeLinear(b, sx, zx) }"""
    check(parse(text, **RANGES))


def test_integers_keep_their_meaning_when_scales_disagree_or_they_are_numbers():
    text = """(float[4,9] x) => (a, b, c) {
        q = QuantizeLinear(x, sx, zx)
        t = Transpose(q)
        a = DequantizeLinear(t, sx, zx)
        b = DequantizeLinear(t, sy, zy)
        c = Cast<to=1>(q) }"""
    check(parse(text, **RANGES))


def test_integers_are_padded_with_a_stored_value():
    text = """(float[4,9] x) => (y) {
        q = QuantizeLinear(x, sx, zx)
        p = Pad(q, pads, zy)
        y = DequantizeLinear(p, sx, zx) }"""
    graph = check(parse(text, **RANGES, pads=[1, 0, 0, 2]))
    assert op_names(graph) == ["DataConvert", "PadV2", "DataConvert"]


def test_int8_and_uint8_meet():
    text = """(uint8[4,9] x, int8[4,9] v) => (y) {
        a = DequantizeLinear(x, sx, zx)
        b = DequantizeLinear(v, sy)
        c = Add(a, b)
        y = QuantizeLinear(c, sy, zy) }"""
    assert is_quantized(check(parse(text, **RANGES)))


X, Y, W = "x, sx, zx", "sy, zy", "w, sw, zw"


@pytest.mark.parametrize(
    ("node", "kernel"),
    [
        (f"QLinearConv<pads=[1,0,1,1]>({X}, {W}, {Y}, steps)", weights(4, 3, 2, 2, axis=0)),
        (f"QLinearMatMul({X}, {W}, {Y})", weights(5, 4, axis=1)),
        (f"com.microsoft.QLinearAdd({X}, x, {Y}, {Y})", {}),
        (f"com.microsoft.QLinearMul({X}, {X}, sy)", {}),
        (f"com.microsoft.QLinearSigmoid({X}, sx, zy)", {}),
        (f"com.microsoft.QLinearLeakyRelu<alpha=0.3>({X}, {Y})", {}),
        (f"com.microsoft.QLinearSoftmax<opset=13, axis=1>({X}, unit, zero)", {}),
        (f"com.microsoft.QLinearSoftmax<opset=11, axis=2>({X}, unit, zero)", {}),
        (f"com.microsoft.QLinearGlobalAveragePool<channels_last=1>({X}, {Y})", {}),
        (f"com.microsoft.QLinearAveragePool<kernel_shape=[3,2], pads=[1,0,1,1]>({X}, {Y})", {}),
        (f"com.microsoft.QLinearConcat<axis=2>({Y}, {X}, x, {Y})", {}),
        (f"com.microsoft.QLinearWhere(mask, {X}, x, {Y}, {Y})", {}),
    ],
)
def test_qlinear_ops(node, kernel):
    others = {"steps": np.int32([900, -7000, 3, 40]), "mask": noise(2, 3, 6, 5) > 0}
    text = f"(uint8[2,3,6,5] x) => (y) {{ y = {node} }}"
    graph = check(parse(text, **RANGES, **kernel, **others, unit=1 / 256, zero=np.uint8(0)))
    assert graph.outputs[0].quantization
    assert is_quantized(graph)


@pytest.mark.parametrize("output", [f", {Y}", ""])
def test_qgemm(output):
    node = f"com.microsoft.QGemm<transB=1, alpha=0.5>({X}, {W}, steps{output})"
    kernel, steps = weights(4, 5, axis=0), np.int32([900, -7000, 3, 40])
    graph = check(parse(f"(uint8[3,5] x) => (y) {{ y = {node} }}", **RANGES, **kernel, steps=steps))
    assert is_quantized(graph) == bool(output)


def test_microsofts_converters_in_16_bits():
    text = """(int16[4,9] x) => (y) {
        a = com.microsoft.DequantizeLinear(x, s, z)
        b = com.microsoft.Gelu(a)
        y = com.microsoft.QuantizeLinear(b, s, z) }"""
    assert op_names(check(parse(text, s=1 / 8192, z=np.int16(0)))) == ["Gelu"]


@pytest.mark.parametrize("body", ["b = Mul(c, sy)", "b = Mul(c, factors)"])
def test_a_factor_folds_into_one_scale_where_it_can(body):
    layer = f"k = DequantizeLinear(w, sw, zw)\n c = Conv(a, k)\n {body}"
    model = qdq(layer, **weights(2, 3, 2, 2), factors=[[[0.5]], [[2]]])
    (conv,) = check(model).operations
    assert len(conv.inputs[1].quantization.scales) == (2 if "factors" in body else 1)
