"""Each instruction set of this processor gives NumPy's bits."""

import shutil

import numpy as np
import pytest

import vx
from tests.sim import graphs
from tests.support.build import add_input, random_stored
from vx import ops
from vx.sim import _plan
from vx.sim._engine import library

pytestmark = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
SETS = [each.name for each in library.available()]


def test_the_engine_was_built():
    assert SETS[-1] == "portable"


@pytest.mark.parametrize("build", [*graphs.EXACT, graphs.floats])
@pytest.mark.parametrize("first", [0, 20, 40])
def test_the_same_results_as_numpy(build, first):
    for seed in range(first, first + 20):
        graphs.check(build, seed, SETS)


@pytest.mark.parametrize("fine", ["gains", "offsets"])
def test_sums_that_float32_would_round_onto_a_tie(fine, monkeypatch):
    """Thousands of sums, in channels whose float16 constants have very small last places."""
    rng, channels = np.random.default_rng(0), 1024
    scales = rng.uniform(*((2e-6, 1e-5) if fine == "gains" else (0.004, 0.008)), channels)
    offsets = rng.uniform(0.49, 0.5, channels) if fine == "gains" else np.zeros(channels)
    weights = np.tile(np.int8([127, 1]), (channels, 1)).reshape(channels, 2, 1, 1)
    results = []
    for numpy_only in "01":
        monkeypatch.setenv("VX_SIM_NUMPY_ONLY", numpy_only)
        graph, quant = vx.Context("sim", "imx8mp").create_graph(), vx.Quantization.asymmetric
        x = add_input(graph, (64, 128, 2, 1), "int8", quant(1, 0))
        per_channel = vx.Quantization.per_channel(3, scales)
        kernel = graph.create_tensor(
            vx.TensorSpec("int8", (1, 1, 2, channels), "constant", per_channel), weights
        )
        bias = np.int32((offsets - 3) / scales)
        graph.mark_output(ops.Conv2d()(x, kernel, bias, out=quant(1, -125)))
        results += graph(np.int8(np.indices((128, 64)))[None])
    np.testing.assert_array_equal(*results)


@pytest.mark.parametrize("through_float", [False, True])
@pytest.mark.parametrize("numpy_only", ["0", "1"])
def test_an_integer_zero_has_no_sign(through_float, numpy_only, monkeypatch):
    monkeypatch.setenv("VX_SIM_NUMPY_ONLY", numpy_only)
    graph, quant = vx.Context("sim", "imx8mp").create_graph(), vx.Quantization.asymmetric(1, 128)
    a, x = (add_input(graph, (2,), "uint8", quant) for _ in range(2))
    zero = ops.Elu()(x, out=vx.Quantization.asymmetric(4, 128))  # which rounds up to zero
    if through_float:
        a, zero = (ops.DataConvert()(each, out=vx.TensorSpec("float32")) for each in (a, zero))
    graph.mark_output(ops.Div()(a, zero, out=None if through_float else quant))
    (y,) = graph(np.uint8([129, 127]), np.uint8([120, 120]))
    assert y.tolist() == ([np.inf, -np.inf] if through_float else [255, 0])


def network(datatype, threads=1):
    rng = np.random.default_rng(0)
    quant = vx.Quantization.asymmetric(0.01, 128) if datatype == "uint8" else None
    graph = vx.Context("sim", threads=threads).create_graph()
    y = x = add_input(graph, (90, 70, 41, 2), datatype, quant)
    for op, shape in [
        (ops.Conv2d("same"), (3, 2, 41, 41)),
        (ops.Conv2d("same", multiplier=1), (3, 3, 41, 1)),
    ]:
        scale = quant and vx.Quantization.asymmetric(0.001, 128)
        spec = vx.TensorSpec(datatype, shape, "constant", scale)
        y = op(y, graph.create_tensor(spec, random_stored(rng, spec)), out=quant)
    y = ops.Concat(2)(ops.Add()(ops.Swish()(y, out=quant), x, out=quant), y)
    graph.mark_output(
        ops.Resize("nearest_neighbor", 2)(ops.Pool2d("max", "same", (3, 3), (2, 2))(y))
    )
    return graph(random_stored(rng, x.spec))[0]


@pytest.mark.parametrize("datatype", ["float32", "uint8"])
@pytest.mark.parametrize("numpy_only", ["0", "1"])
def test_threads_change_no_bit(datatype, numpy_only, monkeypatch):
    monkeypatch.setenv("VX_SIM_NUMPY_ONLY", numpy_only)
    expected = network(datatype)
    for threads in (2, 5):
        np.testing.assert_array_equal(network(datatype, threads), expected)


@pytest.mark.parametrize("datatype", ["float32", "uint8"])
def test_a_whole_network_is_one_call(datatype, monkeypatch):
    calls, call = [], _plan.Call.__call__
    monkeypatch.setattr(_plan.Call, "__call__", lambda self: calls.append(call(self)))
    network(datatype)
    assert len(calls) == 1


def test_an_output_survives_the_next_run(graph):
    graph.mark_output(ops.Relu()(add_input(graph, (3,))))
    (first,) = graph(np.float32([1, -2, 3]))
    graph(np.float32([7, 8, 9]))
    assert first.tolist() == [1, 0, 3]


@pytest.mark.parametrize("name", SETS)
@pytest.mark.parametrize(
    "op", [ops.Tanh(), ops.Sigmoid(), ops.Softmax(), ops.Relu6(), ops.Rsqrt()], ids=str
)
def test_float_functions_over_their_whole_range(op, name, monkeypatch):
    sizes = np.float32([0, 1e-30, 1e-6, 0.01, 0.3, 0.7, 2, 9, 30, 86, 200, 1e30, np.inf, np.nan])
    data = np.stack([sizes, -sizes, 0 * sizes[:1].repeat(len(sizes))], 1)

    def run():
        graph = vx.Context("sim").create_graph()
        graph.mark_output(op(add_input(graph, data.shape[::-1])))
        return graph(data)[0]

    monkeypatch.setenv("VX_SIM_ISA", name)
    result = run()
    monkeypatch.setenv("VX_SIM_NUMPY_ONLY", "1")
    np.testing.assert_allclose(result, run(), 1e-6, 1e-37)


def test_an_instruction_set_that_is_missing_is_refused(graph, monkeypatch):
    monkeypatch.setenv("VX_SIM_ISA", "mmx")
    graph.mark_output(ops.Relu()(add_input(graph, (3,))))
    with pytest.raises(vx.UnsupportedError, match=r"VX_SIM_ISA is 'mmx'.* portable"):
        graph.compile()


@pytest.mark.parametrize("numpy_only", ["0", "1"])
def test_scales_that_overflow_read_no_memory_outside_a_table(numpy_only, monkeypatch):
    """The multiplier is infinite, and times a sum of 0 it is NaN."""
    monkeypatch.setenv("VX_SIM_NUMPY_ONLY", numpy_only)
    scaled, graph = vx.Quantization.asymmetric, vx.Context("sim").create_graph()
    x = graph.create_tensor(vx.TensorSpec("uint8", (128, 128, 1, 1), "input", scaled(1e30)))
    kernel = graph.create_constant(np.ones((1, 1, 1, 1), np.uint8), scaled(1e8))
    sums = vx.ops.Conv2d()(x, kernel, out=scaled(1e-8))
    graph.mark_output(vx.ops.Sigmoid()(sums, out=scaled(1 / 256)))
    assert (graph(np.zeros((1, 1, 128, 128), np.uint8))[0] == 128).all()
