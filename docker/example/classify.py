"""Name what each image shows, with a classifier that takes uint8 RGB pixels."""

import argparse
from pathlib import Path

from PIL import Image

import vx


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="a .tflite or .nb file")
    parser.add_argument("labels", type=Path, help="class names, one a line")
    parser.add_argument("images", type=Path, nargs="+")
    arguments = parser.parse_args()

    labels = arguments.labels.read_text().splitlines()
    with vx.load(arguments.model) as model:
        # On a board, the NPU reads and writes these very arrays.
        pixels, scores = model.inputs[0].map(), model.outputs[0].map()
        _, height, width, _ = pixels.shape
        for path in arguments.images:
            with Image.open(path) as image:
                pixels[0] = image.convert("RGB").resize((width, height))
            model.run()
            print(f"{path}: {labels[scores.argmax()]}")


if __name__ == "__main__":
    main()
