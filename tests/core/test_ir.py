"""The IR, its verifier and its dump, and ops of a user's own on their way through it."""

import re

import numpy as np
import pytest

import vx
from tests.support.build import add_input, run_op
from tests.support.paths import ROOT
from vx import ops
from vx._core.ir import IR
from vx._core.ir_debug import find_defect
from vx._passes.pipeline import PASS_NAMES, Pass, lower, run_passes

X = np.float32([-2, -1, 3])


@pytest.fixture
def ir(graph):
    """x ─ Relu ─ Neg ─ y"""
    graph.mark_output(ops.Neg()(ops.Relu()(add_input(graph, (3,)))))
    return IR.from_graph(graph)[0]


def test_uses_follow_an_edit(ir):
    relu, neg = ir.nodes
    with ir.before(neg):
        absolute = ops.Abs()(relu.input(0))
    ir.replace_all_uses(relu.output, absolute)
    assert (ir.consumers(relu.output), ir.consumers(absolute)) == ([], [neg])
    ir.erase(relu)
    assert ir.producer(relu.output) is None
    assert find_defect(ir, {}) is None
    assert ir.into_graph()(X)[0].tolist() == [-2, -1, -3]


def erase_a_producer(ir):
    ir.erase(ir.nodes[0])


def write_twice(ir):
    relu = ir.nodes[0]
    with ir.before(relu):
        ops.Abs()(relu.input(0), out=relu.output)


def read_too_early(ir):
    relu, neg = ir.nodes
    ir.rewire(relu, [neg.output])


def change_a_shape(ir):
    ir.set_spec(ir.nodes[0].output, vx.TensorSpec("float32", (4,)))


def lose_the_output(ir):
    ir.erase(ir.nodes[1])


@pytest.mark.parametrize(
    ("broken", "defect"),
    [
        (erase_a_producer, "Neg .* before that is written"),
        (write_twice, "Relu .* not the only producer"),
        (read_too_early, "Relu .* before that is written"),
        (change_a_shape, r"has shape \(4,\) but the result has \(3,\)"),
        (lose_the_output, "nothing writes output"),
    ],
)
def test_the_verifier_names_the_pass_and_the_defect(ir, broken, defect):
    with pytest.raises(AssertionError, match=f"after the pass broken, .*{defect}"):
        run_passes(ir, [Pass("idle", lambda _: None), Pass("broken", broken)])


def test_compiling_leaves_the_graph_as_it_was_written(graph):
    x = add_input(graph, (3, 5, 4, 1))
    graph.mark_output(ops.Conv2d(input_layout="CWHN")(x, np.ones((2, 3, 1, 1), np.float32)))
    before = graph.operations, [(op.inputs, op.outputs) for op in graph.operations]
    assert len(lower(graph).program.nodes) == 3
    assert (graph.operations, [(op.inputs, op.outputs) for op in graph.operations]) == before


def test_a_variable_dumps_the_ir(monkeypatch, capsys):
    monkeypatch.setenv("VX_DUMP_IR", "fit-shapes,legalize")
    run_op(ops.Squeeze(), X[None])
    dump = capsys.readouterr().err
    assert re.findall(r"# after (\S+)", dump) == ["fit-shapes", "legalize"]
    assert re.findall(r"= (\w+)\(.*# (.*)", dump) == [
        ("Squeeze", "Squeeze (op 0)"),
        ("Reshape", "Squeeze (op 0)"),
    ]
    monkeypatch.setenv("VX_DUMP_IR", "lower")
    with pytest.raises(
        vx.UnsupportedError, match=r"'lower', which is no pass; use all, or .*legal"
    ):
        run_op(ops.Relu(), X)


def test_the_docs_list_every_pass():
    page = (ROOT / "docs" / "architecture.md").read_text("utf-8")
    listed = re.findall(r"^\| `([a-z-]+)` \|", page.split("\n## ")[4], re.MULTILINE)
    assert sorted(listed) == sorted(PASS_NAMES)


def test_the_core_does_not_know_the_context():
    """import-linter passes over imports that only type checkers see."""
    sources = (ROOT / "vx" / "_core").glob("*.py")
    assert [path.name for path in sources if "vx._context" in path.read_text("utf-8")] == []


class Unary(vx.CompositeOp):
    def infer(self, x):
        return x.shape


class InBothForms(Unary):
    def expand(self, inputs, outputs):
        graph = outputs[0].graph
        negated = graph.create_tensor(vx.TensorSpec("float32"))
        graph.create_operation(ops.Neg).bind_inputs(inputs).bind_output(negated)
        last = graph.create_operation(ops.Add)
        last.bind_inputs([ops.Relu()(inputs[0]), inputs[0]]).bind_output(
            middle := graph.create_tensor(negated.spec)
        )
        ops.Multiply()(middle, negated, out=outputs[0])


def test_an_expansion_may_mix_the_long_form_and_the_short():
    np.testing.assert_array_equal(run_op(InBothForms(), X), (X.clip(0) + X) * -X)


class Forgetful(Unary):
    def expand(self, inputs, outputs):
        ops.Relu()(*inputs)


def test_an_expansion_must_write_its_outputs():
    with pytest.raises(vx.UnsupportedError, match=r"Forgetful \(op 0\): .* unwritten; pass"):
        run_op(Forgetful(), X)


class Hesitant(ops.Relu):
    def rewrite(self, inputs, outputs):
        assert outputs[0].graph.context.target == "imx8mp"
        ops.Neg()(*inputs, out=outputs[0])
        return False


def test_a_rewrite_that_declines_leaves_nothing_behind():
    assert run_op(Hesitant(), X).tolist() == [0, 0, 3]
