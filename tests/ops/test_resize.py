"""Resize: where it reads, and refusals."""

import itertools
import math
from fractions import Fraction

import numpy as np
import pytest

import vx
from tests.support.build import add_input, run_op
from vx import ops


def test_the_scale_comes_from_the_sizes_and_not_from_the_factor(backend):
    x = np.arange(1, 9, dtype=np.float32).reshape(1, 1, 2, 4)
    y = run_op(ops.Resize("bilinear", 0.6, half_pixel_centers=True), x, backend=backend)
    assert y.ravel().tolist() == [3.5, 5.5]


def tensorflow_nearest(size, target, align_corners, half_pixel):
    scale = (
        Fraction(size - 1, target - 1) if align_corners and target > 1 else Fraction(size, target)
    )
    places = [(i + Fraction(half_pixel, 2)) * scale for i in range(target)]
    return [min(math.floor(place + Fraction(align_corners, 2)), size - 1) for place in places]


@pytest.mark.parametrize("flags", list(itertools.product([False, True], repeat=2)))
@pytest.mark.parametrize("dtype", ["float32", "uint8"])
def test_nearest_follows_tensorflow(flags, dtype, backend):
    x = np.arange(35, dtype=dtype).reshape(1, 1, 5, 7)
    for height, width in [(9, 4), (2, 13), (1, 7), (10, 14)]:
        y = run_op(ops.Resize("nearest_neighbor", 0, *flags, height, width), x, backend=backend)
        rows, columns = tensorflow_nearest(5, height, *flags), tensorflow_nearest(7, width, *flags)
        np.testing.assert_array_equal(y[0, 0], x[0, 0][np.ix_(rows, columns)])


@pytest.mark.parametrize(
    ("op", "message"),
    [
        (ops.Resize("bilinear"), "target_width is 0; give 1 or more, or a factor"),
        (ops.Resize("bilinear", float("nan")), "factor is nan"),
        (ops.Resize("bilinear", 0.1), "which is empty"),
        (ops.Resize("area", 2, True), "AREA has no use for align_corners"),
        (
            ops.Resize("bilinear", 0, target_height=1, target_width=70_000),
            "limit of 65,535 elements",
        ),
        (ops.Resize1d("bilinear"), "target_size is 0"),
    ],
)
def test_misfits_are_named(op, message, graph):
    with pytest.raises(vx.Error, match=message):
        op(add_input(graph, (4, 3, 2, 1)))
