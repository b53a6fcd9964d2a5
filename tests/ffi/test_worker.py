"""The driver's worker process: chips side by side, crashes, hangs and lifetimes."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import vx
from tests.support.build import add_input, assert_relu_works, relu_graph
from tests.support.paths import ROOT
from vx.ffi._installation import find_installation
from vx.ffi._isolation import worker_for

pytestmark = pytest.mark.emulator
SPARE_CHIP = "a311d"  # killing imx8mp's worker would cost other tests its compiled shaders


def worker_pid(graph):
    return worker_for(find_installation(), graph.context._options).process.pid


def is_running(pid):
    stat = Path(f"/proc/{pid}/stat")
    return stat.exists() and stat.read_text().rpartition(")")[2].split()[0] != "Z"


def dense_layer(backend, target):
    """Its multiplier is just above 1/2, and exactly 1/2 once cut to 16 bits."""
    graph = vx.Context(backend, target).create_graph()
    one = vx.Quantization.asymmetric(1.0)
    x = add_input(graph, (4, 4, 1, 1), "uint8", vx.Quantization.asymmetric(0.5 + 2**-20))
    kernel = graph.create_constant(np.ones((1, 1, 1, 1), np.uint8), one)
    graph.mark_output(vx.ops.Conv2d()(x, kernel, out=one))
    return graph(np.arange(16, dtype=np.uint8))[0].ravel().tolist()


def test_two_chips_in_one_program():
    wide, narrow = dense_layer("driver", "imx8mp"), dense_layer("driver", "a311d")
    assert wide != narrow
    assert (wide, narrow) == (dense_layer("sim", "imx8mp"), dense_layer("sim", "a311d"))


def with_a_large_tensor(factor):
    """One of 64 KiB times the factor's square."""
    graph = vx.Context("driver", SPARE_CHIP).create_graph()
    x = add_input(graph, (64, 64, 16, 1), "uint8", vx.Quantization.asymmetric(1.0))
    large = vx.ops.Resize("nearest_neighbor", factor)(x)
    graph.mark_output(vx.ops.Pool2d("max", "valid", (factor, factor), (factor, factor))(large))
    graph.compile()
    return graph


def test_other_graphs_do_not_use_up_the_drivers_memory():
    small = relu_graph("driver", SPARE_CHIP)
    assert_relu_works(small)
    first = worker_pid(small)
    graphs = [with_a_large_tensor(40) for _ in range(3)]
    assert worker_pid(graphs[-1]) != first
    assert_relu_works(small)


def test_a_graph_that_is_too_large_for_the_driver():
    with pytest.raises(vx.DriverError, match=r"too little memory to verify .* smaller input"):
        with_a_large_tensor(72)


class Malformed(vx.DirectMapOp):
    """A Pad whose rank ovxlib refuses, or, with no sizes at all, dereferences null for."""

    kind, member = "PAD", "pad"

    crash: bool

    def infer(self, x):
        return x.shape

    def nn_param(self):
        return {"dim_num": 1} if self.crash else {"front_size": [0] * 3, "dim_num": 3}


def malformed_graph(crash):
    graph = vx.Context("driver", SPARE_CHIP).create_graph()
    graph.mark_output(Malformed(crash, name="the culprit")(add_input(graph, (4,))))
    return graph


def test_a_refusal_names_the_op_and_quotes_the_log_but_prints_nothing(capfd):
    with pytest.raises(vx.DriverError, match=r"(?s)the culprit.*failed to set up.*log ends.*PAD"):
        malformed_graph(crash=False).compile()
    assert capfd.readouterr() == ("", "")


def test_after_a_crash_old_and_new_graphs_work():
    survivor = relu_graph("driver", SPARE_CHIP)
    assert_relu_works(survivor)
    with pytest.raises(vx.DriverError, match=r"crashed \(SIGSEGV\)"):
        malformed_graph(crash=True).compile()
    assert_relu_works(relu_graph("driver", SPARE_CHIP))
    assert_relu_works(survivor)


def test_a_hang_is_an_error_and_the_next_graph_works():
    warm = relu_graph("driver", SPARE_CHIP)
    warm.compile()
    pid = worker_pid(warm)
    os.kill(pid, signal.SIGSTOP)
    with pytest.raises(vx.DriverError, match=r"no answer in 0\.5 s"):
        relu_graph("driver", SPARE_CHIP, timeout=0.5).compile()
    assert not is_running(pid)
    assert_relu_works(relu_graph("driver", SPARE_CHIP))


@pytest.mark.parametrize("ending", ["pass", "os.kill(os.getpid(), 9)"])
def test_no_worker_or_folder_outlives_its_parent(ending, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    script = f"""
import os
from tests.ffi.test_worker import relu_graph, worker_pid
graph = relu_graph("driver")
graph.compile()
print(worker_pid(graph), flush=True)
{ending}
"""
    result = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True)
    pid, deadline = int(result.stdout), time.monotonic() + 20
    while is_running(pid) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not is_running(pid)
    assert not list(tmp_path.iterdir())
