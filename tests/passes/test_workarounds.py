"""Every workaround is needed, is enough, and can be seen and switched off."""

from dataclasses import replace

import numpy as np
import pytest

import vx
from tests.cases import CASES
from tests.ffi.support import OLD_SDK, installed
from tests.support.build import add_input
from tests.support.case import Trial
from tests.support.paths import ROOT
from tools.workarounds import with_table
from vx import ops
from vx._measure.faults import example_graph, find_difference, find_fault, run_example
from vx._passes.workarounds import all_workarounds

each = pytest.mark.parametrize("entry", all_workarounds(), ids=lambda entry: entry.id)
HANGING = ("many-groups",)
"""Their fault shows only as a timeout."""
QUANT = vx.Quantization.asymmetric(0.05, 128)


def applied(graph):
    return [entry["id"] for entry in vx.inspect(graph)["workarounds"]]


@pytest.mark.emulator
@pytest.mark.parametrize(
    "entry",
    [
        pytest.param(entry, id=entry.id, marks=[pytest.mark.slow] * (entry.id in HANGING))
        for entry in all_workarounds()
    ],
)
def test_the_example_fails_on_the_emulator_without_it(entry):
    assert find_fault(entry, vx.Context("driver", entry.example_chip), disabled=True)


@pytest.mark.emulator
@each
def test_the_example_is_right_on_the_emulator_with_it(entry):
    assert find_fault(entry, vx.Context("driver", entry.example_chip), disabled=False) == ""


@pytest.mark.emulator
@pytest.mark.parametrize(
    "entry",
    [entry for entry in all_workarounds() if entry.is_between_ops],
    ids=lambda entry: entry.id,
)
def test_a_fusion_stays_parted_in_the_older_sdk(entry, monkeypatch):
    monkeypatch.setenv("VIVANTE_SDK_DIR", str(installed(OLD_SDK)))
    assert find_fault(entry, vx.Context("driver", entry.example_chip), disabled=False) == ""


@each
def test_it_applies_to_its_example_unless_it_is_disabled(entry):
    for disabled in (False, True):
        with example_graph(entry, vx.Context("driver", entry.example_chip), disabled) as (graph, _):
            assert (entry.id in applied(graph)) != disabled


@each
def test_switching_it_off_changes_no_meaning_on_the_simulator(entry):
    context = vx.Context("sim", entry.example_chip)
    _, results = run_example(entry, context, disabled=True)
    assert find_difference(replace(entry, symptom="values"), context, results) == ""


@pytest.mark.parametrize("case", CASES, ids=lambda case: type(case.op).__name__)
def test_every_op_is_right_on_the_simulator_with_all_of_them_off(case, monkeypatch):
    monkeypatch.setenv("VX_DISABLE_WORKAROUNDS", ",".join(entry.id for entry in all_workarounds()))
    for variant in case.variants:
        assert Trial(case, variant).run("sim")


def test_each_has_an_id_of_its_own_and_says_what_it_is_for():
    entries = all_workarounds()
    assert len({entry.id for entry in entries}) == len(entries)
    assert all(entry.remedy and entry.fault.startswith("The driver ") for entry in entries)


def test_the_table_in_the_docs_is_current():
    page = (ROOT / "docs" / "limits.md").read_text("utf-8")
    assert page == with_table(page), "run: python -m tools.workarounds"


def space_to_depth_graph(context):
    graph = context.create_graph()
    x = ops.SpaceToDepth((2, 2))(add_input(graph, (8, 8, 1, 1), "uint8", QUANT))
    kernel = graph.create_constant(np.ones((4, 4, 1, 1), np.uint8), QUANT)
    graph.mark_output(ops.Conv2d(stride=(2, 2), name="stem")(x, kernel, out=QUANT))
    return graph


def test_inspect_names_the_layer():
    (entry,) = vx.inspect(space_to_depth_graph(vx.Context("sim", "t527")))["workarounds"]
    assert (entry["id"], entry["layer"], entry["op"]) == (
        "stride-after-space-to-depth",
        "stem",
        "Conv2d",
    )


def test_a_fault_of_one_chip_costs_another_nothing():
    assert applied(space_to_depth_graph(vx.Context("sim", "imx8mp"))) == []


def test_a_chip_that_is_not_listed_gets_it():
    graph = space_to_depth_graph(vx.Context("driver", "PID0X1234"))
    assert applied(graph) == ["stride-after-space-to-depth"]


def test_the_variable_switches_one_off(monkeypatch):
    monkeypatch.setenv("VX_DISABLE_WORKAROUNDS", "idle-relu, stride-after-space-to-depth")
    assert applied(space_to_depth_graph(vx.Context("sim", "t527"))) == []
    assert applied(space_to_depth_graph(vx.Context("sim", "t527", disable_workarounds=[])))


def test_an_unknown_id_is_refused():
    with pytest.raises(vx.UnsupportedError, match="no workaround 'idle_relu'; `vx inspect`"):
        vx.Context(disable_workarounds=["idle_relu"])
