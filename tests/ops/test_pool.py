"""Pooling: known pitfalls, and refusals."""

import numpy as np
import pytest

import vx
from tests.support.build import add_input, run_op
from vx import ops


@pytest.mark.parametrize(("type", "corner"), [("avg", 6.84), ("avg_android", 19)])
def test_only_avg_counts_padding(type, corner, backend):
    x = np.arange(1, 26, dtype=np.float32).reshape(1, 1, 5, 5)
    y = run_op(ops.Pool2d(type, ksize=[5, 5], pad=[2, 2, 2, 2]), x, backend=backend)
    assert y[0, 0, -1, -1] == pytest.approx(corner, rel=1e-6)


def test_unpooling_puts_each_maximum_back(backend):
    x = np.float32([[[1, 5, -2, -1], [3, 2, -1, -4]]])
    with vx.Context(backend).create_graph() as graph:
        pooled = ops.MaxpoolWithArgmax("valid", [2, 2], [2, 2])(add_input(graph, (4, 2, 1)))
        graph.mark_output(ops.MaxUnpool2d([2, 2], [2, 2])(*pooled))
        assert graph(x)[0].tolist() == [[[0, 5, 0, -1], [0, 0, 0, 0]]]


@pytest.mark.parametrize(
    ("op", "shapes", "message"),
    [
        (ops.Pool1d("max"), [(5, 3, 1)], "either ksize or input_size"),
        (ops.Pool1d("max", ksize=2), [(5, 3)], "give it 3 axes"),
        (ops.Pool2d("max", ksize=[2, 2], pad=[2, 0, 0, 0]), [(5, 5, 1, 1)], "only padding"),
        (ops.MaxPool3d("floor", [2, 2], [1, 1, 1]), [(5, 5, 5, 1, 1)], "ksize has 2 entries"),
        (ops.MaxpoolWithArgmax("valid", [3, 3], [2, 2]), [(5, 5, 1)], "use MaxpoolWithArgmax2"),
        (ops.MaxUnpool2d([2, 2], [2, 2]), [(5, 5, 1)] * 2, "make them plain uint8"),
        (ops.MaxpoolGrad("valid", [2, 2], [2, 2]), [(4, 4, 1, 1)] * 2, r"shape, \(2, 2, 1, 1\)"),
    ],
)
def test_misfits_are_named(op, shapes, message, graph):
    with pytest.raises(vx.Error, match=message):
        op(*(add_input(graph, shape) for shape in shapes))


@pytest.mark.parametrize("layout", ["WHCN", "CWHN"])
def test_unpooling_to_an_odd_size(graph, layout):
    values, places = np.float32([[5, 6], [8, 9]]), np.uint8([[3, 2], [1, 0]])
    shapes = {"WHCN": [(2, 2, 1, 1), (3, 3, 1, 1)], "CWHN": [(1, 2, 2, 1), (1, 3, 3, 1)]}[layout]
    x = graph.create_tensor(vx.TensorSpec("float32", shapes[0], "input"))
    unpool = vx.ops.MaxUnpool2d((2, 2), (2, 2), layout)
    unpool(x, places.reshape(shapes[0][::-1]), out=vx.TensorSpec("float32", shapes[1], "output"))
    assert graph(values.ravel())[0].ravel().tolist() == [0, 0, 0, 0, 5, 6, 0, 8, 9]
