"""Print what `vx.quantize` with no options keeps of today's networks, and what its verdict says.

python -m benchmarks.quantize_tasks PICTURES MODEL... [--arrays FILE...] [--peer]

Each model is an ONNX file. PICTURES has one picture for each ImageNet class, of which every 16th
calibrates. A FILE is a .npz of samples by input name, of which every 4th or 8th calibrates.
ONNX Runtime gives the expected results on the others. With --peer it also quantizes the model.
"""

import argparse
import contextlib
import resource
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

import vx
from benchmarks.quantize import CONFIDENT, FOUND, IMAGENET, SAME_BOX, overlap
from benchmarks.quantize_peers import onnx_runtime_session, quantize_onnx
from vx._data.pictures import as_pixels
from vx.vision import Detector
from vx.vision._detector import stages


def central(path, spec):
    with Image.open(path) as picture:
        margins = np.array([1, 1, 15, 15]) / 16 * np.tile(picture.size, 2)
        middle = picture.convert("RGB").crop(margins.tolist())
    pixels = np.asarray(middle.resize(spec.shape[:2], Image.BILINEAR))
    return [
        np.float32((pixels - np.array(IMAGENET["mean"])) / IMAGENET["std"]).transpose(2, 0, 1)[None]
    ]


PEER_SETTINGS = {
    "per channel": {"per_channel": True},
    "per channel, layers only": {
        "per_channel": True,
        "op_types_to_quantize": ["Conv", "Gemm", "MatMul"],
    },
    "per tensor, layers only": {"op_types_to_quantize": ["Conv", "Gemm", "MatMul"]},
}


def boxes_kept(wanted, found):
    def centred(each):
        corners = np.reshape(each.box, (2, 2))
        return np.concatenate([corners.mean(0), corners[1] - corners[0]])

    return [
        any(a.index == b.index and overlap(centred(a), centred(b)) >= SAME_BOX for b in found)
        for a in wanted
    ]


class Trial:
    """A model's samples, and what the float model gives for those that test it."""

    def __init__(self, path, arguments):
        self.path, self.source = path, vx.load(path)
        self.names, spec = [x.name for x in self.source.inputs], self.source.inputs[0].spec
        files, self.decode = sorted(arguments.pictures.glob("*.JPEG")), None
        arrays = [each for each in map(np.load, arguments.arrays) if set(self.names) <= set(each)]
        items = (
            list(zip(*(arrays[0][x][:, None] for x in self.names), strict=True))
            if arrays
            else files
        )
        every = 16 if not arrays else 8 if len(items) > 200 else 4
        self.samples = items[::every]
        self.tests = [each for n, each in enumerate(items) if n % every][:: arguments.stride]
        self.prepare = (lambda each: each) if arrays else (lambda file: central(file, spec))
        with contextlib.suppress(vx.Error):
            fit, self.decode = stages(Detector(self.source, threshold=FOUND))
            self.prepare = lambda file: [fit(as_pixels(file))[0]]
            self.fitting = lambda file: fit(as_pixels(file))[1]
        run = self.in_onnx_runtime(path)
        self.expected = [run(each) for each in self.tests]

    def feed(self, item):
        return dict(zip(self.names, self.prepare(item), strict=True))

    def in_onnx_runtime(self, path):
        session = onnx_runtime_session(path)

        def run(item):
            outputs = session.run(None, self.feed(item))
            return self.decode(outputs, self.fitting(item)) if self.decode else outputs[0]

        return run

    def in_vx(self, graph):
        def run(item):
            pairs = zip(graph.inputs, self.prepare(item), strict=True)
            stored = (x.spec.quantize(a) if a.dtype.kind == "f" else a for x, a in pairs)
            return graph.outputs[0].spec.dequantize(graph(*stored)[0])

        return Detector(graph, threshold=FOUND) if self.decode else run

    def score(self, run, task):
        scores = []
        for item, wanted in zip(self.tests, self.expected, strict=True):
            if self.decode:
                wanted = [each for each in wanted if each.score > CONFIDENT]
                scores += boxes_kept(wanted, run(item)) if wanted else []
            elif task == "classification":  # of a row of tokens, not the blanks
                ours, theirs = run(item).argmax(-1).ravel(), wanted.argmax(-1).ravel()
                scores += list((ours == theirs)[(ours + theirs > 0) | (len(ours) == 1)])
            else:
                real = run(item)
                cosines = (real * wanted).sum(-1) / np.linalg.norm([real, wanted], axis=-1).prod(0)
                scores.append(
                    cosines[item[1] == 1].mean() if len(self.names) > 1 else cosines.mean()
                )
        return np.mean(scores), len(scores)


def measure(trial, arguments):
    samples = trial.samples if trial.decode else list(map(trial.prepare, trial.samples))
    start = time.process_time()
    graph, report = vx.quantize_with_report(
        trial.path, samples, arguments.target, trade=arguments.trade
    )
    seconds, peak = time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    inexact = sum(claim.status != "exact" for claim in graph.exactness())
    print(
        f"{trial.path.stem}: {seconds:.0f} s, {peak / 2**20:.1f} GiB,",
        f"{report['estimated_ms']:.2f} ms",
    )
    if report["detector_ms"]:
        print(f"  in a Detector: {report['detector_ms']:.2f} ms")
    print(f"  {len(report['raised'])} raised, {len(report['clamps'])} clamps, {inexact} inexact")
    print(f"  passed: {report['passed']};", *(score["text"] for score in report["tasks"]))
    if arguments.keep:
        graph.save(arguments.keep / f"{trial.path.stem}.{arguments.target}.vx")
    print(
        "  measured: {:.4f} on {}".format(*trial.score(trial.in_vx(graph), report["task"])),
        flush=True,
    )
    return report["task"]


def measure_peer(trial, arguments, task):
    feeds = list(map(trial.feed, trial.samples))
    with tempfile.TemporaryDirectory() as folder:
        scores = {}
        for name, options in PEER_SETTINGS.items():
            path = quantize_onnx(trial.path, feeds, Path(folder) / f"{name}.onnx", **options)
            scores[name] = trial.score(trial.in_onnx_runtime(path), task)[0]
        best = max(scores, key=scores.get)
        report = vx.inspect(Path(folder) / f"{best}.onnx", target=arguments.target)
    layers = [layer for layer in report["layers"] if layer["macs"]]
    share = np.mean([layer["engines"] != ["NN"] for layer in layers])
    print(f"  ONNX Runtime, {best}: {scores[best]:.4f}; {share:.0%} leave the core", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pictures", type=Path)
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--arrays", type=Path, nargs="+", default=[])
    parser.add_argument("--peer", action="store_true")
    parser.add_argument("--trade", default="some")
    parser.add_argument("--target", default="imx8mp")
    parser.add_argument("--stride", type=int, default=1, help="test on every so many")
    parser.add_argument("--keep", type=Path, help="a folder for the quantized models")
    arguments = parser.parse_args()
    for path in arguments.models:
        task = measure(trial := Trial(path, arguments), arguments)
        if arguments.peer:
            measure_peer(trial, arguments, task)


if __name__ == "__main__":
    main()
