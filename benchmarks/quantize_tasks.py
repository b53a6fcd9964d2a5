"""Print what `vx.quantize` with no options keeps of today's networks, and what its verdict says.

python -m benchmarks.quantize_tasks PICTURES MODEL... [--tokens FILE]

Each model is an ONNX file with ImageNet's normalization, or a detector. PICTURES has one picture
for each ImageNet class. FILE is a .npz of token rows, by input name, for models of text. Every 16th
picture, or every 8th row, calibrates. ONNX Runtime gives the expected results on the others.
"""

import argparse
import resource
import time
from pathlib import Path

import numpy as np
import onnxruntime
from PIL import Image

import vx
from benchmarks.quantize import CONFIDENT, FOUND, IMAGENET, SAME_BOX, overlap
from vx.vision import Detector


def central(path, spec):
    with Image.open(path) as picture:
        margins = np.array([1, 1, 15, 15]) / 16 * np.tile(picture.size, 2)
        middle = picture.convert("RGB").crop(margins.tolist())
    pixels = np.asarray(middle.resize(spec.shape[:2], Image.BILINEAR))
    return [
        np.float32((pixels - np.array(IMAGENET["mean"])) / IMAGENET["std"]).transpose(2, 0, 1)[None]
    ]


def boxes_kept(source, graph, files):
    def centred(found):
        corners = np.reshape(found.box, (2, 2))
        return np.concatenate([corners.mean(0), corners[1] - corners[0]])

    theirs, ours, kept = Detector(source, threshold=CONFIDENT), Detector(graph, threshold=FOUND), []
    for path in files:
        found = ours(path) if (wanted := theirs(path)) else []
        kept += [
            any(a.index == b.index and overlap(centred(a), centred(b)) >= SAME_BOX for b in found)
            for a in wanted
        ]
    return f"keeps {np.mean(kept):.1%} of {len(kept)} boxes"


def agreement(path, graph, samples, task):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session, scores = onnxruntime.InferenceSession(path, options), []
    for sample in samples:
        wanted = session.run(None, {x.name: a for x, a in zip(graph.inputs, sample, strict=True)})[
            0
        ]
        feeds = (
            x.spec.quantize(a) if a.dtype.kind == "f" else a
            for x, a in zip(graph.inputs, sample, strict=True)
        )
        real = graph.outputs[0].spec.dequantize(graph(*feeds)[0])
        if task == "classification":
            scores.append(real.argmax() == wanted.argmax())
        else:
            cosines = (real * wanted).sum(-1) / np.linalg.norm([real, wanted], axis=-1).prod(0)
            scores.append(cosines[sample[1] == 1].mean() if len(sample) > 1 else cosines.mean())
    return f"{np.mean(scores):.4f} on {len(scores)}"


def measure(path, arguments):
    source, files = vx.load(path), sorted(arguments.pictures.glob("*.JPEG"))
    tests = [file for number, file in enumerate(files) if number % 16][:: arguments.stride]
    is_detector = "yolo" in path.name
    if is_detector:
        samples = files[::16]
    elif len(source.inputs) > 1:
        rows = list(
            zip(*(np.load(arguments.tokens)[x.name][:, None] for x in source.inputs), strict=True)
        )
        samples, tests = (
            rows[::8],
            [row for n, row in enumerate(rows) if n % 8][:: arguments.stride],
        )
    else:
        samples = [central(file, source.inputs[0].spec) for file in files[::16]]
        tests = (central(file, source.inputs[0].spec) for file in tests)
    start = time.process_time()
    graph, report = vx.quantize_with_report(path, samples, arguments.target)
    seconds, peak = time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    inexact = sum(claim.status != "exact" for claim in graph.exactness())
    print(f"{path.stem}: {seconds:.0f} s, {peak / 2**20:.1f} GiB, {report['estimated_ms']:.2f} ms")
    print(f"  {len(report['raised'])} raised, {inexact} inexact, passed: {report['passed']}")
    print("  verdict:", *(score["text"] for score in report["tasks"]), flush=True)
    if arguments.keep:
        graph.save(arguments.keep / f"{path.stem}.vx")
    found = (
        boxes_kept(source, graph, tests)
        if is_detector
        else agreement(path, graph, tests, report["task"])
    )
    print(f"  measured: {found}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pictures", type=Path)
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--tokens", type=Path)
    parser.add_argument("--target", default="imx8mp")
    parser.add_argument("--stride", type=int, default=1, help="test on every so many")
    parser.add_argument("--keep", type=Path, help="a folder for the quantized models")
    arguments = parser.parse_args()
    for path in arguments.models:
        measure(path, arguments)


if __name__ == "__main__":
    main()
