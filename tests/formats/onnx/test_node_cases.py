"""Every node test passes or is refused, and `docs/onnx-ops.md` says how many of each.

To write that page again: python -m tests.formats.onnx.test_node_cases
"""

import functools
import inspect
import re
from collections import Counter

import onnx
import pytest

from tests.formats.onnx.node_cases import CLAIMED, cases_by_op, run_case
from tests.support.paths import ROOT
from vx._core.files import atomic_write
from vx._formats.onnx.converters import CONVERTERS

PAGE = ROOT / "docs" / "onnx-ops.md"
TEXT = """\
# ONNX ops

<!-- Written by `python -m tests.formats.onnx.test_node_cases`. -->

`vx.load` converts these {count} ops. [ONNX models](onnx.md) has the rules for all of them.

## Node tests

The `onnx` package, version {version}, has {total} single-node tests of these ops. On the simulator,
at each test's own tolerance, **{passed} pass, {refused} are refused with a reason, and none gives a
wrong answer**. Inputs that set a shape, an axis or a scale, and recurrent and transposed kernels,
are given as initializers. A test of an opset below 9 runs as opset 9, where its op is the same.

| Refused for | Tests |
|---|---|
{causes}

## The ops

An op with no node test that can run is tested against ONNX Runtime.

| Op | Pass | Refused | Limits |
|---|---|---|---|
{rows}
"""
CAUSES = {
    "which the NPU lacks|not a tensor|does not take input": (
        "A type that the NPU lacks, such as float64, float8 or uint32"
    ),
    "empty": "An empty tensor",
    "training mode": "Training mode",
    "": "A form of the op, named in the error",
}
NOTES = {"If": "A condition that is known at load time."}


@functools.cache
def refusals(op):
    """One entry for each of the op's tests: None, or why it is refused."""
    return [run_case(case) for case in cases_by_op()[op]]


def limits(op):
    if op not in CONVERTERS:
        return NOTES.get(op, "Unfolded into the ops that define it.")
    return " ".join((inspect.getdoc(CONVERTERS[op]) or "").split())


def render():
    results = {op: refusals(op) for op in sorted(CLAIMED)}
    everything = [result for found in results.values() for result in found]
    reasons = list(filter(None, everything))
    causes = Counter(next(c for c in CAUSES if re.search(c, reason)) for reason in reasons)
    rows = [
        f"| `{op}` | {found.count(None)} | {len(found) - found.count(None)} | {limits(op)} |"
        for op, found in results.items()
    ]
    return TEXT.format(
        count=len(results),
        version=onnx.__version__,
        total=len(everything),
        passed=everything.count(None),
        refused=len(reasons),
        causes="\n".join(f"| {label} | {causes[cause]} |" for cause, label in CAUSES.items()),
        rows="\n".join(rows),
    )


@pytest.mark.parametrize("op", sorted(op for op in CLAIMED if "." not in op))
def test_none_is_wrong_and_some_pass(op):
    assert None in refusals(op) or op in ("Einsum", "MaxRoiPool")  # only float64 tests, and none


def test_the_page_lists_every_op_with_its_limits():
    listed = re.findall(r"^\| `(.+?)` \| \d+ \| \d+ \| (.*) \|$", PAGE.read_text(), re.MULTILINE)
    assert listed == [(op, limits(op)) for op in sorted(CLAIMED)], f"run: python -m {__name__}"


def test_the_pages_counts_are_current():
    if f"version {onnx.__version__}," not in PAGE.read_text():
        pytest.skip("the page counts the tests of another release of onnx")
    assert PAGE.read_text() == render(), f"run: python -m {__name__}"


if __name__ == "__main__":
    with atomic_write(PAGE) as file:
        file.write(render().encode())
