"""Sums of products stay exact, even where float32 could not hold them."""

import numpy as np
import pytest

import vx
from tests.support.build import add_input

UNIT = vx.Quantization.asymmetric(1.0)


def worst_case(rng, shape):
    """Values at or just under the top of the range, so that sums are huge and odd."""
    return (255 - rng.integers(0, 2, shape)).astype(np.uint8)


@pytest.mark.parametrize("numpy_only", ["0", "1"])
@pytest.mark.parametrize("w_zero_point", [0, 255])
@pytest.mark.parametrize(
    ("side", "depth", "multiplier"),
    [(1, 258, 0), (1, 259, 0), (1, 4099, 0), (3, 1000, 0), (16, 5, 1), (17, 5, 1), (31, 5, 1)],
)
def test_a_huge_sum_is_right_to_the_last_unit(
    monkeypatch, graph, side, depth, multiplier, w_zero_point, numpy_only
):
    """With unit scales and a bias that cancels the sum, each lost bit shows in the output."""
    monkeypatch.setenv("VX_SIM_NUMPY_ONLY", numpy_only)
    rng = np.random.default_rng([side, depth])
    image = worst_case(rng, (1, depth, side, side))
    weights = worst_case(rng, (1 if multiplier else 5, depth, side, side))
    weights = 255 - weights if w_zero_point else weights
    products = image.astype(np.int64) * (weights.astype(np.int64) - w_zero_point)
    sums = products.sum((0, 2, 3) if multiplier else (1, 2, 3))
    expected = rng.integers(50, 200, 5)

    y = vx.ops.Conv2d(multiplier=multiplier)(
        add_input(graph, image.shape[::-1], "uint8", UNIT),
        graph.create_constant(weights, vx.Quantization.asymmetric(1.0, w_zero_point)),
        graph.create_constant((expected - sums).astype(np.int32)),
        out=vx.TensorSpec("uint8", quantization=UNIT),
    )
    graph.mark_output(y)
    assert graph(image)[0].ravel().tolist() == expected.tolist()


@pytest.mark.parametrize("seed", range(4))
def test_partial_sums_that_cancel_lose_nothing(graph, seed):
    """The total is small, but half way through it is far past 2^24."""
    rng = np.random.default_rng(seed)
    half = worst_case(rng, 20_000)
    row = np.concatenate([half, half, [rng.integers(1, 100)]]).astype(np.uint8)
    weights = np.repeat(np.int8([127, -127, 1]), [20_000, 20_000, 1])

    y = vx.ops.FullyConnected()(
        add_input(graph, (row.size, 1), "uint8", UNIT),
        graph.create_constant(weights[None], UNIT),
        out=vx.TensorSpec("uint8", quantization=UNIT),
    )
    graph.mark_output(y)
    assert graph(row[None])[0].item() == row[-1]
