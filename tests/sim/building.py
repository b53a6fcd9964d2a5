"""Build the project's C with other flags than an install uses."""

import subprocess
import sysconfig
import tomllib

from tests.support.paths import ROOT


def build(name, folder, *flags, compiler="gcc"):
    """The path of the library whose module's name ends in `name`."""
    modules = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]
    module = next(each for each in modules["ext-modules"] if each["name"].endswith(name))
    own = *module.get("extra-compile-args", ()), "-I", sysconfig.get_path("include")
    library = folder / f"{name}.so"
    command = [compiler, "-shared", "-fPIC", *own, *flags, *module["sources"], "-lm", "-o", library]
    subprocess.run(command, cwd=ROOT, check=True)
    return library
