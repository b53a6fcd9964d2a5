"""What `vx measure` finds."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

import vx
from vx._backend import SIMULATOR
from vx._context import settings_of, with_settings
from vx._measure.faults import find_fault
from vx._measure.probes import FAMILIES, Probe, find_probes
from vx._npu.chips import TARGETS
from vx._npu.claims import claimed_steps
from vx._passes.workarounds import all_workarounds
from vx._passes.workarounds.registry import Workaround
from vx._progress import progress_bar
from vx.ffi.interface import is_board, read_facts

_FORMAT = 1
_FIRST_VARIANTS = slice(3)


def measure(context: vx.Context, only: Sequence[str], full: bool) -> dict[str, Any]:
    """`only` names families of probes and workarounds. By default all are tried."""
    known = [*FAMILIES, *(entry.id for entry in all_workarounds())]
    if unknown := set(only) - set(known):
        raise vx.Error(f"there is nothing named {min(unknown)!r}; choose from {', '.join(known)}")
    # It is the compiler that is on trial, and not the cache.
    context = with_settings(context, isolate=True, caches=False)
    context = with_settings(context, None, context.target)  # the chip that the driver has found
    options = settings_of(context)
    if not options.target.is_listed:
        raise vx.UnsupportedError(
            f"the simulator does not know {options.target.name}, so there is nothing to hold it "
            "against; please report the output of `vx doctor`"
        )
    facts, chip, chosen = read_facts(options), TARGETS[options.target.name], only or known
    families = [family for family in FAMILIES if family in chosen]
    probes = dict(find_probes(chip, families, slice(None) if full else _FIRST_VARIANTS))
    entries = [entry for entry in all_workarounds() if entry.id in chosen]
    differences, workarounds = [], {}
    with progress_bar(True, len(probes) + len(entries), "graph") as bar:
        for name, probe in probes.items():
            differences += [{"probe": name, **found} for found in _compare(probe, context)]
            bar.update()
        for entry in entries:
            workarounds[entry.id] = _try_workaround(entry, context)
            bar.update()
    is_sound = all(found["is_expected"] for found in differences) and not any(
        found["status"] in ("not enough", "missing") for found in workarounds.values()
    )
    return {
        "format": _FORMAT,
        "vx": vx.__version__,
        "target": chip.name,
        "driver": {"on": "board" if is_board(options) else "emulator", **asdict(facts)},
        "passed": is_sound,
        "probes": len(probes),
        "differences": differences,
        "workarounds": workarounds,
    }


def _compare(probe: Probe, context: vx.Context) -> Iterator[dict[str, Any]]:
    """A difference is expected where the simulator does not claim to be exact."""
    chip = TARGETS[context.target]
    rules = [rule for rule in probe.rules(chip) if rule]
    is_exact = all(claimed_steps(chip, rule) == 0 for rule in rules)
    found: dict[str, Any] = {"arithmetic": [rule.name for rule in rules]}
    try:
        theirs = probe.run(context)
    except vx.UnsupportedError as error:  # an older ovxlib lacks the op
        yield found | {"error": str(error), "is_expected": True}
    except vx.DriverError as error:
        _check_driver_answers(context)
        yield found | {"error": str(error), "is_expected": False}
    else:
        gaps = np.abs(theirs.astype(np.float64) - probe.run(with_settings(context, SIMULATOR)))
        if count := int(np.count_nonzero(gaps)):
            sizes = {"differing": count, "of": gaps.size, "most": float(np.nan_to_num(gaps).max())}
            yield found | sizes | {"is_expected": not is_exact}


def _try_workaround(entry: Workaround, context: vx.Context) -> dict[str, str]:
    try:
        fault = find_fault(entry, context, disabled=True)
        left = fault and find_fault(entry, context, disabled=False)
    except (vx.UnsupportedError, vx.GraphError) as error:
        return {"status": "not tried", "detail": str(error)}
    if not left:
        return {"status": "needed" if fault else "not needed", "detail": fault}
    _check_driver_answers(context)
    applies = entry.chips is None or context.target in entry.chips
    return {"status": "not enough" if applies else "missing", "detail": left}


def _check_driver_answers(context: vx.Context) -> None:
    """A lost link or device must end the run, and not count against every probe."""
    read_facts(settings_of(context))
