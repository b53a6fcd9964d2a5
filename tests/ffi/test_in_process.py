"""The mode of a board, where the driver shares the user's process."""

import os
import subprocess
import sys

import pytest

from tests.support.paths import ROOT
from vx.ffi._installation import find_installation

pytestmark = pytest.mark.emulator
PRELUDE = """
import gc, weakref, vx
from tests.support.build import *
"""


def run_python(script, library_path=True):
    environment = dict(os.environ, LD_LIBRARY_PATH="")
    if library_path:
        environment["LD_LIBRARY_PATH"] = str(find_installation().root / "lib")
    command = [sys.executable, "-c", PRELUDE + script]
    return subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)


def test_runs_in_this_process_and_keeps_to_one_chip():
    result = run_python("""
assert_relu_works(relu_graph("driver", isolate=False))
assert "libOpenVX" in open("/proc/self/maps").read()
relu_graph("driver", "t527", isolate=False).compile()
""")
    assert "DriverError: this process already runs" in result.stderr
    assert "isolate=True" in result.stderr


def test_without_the_library_path_the_error_gives_the_remedy():
    result = run_python('relu_graph("driver", isolate=False).compile()', library_path=False)
    assert "DriverError" in result.stderr
    assert "LD_LIBRARY_PATH" in result.stderr


def test_parameter_arrays_live_exactly_as_long_as_the_graph():
    result = run_python("""
from vx.ffi._layout import Layout
references, fill = [], Layout.fill
def spy(*arguments):
    buffers = fill(*arguments)
    references.extend(map(weakref.ref, buffers))
    return buffers
Layout.fill = spy
graph = vx.Context("driver", isolate=False).create_graph()
graph.mark_output(vx.ops.Pad([1], [2])(add_input(graph, (4,))))
graph.compile()
gc.collect()
assert len(references) >= 2 and all(reference() is not None for reference in references)
graph.close()
assert all(reference() is None for reference in references)
""")
    assert result.returncode == 0, result.stderr
