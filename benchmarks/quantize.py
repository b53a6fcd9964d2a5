"""Print the tables of docs/quantizing.md: what `vx.quantize` keeps of each model, beside a peer.

python -m benchmarks.quantize PICTURES [--resnet FILE] [--yolo FILE] [--only NAME ...]

PICTURES has one picture for each ImageNet class, in the order of the file names. Every 16th
calibrates, and the others test.
"""

import argparse
import resource
import tempfile
import time
import wave
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from PIL import Image

import vx
from benchmarks import quantize_peers as peers
from tests.support.paths import SHARED
from vx._analysis.fidelity.verdict import verdict

MODELS = SHARED / "models"
IMAGENET = {"mean": (123.675, 116.28, 103.53), "std": (58.395, 57.12, 57.375)}
SIGNED = {"mean": 127.5, "std": 127.5}
CONFIDENT, FOUND, SAME_BOX, OVERLAP = 0.5, 0.25, 0.5, 0.45


@dataclass(frozen=True)
class Model:
    path: Path
    mean: object = 0
    std: object = 1
    shapes: dict = field(default_factory=dict)
    stride: int = 5
    """Every so many of the test pictures are used."""


def list_models(arguments):
    models = {
        "mobilenet": Model(MODELS / "mobilenet_v2_1.0_224_int8_perchannel.tflite", stride=1),
        "resnet18": Model(arguments.resnet, **IMAGENET, stride=1),
        "yolo": Model(arguments.yolo, std=255, stride=1),
        "blazeface": Model(MODELS / "blazeface_short_range_float16.tflite", **SIGNED),
        "hand_landmark": Model(MODELS / "hand_landmark_lite_float16.tflite", std=255),
        "keyword_transformer": Model(MODELS / "keyword_transformer_kwt1.tflite"),
        "resnet8": Model(MODELS / "mlperf_tiny_resnet8_float32.tflite"),
        "ppocr_cls": Model(
            MODELS / "ppocr_mobile_v2_cls.pdmodel", **SIGNED, shapes={"x": (1, 3, 48, 192)}
        ),
        "ppocr_det": Model(
            MODELS / "ppocr_v3_det_ch.pdmodel", **IMAGENET, shapes={"x": (1, 3, 320, 320)}
        ),
        "ultraface": Model(MODELS / "ultraface_rfb_320_float32.onnx", 127, 128),
        "yunet": Model(MODELS / "yunet_n_320_float32.onnx"),
    }
    return {k: m for k, m in models.items() if m.path and k in (arguments.only or models)}


def read_sample(model, spec, files, number):
    """As the source takes it. A model of sound gets the two recorded words, shifted and noisy."""
    shape = spec.array_shape
    if len(shape) == 2:
        rng = np.random.default_rng(number)
        with wave.open(str(MODELS / "samples" / f"{rng.choice(['yes', 'no'])}_1000ms.wav")) as file:
            sound = np.frombuffer(file.readframes(shape[1]), "<i2") / 32768
        sound = np.roll(sound, rng.integers(-2000, 2000)) * rng.uniform(0.5, 1.5)
        return np.float32(sound + rng.normal(0, 0.002, shape))
    is_planar = shape[1] == 3
    with Image.open(files[number]) as picture:
        margins = np.array([1, 1, 15, 15]) / 16 * np.tile(picture.size, 2)
        middle = picture.convert("RGB").crop(margins.tolist())
    pixels = np.asarray(middle.resize(shape[:1:-1] if is_planar else shape[2:0:-1], Image.BILINEAR))
    if spec.datatype.is_float:
        stored = np.float32((pixels - np.array(model.mean)) / model.std)
    else:
        stored = (pixels.astype(np.int16) + spec.datatype.limits[0]).astype(spec.dtype)
    return (stored.transpose(2, 0, 1) if is_planar else stored)[None].copy()


def simulate(graph, source=None):
    """A function from a real input to real outputs. With `source`, shapes give their order."""
    shapes = [y.shape for y in graph.outputs]
    order = [shapes.index(y.shape) for y in source.outputs] if source else range(len(shapes))

    def run(real):
        results = graph(graph.inputs[0].spec.quantize(real))
        return [graph.outputs[place].spec.dequantize(results[place]) for place in order]

    return run


