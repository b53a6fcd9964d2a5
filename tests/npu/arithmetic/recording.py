"""A chip's results on the probes, stored small, and the claims that follow from them.

A result is stored as its CRC-32. Where the simulator differed by a step or two, the differences
are stored too, so that the chip's result can be rebuilt and checked without the driver.
"""

import base64
import json
import math
import zlib
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tests.support.paths import ROOT

VERSION = 1
FOLDER = Path(__file__).parent / "recorded"
CLAIMS = ROOT / "vx" / "_npu" / "claims.json"
MOST_STEPS = 2  # past this, a rule does not describe the chip
LEAST_PROBES = 3  # for a claim
FAILED = "failed"  # in place of a checksum


@dataclass(frozen=True)
class Result:
    crc: str
    differences: str = ""
    """Empty if there were none, and "far" if they were too large to keep."""

    @classmethod
    def of(cls, chip, simulated):
        """`chip` is None if the driver failed."""
        if chip is None:
            return cls(FAILED, "far")
        if np.array_equal(chip, simulated):
            return cls(crc(chip))
        if chip.dtype.kind == "f" or np.abs(chip - simulated).max() > MOST_STEPS:
            return cls(crc(chip), "far")
        packed = zlib.compress((chip - simulated).astype(np.int8).tobytes(), 9)
        return cls(crc(chip), base64.b64encode(packed).decode())

    @property
    def steps(self):
        return math.inf if self.differences == "far" else int(np.abs(self._unpack()).max())

    def explains(self, simulated):
        """Whether the chip's result is `simulated` plus the stored differences."""
        return crc((simulated + self._unpack()).astype(simulated.dtype)) == self.crc

    def rebuild(self, simulated):
        """The chip's result, or None if it does not follow from `simulated`."""
        if crc(simulated) == self.crc:
            return simulated
        if self.differences == "far" or self._unpack().size != simulated.size:
            return None
        chip = (simulated + self._unpack()).astype(simulated.dtype)
        return chip if crc(chip) == self.crc else None

    def _unpack(self):
        if not self.differences:
            return np.zeros(1, np.int8)
        return np.frombuffer(zlib.decompress(base64.b64decode(self.differences)), np.int8)


def crc(array):
    return f"{zlib.crc32(array.tobytes()):08x}"


def recorded_chips():
    return sorted(path.stem for path in FOLDER.glob("*.json"))


def read(chip):
    """Each probe's `Result`, by name."""
    recording = json.loads((FOLDER / f"{chip}.json").read_text())
    assert recording["version"] == VERSION
    return {name: Result(*text.split()) for name, text in recording["probes"].items()}


def driver_of(chip):
    """The driver on which a chip was recorded, or None if it was not."""
    path = FOLDER / f"{chip}.json"
    return json.loads(path.read_text())["driver"] if path.exists() else None


def write(chip, driver, results):
    texts = {name: f"{r.crc} {r.differences}".strip() for name, r in results.items()}
    recording = {"version": VERSION, "driver": driver, "probes": texts}
    (FOLDER / f"{chip}.json").write_text(json.dumps(recording, indent=0) + "\n")


def find_claims(rules, results):
    """The greatest difference for each rule that has earned a claim, given each probe's rules.

    A difference counts against the probe's last rule, unless an earlier one is known to differ.
    A probe without a difference speaks for all its rules.
    """
    worst, counts = {}, Counter()
    for name in sorted(results, key=lambda name: len(rules[name])):
        if None in rules[name] or results[name].crc == FAILED:
            continue
        *earlier, last = rules[name]
        if not any(rule.is_approximate or worst.get(rule.name) for rule in earlier):
            least = max(worst.get(last.name, 0), int(last.is_approximate))
            worst[last.name] = max(least, results[name].steps)
            witnesses = [last] if results[name].steps else rules[name]
            counts.update({rule.name for rule in witnesses})
    return {
        name: worst.get(name, 0)
        for name, count in sorted(counts.items())
        if worst.get(name, 0) <= MOST_STEPS and count >= LEAST_PROBES
    }
