"""The examples, and the code in the manual."""

import re
import runpy

import pytest

from tests.support.paths import ROOT


@pytest.mark.parametrize("script", ["classify.py", "quantize.py"])
def test_the_demos_read_digits(script, backend, monkeypatch, capsys):
    monkeypatch.setenv("VX_BACKEND", backend)
    runpy.run_path(str(ROOT / "examples/digits" / script), run_name="__main__")
    right = re.search(rf"(\d+) of 360 unseen digits right, on {backend}", capsys.readouterr().out)
    assert int(right[1]) > 0.93 * 360


@pytest.mark.parametrize("page", ["README.md", "docs/graphs.md", "docs/timvx.md"])
def test_a_page_prints_what_it_says(page, capsys):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.S)
    assert blocks
    for block in blocks:
        exec(block, {})
        assert capsys.readouterr().out.splitlines() == re.findall(r"print\(.*\)  # (.*)", block)


def test_ops_of_ones_own(backend, monkeypatch, capsys):
    monkeypatch.setenv("VX_BACKEND", backend)
    runpy.run_path(str(ROOT / "examples/custom_op.py"), run_name="__main__")
    assert capsys.readouterr().out == "odds: 1.00 4.00\n"
