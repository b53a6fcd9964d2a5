"""Inputs and outputs that NumPy writes and reads in place."""

import numpy as np
import pytest

import vx
from tests.ffi.support import (
    NEW_SDK,
    OLD_SDK,
    assert_passes,
    feeds,
    in_process,
    network,
    python,
)
from tests.support.build import add_input, relu_graph


def assert_works_in_place(graph):
    """One input and one output are mapped, and the others are copied."""
    source, result = graph.inputs[0].map(), graph.outputs[0].map()
    for seed in range(3):
        first, second = feeds(graph, seed)
        source[...] = first
        graph.inputs[1].copy_data_to_tensor(second)
        graph.run()
        outputs = [result, graph.outputs[1].copy_data_from_tensor()]
        np.testing.assert_array_equal(outputs, network("sim")(first, second))
    kept = graph(second, first)[0]
    np.testing.assert_array_equal(source, second)
    np.testing.assert_array_equal(result, kept)
    assert not np.shares_memory(result, kept)
    graph.close()
    np.testing.assert_array_equal(result, kept)


def test_it_behaves_alike_where_it_copies(backend):
    assert_works_in_place(network(backend))


@pytest.mark.emulator
@pytest.mark.parametrize("sdk", [NEW_SDK, OLD_SDK])
def test_the_driver_uses_the_arrays_themselves(sdk, tmp_path):
    script = """
from tests.ffi.test_map import assert_works_in_place
from vx.ffi._ports import Port
for start in ("compiled", "from the cache"):
    assert_works_in_place(network(isolate=False))
graph = relu_graph("driver", isolate=False)
x, y = graph.inputs[0].map(), graph.outputs[0].map()
graph.compile()
del Port.read, Port.write
x[:] = [0, 9, 11, 255]
graph.run()
assert y.tolist() == [10, 10, 11, 255]
"""
    cache = {"VX_CACHE_MB": 1, "VX_CACHE_DIR": tmp_path}
    assert_passes(python(script, tmp_path, **in_process(sdk), **cache))


def test_state_does_not_follow_a_mapped_array(graph):
    x = add_input(graph, ())
    previous = graph.create_tensor(vx.TensorSpec("float32", (), "variable"))
    total = graph.mark_output(vx.ops.Add()(x, previous))
    graph.carry(previous, total)
    x.map()[...] = 2
    result = total.map()
    graph.run()
    result[...] = 100
    graph.run()
    assert result == 4


def test_what_cannot_be_mapped(graph):
    late = relu_graph()
    late.compile()
    for tensor, message in [
        (late.inputs[0], r"call map\(\) before compile"),
        (graph.create_constant(np.float32(1)), "only inputs and outputs"),
        (add_input(graph, (4,), "uint4"), "copy the data"),
    ]:
        with pytest.raises(vx.GraphError, match=message):
            tensor.map()
