"""Each mistake is a GraphError that names the op and the tensor, before a backend is loaded."""

import numpy as np
import pytest

import vx
from tests.support.build import add_input, relu_graph
from vx import ops

QUANT = vx.Quantization.asymmetric(0.5, 10)


@pytest.fixture
def graph(monkeypatch):
    monkeypatch.setattr("vx._context.load_backend", lambda _: pytest.fail("a backend was loaded"))
    return vx.Context().create_graph()


def tensor(graph, name, attr="transient", shape=(3, 2)):
    return graph.create_tensor(vx.TensorSpec("float32", shape, attr), name=name)


def relu(graph, x, y):
    return graph.create_operation(ops.Relu).bind_input(x).bind_output(y)


def cycle(graph):
    a, b = tensor(graph, "a"), tensor(graph, "b")
    relu(graph, a, b), relu(graph, b, a), relu(graph, b, tensor(graph, "y", "output"))


def never_written(graph):
    relu(graph, tensor(graph, "a"), tensor(graph, "y", "output"))


def output_never_written(graph):
    tensor(graph, "y", "output")


def written_twice(graph):
    x, y = tensor(graph, "x", "input"), tensor(graph, "y", "output")
    relu(graph, x, y), relu(graph, x, y)


def writes_an_input(graph):
    relu(graph, tensor(graph, "x", "input"), tensor(graph, "z", "input"))


def input_unbound(graph):
    add = graph.create_operation(ops.Add).bind_input(tensor(graph, "x", "input"))
    add.bind_output(tensor(graph, "y", "output"))


def output_unbound(graph):
    graph.create_operation(ops.Relu).bind_input(tensor(graph, "x", "input"))


def foreign_tensor(graph):
    relu(graph, tensor(vx.Context().create_graph(), "x", "input"), tensor(graph, "y", "output"))


def constant_without_data(graph):
    relu(graph, tensor(graph, "c", "constant"), tensor(graph, "y", "output"))


def reversed_output(graph):
    relu(graph, tensor(graph, "x", "input"), tensor(graph, "y", "output", (2, 3)))


def mixed_types(graph):
    ops.Add()(tensor(graph, "x", "input"), add_input(graph, (3, 2), "uint8", QUANT, "q"))


def wrong_rank(graph):
    ops.Pad([1, 1, 1], [0, 0, 0], name="mine")(tensor(graph, "image", "input"))


def no_output_range(graph):
    ops.Softmax()(add_input(graph, (3,), "uint8", QUANT))


def no_output(graph):
    ops.Relu()(tensor(graph, "x", "input"))


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (cycle, r"Relu \(op 1\): reading transient 'b' closes a cycle through .*op 1.*op 0"),
        (never_written, r"Relu \(op 0\): it reads transient 'a', which no op writes"),
        (output_never_written, "no op writes output 'y'"),
        (written_twice, r"Relu \(op 1\): output 'y' is already written by Relu \(op 0\)"),
        (writes_an_input, r"Relu \(op 0\): it writes input 'z'"),
        (input_unbound, r"Add \(op 0\): input 'b' is not bound"),
        (output_unbound, r"Relu \(op 0\): it has 1 output\(s\) but 0 bound"),
        (foreign_tensor, r"Relu \(op 0\): input 'x' belongs to another graph"),
        (constant_without_data, r"Relu \(op 0\): constant 'c' has no data"),
        (reversed_output, r"Relu \(op 0\): output 'y' has shape \(2, 3\).*innermost first"),
        (mixed_types, r"(?s)Add: .*float32 and uint8.*b = input 'q'"),
        (
            wrong_rank,
            r"(?s)Pad \(mine\): front_size has 3 entries but input 'x' has rank 2.*'image'",
        ),
        (no_output_range, "Softmax: .*out=vx.Quantization"),
        (no_output, "the graph has no output"),
    ],
)
def test_malformed_graphs(graph, mistake, message):
    with pytest.raises(vx.GraphError, match=message):  # noqa: PT012  (some show while building)
        mistake(graph)
        graph.compile()


