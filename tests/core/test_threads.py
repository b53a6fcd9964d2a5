"""Graphs in threads, and what an interruption, a killed worker or a full disk leaves behind."""

import os
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import vx
from tests.ffi.support import assert_passes, feeds, in_process, network, python
from tests.ffi.test_worker import SPARE_CHIP, is_running, worker_pid
from tests.support.build import assert_relu_works, relu_graph
from tests.support.tiny_model import solid_image, write_color_classifier

THREADS, RUNS = 4, 5


@pytest.fixture(autouse=True)
def _switch_often():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


def run_together(graph_for, seed_for):
    """Each thread compiles and runs at once with the others, on inputs of its own."""
    start = threading.Barrier(THREADS)

    def work(thread):
        start.wait()
        graph = graph_for(thread)
        return [graph(*feeds(graph, RUNS * thread + run)) for run in range(RUNS)]

    with ThreadPoolExecutor(THREADS) as pool:
        results = list(pool.map(work, range(THREADS)))
    for thread, runs in enumerate(results):
        alone = network("sim", seed=seed_for(thread))
        expected = [alone(*feeds(alone, RUNS * thread + run)) for run in range(RUNS)]
        np.testing.assert_array_equal(runs, expected)


def run_separate(backend, **options):
    run_together(lambda thread: network(backend, seed=thread, **options), lambda thread: thread)


def run_shared(backend, **options):
    with network(backend, **options) as graph:
        run_together(lambda _: graph, lambda _: 0)


@pytest.mark.parametrize("run", [run_separate, run_shared])
def test_threads_get_their_own_results(run, backend):
    run(backend)


@pytest.mark.emulator
def test_threads_with_the_driver_in_the_process_as_on_a_board():
    script = """
from tests.core.test_threads import ThreadPoolExecutor, run_separate, run_shared
run_separate("driver", isolate=False)
run_shared("driver", isolate=False)
graph = relu_graph("driver", isolate=False)
for step in (vx.Graph.compile, assert_relu_works, assert_relu_works, vx.Graph.close):
    with ThreadPoolExecutor(1) as short_lived:
        short_lived.submit(step, graph).result()
"""
    assert_passes(python(script, **in_process()))


def test_closing_a_graph_that_another_thread_runs(backend):
    graph, running = relu_graph(backend), threading.Event()

    def work():
        while True:
            assert_relu_works(graph)
            running.set()

    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(work)
        running.wait(120)
        graph.close()
        with pytest.raises(vx.GraphError, match="the graph is closed"):
            future.result()


@pytest.mark.emulator
@pytest.mark.parametrize("victim", ["caller", "worker"])
def test_ctrl_c_or_a_kill_during_a_run_ends_the_worker_and_the_graph_still_works(victim):
    graph = relu_graph("driver", SPARE_CHIP)
    graph.compile()
    pid = worker_pid(graph)
    os.kill(pid, signal.SIGSTOP)  # the run cannot finish before the signal comes
    if victim == "caller":
        send, arguments = signal.pthread_kill, (threading.get_ident(), signal.SIGINT)
        expected = pytest.raises(KeyboardInterrupt)
    else:
        send, arguments = os.kill, (pid, signal.SIGKILL)
        expected = pytest.raises(vx.DriverError, match="SIGKILL")
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(0.5, send, arguments).start()
    with expected:
        assert_relu_works(graph)
    signal.signal(signal.SIGINT, handler)
    assert not is_running(pid)
    assert_relu_works(graph)


@pytest.mark.parametrize(
    "command",
    [
        "run model.tflite in.npy -o old.npy",
        pytest.param("compile model.tflite -o old.nb", marks=pytest.mark.emulator),
    ],
)
def test_a_full_disk_keeps_the_old_file_and_leaves_no_other(command, tmp_path):
    write_color_classifier(tmp_path / "model.tflite")
    np.save(tmp_path / "in.npy", solid_image((1, 2, 3)))
    (tmp_path / command.split()[-1]).write_text("old")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    script = f"""
import resource
from vx._cli import main
resource.setrlimit(resource.RLIMIT_FSIZE, (64, 64))
sys.exit(main({command.split()}))
"""
    result = python(
        "import sys" + script,
        tmp_path,
        TMPDIR=tmp_path,
        PYTHONDONTWRITEBYTECODE=1,  # Python would keep a cut .pyc
    )
    assert (result.returncode, result.stdout) == (2, ""), result.stderr
    assert "File too large" in result.stderr
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