def decibels(actual, expected):
    """The mean over the outputs of the signal-to-noise ratio, with the signal centred."""
    ratios = []
    for ours, theirs in zip(zip(*actual, strict=True), zip(*expected, strict=True), strict=True):
        ours, theirs = (np.reshape(each, (len(each), -1)) for each in (ours, theirs))
        signal = theirs - (theirs.mean(1, keepdims=True) if theirs.shape[1] >= 8 else 0)
        ratios.append(np.square(signal).sum() / np.square(ours - theirs).sum())
    return np.mean(10 * np.log10(ratios))


def overlap(a, b):
    """The intersection over the union, of boxes given by their centres and sizes."""
    sides = np.minimum(a[:2] + a[2:] / 2, b[:2] + b[2:] / 2)
    sides -= np.maximum(a[:2] - a[2:] / 2, b[:2] - b[2:] / 2)
    shared = sides.clip(0).prod()
    return shared / (a[2:].prod() + b[2:].prod() - shared + 1e-12)


def detect(output, least):
    """The classes and boxes of a YOLOv8, after non-maximum suppression."""
    boxes, scores = output[0, :4].T, output[0, 4:].T
    kept = []
    for anchor in sorted(np.flatnonzero(scores.max(1) >= least), key=lambda a: -scores[a].max()):
        kind, box = scores[anchor].argmax(), boxes[anchor]
        if all(kind != other or overlap(box, known) < OVERLAP for other, known in kept):
            kept.append((kind, box))
    return kept


def score(name, actual, expected, numbers):
    cells = f"{decibels(actual, expected):.1f} dB"
    if name in ("mobilenet", "resnet18"):
        ours, theirs = (np.array([y.argmax() for (y,) in each]) for each in (actual, expected))
        labels = np.add(numbers, actual[0][0].size - 1000)  # some have a class for the background
        same, right = np.mean(ours == theirs), np.mean(ours == labels)
        return f"{cells}; same top class {same:.1%}; top-1 {right:.1%}"
    if name == "yolo":
        kept = [
            any(kind == k and overlap(box, b) >= SAME_BOX for k, b in detect(ours, FOUND))
            for (ours,), (theirs,) in zip(actual, expected, strict=True)
            for kind, box in detect(theirs, CONFIDENT)
        ]
        return f"{cells}; keeps {np.mean(kept):.1%} of {len(kept)} detections"
    return cells


def measure(name, model, files, arguments, folder):
    source = vx.load(model.path, target="stm32mp25", input_shapes=model.shapes)
    spec = source.inputs[0].spec
    samples = [read_sample(model, spec, files, number) for number in range(0, len(files), 16)]
    start = time.process_time()
    graph, report = vx.quantize_with_report(source, samples, arguments.target, goal=arguments.goal)
    seconds, peak = time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(f"{name}: {seconds:.0f} s, {peak / 2**20:.2f} GiB so far, MACs {report['macs']}")
    print(f"  {report['estimated_ms']:.2f} ms, {len(report['raised'])} raised. {verdict(report)}")
    if arguments.keep:
        graph.save(arguments.keep / f"{name}.vx")

    contenders = {"vx": simulate(graph)}
    if spec.datatype.is_float and not arguments.no_peers:
        contenders |= peers.quantize(source, model.path, samples, folder)
    for path in arguments.other:
        contenders[path.name] = simulate(vx.load(path, target=arguments.target), source)
    numbers = [number for number in range(len(files)) if number % 16][:: model.stride]
    runs = {"source": simulate(source), **contenders}
    results = {label: [] for label in runs}
    for number in numbers:
        real = spec.dequantize(read_sample(model, spec, files, number))
        for label, run in runs.items():
            results[label].append(run(real))
    with np.errstate(divide="ignore"):
        for label, actual in results.items():
            print(f"  {label}: {score(name, actual, results['source'], numbers)}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pictures", type=Path)
    parser.add_argument("--resnet", type=Path, help="timm's resnet18.a1_in1k, exported to ONNX")
    parser.add_argument("--yolo", type=Path, help="a YOLOv8 detector")
    parser.add_argument("--only", nargs="+")
    parser.add_argument("--target", default="stm32mp25")
    parser.add_argument("--goal", type=float)
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--other", type=Path, nargs="+", default=[], help="more quantized files")
    parser.add_argument("--keep", type=Path, help="a folder for the quantized models")
    arguments = parser.parse_args()
    files = sorted(arguments.pictures.glob("*.JPEG"))
    for name, model in list_models(arguments).items():
        with tempfile.TemporaryDirectory() as folder:
            measure(name, model, files, arguments, Path(folder))


if __name__ == "__main__":
    main()
