"""Our C, built with AddressSanitizer and UBSan, passes its own tests."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.sim.building import build
from tests.support.paths import ROOT

pytestmark = pytest.mark.skipif(not shutil.which("gcc"), reason="needs GCC")

_FLAGS = ["-O0", "-g", "-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover"]
_SCRIPT = """
import sys
import numpy as np, pytest
import vx.sim._engine, vx._formats.tflite.delegate
from tests.sim import graphs
from vx.sim import _plan
from vx.sim._engine import arena, library, views

for package in (vx.sim._engine, vx._formats.tflite.delegate):
    package.__path__.insert(0, sys.argv[1])
for path in (vx.tflite.library_path(), library._built_path()):
    assert path.startswith(sys.argv[1])

def place_apart(uses):  # ASan sees nothing inside one arena
    for buffer in {buffer for buffers in uses for buffer in buffers if buffer.memory is None}:
        buffer.memory = views.allocate(buffer.size)

arena.place = place_apart
graphs.check_all([each.name for each in library.available()], seeds=4)
tests = ["tests/formats/tflite/test_delegate_library.py", "-k", "only_the_path or bad_options"]
if pytest.main([*tests, "-qsx", "--assert=plain", "-pno:cacheprovider"]) == 0:
    print("all passed", flush=True)
    _plan.allocate = lambda size: views.allocate(size // 4)  # too little scratch
    graphs.check_all(["portable"], seeds=4)
"""


def runtime(name):
    return subprocess.check_output(["gcc", f"-print-file-name={name}"], text=True).strip()


def test_no_report_but_for_an_overflow_made_on_purpose(tmp_path):
    for name in ("_c", "_shim"):
        build(name, tmp_path, *_FLAGS)
    environment = os.environ | {
        # ASan looks for C++'s `throw` as it starts, which is before Python loads TFLite.
        "LD_PRELOAD": f"{runtime('libasan.so')} {runtime('libstdc++.so.6')}",
        "ASAN_OPTIONS": "detect_leaks=0:malloc_context_size=0",
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    }
    command = [sys.executable, "-c", _SCRIPT, tmp_path]
    result = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert "all passed" in result.stdout, result.stdout + result.stderr
    assert "heap-buffer-overflow" in result.stderr
