"""Every row of `tests/cases`, on both backends, as a clone, and through layout inference."""

from collections import Counter

import numpy as np
import pytest

import vx
from tests.cases import CASES
from tests.support.case import Trial
from vx._core.spec import is_per_channel, transpose_array, transpose_spec
from vx._core.types import invert


def trials(on_emulator=False):
    rows = Counter()
    for case in CASES:
        name = type(case.op).__name__
        rows[name] += 1
        for variant in case.variants:
            quick = variant in case.quick or (rows[name], variant) == (1, case.variants[0])
            marks = [pytest.mark.slow] if on_emulator and not quick else []
            yield pytest.param(case, variant, id=f"{name}-{rows[name]}-{variant}", marks=marks)


def test_every_class_has_a_row():
    classes = {name for name in vx.ops.__all__ if getattr(vx.ops, name).__name__ == name}
    assert classes - {type(case.op).__name__ for case in CASES} == {"NBG"}  # see tests/driver


@pytest.mark.parametrize(("case", "variant"), list(trials()))
def test_simulator(case, variant):
    assert Trial(case, variant).run("sim")


@pytest.mark.emulator
@pytest.mark.parametrize(("case", "variant"), list(trials(on_emulator=True)))
def test_driver(case, variant):
    trial = Trial(case, variant)
    results = trial.run("driver")  # `Trial` binds a clone, so this tests clones on the driver too
    if variant in case.exact:
        for ours, theirs in zip(trial.run("sim"), results, strict=True):
            np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize("case", CASES, ids=lambda case: type(case.op).__name__)
def test_clone_of_a_bound_op(case, graph):
    trial = Trial(case, case.variants[0])  # the variants share the op
    (original,) = trial.build(vx.Context().create_graph()).operations
    twin = original.clone(graph)
    assert (twin, twin.inputs, twin.outputs) == (original, (), ())
    trial.check(trial.build(graph, twin))


@pytest.mark.parametrize(("case", "variant"), list(trials()))
def test_layout_inference(case, variant, graph):
    """Each input arrives rotated and is turned back, so the op meets a pending permutation."""
    trial = Trial(case, variant)
    inputs, feeds = [], []
    for spec, stored in zip(trial.specs, trial.stored, strict=True):
        if spec is None:
            inputs.append(graph.create_tensor_placeholder())
        elif spec.attr is vx.TensorAttribute.CONSTANT:
            inputs.append(graph.create_tensor(spec, stored))
        else:
            turned = 0 if is_per_channel(spec) or spec.rank < 2 else 1
            perm = tuple(np.roll(np.arange(spec.rank), turned).tolist())
            tensor = graph.create_tensor(transpose_spec(spec, perm))
            inputs.append(vx.ops.Transpose(invert(perm))(tensor) if turned else tensor)
            feeds.append(transpose_array(stored, perm))
    case.op.apply(*inputs, out=[graph.create_tensor(s) for s in trial.output_specs(inputs)])
    native, _ = vx.layout_inference(graph)
    assert not any(op.native_form() for op in native.operations)
    trial.check(native, feeds)
