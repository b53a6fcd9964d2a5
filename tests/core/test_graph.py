"""Building and running graphs."""

import random
import subprocess
import sys

import numpy as np
import pytest

import vx
from tests.support.build import add_input, assert_relu_works, relu_graph
from vx import ops


def test_the_long_form(backend):
    graph = vx.Context(backend=backend, target="imx8mp").create_graph()
    quant = vx.Quantization.asymmetric(scale=0.5, zero_point=10)
    x = graph.create_tensor(
        vx.TensorSpec(vx.DataType.UINT8, (3, 2), vx.TensorAttribute.INPUT, quant)
    )
    y = graph.create_tensor(
        vx.TensorSpec(vx.DataType.UINT8, (6, 3), vx.TensorAttribute.OUTPUT, quant)
    )
    graph.create_operation(ops.Pad, [2, 1], [1, 0], 7, vx.PadMode.CONSTANT).bind_input(
        x
    ).bind_output(y)
    graph.compile()
    x.copy_data_to_tensor(np.zeros((2, 3), np.uint8))
    graph.run()
    expected = np.pad(np.zeros((2, 3)), [(1, 0), (2, 1)], constant_values=24)
    np.testing.assert_array_equal(y.copy_data_from_tensor(), expected)


@pytest.mark.parametrize("seed", range(10))
def test_ops_may_be_added_in_any_order(graph, seed):
    shuffler = random.Random(seed)
    data = np.random.default_rng(seed).integers(-9, 9, (2, 3)).astype(np.float32)
    tensors, values, sums = [add_input(graph, (3, 2))], [data], []
    for index in range(1, 12):
        a, b = index - 1, shuffler.randrange(index)
        spec = (
            vx.TensorSpec("float32", (3, 2), "output") if index == 11 else vx.TensorSpec("float32")
        )
        tensors.append(graph.create_tensor(spec))
        values.append(values[a] + values[b])
        sums.append(([tensors[a], tensors[b]], tensors[index]))
    for inputs, output in shuffler.sample(sums, len(sums)):
        graph.create_operation(ops.Add).bind_inputs(inputs).bind_output(output)
    np.testing.assert_array_equal(graph(data)[0], values[-1])
    assert {tensor.shape for tensor in tensors} == {(3, 2)}


def test_the_short_form_follows_the_long_one(graph):
    between = graph.create_tensor(vx.TensorSpec("float32", (0, 0)))
    graph.create_operation(ops.Transpose, [1, 0]).bind_input(add_input(graph, (3, 2))).bind_output(
        between
    )
    total = graph.mark_output(ops.Add()(between, np.float32([10, 20])))
    assert total.shape == (2, 3)
    assert graph(np.zeros((2, 3), np.float32))[0].tolist() == [[10, 20]] * 3


def test_an_output_may_feed_later_ops(backend):
    graph = vx.Context(backend).create_graph()
    first = graph.mark_output(ops.Relu()(add_input(graph, (2,))))
    graph.mark_output(ops.Pad([1], [0], 5)(first))
    assert [y.tolist() for y in graph([-1.0, 2.0])] == [[0, 2], [5, 0, 2]]


def test_unused_inputs_and_ops_are_harmless(backend):
    graph = vx.Context(backend).create_graph()
    x, spare = add_input(graph, (2,)), add_input(graph, (3,))
    ops.Relu()(spare)
    graph.mark_output(ops.Relu()(x))
    assert graph([-1, 2], [0, 0, 0])[0].tolist() == [0, 2]


def test_outer_axes_of_size_one_are_free(graph):
    y = graph.create_tensor(vx.TensorSpec("float32", (2, 1, 1), "output"))
    ops.Relu()(add_input(graph, (2,)), out=y)
    assert graph([-1, 2])[0].tolist() == [[[0, 2]]]


def test_state_lasts_until_it_is_reset(backend):
    graph = vx.Context(backend).create_graph()
    total = graph.create_tensor(vx.TensorSpec("float32", (2,), "variable"), [100, 0])
    update = ops.Add()(total, add_input(graph, (2,)))
    graph.carry(total, update)
    graph.mark_output(ops.Relu()(update))
    assert [graph([1, 2])[0].tolist() for _ in range(2)] == [[101, 2], [102, 4]]
    graph.reset_state()
    assert graph([1, 2])[0].tolist() == [101, 2]


def test_data_is_copied_both_ways():
    graph, data = relu_graph(), np.uint8([20, 20, 20, 20])
    graph.inputs[0].copy_data_to_tensor(data)
    data[:] = 0
    graph.run()
    graph.outputs[0].copy_data_from_tensor()[:] = 0
    assert graph.outputs[0].copy_data_from_tensor().tolist() == [20] * 4


@pytest.mark.parametrize(
    "disguise",
    [
        np.asfortranarray,
        lambda a: a.astype(a.dtype.newbyteorder()),
        lambda a: np.repeat(a, 2, axis=1)[:, ::2],
        lambda a: np.broadcast_to(a, a.shape),
        np.ravel,
        np.ndarray.tolist,
    ],
)
def test_arrays_in_any_form(backend, disguise):
    graph, data = vx.Context(backend).create_graph(), np.float32([[1, -2, 3], [4, 5, -6]])
    graph.mark_output(ops.Relu()(add_input(graph, (3, 2))))
    np.testing.assert_array_equal(graph(disguise(data))[0], np.maximum(data, 0))


def test_enums_go_by_name_and_lists_are_frozen():
    sizes = [1]
    pad = ops.Pad(sizes, np.array([2]), np.int8(0), "Reflect")
    sizes[0] = 9
    assert pad == ops.Pad((1,), (2,), 0, vx.PadMode.REFLECT)
    with pytest.raises(AttributeError):
        pad.mode = vx.PadMode.EDGE


def test_the_environment_gives_the_defaults(monkeypatch):
    assert (vx.Context().backend, vx.Context().target) == ("sim", "imx8mp")
    monkeypatch.setenv("VX_BACKEND", "driver")
    monkeypatch.setenv("VX_TARGET", "a311d")
    assert (vx.Context().backend, vx.Context().target) == ("driver", "a311d")
    assert_relu_works(relu_graph("sim"))


def test_quantize_rounds_to_even_and_saturates():
    spec = vx.TensorSpec("int8", (3, 2), "input", vx.Quantization.per_channel(1, [1, 0.5], [0, 4]))
    stored = spec.quantize([[0.5, 1.5, 900], [-0.25, 1, -900]])
    assert stored.tolist() == [[0, 2, 127], [4, 6, -128]]
    assert spec.dequantize(stored).tolist() == [[0, 2, 127], [0, 1, -66]]
    assert vx.TensorSpec("int16", (), "input", vx.Quantization.fixed_point(3)).quantize(1.5) == 12


def test_import_loads_no_backend_runtime_or_command():
    script = "import sys; from vx import Context, load, ops; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"cffi", "vx.ffi", "vx.sim", "vx._cli", "argparse", "PIL", "onnx"} & set(loaded)
