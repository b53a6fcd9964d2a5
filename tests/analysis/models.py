"""Small models for the tools."""

import numpy as np
import onnx

import vx
from tests.formats.tflite.writer import Writer

HOSTILE = '<script>document.title="ran"</script>\\N&lt;"\x1b[2J'
ACTIVATIONS = vx.Quantization.asymmetric(0.05, 3)


def convolution(writer, x, shape, size, *, seed, per_channel=False, stride=1):
    """An int8 convolution from the NHWC tensor `x` to one of `shape`."""
    rng, depth = np.random.default_rng(seed), writer.subgraph.tensors[x].shape[3]
    weights = rng.integers(-127, 128, (shape[3], size, size, depth), np.int8)
    scales = np.linspace(1, 2, shape[3]) / (150 * size * depth**0.5)

    def quantization(axis, scales):
        if per_channel:
            return vx.Quantization.per_channel(axis, scales.tolist())
        return vx.Quantization.asymmetric(scales[0], 0)

    kernel = writer.constant(weights, quantization(3, scales))
    bias = writer.constant(np.zeros(shape[3], np.int32), quantization(0, 0.05 * scales))
    y = writer.tensor(shape, "int8", ACTIVATIONS)
    options = {"padding": "SAME", "stride_w": stride, "stride_h": stride}
    return writer.op("CONV_2D", [x, kernel, bias], y, **options)


def write_residual(path, *, per_channel=False, name=None):
    """Nodes 0 to 2 are convolutions, 3 adds the results of 0 and 2, and 4 is a convolution.

    `name` is given to every tensor.
    """
    writer = Writer()
    x = writer.input((1, 6, 8, 3), "int8", ACTIVATIONS)
    a = convolution(writer, x, (1, 6, 8, 5), 3, seed=0, per_channel=per_channel)
    b = convolution(writer, a, (1, 6, 8, 4), 1, seed=1, per_channel=per_channel)
    c = convolution(writer, b, (1, 6, 8, 5), 3, seed=2, per_channel=per_channel)
    writer.subgraph.tensors[c].quantization.scale = [0.037]
    d = writer.op("ADD", [a, c], writer.tensor((1, 6, 8, 5), "int8", ACTIVATIONS))
    y = convolution(writer, d, (1, 6, 8, 2), 1, seed=3, per_channel=per_channel)
    for tensor in writer.subgraph.tensors if name is not None else ():
        tensor.name = name
    path.write_bytes(writer.finish(y))
    return path


def write_onnx(path, nodes, x_shape, y_type=onnx.TensorProto.FLOAT, **constants):
    """`nodes` lead from the float input "x" to the output "y"."""
    graph = onnx.helper.make_graph(
        nodes,
        "test",
        [onnx.helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, x_shape)],
        [onnx.helper.make_tensor_value_info("y", y_type, None)],
        [onnx.numpy_helper.from_array(np.asarray(data), name) for name, data in constants.items()],
    )
    opsets = [onnx.helper.make_opsetid("", 17)]
    onnx.save(onnx.helper.make_model(graph, opset_imports=opsets, ir_version=8), path)
    return path


def node(op, inputs, output, **attributes):
    return onnx.helper.make_node(op, inputs.split(), [output], f"{output}_node", **attributes)
