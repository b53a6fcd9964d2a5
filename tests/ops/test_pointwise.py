"""Shapes, limits and errors of the ops that work on each element."""

import numpy as np
import pytest

import vx
from tests.support.build import add_input, run_op
from tests.support.case import Case, In, Trial
from vx import ops

SHAPE_PAIRS = [
    ((), ()),
    ((), (3, 4)),
    ((2, 1, 4, 1), (3, 1, 5)),
    ((2, 1, 2, 3, 1), (2, 2, 1, 3)),
    ((2, 1, 2, 1, 2, 1), (3, 1, 3, 1, 3)),
    ((2, 3, 2, 3, 2, 3), (3,)),
]


@pytest.mark.parametrize("shapes", SHAPE_PAIRS, ids=str)
@pytest.mark.parametrize("constant", [None, 0, 1])
@pytest.mark.parametrize(("op", "reference"), [(ops.Sub(), np.subtract), (ops.Maximum(), np.fmax)])
def test_broadcasting(backend, op, reference, shapes, constant):
    inputs = [In(shape, const=index == constant) for index, shape in enumerate(shapes)]
    assert Trial(Case(op, inputs, reference), "uint8").run(backend)


def test_seeded_broadcasts_match_numpy():
    rng = np.random.default_rng(0)
    for _ in range(100):
        full = rng.integers(1, 4, rng.integers(0, 7))
        shapes = [np.where(rng.random(full.size) < 0.6, full, 1)[rng.integers(3) :] for _ in "cab"]
        condition, a, b = (np.asarray(rng.normal(size=shape), np.float32) for shape in shapes)
        arrays = np.asarray(condition > 0), a, b
        np.testing.assert_array_equal(run_op(ops.Select(), *arrays), np.where(*arrays), strict=True)


def test_an_axis_above_65535(backend):
    case = Case(ops.Clip(0, 1), [(66_000, 1)], lambda x: np.clip(x, 0, 1))
    assert Trial(case, "uint8").run(backend)


def test_a_long_axis_that_does_not_split_is_refused():
    with pytest.raises(vx.UnsupportedError, match=r"up to 65,535 elements.*65,537"):
        run_op(ops.Exp(), np.zeros(65_537, np.float32))


def test_the_simulator_keeps_every_bit_of_int32():
    a, b = np.int32([2**30 + 7, -(2**29) - 3]), np.int32([3, 2**24 + 1])
    for op, expected in [
        (ops.Add(), a + b),
        (ops.Sub(), a - b),
        (ops.FloorDiv(), a // b),
        (ops.Mod(), a % b),
        (ops.Maximum(), np.maximum(a, b)),
    ]:
        np.testing.assert_array_equal(run_op(op, a, b), expected)
    x = np.int32([4097, -46339])
    assert run_op(ops.Multiply(), x, x).tolist() == [4097**2, 46339**2]
    assert run_op(ops.Square(), x).tolist() == [4097**2, 46339**2]
    assert run_op(ops.ReduceSum([0]), a) == a.sum()
    np.testing.assert_array_equal(run_op(ops.CumSum(), a), a.cumsum())


def test_int32_is_exact_up_to_the_stated_limit(backend):
    a, b = np.int32([2**23 - 2, 1 - 2**23]), np.int32([1, 2**23])
    assert run_op(ops.Add(), a, b, backend=backend).tolist() == [2**23 - 1, 1]


def test_a_function_of_integers_goes_to_the_nearest(backend):
    assert run_op(ops.Sqrt(), np.int32([2, 3, 8, 9]), backend=backend).tolist() == [1, 2, 3, 3]


def test_float32_atan_is_within_the_stated_limit(backend):
    x = np.tan(np.linspace(-1.57, 1.57, 500)).astype(np.float32)
    np.testing.assert_allclose(run_op(ops.ATan(), x, backend=backend), np.arctan(x), atol=1e-4)


@pytest.mark.parametrize(
    ("op", "inputs", "message"),
    [
        (ops.Sub(), [((3,), "float32"), ((4,), "float32")], "differ on axis 0"),
        (ops.Less(), [((3,), "float32"), ((3,), "int32")], "mix float32 and int32"),
        (ops.Exp(), [((3,), "bool")], "'x' is bool; Cast it"),
        (ops.LogicalOr(), [((3,), "bool"), ((3,), "uint8")], "'b' is uint8; Cast it to bool"),
        (ops.Select(), [((3,), "int32")] * 3, "'condition' is int32"),
        (ops.AddN(3), [((3,), "float32")] * 2, "num_inputs is 3 but 2 tensors"),
        (ops.Mod(2), [((3,), "int32")] * 2, "fmod is 2; give 0 or 1"),
        (ops.Clip(2, 1), [((3,), "float32")], "min 2.0 is not at most max 1.0"),
        (ops.Celu(0), [((3,), "float32")], "alpha is 0"),
        (ops.Prelu(1), [((3, 4), "float32"), ((3,), "float32")], "each index of axis 1"),
    ],
)
def test_errors(graph, op, inputs, message):
    with pytest.raises(vx.GraphError, match=message):
        op(*(add_input(graph, *source) for source in inputs))


def test_another_op_reads_the_sign_of_integers(backend):
    with vx.Context(backend).create_graph() as graph:
        x = add_input(graph, (4,), "int32")
        graph.mark_output(ops.Multiply()(ops.Sign()(x), x))
        assert graph(np.int32([-7, 0, 1, 90]))[0].tolist() == [7, 0, 1, 90]
