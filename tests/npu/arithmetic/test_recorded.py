"""The simulator and its claims against the recorded results, and those against the emulator."""

import functools
import json

import pytest

import vx
from tests.npu.arithmetic import recording
from vx._measure.probes import FAMILIES, Probe
from vx._npu.chips import TARGETS

CHIPS = recording.recorded_chips()
REMEDY = "if the change is meant, run `python -m tests.npu.arithmetic.measure` for each chip"

probe = functools.cache(Probe)
read = functools.cache(recording.read)


def results_of(chip, family):
    return {name: result for name, result in read(chip).items() if name.startswith(f"{family}-")}


@pytest.mark.parametrize("family", FAMILIES)
def test_the_simulator_gives_the_recorded_results(family):
    checked, wrong = 0, []
    for chip in CHIPS:
        for name, result in results_of(chip, family).items():
            if result.steps <= recording.MOST_STEPS:
                checked += 1
                if not result.explains(probe(name, chip).run(vx.Context("sim", chip))):
                    wrong.append(f"{name} on {chip}")
    assert checked
    assert not wrong, REMEDY


@pytest.mark.parametrize("chip", CHIPS)
def test_the_claims_follow_from_the_recording(chip):
    rules = {name: probe(name, chip).rules(TARGETS[chip]) for name in read(chip)}
    claims = json.loads(recording.CLAIMS.read_text())
    assert claims[chip] == recording.find_claims(rules, read(chip)), REMEDY


def test_no_chip_has_claims_without_a_recording():
    assert sorted(json.loads(recording.CLAIMS.read_text())) == CHIPS


def test_the_recordings_stay_small():
    assert sum(path.stat().st_size for path in recording.FOLDER.iterdir()) < 300_000


@pytest.mark.slow
@pytest.mark.emulator
@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("chip", CHIPS)
def test_the_emulator_gives_the_recorded_results(chip, family):
    results = results_of(chip, family)
    recorded = {name: r.crc for name, r in results.items() if r.crc != recording.FAILED}
    live = {
        name: recording.crc(probe(name, chip).run(vx.Context("driver", chip))) for name in recorded
    }
    assert live == recorded
