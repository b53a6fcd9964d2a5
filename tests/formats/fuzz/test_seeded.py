"""A short run of the fuzzer. `tools/fuzz.py` makes long ones."""

import random

import pytest

from tests.formats.fuzz.formats import FORMATS, damaged, seeds
from tests.formats.fuzz.trial import Campaign


@pytest.mark.parametrize("name", FORMATS)
def test_a_damaged_model_runs_or_is_refused(name, tmp_path):
    campaign, rng = Campaign(tmp_path), random.Random(0)
    for _ in range(400):
        campaign.attempt(damaged(rng, rng.choice(seeds(name))))
    assert not campaign.faults, "\n".join(report for report, _ in campaign.faults.values())
    # Both ends are reached: the mutators neither break everything nor change nothing.
    assert campaign.outcomes["ModelError"] > 20
    assert campaign.outcomes["loaded, then refused" if name == "nbg" else "ran"] > 20
