"""Time the simulator beside TFLite's XNNPACK, one thread each, in one run.

python benchmarks/speed.py MODEL.tflite... [--emulator] [--scaling]
python benchmarks/speed.py MODEL.vx... --beside PEER...    # each an .onnx in ONNX Runtime, or a .vx
"""

import argparse
import contextlib
import functools
import os
import platform
import re
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from unittest import mock

import numpy as np
import onnxruntime
from ai_edge_litert.interpreter import Interpreter
from threadpoolctl import threadpool_limits

import vx
from vx.sim._engine.library import find_library

Runner = Callable[[], object]


def random_inputs(model: vx.Graph) -> list[np.ndarray]:
    rng = np.random.default_rng(0)
    return [
        np.ones(spec.array_shape, spec.dtype)  # tokens, or a mask
        if spec.dtype == np.int64
        else rng.integers(*spec.datatype.limits, spec.array_shape, spec.dtype)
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


def medians(
    runners: list[Runner], rounds: int, clock: Callable[[], float] = time.process_time
) -> list[float]:
    """The contenders take turns, so that a busy moment costs all alike. Each warms up first."""
    times = [[(run(), seconds(run, clock))[1] for run in runners] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*times, strict=True)]


def processor() -> str:
    info = Path("/proc/cpuinfo")
    found = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    library = find_library()
    return f"{found[1] if found else platform.machine()}, {library.name if library else 'NumPy'}"


def scaling(path: Path, rounds: int) -> None:
    """By the wall clock: two threads against one, and a batch of ten against one picture."""
    (x,) = vx.load(path).inputs
    batch = {"input_shapes": {x.name: (10, *x.spec.array_shape[1:])}}
    runners = []
    for threads, options in ((1, {}), (2, {}), (1, batch)):
        with contextlib.suppress(vx.Error):  # many models fix their batch
            model = vx.load(path, context=vx.Context("sim", "imx8mp", threads=threads), **options)
            runners.append(functools.partial(model, *random_inputs(model)))
    one, two, *ten = medians(runners, rounds, time.perf_counter)
    batched = "".join(f", and a batch of ten takes {each / one:.1f} times as long" for each in ten)
    print(f"{path.stem}: two threads are {one / two:.2f} times as fast{batched} ({processor()})")


def beside(path: Path, peer: Path, rounds: int) -> None:
    ours, source = compiled(path, "sim", random_inputs(vx.load(path))), vx.load(peer)
    theirs = compiled(peer, "sim", inputs := random_inputs(source))
    if peer.suffix == ".onnx":
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        feeds = {x.name: array for x, array in zip(source.inputs, inputs, strict=True)}
        theirs = functools.partial(onnxruntime.InferenceSession(peer, options).run, None, feeds)
    with threadpool_limits(1):
        own, other = medians([ours, theirs], rounds)
    print(
        f"{path.name}: {own / other:.2f}x the {other * 1e3:.1f} ms of {peer.name} ({processor()})"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--rounds", type=int, default=21)
    parser.add_argument("--emulator", action="store_true", help="time one run on the emulator too")
    parser.add_argument("--scaling", action="store_true", help="instead, time threads and batches")
    parser.add_argument("--beside", type=Path, nargs="+", help="instead, one peer for each model")
    arguments = parser.parse_args()
    if arguments.beside:
        for pair in zip(arguments.models, arguments.beside, strict=True):
            beside(*pair, arguments.rounds)
        return
    if arguments.scaling:
        for path in arguments.models:
            scaling(path, arguments.rounds)
        return
    columns = ["Model", "XNNPACK, ms", "vx", "vx, NumPy alone"] + ["Emulator"] * arguments.emulator
    columns.append("Processor")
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
        print(f"| {path.stem} | {peer * 1e3:.2f} | {ratios} | {processor()} |", flush=True)


if __name__ == "__main__":
    main()
