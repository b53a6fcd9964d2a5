"""How cost grows with a graph's size, and whether memory stays flat over time.

python benchmarks/load.py [--backend driver] [--runs 10000] [--cycles 200] [--model MODEL]
"""

import argparse
import gc
import multiprocessing
import os
import resource
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

import vx

QUANT = vx.Quantization.asymmetric(0.05, 128)
DATA = np.zeros((1, 3, 2, 4), np.uint8)


def chain(context: vx.Context, count: int) -> vx.Graph:
    """Channel-last layers, so that layout inference has work too."""
    graph = context.create_graph()
    x = graph.create_tensor(vx.TensorSpec("uint8", DATA.shape[::-1], "input", QUANT))
    conv = vx.ops.Conv2d(input_layout="CWHN", kernel_layout="IcWHOc")
    for _ in range(count // 2):
        kernel = graph.create_constant(np.full((4, 1, 1, 4), 130, np.uint8), QUANT)
        x = vx.ops.Relu()(conv(x, kernel, out=QUANT))
    graph.mark_output(x)
    return graph


def build_and_run(context: vx.Context, count: int) -> None:
    with chain(context, count) as graph:
        graph(DATA)


def growth(count: int) -> tuple[float, float]:
    """CPU seconds and megabytes to build, compile and run `count` ops, in a new process."""
    context = vx.Context("sim")
    build_and_run(context, 2)
    before, start = resident_megabytes(), time.process_time()
    with chain(context, count) as graph:
        graph(DATA)
        return time.process_time() - start, resident_megabytes() - before


def resident_megabytes() -> float:
    """Of this process and the driver's workers. Linux only."""
    gc.collect()
    pages = 0
    for stat in Path("/proc").glob("[0-9]*/stat"):
        fields = stat.read_text().rpartition(")")[2].split() if stat.exists() else None
        if fields and os.getpid() in (int(stat.parent.name), int(fields[1])):
            pages += int(fields[21])
    return pages * os.sysconf("SC_PAGESIZE") / 2**20


def drift(what: str, count: int, action: Callable[[], object]) -> None:
    for _ in range(count // 10):
        action()
    before = resident_megabytes()
    for _ in range(count):
        action()
    print(
        f"{count} {what}: {before:.1f} MB before, {resident_megabytes():.1f} MB after", flush=True
    )


def start_up(path: Path) -> None:
    start = time.process_time()
    model = vx.load(path, "sim")
    model.compile()
    seconds = time.process_time() - start
    model(*(np.zeros(tensor.spec.array_shape, tensor.spec.dtype) for tensor in model.inputs))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"{path.stem}: load and compile {seconds:.2f} s, peak memory after a run {peak:.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", default="sim")
    parser.add_argument("--runs", type=int, default=10_000)
    parser.add_argument("--cycles", type=int, default=200)
    parser.add_argument("--model", type=Path, help="instead, measure this model's start-up")
    arguments = parser.parse_args()
    if arguments.model:
        start_up(arguments.model)
        return
    context = vx.Context(arguments.backend)
    with chain(context, 2) as graph:
        drift("runs", arguments.runs, lambda: graph(DATA))
    drift("cycles of create and close", arguments.cycles, lambda: build_and_run(context, 2))
    if context.backend == "sim":
        with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
            (t1, m1), (t2, m2) = pool.map(growth, (2_000, 20_000), chunksize=1)
        print(f"2,000 to 20,000 ops: {t1:.1f} s to {t2:.1f} s ({t2 / t1:.1f}x), ", end="")
        print(f"{m1:.0f} MB to {m2:.0f} MB ({m2 / m1:.1f}x)")


if __name__ == "__main__":
    main()
