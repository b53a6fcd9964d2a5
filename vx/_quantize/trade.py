"""Spend spare accuracy on speed: find how many curves can become clamps.

rank the curves ─ take the best so many ─ fit ─ measure
                          └── more, or fewer ───────┘
"""

import numpy as np

from vx._analysis.estimate import milliseconds, rough_layer_work, rough_milliseconds
from vx._analysis.fidelity.verdict import best_db
from vx._backend import options_of
from vx._core.errors import UnsupportedError
from vx._core.ir import OpNode
from vx._passes.pipeline import lower
from vx._progress import progress_bar
from vx._quantize.clamps import fit_clamps, list_curves
from vx._quantize.search import SAFE, Result, Search

TRADES = ("none", "some", "more")

_LEAST_SAVING = 0.03  # of the time
_LEAST_STEP = 0.01
_ATTEMPTS = 4
_REFITTED = 0.5  # of a clamp's harm, what refitting leaves
_AIM = 0.9
_MOST_DECIBELS_LOST = 6


def check_trade(name: str) -> None:
    if name not in TRADES:
        raise UnsupportedError(f"trade is {name!r}; use one of {', '.join(TRADES)}")


def trade_curves(search: Search, base: Result, name: str) -> Result:
    """By default only a task can vouch for a trade. Decibels do not say what is usable."""
    limit, start = {"none": 0, "some": search.ample, "more": SAFE}[name], search.severity(base)
    is_judged = name == "more" or (search.measures and search.goal is None)
    if not is_judged or start >= _AIM * limit or not (savings := _savings(search, base)):
        return base
    problem = search.problem
    clamps = fit_clamps(problem.model, savings, problem.feeds, base.encodings, problem.reference)
    with progress_bar(search.progress, len(clamps), "curve", "weigh") as bar:
        harms = search.experiments().measure_clamps(clamps, bar.update)
    order = sorted(clamps, key=lambda node: harms[node] / savings[node])
    harm, saved = (np.cumsum([0, *(each[node] for node in order)]) for each in (harms, savings))
    # Harms grow faster than they add up, so their sum only says where to start the bisection.
    hoped = saved[np.searchsorted(_REFITTED * harm, _AIM * limit - start, "right") - 1]
    best, good, bad = base, 0.0, min(2 * hoped, saved[-1])
    for _ in range(_ATTEMPTS):
        count = int(np.abs(saved - (good + bad) / 2).argmin())
        if not good + _LEAST_STEP <= saved[count] <= bad - _LEAST_STEP:
            break
        result = search.attempt(base.raised, {node: clamps[node] for node in order[:count]})
        if search.severity(result) <= limit and (name == "more" or _keeps_decibels(base, result)):
            best, good = result, saved[count]
        else:
            bad = saved[count]
    return best


def _savings(search: Search, base: Result) -> dict[OpNode, float]:
    """The share of the time that each curve takes, unless together they take too little."""
    program, chip = lower(base.graph).program, options_of(base.graph).target
    work, total = rough_layer_work(program, chip), rough_milliseconds(program, chip) or 1
    curves = [
        node
        for node in list_curves(search.problem.model, base.encodings)
        if node not in search.pinned
    ]
    shares = {node: (milliseconds(work[node.origin.layer], chip) or 0) / total for node in curves}
    is_worthwhile = sum(shares.values()) >= _LEAST_SAVING
    return {node: share for node, share in shares.items() if share and is_worthwhile}


def _keeps_decibels(base: Result, result: Result) -> bool:
    """For what the task does not judge, such as keypoints."""
    pairs = zip(base.fidelity["outputs"], result.fidelity["outputs"], strict=True)
    return all(
        old["task"] or best_db(new) > best_db(old) - _MOST_DECIBELS_LOST for old, new in pairs
    )
