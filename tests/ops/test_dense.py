"""Matmul and FullyConnected: known pitfalls, and refusals."""

import numpy as np
import pytest

import vx
from tests.support.build import add_input, run_op
from tests.support.case import Case, Trial, weights
from vx import ops


def test_product_of_two_vectors(backend):
    product = run_op(ops.Matmul(), np.float32([1, 2, 3]), np.float32([3, 3, 3]), backend=backend)
    assert (product.shape, product.item()) == ((), 18)


def test_quantized_layer_of_rank_3_without_bias_keeps_the_output_scale(backend):
    case = Case(ops.FullyConnected(), [(2, 3, 10), weights(4, 10)], lambda x, w: x @ w.T)
    assert Trial(case, "uint8").run(backend)[0].shape == (2, 3, 4)


def test_long_quantized_sums_lose_nothing():
    """The large products cancel, and float32 would drop the small one, as other chips do."""
    steps = vx.Quantization.fixed_point(0)
    a, b = np.int16([[32767, 3, 32767]]), np.int16([[32767], [1], [-32767]])
    with vx.Context("sim", "a733").create_graph() as graph:
        inputs = [add_input(graph, x.shape[::-1], "int16", steps) for x in (a, b)]
        graph.mark_output(ops.Matmul()(*inputs, out=steps))
        assert graph(a, b)[0].item() == 3


@pytest.mark.parametrize(
    ("op", "a", "b", "message"),
    [
        (ops.Matmul(), (3, 2), (3, 2), "'a' have 3 elements but the columns of 'b' have 2"),
        (ops.Matmul(), (3, 2, 4), (2, 3, 5), "differ on axis 2"),
        (ops.Matmul(transpose_a=True), (3,), (2, 3), "'a' is a vector"),
        (ops.Matmul(), (3,), (), "'b' is a scalar"),
        (ops.FullyConnected(), (3, 2), (2, 3), "hold 3 features but the kernel takes 2"),
    ],
)
def test_misfits_are_named(op, a, b, message, graph):
    with pytest.raises(vx.GraphError, match=message):
        op(add_input(graph, a), add_input(graph, b))
