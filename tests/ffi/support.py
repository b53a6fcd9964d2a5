"""Installations, graphs and fresh processes for the driver's tests."""

import os
import subprocess
import sys

import numpy as np
import pytest

import vx
from tests.support.build import add_input, random_stored
from tests.support.paths import ROOT
from vx.ffi._installation import SHADER_HEADER
from vx.ffi.sdk import sdk_root

NEW_SDK, OLD_SDK = "6.54.0", "6.33.0"
_PRELUDE = """
import numpy as np, vx
from tests.ffi.support import *
from tests.support.build import *
"""


def installed(version):
    if not sdk_root(version).exists():
        pytest.skip(f"needs `vx sdk install --version {version}`")
    return sdk_root(version)


def link_sdk(folder, version, without=(), header=False):
    """An installation with some of an SDK's libraries, and none of ovxlib's headers."""
    source = installed(version)
    (folder / "lib").mkdir(parents=True)
    for library in (source / "lib").iterdir():
        if library.name not in without:
            (folder / "lib" / library.name).symlink_to(library)
    if header:
        (folder / SHADER_HEADER).parent.mkdir(parents=True)
        (folder / SHADER_HEADER).symlink_to(source / SHADER_HEADER)
    return folder


def in_process(version=NEW_SDK):
    """The variables with which an SDK loads into the process itself, as on a board."""
    root = installed(version)
    return {"VIVANTE_SDK_DIR": root, "LD_LIBRARY_PATH": root / "lib"}


def python(script, folder=ROOT, **variables):
    """Run `script` in a new process, with this module's helpers at hand."""
    environment = os.environ | {"PYTHONPATH": str(ROOT)} | {k: str(v) for k, v in variables.items()}
    command = [sys.executable, "-c", _PRELUDE + script]
    return subprocess.run(
        command, cwd=folder, env=environment, capture_output=True, text=True, timeout=600
    )


def assert_passes(result):
    assert result.returncode == 0, result.stdout + result.stderr


def network(backend="driver", target=None, seed=0, **options):
    """Like inputs and like outputs, listed against the ops' order, so that a swap would show."""
    graph = vx.Context(backend, target, **options).create_graph()
    affine = vx.Quantization.asymmetric
    a, b = (add_input(graph, (8, 6, 3, 1), "uint8", affine(0.5, 10)) for _ in range(2))
    weights = np.random.default_rng(seed).integers(0, 256, (2, 4, 3, 3, 3), np.uint8)
    kernels = [graph.create_constant(each, affine(0.01, 128)) for each in weights]
    first = vx.ops.Conv2d()(b, kernels[0], out=affine(8.0, 128))
    second = vx.ops.Conv2d()(a, kernels[1], out=affine(8.0, 128))
    graph.mark_output(second)
    graph.mark_output(first)
    return graph


def feeds(graph, seed=1):
    rng = np.random.default_rng(seed)
    return [random_stored(rng, tensor.spec) for tensor in graph.inputs]


def assert_same_outputs(graph, reference):
    data = feeds(reference)
    for ours, theirs in zip(graph(*data), reference(*data), strict=True):
        assert len(np.unique(theirs)) > 1
        np.testing.assert_array_equal(ours, theirs, strict=True)
