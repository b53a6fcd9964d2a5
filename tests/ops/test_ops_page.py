"""docs/ops.md, and the classes against TIM-VX's list of constructors."""

import csv
import dataclasses
import re

import pytest

import vx
from tests.support.timvx import FOLDER, RENAMED
from tools import ops_page


def test_the_page_is_current():
    assert ops_page.PAGE.read_text("utf-8") == ops_page.render(), "run python -m tools.ops_page"


@pytest.mark.parametrize("name", vx.ops.__all__)
def test_every_op_has_a_docstring_of_its_own(name):
    op = getattr(vx.ops, name)
    assert not op.__doc__.startswith(f"{op.__name__}(")  # what a dataclass makes up


@pytest.mark.shared
def test_every_timvx_constructor_has_its_class_and_arguments():
    with (FOLDER / "ops.tsv").open() as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    assert len({row["class"] for row in rows}) == 142
    for row in rows:
        op = getattr(vx.ops, row["class"])
        ours = [field.name for field in dataclasses.fields(op) if not field.kw_only]
        theirs = [RENAMED.get(name, name) for name in re.findall(r"(\w+):", row["parameters"])]
        assert set(theirs) <= set(ours), row["class"]
        if row["overload"] == "0":
            assert ours[: len(theirs)] == theirs, row["class"]
        assert all(getattr(vx.ops, alias) is op for alias in row["aliases"].split())
