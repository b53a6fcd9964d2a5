"""Names, shapes, external data, refusals and damaged files."""

import contextlib
import sys
import tracemalloc

import numpy as np
import onnx
import pytest

import vx
from tests.formats.onnx.models import load, noise, parse


def dense():
    text = """(float[N,3] x) => (float[N,4] y) {
        [layer] m = MatMul(x, w)
        [squash] hidden = Tanh(m)
        y = Softmax(hidden) }"""
    return parse(text, w=noise(3, 4))


def test_tensors_and_ops_keep_the_models_names():
    graph = load(dense())
    assert [op.name for op in graph.operations] == ["layer", "squash", "ONNX node 2"]
    assert [op.outputs[0].name for op in graph.operations] == ["m", "hidden", "y"]
    assert [x.name for x in graph.operations[0].inputs[:2]] == ["x", "w"]


@pytest.mark.parametrize("name", ["model.ONNX", "model.bin", "model.tflite"])
def test_the_format_is_known_by_content(tmp_path, name):
    (tmp_path / name).write_bytes(dense().SerializeToString())
    assert vx.load(tmp_path / name).outputs[0].name == "y"


def test_open_sizes():
    assert load(dense()).outputs[0].shape == (4, 1)
    assert load(dense(), input_shapes={"x": (7, 3)}).outputs[0].shape == (4, 7)
    with pytest.raises(vx.ModelError, match=r"'x' has open sizes.*input_shapes"):
        load(parse("(float[1,H] x) => (y) { y = Relu(x) }"))


def test_an_input_or_a_constant_may_be_an_output():
    graph = load(parse("(float[2] x) => (x, y, z) { y = Identity(x)\n z = Neg(c) }", c=[1.0]))
    assert [y.tolist() for y in graph(np.float32([3, 4]))] == [[3, 4], [3, 4], [-1]]


def test_int64_past_32_bits_is_an_error_and_not_a_wrong_answer():
    graph = load(parse("(int64[1] x) => (int64[1] y) { y = Add(x, x) }"))
    assert graph(np.int64([-21]))[0].tolist() == [-42]
    with pytest.raises(vx.UnsupportedError, match=f"input 'x'.*cannot hold {2**40}"):
        graph(np.int64([2**40]))


def test_every_refusal_is_in_one_error():
    text = """(float[1,1,4,4] x, int64[2] s) => (c, d) {
        [first] a = Det(x)
        b = Det(a)
        c = other.Thing(b)
        [flat] d = Reshape(x, s) }"""
    with pytest.raises(vx.UnsupportedError) as caught:
        load(parse(text))
    assert str(caught.value).splitlines()[1:] == [
        "  Det (first and 1 more): vx has no converter for this op",
        "  other.Thing (ONNX node 2): vx has no converter for this op",
        "  Reshape (flat): its shape is computed at run time; vx needs it constant",
        "With fallback='cpu', or --fallback cpu, ONNX Runtime runs what vx cannot.",
    ]


@pytest.mark.parametrize(("opset", "remedy"), [(8, "version_converter"), (999, "--upgrade onnx")])
def test_opsets_out_of_range(opset, remedy):
    with pytest.raises(vx.UnsupportedError, match=remedy):
        load(parse("(float[2] x) => (y) { y = Relu(x) }", opset))


def test_a_missing_library_gives_the_install_command(monkeypatch):
    model = dense()
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(vx.UnsupportedError, match=r"pip install 'vx-npu\[onnx\]'"):
        load(model)


@pytest.fixture
def external(tmp_path):
    """Saves the dense model in a folder, with its weights at the given place."""
    folder = tmp_path / "model"
    folder.mkdir()
    for place in (tmp_path, folder):
        (place / "w.bin").write_bytes(bytes(8) + noise(3, 4).tobytes())
    (folder / "link.bin").symlink_to(tmp_path / "w.bin")

    def save(**entries):
        model = dense()
        tensor = model.graph.initializer[0]
        tensor.ClearField("raw_data")
        tensor.data_location = tensor.EXTERNAL
        for key, value in ({"offset": 8} | entries).items():
            tensor.external_data.add(key=key, value=str(value))
        (folder / "m.onnx").write_bytes(model.SerializeToString())
        return folder / "m.onnx"

    return save


