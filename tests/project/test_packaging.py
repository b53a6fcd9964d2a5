"""The wheel holds the whole package, and works away from the checkout."""

import os
import shutil
import subprocess
import sys
import zipfile

import numpy as np
import pytest

from tests.support.paths import ROOT
from tests.support.tiny_model import solid_image, write_color_classifier

FOLDERS = {"vx": "vx", "ffi": "vx/ffi", "sim": "vx/sim"}


def build_wheel(folder, environment):
    source = folder / "source"
    litter = shutil.ignore_patterns("*.so", "__pycache__")
    for name in FOLDERS:
        shutil.copytree(ROOT / name, source / name, symlinks=True, ignore=litter)
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    script = f"from setuptools import build_meta; build_meta.build_wheel({str(folder)!r})"
    subprocess.run([sys.executable, "-c", script], cwd=source, env=environment, check=True)
    return next(folder.glob("*.whl"))


@pytest.mark.parametrize("compiler", ["cc", "no-such-compiler"])
def test_the_wheel(tmp_path, compiler):
    quick = f"""sh -c 'exec {compiler} "$@" -O0' {compiler}"""  # an install has built it with -O3
    with zipfile.ZipFile(build_wheel(tmp_path, dict(os.environ, CC=quick))) as wheel:
        names = {name for name in wheel.namelist() if ".dist-info/" not in name}
        wheel.extractall(tmp_path / "site")
    assert {name.split("/")[0] for name in names} == {"vx"}
    assert names >= {
        f"{package}/{path.relative_to(ROOT / folder)}"
        for folder, package in FOLDERS.items()
        for pattern in ("*.py", "*.json", "*.h", "py.typed")
        for path in (ROOT / folder).rglob(pattern)
    }
    assert ("vx/sim/_engine/_c.abi3.so" in names) == bool(shutil.which(compiler))
    assert ("vx/_formats/tflite/delegate/_shim.abi3.so" in names) == bool(shutil.which(compiler))

    write_color_classifier(tmp_path / "model.tflite")
    np.save(tmp_path / "in.npy", solid_image((1, 2, 3)))
    # -S leaves out the editable install's hook, so only the wheel can supply vx.
    libraries = [path for path in sys.path if path.endswith("-packages")]
    environment = dict(os.environ, PYTHONPATH=os.pathsep.join([str(tmp_path / "site"), *libraries]))
    command = [sys.executable, "-S", "-m", "vx", "run", "model.tflite", "in.npy", "-o", "out.npy"]
    subprocess.run(command, cwd=tmp_path, env=environment, check=True)
    assert np.load(tmp_path / "out.npy").tolist() == [[1, 2, 3]]
