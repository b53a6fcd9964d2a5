"""Host ops between the NPU's segments."""

import numpy as np
import pytest

import vx
from tests.support.build import add_input
from vx import ops
from vx._core.operation import HostOp
from vx._passes.pipeline import lower
from vx._passes.segments import Segment, split


class Sort(HostOp):
    keeps_scale = True

    def infer(self, x):
        return x.shape

    def compute(self, x):
        return [np.sort(x)]


def steps_of(graph):
    return [
        [node.kind for node in step.program.nodes] if isinstance(step, Segment) else step.kind
        for step in split(lower(graph).program)
    ]


def test_values_cross_between_segments_and_the_host(backend):
    quantization = vx.Quantization.asymmetric(0.5, 10)
    with vx.Context(backend).create_graph() as graph:
        positive = ops.Relu()(add_input(graph, (4,), "uint8", quantization))
        graph.mark_output(positive)
        ranked = graph.mark_output(Sort()(positive))
        graph.mark_output(ops.Add()(positive, ranked, out=quantization))
        assert steps_of(graph) == [["RELU"], "Sort", ["ADD"]]
        results = [result.tolist() for result in graph(np.uint8([30, 2, 20, 11]))]
    assert results == [[30, 10, 20, 11], [10, 11, 20, 30], [30, 11, 30, 31]]


def test_branches_share_their_segments(graph):
    x = add_input(graph, (4,))
    branches = [ops.Relu6()(Sort()(ops.Relu()(x))) for _ in range(2)]
    graph.mark_output(ops.Add()(*branches))
    assert steps_of(graph) == [["RELU", "RELU"], "Sort", "Sort", ["RELU6", "RELU6", "ADD"]]


def test_a_host_op_on_an_input_costs_no_segment(graph):
    x = add_input(graph, (4,))
    graph.mark_output(ops.Add()(ops.Relu()(x), Sort()(x)))
    assert steps_of(graph) == ["Sort", ["RELU", "ADD"]]


@pytest.mark.parametrize("seed", range(20))
def test_random_graphs_equal_numpy(seed, graph):
    rng = np.random.default_rng(seed)
    data = rng.normal(size=5).astype(np.float32)
    made = [(add_input(graph, (5,)), data)]
    for _ in range(10):
        (a, real_a), (b, real_b) = (made[i] for i in rng.integers(len(made), size=2))
        on_host = rng.random() < 0.4
        made.append((Sort()(a), np.sort(real_a)) if on_host else (ops.Add()(a, b), real_a + real_b))
    for tensor, _ in made[-3:]:
        graph.mark_output(tensor)
    np.testing.assert_array_equal(graph(data), [real for _, real in made[-3:]])
