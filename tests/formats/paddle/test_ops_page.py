"""`docs/paddle-ops.md` is written from the table of converters.

To write it again: python -m tests.formats.paddle.test_ops_page
"""

import inspect

from tests.support.paths import ROOT
from vx._core.files import atomic_write
from vx._formats.paddle.converters import CONVERTERS
from vx._formats.paddle.json_ops import SPELLINGS

PAGE = ROOT / "docs" / "paddle-ops.md"
HEAD = """\
# Paddle ops

<!-- Written by `python -m tests.formats.paddle.test_ops_page`. -->

`vx.load` converts these {count} ops of [Paddle models](paddle.md). Where a model has others, it
lists them all in one error, under the names of the first column.

| Op | Name in a `.json`, if another | Limits |
|---|---|---|
"""


def render():
    rows = []
    for name, converter in sorted(CONVERTERS.items()):
        others = [f"`{new}`" for new, old in SPELLINGS.items() if old.op == name != new]
        limits = " ".join((inspect.getdoc(converter) or "").split())
        rows.append(f"| `{name}` | {', '.join(others)} | {limits} |\n")
    return HEAD.format(count=len(rows)) + "".join(rows)


def test_page_is_current():
    assert PAGE.read_text() == render(), "run: python -m tests.formats.paddle.test_ops_page"


def test_every_spelling_has_a_converter():
    assert {spelling.op for spelling in SPELLINGS.values()} <= CONVERTERS.keys()


if __name__ == "__main__":
    with atomic_write(PAGE) as file:
        file.write(render().encode())
