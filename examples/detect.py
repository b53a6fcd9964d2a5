"""Find objects in a picture with an SSD, and draw their boxes. No TFLite runtime is needed.

    python examples/detect.py ssd.tflite street.jpg boxes.png --labels coco_labels.txt

The model takes uint8 pixels and ends in TFLite_Detection_PostProcess, whose outputs it keeps in
their order. `VX_BACKEND=driver` runs it on the vendor's driver.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

import vx

Box = tuple[float, float, float, float]


def detect(model: vx.Graph, picture: Image.Image) -> list[tuple[Box, int, float]]:
    """Each object's box (left, top, right, bottom, in pixels), class and score."""
    _, height, width, _ = model.inputs[0].spec.array_shape
    pixels = np.asarray(picture.resize((width, height), Image.Resampling.BILINEAR))
    boxes, classes, scores, count = model(pixels[np.newaxis])
    corners = boxes[0].clip(0, 1)[:, [1, 0, 3, 2]] * (picture.size * 2)
    return [(tuple(corners[i]), int(classes[0, i]), scores[0, i]) for i in range(int(count[0]))]


def draw(picture: Image.Image, box: Box, caption: str, label: int) -> None:
    pen, unit = ImageDraw.Draw(picture), max(1, min(picture.size) // 200)
    color, font = f"hsl({label * 47 % 360}, 90%, 65%)", ImageFont.load_default(8 + 5 * unit)
    pen.rectangle(box, outline=color, width=unit + 1)
    corner = (box[0] + 2 * unit, box[1] + unit)
    _, _, right, bottom = pen.textbbox(corner, caption, font)
    pen.rectangle((*box[:2], right + 2 * unit, bottom + 2 * unit), fill=color)
    pen.text(corner, caption, "black", font)


def main() -> None:
    parser = argparse.ArgumentParser(description="Draw the boxes that an SSD finds in a picture.")
    parser.add_argument("model", type=Path)
    parser.add_argument("picture", type=Path)
    parser.add_argument("output", type=Path, help="the picture to write")
    parser.add_argument("--labels", type=Path, help="a file with one class name a line")
    parser.add_argument("--threshold", type=float, default=0.5, help="the least score to draw")
    arguments = parser.parse_args()

    lines = arguments.labels.read_text("utf-8").splitlines() if arguments.labels else []
    names = dict(enumerate(lines))
    picture = ImageOps.exif_transpose(Image.open(arguments.picture)).convert("RGB")
    with vx.load(arguments.model) as model:
        if not any(isinstance(op, vx.ops.DetectionPostProcess) for op in model.operations):
            sys.exit(f"{arguments.model} does not end in TFLite_Detection_PostProcess; give an SSD")
        found = detect(model, picture)
    shown = [
        (box, f"{names.get(label, f'class {label}')} {score:.0%}", label)
        for box, label, score in found
        if score >= arguments.threshold
    ]
    for box, caption, _ in shown:
        print(caption, "at", [round(side) for side in box])
    for box, caption, label in reversed(shown):  # the best ends up on top
        draw(picture, box, caption, label)
    picture.save(arguments.output)


if __name__ == "__main__":
    try:
        main()
    except (vx.Error, OSError) as error:
        sys.exit(str(error))
