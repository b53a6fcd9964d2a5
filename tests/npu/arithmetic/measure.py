"""Record a chip or an SDK for the tests: `python -m tests.npu.arithmetic.measure TARGET`.

Runs the probes on the driver, on a board or on the emulator. Then it names the fields of `Target`
that fit best, records the results, and brings vx/_npu/claims.json up to date. A probe is
skipped if this driver's recording has it, and the simulator still explains that result.
"""

import argparse
import json
import sys
from dataclasses import replace

import numpy as np

import vx
from tests.npu.arithmetic import recording
from tests.npu.arithmetic.recording import Result
from vx._measure.probes import FAMILIES, Probe, find_probes
from vx._npu.chips import TARGETS
from vx.ffi._installation import find_installation

CHOICES = {
    "multiplier_bits": (16, 24),
    "per_channel_on_core": (False, True),
    "adds_on_core": (False, True),
    "adder_takes_relu": (False, True),
    "sum_rescales_into_concat": (False, True),
    "slopes_on_core": (False, True),
    "interpolates_by_slope": (False, True),
    "int16_on_core": (False, True),
    "has_stream_processor": (False, True),
    "sums_to_float16": (False, True),
}


def find_misses(probes, on_chip, target):
    return [
        name
        for name, probe in probes.items()
        if not np.array_equal(probe.run(vx.Context("sim", target.name)), on_chip[name])
    ]


def suggest_fields(probes, on_chip, target):
    misses = find_misses(probes, on_chip, target)
    print(f"{len(misses)} of {len(probes)} probes differ from the simulator", *misses)
    suspects = {name: probes[name] for name in misses}
    for field, values in CHOICES.items():
        for value in set(values) - {getattr(target, field)}:
            changed = replace(target, **{field: value})
            if len(find_misses(suspects, on_chip, changed)) == len(misses):
                continue
            if (other := len(find_misses(probes, on_chip, changed))) < len(misses):
                print(f"{other} would with {field}={value}: set it in vx/_npu/chips.py")


def describe_driver():
    installation = find_installation()
    return f"emulator of SDK {installation.root.name}" if installation.is_emulator else "board"


def measure(probes, target, known):
    """The chip's results. The driver runs only those that cannot be rebuilt from `known`."""
    on_chip, fresh = {}, []
    for name, probe in probes.items():
        on_chip[name] = (
            known[name].rebuild(probe.run(vx.Context("sim", target.name)))
            if name in known
            else None
        )
        if on_chip[name] is None:
            print(name, file=sys.stderr, flush=True)
            fresh.append(name)
            try:
                on_chip[name] = probe.run(vx.Context("driver", target.name))
            except vx.DriverError as error:
                print(f"{name} fails on the driver: {error}")
    print(f"{len(fresh)} of {len(probes)} probes ran on the driver")
    return on_chip


def record(probes, on_chip, target, kept):
    """Write the results and the claims. `kept` are earlier results of probes that were left out."""
    results = kept | {
        name: Result.of(on_chip[name], probe.run(vx.Context("sim", target.name)))
        for name, probe in probes.items()
    }
    probes = probes | {name: Probe(name, target.name) for name in kept}
    recording.write(target.name, describe_driver(), results)
    rules = {name: probe.rules(target) for name, probe in probes.items()}
    claims = json.loads(recording.CLAIMS.read_text())
    claims[target.name] = recording.find_claims(rules, results)
    recording.CLAIMS.write_text(json.dumps(claims, indent=2, sort_keys=True) + "\n")
    for name in sorted({rule.name for used in rules.values() for rule in used if rule}):
        steps = claims[target.name].get(name)
        print(f"{name:30}", {None: "no claim", 0: "exact"}.get(steps, f"within {steps}"))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", choices=TARGETS)
    parser.add_argument(
        "--only", nargs="+", choices=FAMILIES, help="try these families, and record nothing"
    )
    parser.add_argument("--quick", action="store_true", help="run a fifth of the pairs of layers")
    parser.add_argument("--all", action="store_true", help="run the recorded probes again too")
    arguments = parser.parse_args()
    target = TARGETS[arguments.target]

    probes = {}
    for family in arguments.only or FAMILIES:
        step = 5 if arguments.quick and family == "chain" else 1
        probes.update(find_probes(target, [family], slice(None, None, step)))
    is_current = not arguments.all and recording.driver_of(target.name) == describe_driver()
    known = recording.read(target.name) if is_current else {}
    on_chip = measure(probes, target, known)
    suggest_fields(probes, on_chip, target)
    if not arguments.only:
        skipped = [name for name in known if name.startswith("chain-") and name not in probes]
        record(probes, on_chip, target, {name: known[name] for name in skipped if arguments.quick})


if __name__ == "__main__":
    main()
