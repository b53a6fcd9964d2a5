"""Run random networks on the simulator, on the driver and in NumPy, and shrink those that fail.

python -m tools.search imx8mp t527 --first 0 --count 1000
"""

import argparse
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

import vx
from tests.search.blocks import draw
from tests.search.judge import PASSES, judge, shrink

# The driver leaks objects into a list that it scans, so each batch gets a new process.
BATCH = 100


def search(target, seeds, shrinks):
    """Print each fault, and count the verdicts."""
    kinds = Counter()
    for seed in seeds:
        try:
            network = draw(seed)
        except vx.GraphError:  # its values overflow float32, so it has no scales
            kinds["not drawn"] += 1
            continue
        verdict = judge(network, target)
        kinds[verdict.kind] += 1
        if verdict.kind == "refused":
            print(f"-- {target}, seed {seed}: refused: {verdict.detail}", flush=True)
        if not verdict.is_fault:
            continue
        report = f"== {target}, seed {seed}: {verdict.kind}: {verdict.detail}"
        if shrinks:
            network, verdict = shrink(network, target, verdict)
            report += f"\n{network}\n{verdict.detail}"
        print(report, flush=True)
    return kinds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="+")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=100, help="networks for each target")
    parser.add_argument("--jobs", type=int, default=1, help="processes to run at once")
    parser.add_argument("--no-shrink", action="store_true")
    arguments = parser.parse_args()
    seen, batches = set(), {}
    with ProcessPoolExecutor(arguments.jobs, max_tasks_per_child=1) as pool:
        for place, target in enumerate(arguments.targets):
            first = arguments.first + place * arguments.count
            seeds = range(first, first + arguments.count)
            batches[target] = [
                pool.submit(search, target, seeds[start : start + BATCH], not arguments.no_shrink)
                for start in range(0, len(seeds), BATCH)
            ]
        for target, futures in batches.items():
            kinds = sum((future.result() for future in futures), Counter())
            print(f"{target}: {dict(kinds.most_common())}", flush=True)
            seen.update(kinds)
    return int(not seen.issubset({*PASSES, "not drawn"}))


if __name__ == "__main__":
    sys.exit(main())
