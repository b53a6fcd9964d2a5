"""Build a quantized CNN op by op, and read handwritten digits with it.

`VX_BACKEND=driver` runs the same graph on the vendor's driver. `train.py` made the weights,
and credits the data.
"""

from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits

import vx

UNSEEN = 360  # the last images of the set, which training left out


def build(context: vx.Context) -> vx.Graph:
    saved = np.load(Path(__file__).with_name("weights.npz"))
    graph = context.create_graph()

    def quantization(name: str) -> vx.Quantization:
        scale, zero_point = saved[f"{name}_range"]
        return vx.Quantization.asymmetric(scale, int(zero_point))

    def layer(op: vx.Operation, name: str, x: vx.Tensor) -> vx.Tensor:
        kernel = graph.create_constant(saved[f"{name}_kernel"], quantization(f"{name}_kernel"))
        return op(x, kernel, saved[f"{name}_bias"], out=quantization(name))

    pixels = vx.Quantization.asymmetric(1 / 16, 0)
    x = graph.create_tensor(vx.TensorSpec("uint8", (8, 8, 1, 1), "input", pixels))
    # The convolutions' ranges start at 0, so they need no Relu.
    x = layer(vx.ops.Conv2d(padding="same"), "conv1", x)
    x = layer(vx.ops.Conv2d(padding="same"), "conv2", x)
    x = vx.ops.Pool2d("max", ksize=(2, 2), stride=(2, 2))(x)
    graph.mark_output(layer(vx.ops.FullyConnected(axis=2), "dense", x))
    return graph


def main() -> None:
    data = load_digits()
    images, digits = data.images[-UNSEEN:].astype(np.uint8), data.target[-UNSEEN:]
    context = vx.Context()
    with build(context) as graph:
        guesses = np.array([graph(image[None, None])[0].argmax() for image in images])
    for row in range(8):
        print(*("".join(" .:*#"[value // 4] for value in image[row]) for image in images[:8]))
    print(*(f"read {guess}".center(8) for guess in guesses[:8]))
    right = np.sum(guesses == digits)
    print(f"\n{right} of {UNSEEN} unseen digits right, on {context.backend} as {context.target}")


if __name__ == "__main__":
    main()
