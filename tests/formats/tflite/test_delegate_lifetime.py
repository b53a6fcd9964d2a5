"""Errors, threads, and dropping things in any order."""

import gc
import itertools
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import vx
from tests.formats.tflite.runtime import Interpreter, delegated, invoke
from tests.formats.tflite.sketch import Sketch, relu_plus_one
from tests.support.paths import ROOT
from vx._formats.tflite.converters.table import CONVERTERS

X = np.float32([[-1.5, 2.5, 0.25], [7.5, -3, 4]])


def assert_works(interpreter, x=X):
    np.testing.assert_array_equal(invoke(interpreter, x)[0], np.maximum(x, 0) + 1)


def raising(error):
    def fail(*_):
        raise error

    return fail


def test_bad_settings_are_refused_at_once():
    with pytest.raises(vx.UnsupportedError, match="unknown backend 'gpu'"):
        vx.tflite.delegate("gpu")
    with pytest.raises(TypeError, match="either a context"):
        vx.tflite.delegate("sim", context=vx.Context())


def test_a_fault_in_a_converter_is_an_error_and_no_fallback(monkeypatch):
    monkeypatch.setitem(CONVERTERS, "RELU", raising(TypeError("100%s wrong")))
    with pytest.raises(RuntimeError, match="vx: TypeError: 100%s wrong"):
        delegated(relu_plus_one())


@pytest.mark.parametrize("step", ["compile", "run"])
@pytest.mark.parametrize(
    "error", [vx.DriverError("the NPU hung"), KeyboardInterrupt("the NPU hung")]
)
def test_an_error_carries_its_message_and_the_interpreter_recovers(step, error, monkeypatch):
    interpreter, _ = delegated(relu_plus_one())
    with monkeypatch.context() as patch:
        patch.setattr(vx.Graph, step, raising(error))
        with pytest.raises(RuntimeError, match=r"vx: .*the NPU hung"):
            invoke(interpreter, X)
    assert_works(interpreter)


def test_a_size_that_does_not_fit_names_the_node():
    sketch = Sketch()
    y = sketch.add(sketch.input((2, 3)), sketch.constant(X), sketch.tensor((2, 3)))
    interpreter, _ = delegated(sketch.finish(y))
    with pytest.raises(RuntimeError, match=r"vx: ADD \(TFLite node 0\): .*differ on axis"):
        invoke(interpreter, np.zeros((2, 4), np.float32))
    np.testing.assert_array_equal(invoke(interpreter, X)[0], 2 * X)


def test_threads_share_one_delegate():
    delegate, model = vx.tflite.delegate(), relu_plus_one()

    def work(seed):
        rng = np.random.default_rng(seed)
        interpreter = Interpreter(model_content=model, experimental_delegates=[delegate])
        for rows in rng.integers(1, 4, 20):
            assert_works(interpreter, rng.normal(size=(rows, 3)).astype(np.float32))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(12)))
    assert delegate.report.partitions == 1


@pytest.mark.parametrize("order", list(itertools.permutations(["delegate", "first", "second"])))
def test_dropping_in_any_order(order):
    delegates = [vx.tflite.delegate()]
    held = {
        name: Interpreter(model_content=relu_plus_one(), experimental_delegates=delegates)
        for name in ("first", "second")
    }
    held["delegate"] = delegates.pop()  # the interpreters held it only through this list
    for rows, name in enumerate(order, 1):
        del held[name]
        gc.collect(0)
        for survivor in held.keys() - {"delegate"}:
            assert_works(held[survivor], np.tile(X, (rows, 1)))


def test_graphs_go_with_their_interpreter_and_their_size(monkeypatch):
    graphs, original = [], vx.Graph.compile
    monkeypatch.setattr(vx.Graph, "compile", lambda g: graphs.append(weakref.ref(g)) or original(g))
    interpreter, _delegate = delegated(relu_plus_one())
    assert_works(interpreter)
    assert_works(interpreter, X[:1])
    gc.collect()
    assert [graph() is not None for graph in graphs] == [False, True]
    del interpreter
    gc.collect()
    assert [graph() for graph in graphs] == [None, None]


def test_python_exits_cleanly_with_interpreters_alive(backend):
    script = f"""
import os, sys, numpy
from tests.formats.tflite.runtime import delegated, invoke
from tests.formats.tflite.sketch import relu_plus_one
plain, kept_long, cyclic = (delegated(relu_plus_one(), {backend!r})[0] for _ in range(3))
os.kept_long, cyclic.itself = kept_long, cyclic
print(invoke(kept_long, numpy.ones((2, 3), "float32"))[0].sum())
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "12.0\n", "")
