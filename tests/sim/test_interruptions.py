"""A graph with helper threads is as good as new after Ctrl-C at any moment, and after a fork."""

import gc
import os
import signal
import threading
import time

import numpy as np
import pytest

import vx
from tests.ffi.support import assert_passes, python
from vx import ops

QUANT = vx.Quantization.asymmetric(0.05, 128)


def layers(threads):
    """Several calls into the engine, since NumPy runs each Abs of float16 between them."""
    graph, rng = vx.Context("sim", threads=threads).create_graph(), np.random.default_rng(0)
    x = graph.create_tensor(vx.TensorSpec("uint8", (40, 40, 16, 2), "input", QUANT))
    for index in range(4):
        weights = rng.integers(0, 256, (16, 16, 3, 3), np.uint8)
        kernel = graph.create_constant(weights, vx.Quantization.asymmetric(0.001, 128))
        x = ops.Conv2d("same")(x, kernel, out=QUANT)
        if index == 1:
            x = ops.Abs()(ops.DataConvert()(x, out=vx.TensorSpec("float16")), out=x.spec)
    graph.mark_output(x)
    return graph


def pictures():
    return np.random.default_rng(1).integers(0, 256, (2, 2, 16, 40, 40), np.uint8)


def interrupt_often(rounds):
    """Interrupt a run on one picture once or twice, and then check a whole run on the other."""
    graph, (spoilt, checked), rng = layers(2), pictures(), np.random.default_rng(2)
    (expected,), left, struck = layers(1)(checked), 0, [0, 0, 0]

    def strike(*_):
        nonlocal left
        if left:
            left -= 1
            signal.setitimer(signal.ITIMER_REAL, gap if left else 0)
            raise KeyboardInterrupt

    signal.signal(signal.SIGALRM, strike)
    graph(checked)
    start = time.perf_counter()
    graph(checked)
    seconds = time.perf_counter() - start
    for _ in range(rounds):
        strikes, delay, gap = rng.integers(1, 3), *rng.uniform(1e-6, [seconds, 1e-4])
        try:
            try:
                left = strikes
                signal.setitimer(signal.ITIMER_REAL, delay)
                graph(spoilt)
            finally:
                strikes, left = strikes - left, 0
        except KeyboardInterrupt:
            left = 0
        signal.setitimer(signal.ITIMER_REAL, 0)
        struck[strikes] += 1
        np.testing.assert_array_equal(graph(checked)[0], expected)
    assert min(struck[1:]) > rounds // 100, struck


@pytest.mark.parametrize(("numpy_only", "rounds"), [(0, 3000), (1, 300)], ids=["engine", "numpy"])
def test_runs_are_right_after_interruptions_at_random_moments(numpy_only, rounds):
    script = f"from {__name__} import interrupt_often; interrupt_often({rounds})"
    assert_passes(python(script, VX_SIM_NUMPY_ONLY=numpy_only))


def helpers():
    return [thread for thread in threading.enumerate() if thread.name == "vx-sim"]


def run_in_a_fork():
    graph, (picture, _) = layers(2), pictures()
    (expected,) = graph(picture)
    if not (child := os.fork()):
        is_right = all(np.array_equal(graph(picture)[0], expected) for _ in range(20))
        os._exit(not (is_right and len(helpers()) == 1))
    assert os.waitpid(child, 0)[1] == 0


def test_a_forked_child_gets_helpers_of_its_own():
    assert_passes(python(f"from {__name__} import run_in_a_fork; run_in_a_fork()"))


@pytest.mark.parametrize("end", [vx.Graph.close, lambda _: None], ids=["closed", "dropped"])
def test_helpers_end_with_their_graph(end):
    before, graph = set(helpers()), layers(3)
    graph(pictures()[0])
    started = set(helpers()) - before
    end(graph)
    del graph
    gc.collect()
    for thread in started:
        thread.join(60)
    assert [thread.is_alive() for thread in started] == [False, False]
