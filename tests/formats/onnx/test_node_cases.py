"""Every node test passes or is refused, and `docs/onnx-ops.md` says how many of each.

To write that page again: python -m tests.formats.onnx.test_node_cases
"""

import functools
import inspect
import re
from collections import Counter

import numpy as np
import onnx
import onnxruntime
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument, RuntimeException

import vx
from tests.formats.onnx.models import reference
from tests.formats.onnx.node_cases import CLAIMED, all_cases, cases_by_op, run_case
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

The two tests of the inverse DFT expect rounding noise of 2e-7 where the result is 0. They are held
against NumPy in float64, at the same tolerance.

## With the fallback

Over all {every} single-node tests, of any op:

| | Pass | Refused by name | ONNX Runtime's own answer differs, or it fails |
|---|--:|--:|--:|
{fallback}

Most of what stays refused has a type that the NPU lacks, or is newer than ONNX Runtime {runtime}.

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
    return [outcome(case.name) for case in cases_by_op()[op]]


@functools.cache
def outcomes(fallback):
    """The names of all tests, under "pass", "refused" and "differs"."""
    found = {"pass": [], "refused": [], "differs": []}
    cases = all_cases()
    if fallback:  # which changes nothing for those that pass without it
        found["pass"] += outcomes(None)["pass"]
        cases = [case for case in cases if case.name in outcomes(None)["refused"]]
    for case in cases:
        try:
            reason = run_case(case, fallback=fallback) if fallback else outcome(case.name)
            found["refused" if reason else "pass"].append(case.name)
        except (AssertionError, vx.GraphError):
            found["differs"].append(case.name)
    return found


@functools.cache
def outcome(name):
    return run_case(next(case for case in all_cases() if case.name == name))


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
        every=len(all_cases()),
        runtime=onnxruntime.__version__,
        fallback="\n".join(
            f"| {label} | {' | '.join(str(len(names)) for names in outcomes(fallback).values())} |"
            for label, fallback in (("Without", None), ("With", "cpu"))
        ),
    )


@pytest.mark.parametrize("op", sorted(op for op in CLAIMED if "." not in op))
def test_none_is_wrong_and_some_pass(op):
    untested = op in ("Einsum", "MaxRoiPool") or op.startswith("Random")  # only float64, or none
    assert None in refusals(op) or untested


def test_with_the_fallback_only_onnx_runtime_itself_differs():
    assert not outcomes(None)["differs"]
    for case in (case for case in all_cases() if case.name in outcomes("cpu")["differs"]):
        inputs, expected = case.data_sets[0]
        case.model.ir_version = min(case.model.ir_version, 10)
        with pytest.raises((AssertionError, Fail, InvalidArgument, RuntimeException)):
            np.testing.assert_allclose(
                reference(case.model, *map(np.asarray, inputs))[0],
                expected[0],
                case.rtol,
                case.atol,
            )


def test_the_page_lists_every_op_with_its_limits():
    listed = re.findall(r"^\| `(.+?)` \| \d+ \| \d+ \| (.*) \|$", PAGE.read_text(), re.MULTILINE)
    assert listed == [(op, limits(op)) for op in sorted(CLAIMED)], f"run: python -m {__name__}"


def test_the_pages_counts_are_current():
    releases = f"version {onnx.__version__},", f"ONNX Runtime {onnxruntime.__version__}."
    if not all(release in PAGE.read_text() for release in releases):
        pytest.skip("the page counts the tests of another release of onnx or ONNX Runtime")
    assert PAGE.read_text() == render(), f"run: python -m {__name__}"


if __name__ == "__main__":
    with atomic_write(PAGE) as file:
        file.write(render().encode())
