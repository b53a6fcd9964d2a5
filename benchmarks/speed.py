"""Time the simulator beside TFLite's XNNPACK, one thread each, in one run.

python benchmarks/speed.py MODEL.tflite... [--emulator]
"""

import argparse
import os
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from unittest import mock

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from threadpoolctl import threadpool_limits

import vx

Runner = Callable[[], object]


def random_inputs(model: vx.Graph) -> list[np.ndarray]:
    rng = np.random.default_rng(0)
    return [
        rng.integers(*spec.datatype.limits, spec.array_shape, spec.dtype)
        if spec.datatype.is_integer
        else rng.uniform(-1, 1, spec.array_shape).astype(spec.dtype)
        for spec in (tensor.spec for tensor in model.inputs)
    ]


def xnnpack(path: Path, inputs: list[np.ndarray]) -> Runner:
    interpreter = Interpreter(str(path), num_threads=1)  # XNNPACK is its default delegate
    interpreter.allocate_tensors()
    sources, results = interpreter.get_input_details(), interpreter.get_output_details()

    def run() -> object:
        for detail, array in zip(sources, inputs, strict=True):
            interpreter.set_tensor(detail["index"], array)
        interpreter.invoke()
        return [interpreter.get_tensor(detail["index"]) for detail in results]

    return run


def compiled(
    path: Path, backend: str, inputs: list[np.ndarray], numpy_only: bool = False
) -> Runner:
    with mock.patch.dict(os.environ, VX_SIM_NUMPY_ONLY=str(int(numpy_only))):
        model = vx.load(path, backend, "imx8mp")
        model.compile()
    return lambda: model(*inputs)


def seconds(run: Runner, clock: Callable[[], float] = time.process_time) -> float:
    start = clock()
    run()
    return clock() - start


def medians(runners: list[Runner], rounds: int) -> list[float]:
    """The contenders take turns, so that a busy moment costs all alike. Each warms up first."""
    times = [[(run(), seconds(run))[1] for run in runners] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*times, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--rounds", type=int, default=21)
    parser.add_argument("--emulator", action="store_true", help="time one run on the emulator too")
    arguments = parser.parse_args()
    columns = ["Model", "XNNPACK, ms", "vx", "vx, NumPy alone"] + ["Emulator"] * arguments.emulator
    print("| " + " | ".join(columns) + " |\n|---" + "|--:" * (len(columns) - 1) + "|")
    for path in arguments.models:
        inputs = random_inputs(vx.load(path))
        runners = [
            xnnpack(path, inputs),
            *(compiled(path, "sim", inputs, n) for n in (False, True)),
        ]
        with threadpool_limits(1):
            peer, *others = medians(runners, arguments.rounds)
        if arguments.emulator:  # it runs in another process, so only the wall clock sees it
            others.append(seconds(compiled(path, "driver", inputs), time.perf_counter))
        ratios = " | ".join(f"{other / peer:.2f}x" for other in others)
        print(f"| {path.stem} | {peer * 1e3:.2f} | {ratios} |", flush=True)


if __name__ == "__main__":
    main()
