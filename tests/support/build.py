"""Short ways to make tensors and small graphs."""

import numpy as np

import vx


def add_input(graph, shape, datatype="float32", quantization=None, name=""):
    """`shape` is innermost first."""
    return graph.create_tensor(vx.TensorSpec(datatype, shape, "input", quantization), name=name)


def random_stored(rng, spec):
    if spec.datatype.is_integer:
        return rng.integers(*spec.datatype.limits, spec.array_shape, spec.dtype, endpoint=True)
    return rng.uniform(-1, 1, spec.array_shape).astype(spec.dtype)


def run_op(op, *arrays, backend="sim", out=None):
    """Apply `op` to unquantized arrays, and return its one output."""
    with vx.Context(backend).create_graph() as graph:
        inputs = [add_input(graph, array.shape[::-1], array.dtype.name) for array in arrays]
        graph.mark_output(op(*inputs, out=out))
        return graph(*arrays)[0]


def relu_graph(backend="sim", target=None, **options):
    graph = vx.Context(backend, target, **options).create_graph()
    x = add_input(graph, (4,), "uint8", vx.Quantization.asymmetric(0.5, 10))
    graph.mark_output(vx.ops.Relu()(x))
    return graph


def assert_relu_works(graph):
    assert graph(np.uint8([0, 9, 11, 255]))[0].tolist() == [10, 10, 11, 255]
