"""Hold the verdict, the measured task and the vendor's cycles of quantized files side by side.

python -m benchmarks.quantize_verdicts PICTURES SOURCE.onnx FILE... [--spoil STEPS...] [--cycles]

A FILE may come from any quantizer. With --spoil, its kernels get noise of so many steps.
"""

import argparse
from pathlib import Path

import numpy as np

import vx
from benchmarks.quantize_tasks import Trial


def spoilt(path, steps):
    graph, rng = vx.load(path), np.random.default_rng(0)
    for op in graph.operations if steps else ():
        if isinstance(op, vx.ops.Conv2d | vx.ops.FullyConnected) and op.inputs[1].quantization:
            kernel, limits = op.inputs[1], op.inputs[1].datatype.limits
            noise = rng.normal(0, steps * (limits[1] - limits[0]) / 255, kernel.spec.array_shape)
            data = np.rint(kernel.copy_data_from_tensor() + noise).clip(*limits)
            kernel.copy_data_to_tensor(data.astype(kernel.spec.dtype))
    return graph


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pictures", type=Path)
    parser.add_argument("source", type=Path)
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("--arrays", type=Path, nargs="+", default=[])
    parser.add_argument("--stride", type=int, default=1, help="test on every so many")
    parser.add_argument("--spoil", type=float, nargs="+", default=[0])
    parser.add_argument("--cycles", action="store_true", help="compile each with the driver")
    arguments = parser.parse_args()
    trial = Trial(arguments.source, arguments)
    samples = [tuple(trial.prepare(each)) for each in trial.tests[:16]]
    for path in arguments.files:
        for steps in arguments.spoil:
            graph = spoilt(path, steps)
            report = vx.compare(graph, against=trial.source, samples=samples)
            score, count = trial.score(trial.in_vx(graph), report["task"])
            said = "; ".join(each["text"] for each in report["tasks"])
            print(
                f"{path.name}, {steps:g} steps: {score:.4f} on {count}. {report['passed']}: {said}"
            )
        if arguments.cycles:
            found = vx.profile(path)
            print(
                f"  {found['predicted']['cycles']:,} cycles, {found['estimated_ms']:.2f} ms",
                flush=True,
            )


if __name__ == "__main__":
    main()
