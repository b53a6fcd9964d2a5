"""The instruction sets that this processor lacks: through SIMDe, and through a cross compiler."""

import shutil
from pathlib import Path

import pytest

from tests.sim import graphs
from tests.sim.building import build
from vx.sim._engine import library

HEADERS = Path(__file__).parent / "simde"


@pytest.mark.skipif(not Path("/usr/include/simde").is_dir(), reason="needs libsimde-dev")
def test_every_instruction_set_gives_numpys_bits(tmp_path, monkeypatch):
    path = build("_c", tmp_path, "-O0", "-DEMULATED", "-Wno-psabi", "-I", HEADERS)
    monkeypatch.setattr(library, "_built_path", lambda: str(path))
    graphs.check_all(
        ["avx512_vbmi", "avx512_vnni", "avx_vnni", "avx2", "neon_dot", "neon"], seeds=6
    )


@pytest.mark.skipif(not shutil.which("aarch64-linux-gnu-gcc"), reason="needs a cross compiler")
def test_it_builds_for_arm(tmp_path):
    path = build("_c", tmp_path, "-O0", "-Wall", "-Werror", compiler="aarch64-linux-gnu-gcc")
    assert b"neon_dot" in path.read_bytes()
