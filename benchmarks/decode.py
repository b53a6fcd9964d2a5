"""Time the decoding and NMS of a YOLOv8 head beside NumPy with OpenCV's NMSBoxes, in one run.

python benchmarks/decode.py YOLOV8.tflite PICTURE...
"""

import argparse
import statistics
import timeit
from dataclasses import replace

import cv2
import numpy as np
from speed import processor

import vx
from vx._data.pictures import as_pixels
from vx.vision._detector import stages


def with_opencv(head: np.ndarray, spec: vx.TensorSpec, side: int) -> list:
    """The fastest plain form: one maximum over the classes, and only then the passing rows."""
    table = head[0]
    if spec.quantization:
        table = (table.astype(np.float32) - spec.zero_point) * np.float32(spec.scale)
    scores = table[4:].max(axis=0)
    rows = table[:, scores > 0.25].T
    boxes = np.hstack([rows[:, :2] - rows[:, 2:4] / 2, rows[:, 2:4]]) * side
    classes, scores = rows[:, 4:].argmax(axis=1), scores[scores > 0.25]
    kept = cv2.dnn.NMSBoxesBatched(boxes, scores, classes, 0.25, 0.7)
    return [(boxes[i].tolist(), float(scores[i]), int(classes[i])) for i in kept]


def milliseconds(function, *arguments) -> float:
    return min(timeit.repeat(lambda: function(*arguments), number=10, repeat=5)) * 100


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("pictures", nargs="+")
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    detector = vx.vision.Detector(arguments.model)
    (prepare, decode), stored = stages(detector), detector.graph.outputs[0].spec
    inputs = [prepare(as_pixels(path)) for path in arguments.pictures]
    heads = [(detector.graph(x)[0], placement) for x, placement in inputs]

    real, (level,) = vx.TensorSpec("float32", stored.shape), decode.model.head.levels
    level = replace(
        level, boxes=replace(level.boxes, spec=real), scores=replace(level.scores, spec=real)
    )
    in_float = replace(decode, model=replace(decode.model, head=level))
    print(processor())
    for spec, decoder in ((stored, decode), (real, in_float)):
        cases = [(y if spec is stored else stored.dequantize(y), where) for y, where in heads]
        ours = statistics.mean(milliseconds(decoder, [y], where) for y, where in cases)
        theirs = statistics.mean(
            milliseconds(with_opencv, y, spec, decode.size[0]) for y, _ in cases
        )
        print(f"{spec.dtype}: vx {ours:.3f} ms, OpenCV {theirs:.3f} ms, ratio {ours / theirs:.2f}")


if __name__ == "__main__":
    main()
