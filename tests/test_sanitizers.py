"""Our C, built with AddressSanitizer and UBSan, passes its own tests."""

import os
import shutil
import subprocess
import sys
import sysconfig
import tomllib

import pytest

from tests.support.paths import ROOT

pytestmark = pytest.mark.skipif(not shutil.which("gcc"), reason="needs GCC")

_FLAGS = ["-O0", "-g", "-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover"]
_SCRIPT = """
import sys
import numpy as np, pytest
import vx.sim, vx.tflite._delegate
from vx.sim._native import floats, loops

for package in (vx.sim, vx.tflite._delegate):
    package.__path__.insert(0, sys.argv[1])
assert vx.tflite.library_path().startswith(sys.argv[1])
tests = ["tests/test_native_loops.py", "tests/tflite/test_delegate_library.py"]
chosen = "test_native_loops or only_the_path or bad_options"
if pytest.main([*tests, "-k", chosen, "-qsx", "--assert=plain", "-pno:cacheprovider"]) == 0:
    print("all passed", flush=True)
    index, table = np.float32([1000]), np.zeros(1000, np.float32)
    loops().vx_look_up(floats(index), 1, floats(index * 0), 1, floats(table), 0, floats(index * 0))
"""


def runtime(name):
    return subprocess.check_output(["gcc", f"-print-file-name={name}"], text=True).strip()


def test_no_report_but_for_an_overflow_made_on_purpose(tmp_path):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    for module in project["tool"]["setuptools"]["ext-modules"]:
        library = tmp_path / f"{module['name'].rpartition('.')[2]}.so"
        flags = [
            *module.get("extra-compile-args", ()),
            *_FLAGS,
            "-I",
            sysconfig.get_path("include"),
        ]
        command = ["gcc", "-shared", "-fPIC", *flags, *module["sources"], "-lm", "-o", library]
        subprocess.run(command, cwd=ROOT, check=True)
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