def test_an_input_never_set(graph):
    relu(graph, tensor(graph, "x", "input"), tensor(graph, "y", "output"))
    with pytest.raises(vx.GraphError, match=r"Relu \(op 0\): input 'x' was never set"):
        graph.run()


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (np.zeros((3, 2), np.uint8), r"innermost first.*takes an array of shape \(2, 3\)"),
        (np.zeros((2, 4), np.uint8), "does not fit"),
        (np.zeros((2, 3), np.float32), r"holds uint8 but the data is float32.*spec\.quantize"),
        (np.zeros((2, 3), np.int8), "holds uint8 but the data is int8"),
        ([[0, 0, 0], [0, 0, 256]], "only 0 to 255"),
        ([[0, 0, 0], [0, 0, 0.5]], "the data is float64"),
        ([[0, 0, 0], [0]], "not rectangular"),
    ],
)
def test_data_that_does_not_fit(graph, data, message):
    with pytest.raises(vx.GraphError, match=f"input 'x': .*{message}"):
        add_input(graph, (3, 2), "uint8", QUANT, "x").copy_data_to_tensor(data)


@pytest.mark.parametrize(
    ("create", "message"),
    [
        (lambda: vx.Quantization.asymmetric(0.0), "positive"),
        (lambda: vx.Quantization.asymmetric(1.0, 0.5), "zero points integers"),
        (lambda: vx.Quantization.per_channel(0, [1, 2], [0]), "one of each per channel"),
        (lambda: vx.TensorSpec("float32", (2,), "input", QUANT), "cannot be quantized"),
        (lambda: vx.TensorSpec("int4", (2,), "input", QUANT), "zero point 10 does not fit"),
        (
            lambda: vx.TensorSpec("int8", (3,), "input", vx.Quantization.per_channel(0, [1])),
            "axis 0",
        ),
        (lambda: vx.TensorSpec("float64"), "not a DataType"),
        (lambda: vx.TensorSpec("int8", (1,) * 9), "more than 8 axes"),
        (lambda: vx.TensorSpec("int8", (2, -1), "input"), "static"),
        (lambda: vx.TensorSpec("int8", (2**16, 2**16)), "2 GiB"),
        (lambda: ops.Pad([1], [1], 0, "wrap"), "Pad: mode: 'wrap' is not a PadMode; use one of"),
        (lambda: ops.Pad([1.5], [1]), "Pad: front_size: expected an integer"),
        (lambda: ops.Relu().bind_input(None), "in no graph"),
    ],
)
def test_bad_arguments(create, message):
    with pytest.raises(vx.GraphError, match=message):
        create()


def test_unknown_names_list_the_known():
    with pytest.raises(vx.UnsupportedError, match="sim, driver"):
        vx.Context("gpu")
    with pytest.raises(vx.UnsupportedError, match="imx8mp"):
        vx.Context(target="imx8")


def test_a_compiled_graph_is_fixed_and_a_closed_one_refuses():
    with relu_graph() as graph:
        with pytest.raises(vx.GraphError, match="no data yet"):
            graph.outputs[0].copy_data_from_tensor()
        graph.compile()
        with pytest.raises(vx.GraphError, match="compiled"):
            ops.Relu()(graph.inputs[0])
    with pytest.raises(vx.GraphError, match="closed"):
        graph([1, 2, 3, 4])


def test_a_picture_without_its_batch_axis_or_by_its_name():
    graph = vx.Context("sim").create_graph()
    x = graph.create_tensor(vx.TensorSpec(np.uint8, (3, 4, 4, 1), "input"))
    with pytest.raises(vx.GraphError, match=r"add a batch axis: data\[None\]"):
        x.copy_data_to_tensor(np.zeros((4, 4, 3), np.uint8))
    with pytest.raises(vx.GraphError, match="not a file's name"):
        x.copy_data_to_tensor("cat.jpg")
