"""Shapes, ties and errors of reductions, scans and normalization."""

import numpy as np
import pytest

import vx
from tests.support.build import add_input, run_op
from tests.support.case import Case, Trial
from vx import Quantization, ops


@pytest.mark.parametrize("keep_dims", [False, True])
def test_a_quantized_sum_takes_the_output_scale(backend, keep_dims):
    with vx.Context(backend).create_graph() as graph:
        x = add_input(graph, (2, 3), "uint8", Quantization.asymmetric(0.5, 10))
        graph.mark_output(ops.ReduceSum([0], keep_dims)(x, out=Quantization.asymmetric(2.0, 100)))
        (result,) = graph(np.uint8([[12, 16], [0, 4], [250, 250]]))
    assert result.tolist() == ([[102], [96], [220]] if keep_dims else [102, 96, 220])


@pytest.mark.parametrize("axes", [(1,), (0, 2, 4), (1, 2, 5), (0, 1, 2, 3, 4, 5)], ids=str)
def test_a_mean_at_rank_6(backend, axes):
    op = ops.ReduceMean([5 - axis for axis in axes])
    assert Trial(Case(op, [(2, 3, 4, 3, 2, 5)], lambda x: x.mean(axes)), "float32").run(backend)


def test_seeded_reductions_match_numpy():
    rng = np.random.default_rng(0)
    for _ in range(100):
        x = rng.integers(-(2**20), 2**20, rng.integers(1, 4, rng.integers(1, 7)), np.int32)
        axes = rng.permutation(x.ndim)[: rng.integers(1, x.ndim + 1)]
        keep_dims = bool(rng.integers(2))
        result = run_op(ops.ReduceSum(axes, keep_dims), x)
        expected = x.sum(tuple(~axes), np.int32, keepdims=keep_dims)
        np.testing.assert_array_equal(result, expected, strict=True)


def test_a_mean_of_int32_is_rounded_towards_zero(backend):
    x = np.int32([[4, 5, 5], [-4, -5, -5]])
    assert run_op(ops.ReduceMean([0]), x, backend=backend).tolist() == [4, -4]


def test_of_equal_values_the_first_comes_first(backend):
    with vx.Context(backend).create_graph() as graph:
        x = add_input(graph, (6, 2), "uint8", Quantization.asymmetric(0.5, 0))
        for y in (*ops.Topk(4)(x), ops.ArgMax(0)(x)):
            graph.mark_output(y)
        values, indices, best = graph(np.uint8([[1, 5, 5, 2, 5, 0], [0] * 6]))
    assert values.tolist() == [[5, 5, 5, 2], [0, 0, 0, 0]]
    assert indices.tolist() == [[1, 2, 4, 3], [0, 1, 2, 3]]
    assert best.tolist() == [1, 0]


@pytest.mark.parametrize("op", [ops.LogSoftmax(0), ops.CumSum(), ops.L2Normalization(0)], ids=str)
def test_a_line_above_65535_is_refused(op):
    with pytest.raises(vx.UnsupportedError, match=r"66,000 elements.*up to 65,535"):
        run_op(op, np.ones(66_000, np.float32))


def test_l2_normalization_leaves_zeros(backend):
    result = run_op(ops.L2Normalization(0), np.float32([[0, 0], [3, 4]]), backend=backend)
    np.testing.assert_allclose(result, [[0, 0], [0.6, 0.8]], atol=1e-6)


@pytest.mark.parametrize(
    ("op", "shapes", "message"),
    [
        (ops.ReduceSum([]), [(3, 4)], "name the axes to reduce"),
        (ops.ReduceAll([0]), [(3, 4)], "'x' is float32; Cast it to bool"),
        (ops.ArgMax(2), [(3, 4)], "axis 2 does not exist at rank 2"),
        (ops.Topk(4), [(3, 4)], "k is 4; give 1 to 3"),
        (ops.CumSum(0, 2), [(3, 4)], "exclusive is 2; give 0 or 1"),
        (ops.LRN(0, 1, 1, 1, 0), [(3, 4)], "size is 0"),
        (ops.LayerNormalization(0), [(3, 4), (3,), (4,)], r"'gamma' has shape \(4,\).*\(3,\)"),
        (ops.LayerNormalization(0, -1), [(3, 4), (3,), (3,)], "eps is -1.0"),
        (ops.InstanceNormalization(), [(3, 4), (3,), (3,)], "give it 3 axes or more"),
        (ops.BatchNorm(0.1), [(3,)] * 5, "a channel and a batch axis"),
    ],
)
def test_errors(graph, op, shapes, message):
    with pytest.raises(vx.GraphError, match=message):
        op.apply(*(add_input(graph, shape) for shape in shapes))
