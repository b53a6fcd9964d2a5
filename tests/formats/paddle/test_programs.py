"""Old spellings, and programs that vx must refuse."""

import numpy as np
import pytest

import vx
from tests.formats.paddle.programs import op, program

X, Y = {"X": "x"}, {"Out": "y"}


@pytest.fixture
def load(tmp_path):
    def load(shape, *ops):
        (tmp_path / "m.pdmodel").write_bytes(program(shape, *ops))
        return vx.load(tmp_path / "m.pdmodel")

    return load


@pytest.mark.parametrize(
    ("kind", "attributes", "shape"),
    [
        ("squeeze", {}, (2, 3)),
        ("squeeze", {"axes": [0, -1]}, (2, 1, 3)),
        ("unsqueeze", {"axes": [0]}, (1, 2, 1, 3, 1)),
        ("flatten", {"axis": 2}, (2, 3)),
    ],
)
def test_paddle_1_spellings(load, kind, attributes, shape):
    x = np.arange(6, dtype=np.float32).reshape(2, 1, 3, 1)
    (y,) = load(x.shape, op(kind, X, Y, **attributes))(x)
    np.testing.assert_array_equal(y, x.reshape(shape), strict=True)


@pytest.mark.parametrize(
    ("kind", "attributes", "reference"),
    [
        ("pow", {"factor": 1.5}, lambda x: x**1.5),
        ("relu6", {"threshold": 2.0}, lambda x: x.clip(0, 2)),
        ("fill_zeros_like", {}, np.zeros_like),
        ("assign", {}, np.copy),
        ("moving_average_abs_max_scale", {}, np.copy),
    ],
)
def test_old_elementwise_ops(load, kind, attributes, reference):
    x = np.array([0.5, 1, 3], np.float32)
    (y,) = load(x.shape, op(kind, X, Y, **attributes))(x)
    np.testing.assert_allclose(y, reference(x), rtol=1e-6)


def test_a_variable_may_be_written_twice(load):
    ops = op("scale", X, Y, bias=-1.0), op("relu", {"X": "y"}, Y)
    assert load([3], *ops)(np.array([0, 1, 3], np.float32))[0].tolist() == [0, 0, 2]


def test_ops_that_no_output_needs_are_skipped(load):
    model = load([3], op("print", X, {"Out": "unused"}), op("relu", X, Y))
    assert [type(each) for each in model.operations] == [vx.ops.Relu]


def test_one_error_lists_every_refusal(load):
    ops = (
        op("swish", X, {"Out": "a"}, beta=2.0),
        op("relu", {"X": "a"}, {"Out": "b"}),
        op("while", {"X": "b"}, Y),
    )
    with pytest.raises(vx.UnsupportedError) as caught:
        load([3], *ops)
    assert str(caught.value).splitlines()[1:] == [
        "  swish (Paddle op 1): its beta is not 1",
        "  while (Paddle op 3): vx has no converter for this op",
    ]


@pytest.mark.parametrize(
    ("node", "error", "message"),
    [
        (
            op("squeeze2", X, {"Out": "a", "XShape": "y"}),
            vx.UnsupportedError,
            "'XShape' of squeeze2",
        ),
        (op("pad", X, Y, paddings=[1, 1]), vx.UnsupportedError, "two for each of 2 axes"),
        (op("fill_constant", {}, Y, shape=[2**30] * 2), vx.UnsupportedError, "past the limit"),
        (
            op("fill_constant", {"ShapeTensor": "x"}, Y),
            vx.UnsupportedError,
            "ShapeTensor is computed",
        ),
        (op("pad3d", X, Y, paddings=[0] * 6, mode="odd"), vx.UnsupportedError, "mode is 'odd'"),
        (op("relu", {"X": "nothing"}, Y), vx.ModelError, "'nothing' is read before it is written"),
        (op("relu", {}, Y), vx.ModelError, r"relu \(Paddle op 1\).*no input X"),
    ],
    ids=["XShape", "paddings", "huge", "shape at run time", "mode", "unwritten", "no input"],
)
def test_refusals(load, node, error, message):
    with pytest.raises(error, match=message):
        load([2, 3], node)
