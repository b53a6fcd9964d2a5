"""The simulator against the emulator on random ops: both refuse, or both agree.

For a long run: VX_DRAWS=1000 pytest tests/search/test_differential.py --full
"""

import os
from dataclasses import replace

import numpy as np
import pytest

import vx
from tests.cases import CASES
from tests.support.case import EIGHT_BIT, USUAL, Case, Trial
from tests.support.random_ops import FAMILIES, WITHOUT_SHADERS, pick
from vx._core.ir import IR
from vx._passes.simplify.fold_constants import fold

pytestmark = pytest.mark.emulator

DRAWS = int(os.environ.get("VX_DRAWS", "100"))
RARE = ("affine_int16", "int32", "uint4", "int4", "bool", "uint16", "int64")
TYPES = (*EIGHT_BIT * 4, *USUAL * 2, *RARE)


def in_float32(op):
    """Stands in for a case's reference. It serves only to choose the outputs' ranges."""

    def reference(*arrays):
        ir = IR(vx.Context("sim"))
        arrays = [x if x is None or x.dtype.kind != "f" else np.float32(x) for x in arrays]
        outputs = op.apply(*(None if x is None else ir.create_constant(x) for x in arrays))
        fold(ir, ir.nodes, outputs)
        return [ir.data(y) for y in outputs]

    return reference


def draw(rng, families, types, rows=()):
    """A row of the table keeps its shapes, and gets other types and data."""
    is_row = rows and rng.random() < 0.3
    case = pick(rng, rows) if is_row else Case(*pick(rng, families)(rng), None)
    variant, out = pick(rng, types), pick(rng, types) if rng.random() < 0.3 else None
    case = replace(case, reference=in_float32(case.op), out=None, rescale=rng.random() < 0.3)
    trial = Trial(case, variant, seed=rng.integers(2**32))
    if all(real.dtype.kind == "f" for real in trial.expected):
        trial.case = replace(case, out=out)
    return trial


def draw_valid(seed, *choices):
    """Draws again where the op is malformed, or the data is outside its domain."""
    rng = np.random.default_rng(seed)
    for _ in range(50):
        try:
            trial = draw(rng, *choices)
            if all(np.isfinite(real).all() for real in trial.expected):
                trial.build(vx.Context("sim").create_graph())
                return trial
        except (vx.GraphError, vx.UnsupportedError):
            continue
    raise AssertionError("no valid op was drawn")


def outcome(trial, backend):
    """The results, or the refusal. A DriverError is neither."""
    with trial.build(vx.Context(backend, timeout=600).create_graph()) as graph:
        try:
            graph.compile()
        except (vx.GraphError, vx.UnsupportedError) as error:
            return str(error)
        return graph(*trial.feeds)


def tolerance(trial, spec, ours):
    """In stored units: the case's steps, or the last digits of the coarsest float involved."""
    if not (spec.datatype.is_float or spec.quantization):
        return 0
    is_half = vx.DataType.FLOAT16 in [s.datatype for s in (*trial.specs, spec) if s]
    digits = (2e-3 if is_half else 1e-5) * np.abs(np.float64(ours) - spec.zero_point)
    steps = max(trial.case.steps, 1) if spec.quantization else 0
    return np.maximum(digits + digits.max(), steps)


def compare(trial):
    graph = trial.build(vx.Context("sim").create_graph())
    specs = [tensor.spec for tensor in graph.outputs]
    print(repr(trial.case.op), *trial.specs, "to", *specs, sep="\n  ")
    simulated, emulated = outcome(trial, "sim"), outcome(trial, "driver")
    if isinstance(simulated, str) or isinstance(emulated, str):
        print("refused:", simulated)
        assert simulated == emulated
        return
    is_exact = all(layer.status == "exact" for layer in graph.exactness())
    for spec, ours, theirs in zip(specs, simulated, emulated, strict=True):
        gaps = np.abs(np.float64(ours) - np.float64(theirs))
        agree = gaps <= (0 if is_exact else tolerance(trial, spec, ours))
        assert agree.all(), (
            f"{(~agree).sum()} of {agree.size} differ, by up to {gaps.max()} (exact: {is_exact}): "
            f"simulator {ours[~agree][:8]}, emulator {theirs[~agree][:8]}"
        )


@pytest.mark.parametrize("seed", range(8))
def test_ops_without_shaders(seed):
    compare(draw_valid(seed, WITHOUT_SHADERS, EIGHT_BIT))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(DRAWS))
def test_any_op(seed):
    compare(draw_valid(seed, FAMILIES, TYPES, CASES))
