"""The C loops give the bits of their NumPy twins, and both give those of integer arithmetic."""

import importlib.util
import shutil

import numpy as np
import pytest

import vx
from tests.support.build import add_input, random_stored
from vx import ops

pytestmark = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")


def test_the_loops_were_built():
    assert importlib.util.find_spec("vx.sim._loops")


def random_layer(seed):
    rng = np.random.default_rng(seed)
    depth = int(rng.choice([1, 3, 8, 21, 32, 75]))
    multiplier = int(rng.choice([0, 0, 1, 1, 1, 2]))
    channels = depth * multiplier or int(rng.choice([1, 5, 16, 24, 41]))
    ksize = rng.integers(1, 5, 2)
    datatype = vx.DataType(str(rng.choice(["uint8", "int8"])))

    def quant(scale):
        return vx.Quantization.asymmetric(scale, int(rng.integers(*datatype.limits)))

    graph = vx.Context("sim", str(rng.choice(["imx8mp", "a311d", "t527"]))).create_graph()
    x = add_input(graph, (*rng.integers(7, 20, 2), depth, rng.integers(1, 3)), datatype, quant(0.5))
    shape = (*ksize, channels, 1) if multiplier else (*ksize, depth, channels)
    # A power of two makes ties common.
    scales = rng.choice([2.0**-7, 0.00371, 0.0009], channels)
    per_channel = vx.Quantization.per_channel(2 if multiplier else 3, scales)
    use_per_channel = datatype is vx.DataType.INT8 and rng.integers(2)
    spec = vx.TensorSpec(
        datatype, shape, "constant", per_channel if use_per_channel else quant(scales[0])
    )
    op = ops.Conv2d(
        pad=rng.integers(0, 4, 4) * rng.integers(2),
        stride=rng.integers(1, 4, 2),
        dilation=rng.integers(1, 3, 2),
        multiplier=multiplier,
    )
    kernel = graph.create_tensor(spec, random_stored(rng, spec))
    y = op(x, kernel, rng.integers(-9000, 9000, channels, np.int32), out=quant(1.0))
    graph.mark_output(ops.Relu()(y) if rng.integers(2) else y)
    return graph(random_stored(rng, x.spec))[0]


@pytest.mark.parametrize("seed", range(120))
def test_same_bits_with_and_without_c(seed, monkeypatch):
    monkeypatch.setenv("VX_SIM_NUMPY_ONLY", "0")
    with_c = random_layer(seed)
    monkeypatch.setenv("VX_SIM_NUMPY_ONLY", "1")
    np.testing.assert_array_equal(with_c, random_layer(seed))


@pytest.mark.parametrize("datatype", ["float32", "uint8"])
def test_same_bits_with_any_number_of_threads_and_without_c(datatype, monkeypatch):
    def run(threads):
        rng = np.random.default_rng(0)
        quant = vx.Quantization.asymmetric(0.01, 128) if datatype == "uint8" else None
        graph = vx.Context("sim", threads=threads).create_graph()
        y = x = add_input(graph, (90, 70, 41, 2), datatype, quant)
        for op, shape in [
            (ops.Conv2d("same"), (3, 2, 41, 41)),
            (ops.Conv2d("same", multiplier=1), (3, 3, 41, 1)),
        ]:
            spec = vx.TensorSpec(
                datatype, shape, "constant", quant and vx.Quantization.asymmetric(0.001, 128)
            )
            y = op(y, graph.create_tensor(spec, random_stored(rng, spec)), out=quant)
        graph.mark_output(y)
        return graph(random_stored(rng, x.spec))[0]

    expected = run(1)
    np.testing.assert_array_equal(run(3), expected)
    monkeypatch.setenv("VX_SIM_NUMPY_ONLY", "1")
    np.testing.assert_array_equal(run(2), expected)


@pytest.mark.parametrize("other", [(40, 30, 21, 2), (1, 1, 21, 1), (1, 1, 21, 2), (40,), (1,)])
@pytest.mark.parametrize("op", [ops.Multiply(), ops.Div()], ids=str)
def test_tables_give_the_bits_of_their_steps(op, other, monkeypatch):
    def run():
        rng, quant = np.random.default_rng(0), vx.Quantization.asymmetric
        graph = vx.Context("sim").create_graph()
        x = add_input(graph, (21, 40, 30, 2), "int8", quant(0.03, -20))
        b = add_input(graph, other, "int8", quant(0.02, 127))
        a = ops.HardSwish()(ops.Transpose([1, 2, 0, 3])(x), out=quant(0.021, -100))
        graph.mark_output(op(a, b, out=quant(0.04, 9)))
        graph.mark_output(ops.DataConvert()(a, out=vx.TensorSpec("float32")))
        return graph(random_stored(rng, x.spec), random_stored(rng, b.spec))

    with_tables = run()
    monkeypatch.setenv("VX_SIM_NUMPY_ONLY", "1")
    for ours, defined in zip(with_tables, run(), strict=True):
        np.testing.assert_array_equal(ours, defined)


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