def test_external_data(external):
    x = noise(1, 3)
    np.testing.assert_array_equal(vx.load(external(location="w.bin"))(x), load(dense())(x))


def test_external_data_stays_in_the_models_folder(external, tmp_path):
    for location in ("../w.bin", tmp_path / "w.bin", "link.bin"):
        with pytest.raises(vx.ModelError, match=r"m\.onnx: 'w' .* outside the model's folder"):
            vx.load(external(location=location))


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        ({"location": "gone.bin"}, "'gone.bin', which is missing"),
        ({"length": 2**60}, "do not fit"),
        ({"offset": -1}, "do not fit"),
        ({"offset": "many"}, "cannot be read"),
        ({"length": 12}, "does not fit its shape"),
    ],
)
def test_bad_external_data(external, entries, cause):
    with pytest.raises(vx.ModelError, match=cause):
        vx.load(external(**{"location": "w.bin"} | entries))


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("y = Relu(z)", "'z' is read before it is written"),
        ("y = Relu(x, x)", "Relu .*input size 2"),
        ('y = LeakyRelu<alpha="a">(x)', "LeakyRelu .*attribute type"),
        ("y = Conv<pads=[1]>(x, x)", "Conv .*does not fit its inputs"),
    ],
)
def test_malformed_nodes(body, cause):
    with pytest.raises(vx.ModelError, match=rf"model\.onnx: it is damaged: {cause}"):
        load(parse(f"(float[1,1,2,2] x) => (y) {{ {body} }}"))


@contextlib.contextmanager
def little_memory():
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("data_type", [onnx.TensorProto.FLOAT, onnx.TensorProto.INT4])
def test_a_huge_declared_shape_allocates_nothing(data_type):
    model = dense()
    model.graph.initializer[0].dims[0], model.graph.initializer[0].data_type = 2**29, data_type
    with little_memory(), pytest.raises(vx.ModelError, match="'w' does not fit its shape"):
        load(model)


@pytest.mark.parametrize(
    "node",
    [
        "ConstantOfShape(n)",
        "Expand(c, n)",
        "Tile(c, n)",
        "Range(zero, m, one)",
        "Pad(c, ends)",
        "OneHot(one, m, ends)",
        "Resize(c, , , n)",
    ],
)
def test_a_huge_computed_constant_is_refused(node):
    numbers = {"n": [2**28], "m": 2**28, "zero": 0, "one": 1, "ends": [0, 2**28]}
    model = parse(f"(float[1] x) => (y) {{ y = {node} }}", c=[1.0], **numbers)
    with little_memory(), pytest.raises(vx.UnsupportedError, match="past the limit"):
        load(model)


def test_a_function_that_calls_itself():
    text = """(float[2] x) => (y) { y = local.F(x) }
        <domain: "local", opset_import: ["local": 1]> F (a) => (b) { b = local.F(a) }"""
    with pytest.raises(vx.UnsupportedError, match="calls itself"):
        load(parse(text))


def test_cut_and_corrupted_files_give_only_vx_errors(tmp_path):
    text = """(float[1,2,4,4] x) => (y) {
        q = QuantizeLinear(x, s, z)
        c = QLinearConv<pads=[1,1,1,1], group=1>(q, s, z, w, s, z, s, z)
        d = DequantizeLinear(c, s, z)
        p = MaxPool<kernel_shape=[2,2], strides=[2,2]>(d)
        k = Constant<value = int64[2] {1, -1}>()
        y = Reshape(p, k) }"""
    model = parse(text, s=0.1, z=np.uint8(3), w=noise(2, 2, 1, 1, dtype=np.uint8))
    data, generator, path = model.SerializeToString(), np.random.default_rng(0), tmp_path / "m.onnx"
    variants = [data[:length] for length in range(0, len(data), 7)]
    for place in range(len(data)):
        variants.append(data[:place] + generator.bytes(1) + data[place + 1 :])
    errors = []
    for variant in variants:
        path.write_bytes(variant)
        try:
            vx.load(path)
        except (vx.ModelError, vx.UnsupportedError) as error:
            errors.append(str(error))
    assert len(errors) > len(variants) / 2
    assert all(error.startswith(f"{path}: ") for error in errors)
