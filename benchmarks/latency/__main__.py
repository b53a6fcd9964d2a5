"""Hold the estimates against published times, each by a fit that leaves its network out.

python -m benchmarks.latency [--keep FOLDER] [--write]
"""

import argparse
import itertools
import json
import pickle
import statistics
from dataclasses import asdict
from pathlib import Path

from benchmarks.latency.fit import fit
from benchmarks.latency.plot import plot
from benchmarks.latency.published import PUBLISHED
from vx._analysis.jobs.logged_work import work_of
from vx._analysis.jobs.matching import match_jobs
from vx._backend import options_of
from vx._npu.schedule import schedule
from vx._npu.timing import UNITS, Work
from vx._npu.work import rough_work
from vx._passes.pipeline import lower
from vx.ffi._profile import list_jobs

ROOT = Path(__file__).parents[2]


def measure(entry, keep):
    """The work by the driver's list of jobs, and by the schedule alone."""
    graph = entry.build()
    program, options = lower(graph, skip=["read-interleaved"]).program, options_of(graph)
    path, chip = keep and keep / f"{entry.target} {entry.name}.pickle", options.target
    rough = (rough_work(job, program, chip) for job in schedule(program, chip).jobs)
    if not entry.is_listed:
        return None, sum(rough, Work(runs=1))
    if path and path.exists():
        jobs = pickle.loads(path.read_bytes())
    else:
        jobs = list_jobs(options, program, False).jobs
        if path:
            path.write_bytes(pickle.dumps(jobs))
    listed = (work_of(match, chip) for match in match_jobs(program, chip, jobs))
    return sum(listed, Work(runs=1)), sum(rough, Work(runs=1))


def fit_all(rows):
    """Each chip's timing for the driver's lists, and for the schedule alone."""
    return [
        fit([(row[0].target, row[column], row[0].ms) for row in rows if row[column]])
        for column in (1, 2)
    ]


def held_out(rows):
    """Both estimates for each row, without any time of its network, on any chip or at any size."""
    networks = {entry.network for entry in PUBLISHED}
    fits = {n: fit_all([row for row in rows if row[0].network is not n]) for n in networks}
    for entry, listed, rough in rows:
        for_lists, for_shapes = (each[entry.target] for each in fits[entry.network])
        roughly = for_shapes.milliseconds(rough)
        yield entry, for_lists.milliseconds(listed) if listed else roughly, roughly


def report(results):
    print("| Chip | Model | Board, ms | vx profile | vx inspect |\n|---|---|--:|--:|--:|")
    for entry, listed, rough in results:
        print(f"| {entry.target} | {entry.name} | {entry.ms} | {listed:.2f} | {rough:.2f} |")
    pairs = [
        (a, b)
        for a, b in itertools.permutations(results, 2)
        if (a[0].target, a[0].model) == (b[0].target, b[0].model)
        and (a[0].datatype, b[0].datatype) == ("int8", "uint8")
    ]
    for column, name in ((1, "vx profile"), (2, "vx inspect")):
        ratios = [row[column] / row[0].ms for row in results]
        right = sum((a[column] > b[column]) == (a[0].ms > b[0].ms) for a, b in pairs)
        print(
            f"{name}: median error {statistics.median(abs(r - 1) for r in ratios):.0%} over "
            f"{len(ratios)} times, from {min(ratios):.2f} to {max(ratios):.2f} times the board's; "
            f"{right} of {len(pairs)} pairs of per-channel and per-tensor in the right order"
        )


def write(rows, results):
    def rounded(timing):
        return {name: float(f"{x:.3g}") for name, x in asdict(timing.cycles).items()}

    listed, rough = fit_all(rows)
    fits = {
        chip: {
            "megahertz": round(listed[chip].megahertz),
            "listed": rounded(listed[chip]),
            "rough": rounded(rough[chip]),
            "published_times": sum(entry.target == chip for entry in PUBLISHED),
        }
        for chip in UNITS
    }
    (ROOT / "vx/_npu/timing.json").write_text(json.dumps(fits, indent=2) + "\n")
    points = [(entry.target, entry.ms, listed) for entry, listed, _ in results]
    (ROOT / "docs/latency.svg").write_text(plot(points))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, help="a folder for the driver's lists of jobs")
    parser.add_argument("--write", action="store_true", help="update timing.json and the plot")
    arguments = parser.parse_args()
    rows = [(entry, *measure(entry, arguments.keep)) for entry in PUBLISHED]
    results = list(held_out(rows))
    report(results)
    if arguments.write:
        write(rows, results)


if __name__ == "__main__":
    main()
