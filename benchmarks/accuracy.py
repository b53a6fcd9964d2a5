"""Print the table of docs/accuracy.md: how many outputs equal the driver's, on each chip.

python benchmarks/accuracy.py ../shared/models [--targets ...] [--only ...]
"""

import argparse
import sys
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from PIL import Image

import vx

TARGETS = ("imx8mp", "a311d", "stm32mp25", "t527")
PICTURES = ("cat.bmp", "grace_hopper.bmp", "bird.bmp")
QUANTIZED = ("*int8*.tflite", "*int16.tflite", "*qdq.onnx", "*qlinear.onnx")
TIMEOUT = 20 * 60


def load(path, backend, target):
    """The model, and the outputs to compare: a detector's raw boxes and scores, or else all."""
    graph = vx.load(path, context=vx.Context(backend, target, timeout=TIMEOUT))
    last = graph.operations[-1]
    if isinstance(last, vx.ops.DetectionPostProcess):
        return graph, [graph.mark_output(tensor) for tensor in last.inputs[:2]]
    return graph, graph.outputs


def make_input(spec, picture, seed):
    """The picture, if the model takes one, and otherwise noise."""
    shape = spec.array_shape
    if len(shape) == 4 and 3 in (shape[1], shape[3]):
        is_planar = shape[1] == 3
        size = shape[:1:-1] if is_planar else shape[2:0:-1]
        pixels = np.asarray(Image.open(picture).convert("RGB").resize(size), np.int32)
        pixels = (pixels.transpose(2, 0, 1) if is_planar else pixels)[None]
        stored = pixels / 255 if spec.datatype.is_float else pixels + spec.datatype.limits[0]
        return stored.astype(spec.dtype)
    rng = np.random.default_rng(seed)
    return rng.integers(*spec.datatype.limits, shape, spec.dtype, endpoint=True)


def run(graph, compared, inputs):
    graph.reset_state()
    graph(*inputs)
    return np.concatenate([tensor.copy_data_from_tensor().ravel() for tensor in compared])


def run_reference_kernels(path, compared, inputs):
    interpreter = Interpreter(
        str(path),
        experimental_op_resolver_type=OpResolverType.BUILTIN_REF,
        experimental_preserve_all_tensors=True,
    )
    interpreter.allocate_tensors()
    for detail, array in zip(interpreter.get_input_details(), inputs, strict=True):
        interpreter.set_tensor(detail["index"], array)
    interpreter.invoke()
    if compared == compared[0].graph.outputs:
        indices = [detail["index"] for detail in interpreter.get_output_details()]
    else:
        named = {detail["name"]: detail["index"] for detail in interpreter.get_tensor_details()}
        indices = [named[tensor.name] for tensor in compared]
    return np.concatenate([interpreter.get_tensor(index).ravel() for index in indices])


def share(results, expected):
    """Rounded down, so that 100% means all."""
    equal = np.concatenate(results) == np.concatenate(expected)
    return f"{1000 * equal.sum() // equal.size / 10:g}%"


def run_on_driver(on_chip, inputs, kept):
    """The driver's outputs, from the file `kept` if an earlier run left it."""
    if not kept.exists():
        partial = kept.with_suffix(".partial.npy")
        np.save(partial, run(*on_chip, inputs))
        partial.replace(kept)
    return np.load(kept)


def measure(path, target, pictures, folder):
    """The row's cells, from as many inputs as the driver finishes."""
    simulated, on_chip = load(path, "sim", target), load(path, "driver", target)
    expected, ours, theirs = [], [], []
    for seed, picture in enumerate(pictures):
        inputs = [make_input(tensor.spec, picture, seed) for tensor in on_chip[0].inputs]
        kept = folder / f"{path.stem}-{target}-{seed}.npy"
        try:
            expected.append(run_on_driver(on_chip, inputs, kept))
        except vx.DriverError as error:
            print(f"{path.name} on {target}: {error}", file=sys.stderr)
            break
        ours.append(run(*simulated, inputs))
        if path.suffix == ".tflite":
            theirs.append(run_reference_kernels(path, simulated[1], inputs))
    on_chip[0].close()
    if not expected:
        return None
    exact = [layer.status == "exact" for layer in simulated[0].exactness()]
    return (
        f"{len(expected)} x {expected[0].size}",
        share(ours, expected),
        share(theirs, expected) if theirs else "-",
        f"{sum(exact)} of {len(exact)}",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, help="a folder of models, with pictures in samples/")
    parser.add_argument("--targets", nargs="+", default=TARGETS)
    parser.add_argument("--only", nargs="+", default=[""], help="parts of the models' names")
    parser.add_argument("--inputs", type=int, choices=(1, 2, 3), default=3)
    parser.add_argument(
        "--keep",
        type=Path,
        default=Path("build/accuracy"),
        help="where the driver's outputs are kept; empty it when vx lowers a model differently",
    )
    arguments = parser.parse_args()
    arguments.keep.mkdir(parents=True, exist_ok=True)
    pictures = [arguments.models / "samples" / name for name in PICTURES[: arguments.inputs]]
    paths = sorted(path for pattern in QUANTIZED for path in arguments.models.glob(pattern))

    print("| Model | Chip | Outputs | Simulator | TFLite reference | Layers claimed exact |")
    print("|---|---|---|---|---|---|")
    for path in paths:
        for target in (
            arguments.targets if any(part in path.name for part in arguments.only) else ()
        ):
            if cells := measure(path, target, pictures, arguments.keep):
                print(f"| {' | '.join((path.stem, target, *cells))} |", flush=True)


if __name__ == "__main__":
    main()
