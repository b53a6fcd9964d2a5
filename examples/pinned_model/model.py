"""The model under test. Yours would be `vx.load("model.tflite", context=context)`."""

import numpy as np

import vx


def load_model(context: vx.Context) -> vx.Graph:
    """An edge detector: Sobel's two filters over a grey image of 12 by 8."""
    graph = context.create_graph()
    pixels = vx.Quantization.asymmetric(1 / 255, 0)
    image = graph.create_tensor(vx.TensorSpec("uint8", (12, 8, 1, 1), "input", pixels))
    sobel = np.outer([1, 2, 1], [-1, 0, 1])
    weights = (np.stack([sobel, sobel.T])[:, None] + 2).astype(np.uint8)
    kernel = graph.create_constant(weights, vx.Quantization.asymmetric(1, 2))
    edges = vx.ops.Conv2d()(image, kernel, out=vx.Quantization.asymmetric(0.03, 128))
    graph.mark_output(edges)
    return graph
