"""Which samples are used."""

import numpy as np
import pytest

import vx
from vx._core.recipe import Recipe
from vx._data.samples import read_samples


@pytest.mark.parametrize("is_file", [False, True])
def test_a_stack_is_sampled_evenly(graph, tmp_path, is_file):
    graph.mark_output(vx.ops.Neg()(graph.create_tensor(vx.TensorSpec("float32", (2,), "input"))))
    stack = np.arange(1, 102, dtype=np.float32)[:, None].repeat(2, 1)
    np.save(path := tmp_path / "stack.npy", stack)
    samples, _ = read_samples(path if is_file else stack, graph, Recipe(), True, most=5)
    assert [x[0] for (x,) in samples] == [1, 26, 51, 76, 101]
