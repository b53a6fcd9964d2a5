"""Small float ONNX models, whose expected values come from ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime

from tests.analysis.models import write_onnx

SHAPE = (1, 3, 12, 16)


class Net:
    """Each method adds a node, and returns the name of its result."""

    def __init__(self):
        self.nodes, self.constants, self.rng = [], {}, np.random.default_rng(0)

    def constant(self, data, dtype=np.float32):
        self.constants[name := f"c{len(self.constants)}"] = np.asarray(data, dtype)
        return name

    def op(self, kind, *inputs, **attributes):
        name = f"{kind.lower()}{len(self.nodes)}"
        inputs = [x if isinstance(x, str) else self.constant(x) for x in inputs]
        self.nodes.append(onnx.helper.make_node(kind, inputs, [f"{name}_out"], name, **attributes))
        return f"{name}_out"

    def conv(self, x, depth, channels, size=3, group=1, gains=1, offset=0, **attributes):
        shape = channels, depth // group, size, size
        kernel = self.rng.normal(0, np.sqrt(2 / np.prod(shape[1:])), shape)
        kernel *= np.reshape(gains, (-1, 1, 1, 1))
        bias = self.rng.normal(0, 0.1, channels) * gains + offset
        return self.op("Conv", x, kernel, bias, group=group, pads=[size // 2] * 4, **attributes)

    def silu(self, x):
        return self.op("Mul", x, self.op("Sigmoid", x))

    def reshape(self, x, *shape):
        return self.op("Reshape", x, self.constant(shape, np.int64))

    def save(self, path):
        self.nodes[-1].output[0] = "y"
        write_onnx(path, self.nodes, SHAPE, **self.constants)
        return path


def mobile(path):
    """An inverted residual with uneven channels, a gate, split activations and a classifier."""
    net = Net()
    x = net.conv("x", 3, 8, strides=[2, 2])
    x = net.op("Div", net.op("Mul", x, net.op("Clip", net.op("Add", x, 3), 0, 6)), 6)
    gains = np.geomspace(0.1, 4, 16)
    wide = net.op("Relu", net.conv(x, 8, 16, 1, gains=gains))
    wide = net.op("Clip", net.conv(wide, 16, 16, group=16, gains=1 / gains), 0, 6)
    gate = net.op("HardSigmoid", net.conv(net.op("GlobalAveragePool", wide), 16, 16, 1))
    x = net.op("Add", x, net.conv(net.op("Mul", wide, gate), 16, 8, 1))
    x = net.op("Concat", net.silu(net.conv(x, 8, 6)), net.op("Relu", net.conv(x, 8, 4, 1)), axis=1)
    x = net.op("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    net.op("Gemm", net.op("Flatten", x), net.rng.normal(0, 0.1, (120, 10)), np.zeros(10))
    return net.save(path)


def detector(path):
    """As YOLO ends: boxes in pixels and scores from 0 to 1, in one tensor of (1, 4 + 5, 192)."""
    net = Net()
    x = net.silu(net.conv("x", 3, 8))
    boxes = net.reshape(net.conv(x, 8, 4), 1, 4, -1)
    boxes = net.op("Mul", net.op("Add", boxes, net.rng.uniform(0, 80, (1, 4, 192))), 8)
    scores = net.op("Sigmoid", net.reshape(net.conv(x, 8, 5, offset=-2), 1, 5, -1))
    net.op("Concat", boxes, scores, axis=1)
    return net.save(path)


def samples(count=24, seed=1):
    """Smooth pictures, whose neighbours are alike as in real ones."""
    rng = np.random.default_rng(seed)
    coarse = rng.normal(0, 1, (count, 1, 3, 3, 4)).repeat(4, -1).repeat(4, -2)
    return list(np.float32(coarse + rng.normal(0, 0.3, coarse.shape)))


def run_onnx(path, inputs):
    session = onnxruntime.InferenceSession(str(path))
    return np.stack([session.run(None, {"x": x})[0] for x in inputs])


def run_real(graph, inputs):
    (x,), (y,) = graph.inputs, graph.outputs
    return np.stack([y.spec.dequantize(graph(x.spec.quantize(real))[0]) for real in inputs])


def decibels(actual, expected):
    return 10 * np.log10(np.var(expected) / np.mean(np.square(actual - expected)))
