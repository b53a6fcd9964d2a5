"""The demo, and the code in the README."""

import re
import runpy

from tests.support.paths import ROOT


def test_the_demo_reads_digits(backend, monkeypatch, capsys):
    monkeypatch.setenv("VX_BACKEND", backend)
    runpy.run_path(str(ROOT / "examples/digits/classify.py"), run_name="__main__")
    right = re.search(rf"(\d+) of 360 unseen digits right, on {backend}", capsys.readouterr().out)
    assert int(right[1]) > 0.93 * 360


def test_the_readme_prints_what_it_says(capsys):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.S)
    assert blocks
    for block in blocks:
        exec(block, {})
        assert capsys.readouterr().out.splitlines() == re.findall(r"print\(.*\)  # (.*)", block)
