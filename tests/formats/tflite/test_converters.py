"""Every row of `rows.py` against TFLite's interpreter: from a file, and through the delegate."""

from collections import Counter

import pytest

import vx
from tests.formats.tflite.row import Sample
from tests.formats.tflite.rows import ROWS
from tests.formats.tflite.writer import load, run_tflite
from vx._formats.tflite.converters import CONVERTERS

TESTED_IN_MODELS = {
    "ASSIGN_VARIABLE": "test_loader.py",
    "DENSIFY": "test_loader.py",
    "DEQUANTIZE": "test_loader.py",
    "QUANTIZE": "test_loader.py",
    "READ_VARIABLE": "test_loader.py",
    "TFLite_Detection_PostProcess": "test_detection.py",
}


def samples():
    seen = Counter()
    for row in ROWS:
        seen[row.name] += 1
        for variant in row.variants:
            yield pytest.param(row, variant, id=f"{row.name}-{seen[row.name]}-{variant}")


def test_every_converter_has_a_case():
    assert {row.name for row in ROWS} | TESTED_IN_MODELS.keys() == CONVERTERS.keys()


@pytest.mark.parametrize(("row", "variant"), list(samples()))
def test_simulator(row, variant, tmp_path):
    sample = Sample(row, variant)
    expected = sample.expected()
    graph = load(sample.model, tmp_path)
    sample.check([graph(*feeds) for feeds in sample.runs], expected)

    delegate = vx.tflite.delegate("sim")
    results = run_tflite(sample.model, *sample.runs, delegate=delegate)
    assert [(node.delegated, node.reason) for node in delegate.report.nodes] == [(True, "")]
    sample.check(results, expected)


@pytest.mark.slow
@pytest.mark.emulator
@pytest.mark.parametrize(("row", "variant"), list(samples()))
def test_driver(row, variant, tmp_path):
    sample = Sample(row, variant)
    with load(sample.model, tmp_path, backend="driver") as graph:
        results = [graph(*feeds) for feeds in sample.runs]
    sample.check(results, sample.expected())
