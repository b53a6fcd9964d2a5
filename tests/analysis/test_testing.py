"""`vx.testing`, the pytest plugin, and the example that uses both."""

import os
import shutil
import subprocess
import sys
import tomllib

import numpy as np
import pytest

import vx
from tests.support.paths import ROOT
from vx.testing import assert_close

BYTES = vx.TensorSpec("uint8", (3,), "output", vx.Quantization.asymmetric(0.5, 10))


def test_integers_are_compared_in_steps_without_wrapping_round():
    assert_close(np.uint8([0, 5, 255]), np.uint8([1, 4, 255]))
    with pytest.raises(AssertionError) as caught:
        assert_close(np.uint8([[0, 5, 0]]), np.uint8([[1, 7, 255]]), BYTES)
    assert str(caught.value) == (
        "2 of 3 values (66.67%) are more than 1 step(s) off. The worst, at (0, 2), is 255 off: "
        "0 where 255 was expected. A step is 0.5."
    )
    with pytest.raises(AssertionError, match="is 1 off"):
        assert_close(np.int64(2**62), np.int64(2**62 + 1), steps=0)


def test_real_values_are_quantized_first():
    assert_close(np.uint8([10, 12, 255]), [0.1, 1.0, 999.0], BYTES, steps=0)
    with pytest.raises(AssertionError, match="is 2 off"):
        assert_close(np.uint8([10]), [1.0], BYTES)
    with pytest.raises(AssertionError, match="NaN"):
        assert_close(np.uint8([0]), [np.nan], BYTES)
    with pytest.raises(TypeError, match="pass the quantized tensor"):
        assert_close(np.uint8([10]), [1.0])


def test_floats():
    assert_close([100.0, 0.09, np.nan, np.inf], [100.0, 0.0, np.nan, np.inf])
    assert_close(np.zeros(0), np.zeros(0))
    for wrong in (0.11, np.nan, -np.inf):
        with pytest.raises(AssertionError, match=r"1 of 2 values.*at \(1,\)"):
            assert_close([100.0, wrong], [100.0, 0.0])


def test_shapes_do_not_broadcast():
    with pytest.raises(AssertionError, match=r"the shape is \(1, 2\), and \(2,\) was expected"):
        assert_close([[1, 1]], [1, 1])


def run_pytest(folder, *arguments):
    """With the plugin that pyproject.toml declares, and no other."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    (plugin,) = project["entry-points"]["pytest11"].values()
    environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTHONPATH": str(ROOT)}
    command = [sys.executable, "-m", "pytest", "-q", "-p", plugin, *arguments]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


def test_the_plugin_imports_nothing_until_it_is_used(tmp_path):
    (tmp_path / "test_it.py").write_text(
        "import sys\n"
        "def test_unused(): assert not {'vx._core', 'numpy'} & set(sys.modules)\n"
        "def test_used(vx_context): assert (vx_context.backend, vx_context.target) == "
        "('sim', 'imx8mp')\n"
    )
    assert "2 passed" in run_pytest(tmp_path).stdout


def test_the_options_choose_the_context(tmp_path):
    (tmp_path / "test_it.py").write_text(
        "def test(vx_context): assert (vx_context.backend, vx_context.target) == ('driver', 't527')"
    )
    assert "1 passed" in run_pytest(tmp_path, "--vx-backend=driver", "--vx-target=t527").stdout
    result = run_pytest(tmp_path, "--vx-target=imx9")
    assert result.returncode == pytest.ExitCode.USAGE_ERROR
    assert "unknown target 'imx9'" in result.stderr


@pytest.fixture
def example(tmp_path):
    return shutil.copytree(ROOT / "examples/pinned_model", tmp_path / "example")


def test_the_example_passes(example, backend):
    assert "1 passed" in run_pytest(example, f"--vx-backend={backend}").stdout


@pytest.mark.slow
def test_the_example_notices_a_change_and_pins_it(example):
    pinned = example / "pinned/imx8mp.npy"
    np.save(pinned, np.load(pinned) ^ 1)
    assert "more than 0 step(s) off" in run_pytest(example).stdout
    assert run_pytest(example, "--pin").returncode == 0
    assert pinned.read_bytes() == (ROOT / "examples/pinned_model/pinned/imx8mp.npy").read_bytes()
