"""Graphs that the driver takes and computes wrongly, unless vx applies a workaround."""

import numpy as np
import pytest

import vx
from tests.support.build import add_input, random_stored
from tests.support.onnx_ops import onnx_op
from vx import ops

QUANT = vx.Quantization.asymmetric(0.05, 20)
PAD = ops.Pad([1, 1, 0, 0], [1, 1, 0, 0])
KERNEL = np.random.default_rng(1).integers(-127, 128, (1, 3, 3, 3), np.int8)


def padded(x):
    return np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)])


def weights(x, steps, quantization):
    """In the type of `x`, unless there is a scale for each channel."""
    if x.datatype is vx.DataType.UINT8 and quantization is PER_TENSOR:
        steps, quantization = (
            np.uint8(np.int32(steps) + 128),
            vx.Quantization.asymmetric(0.005, 128),
        )
    return x.graph.create_constant(steps, quantization)


def wide(x):
    return vx.Quantization.asymmetric(0.2, 131 + x.datatype.limits[0])


def depthwise(x, quantization, **window):
    kernel = weights(x, KERNEL, quantization)
    return ops.Conv2d(multiplier=1, **window)(x, kernel, out=wide(x))


def depthwise_reference(x, **attributes):
    return onnx_op("Conv", group=3, **attributes)(x, KERNEL.swapaxes(0, 1) * 0.005)


def convolved(x, ksize, **window):
    kernel = weights(x, dense_kernel(ksize), PER_TENSOR)
    convolution = ops.Conv3d if len(ksize) == 3 else ops.Conv2d
    return convolution(**window)(x, kernel, out=wide(x))


def convolved_reference(x, ksize, **attributes):
    return onnx_op("Conv", **attributes)(x, dense_kernel(ksize) * 0.005)


def dense_kernel(ksize):
    return np.random.default_rng(2).integers(-127, 128, (4, 3, *ksize[::-1]), np.int8)


def in_3d(x):
    return convolved(ops.Reshape((5, 4, 4, 3, 2))(x), (3, 2, 2))


def in_3d_reference(x):
    return convolved_reference(x.reshape(2, 3, 4, 4, 5), (3, 2, 2))


def first_image(x):
    """Some fusions are made only without a batch."""
    return ops.Slice(4, (0,) * 4, (*x.shape[:3], 1))(x)


def rectified_twice(x):
    return ops.Concat(2)(ops.Relu()(first_image(x)), ops.Relu()(first_image(x)))


def rectified(x):
    """A convolution whose range is its Relu, as in a quantized model."""
    steps = vx.Quantization.asymmetric(0.1, x.datatype.limits[0])
    return ops.Conv2d()(x, weights(x, dense_kernel((3, 3)), PER_TENSOR), out=steps)


def rectified_reference(x):
    return convolved_reference(x, (3, 3)).clip(0, 25.5)


def constant(x, real):
    spec = vx.TensorSpec(x.datatype, real.shape[::-1], "constant", wide(x))
    return x.graph.create_tensor(spec, spec.quantize(real))


def mixed(x, stride=(1, 1)):
    """A 1x1 convolution of small gain, which takes any number of channels."""
    kernel = weights(x, mixing_kernel(x.shape[2]), PER_TENSOR)
    return ops.Conv2d(stride=stride)(x, kernel, out=wide(x))


def mixed_reference(x, strides=(1, 1)):
    return onnx_op("Conv", strides=strides)(x, mixing_kernel(x.shape[1]) * 0.005)


def mixing_kernel(depth):
    return np.random.default_rng(3).integers(-60, 61, (4, depth, 1, 1), np.int8)


def grouped(x, stride=(1, 1)):
    kernel = weights(x, GROUPED_KERNEL[:, : x.shape[2] // 2], PER_TENSOR)
    return ops.GroupedConv2d(strides=stride, group_number=2)(x, kernel, out=wide(x))


def grouped_reference(x, **attributes):
    return onnx_op("Conv", group=2, **attributes)(x, GROUPED_KERNEL[:, : x.shape[1] // 2] * 0.005)


def dense(x):
    return ops.FullyConnected()(x, weights(x, MATRIX, PER_TENSOR), out=wide(x))


def prelu(x):
    steps = vx.Quantization.asymmetric(0.1, x.datatype.limits[0])
    spec = vx.TensorSpec(x.datatype, SLOPES.shape, "constant", steps)
    return ops.Prelu(2)(x, x.graph.create_tensor(spec, spec.quantize(SLOPES)), out=wide(x))


def prelu_reference(x):
    return np.where(x > 0, x, x * SLOPES[:, None, None])


def sliced_residual(x):
    y = ops.Slice(4, (1, 0, 1, 0), (9, 8, 4, 1))(ops.Reshape((10, 8, 6, 1))(x))
    return ops.Add()(y, mixed(y), out=wide(x))


def sum_and_difference(x):
    a, b = MAX_POOL(x), MAX_POOL(ops.Relu()(x))
    return ops.Sub()(ops.Add()(a, b, out=HALVED[x.datatype.value]), b, out=wide(x))


def average(kind, size, stride, padding="valid"):
    return ops.Pool2d(kind, padding, (size, size), (stride, stride))


def average_reference(size, stride, **attributes):
    return onnx_op("AveragePool", kernel_shape=[size] * 2, strides=[stride] * 2, **attributes)


BIASES = np.float32([-8, -3, 2, 6])
SLOPES = np.arange(1, 9, dtype=np.float32) / 10
MATRIX = np.random.default_rng(4).integers(-127, 128, (5, 12), np.int8)
GROUPED_KERNEL = np.random.default_rng(5).integers(-50, 51, (4, 3, 3, 3), np.int8)
HALVED = {
    "uint8": vx.Quantization.asymmetric(0.12, 148),
    "int8": vx.Quantization.asymmetric(0.12, 20),
}
"""A coarser scale, with the input's zero point."""
MAX_POOL = ops.Pool2d("max", ksize=[2, 2], stride=[2, 2])
max_pool_reference = onnx_op("MaxPool", kernel_shape=[2, 2], strides=[2, 2])
PER_TENSOR = vx.Quantization.asymmetric(0.005)
PER_CHANNEL = vx.Quantization.per_channel(2, [0.005] * 3)
FAULTS = {
    "pad, max pool": (
        lambda x: ops.Pool2d("max", ksize=[2, 2], stride=[2, 2])(PAD(x)),
        lambda x: onnx_op("MaxPool", kernel_shape=[2, 2], strides=[2, 2])(padded(x)),
    ),
    "pad, average pool": (
        lambda x: ops.Pool2d("avg_android", ksize=[3, 3], stride=[2, 2])(PAD(x)),
        lambda x: onnx_op("AveragePool", kernel_shape=[3, 3], strides=[2, 2])(padded(x)),
    ),
    "pad, padded depthwise": (
        lambda x: depthwise(PAD(x), PER_TENSOR, padding="same"),
        lambda x: depthwise_reference(padded(x), auto_pad="SAME_UPPER"),
    ),
    "pad, padded convolution on t527": (
        lambda x: convolved(PAD(x), (3, 3), padding="same"),
        lambda x: convolved_reference(padded(x), (3, 3), auto_pad="SAME_UPPER"),
    ),
    "convolution, transpose, Relu": (
        lambda x: ops.Relu()(ops.Transpose((2, 0, 1, 3))(convolved(x, (3, 3)))),
        lambda x: convolved_reference(x, (3, 3)).transpose(0, 2, 3, 1).clip(0),
    ),
    "convolution, DepthToSpace, LeakyRelu": (
        lambda x: ops.LeakyRelu(0.5)(ops.DepthToSpace(2)(convolved(x, (3, 3))), out=wide(x)),
        lambda x: onnx_op("LeakyRelu", alpha=0.5)(
            onnx_op("DepthToSpace", blocksize=2)(convolved_reference(x, (3, 3)).clip(-26.2, 24.8))
        ),
    ),
    "per-channel depthwise, strides 1 and 2": (
        lambda x: depthwise(x, PER_CHANNEL, stride=[1, 2]),
        lambda x: depthwise_reference(x, strides=[2, 1]),
    ),
    "dilation 6 on a311d": (
        lambda x: depthwise(x, PER_TENSOR, dilation=[6, 6], padding="same"),
        lambda x: depthwise_reference(x, dilations=[6, 6], pads=[6] * 4),
    ),
    "2x1 kernel on a311d": (
        lambda x: convolved(x, (2, 1), pad=[0, 1, 0, 0]),
        lambda x: convolved_reference(x, (2, 1), pads=[0, 0, 0, 1]),
    ),
    "Conv3d, Relu": (
        lambda x: ops.Relu()(in_3d(x)),
        lambda x: in_3d_reference(x).clip(0),
    ),
    "Conv3d, Clip": (
        lambda x: ops.Clip(-1, 2)(in_3d(x)),
        lambda x: in_3d_reference(x).clip(-1, 2),
    ),
    "max pool, reshape, Relu": (
        lambda x: ops.Relu()(ops.Reshape([-1, 2])(MAX_POOL(convolved(x, (3, 3))))),
        lambda x: max_pool_reference(convolved_reference(x, (3, 3))).reshape(2, -1).clip(0),
    ),
    "stride 2, max pool": (
        lambda x: MAX_POOL(
            ops.Relu()(convolved(ops.Reshape((20, 4, 3, 2))(x), (2, 2), stride=[2, 2]))
        ),
        lambda x: max_pool_reference(
            convolved_reference(x.reshape(2, 3, 4, 20), (2, 2), strides=[2, 2]).clip(0)
        ),
    ),
    "average pool, max pool": (
        lambda x: MAX_POOL(
            ops.Pool2d("avg", ksize=[2, 2], stride=[2, 2])(ops.Reshape((20, 4, 3, 2))(x))
        ),
        lambda x: max_pool_reference(
            onnx_op("AveragePool", kernel_shape=[2, 2], strides=[2, 2])(x.reshape(2, 3, 4, 20))
        ),
    ),
    "convolution, Abs on t527": (
        lambda x: ops.Abs()(convolved(x, (3, 3)), out=wide(x)),
        lambda x: np.abs(convolved_reference(x, (3, 3)).clip(-26.2, 24.8)),  # wide's range
    ),
    "bilinear resize by 5, with half pixels": (
        lambda x: ops.Resize("bilinear", 5, half_pixel_centers=True)(x),
        lambda x: onnx_op("Resize", mode="linear")(x, None, np.float32([1, 1, 5, 5])),
    ),
    "range as Relu, constant Add": (
        lambda x: ops.Add()(rectified(x), constant(x, BIASES.reshape(1, 4, 1, 1)), out=wide(x)),
        lambda x: rectified_reference(x) + BIASES[:, None, None],
    ),
    "range as Relu, DataConvert": (
        lambda x: ops.DataConvert()(rectified(x), out=wide(x)),
        rectified_reference,
    ),
    "convolution, reshape, constant Add along another axis": (
        lambda x: ops.Add()(ops.Reshape((4, -1))(mixed(x)), constant(x, BIASES), out=wide(x)),
        lambda x: mixed_reference(x).reshape(-1, 4) + BIASES,
    ),
    "pad, FullyConnected": (lambda x: dense(PAD(x)), lambda x: padded(x) @ MATRIX.T * 0.005),
    "two average pools that skip padding": (
        lambda x: average("avg_android", 2, 2)(average("avg_android", 3, 3, "same")(x)),
        lambda x: average_reference(2, 2)(average_reference(3, 3, auto_pad="SAME_UPPER")(x)),
    ),
    "average pool, reshape, 1x1 convolution": (
        lambda x: mixed(ops.Reshape((80, 1, 3, 2))(average("avg", 3, 1, "same")(x))),
        lambda x: mixed_reference(
            average_reference(3, 1, pads=[1] * 4, count_include_pad=1)(x).reshape(2, 3, 1, 80)
        ),
    ),
    "average pool of one element": (
        lambda x: average("avg", 1, 1)(ops.Slice(4, (0,) * 4, (1,) * 4)(x)),
        lambda x: x[:1, :1, :1, :1],
    ),
    "Relu of nothing negative, Concat": (
        lambda x: ops.Concat(2)(ops.Relu()(y := rectified(first_image(x))), y),
        lambda x: np.tile(rectified_reference(x[:1]), (1, 2, 1, 1)),
    ),
    "Concat, reshape, Concat of that twice": (
        lambda x: ops.Concat(2)(y := ops.Reshape((8, 10, 6, 1))(rectified_twice(x)), y),
        lambda x: np.tile(x[:1].clip(0).reshape(1, 3, 10, 8), (1, 4, 1, 1)),
    ),
    "convolution, transpose, Prelu on t527": (
        lambda x: prelu(ops.Transpose((0, 2, 1, 3))(mixed(x))),
        lambda x: prelu_reference(mixed_reference(x).swapaxes(1, 2)),
    ),
    "SpaceToDepth, stride 2 on t527": (
        lambda x: mixed(ops.SpaceToDepth((2, 2))(first_image(x)), (2, 2)),
        lambda x: mixed_reference(onnx_op("SpaceToDepth", blocksize=2)(x[:1]), (2, 2)),
    ),
    "1x1 pool of stride 2, convolutions on t527": (
        lambda x: mixed(
            convolved(ops.Pool2d("max", ksize=[1, 1], stride=[2, 2])(first_image(x)), (3, 3))
        ),
        lambda x: mixed_reference(convolved_reference(x[:1, :, ::2, ::2], (3, 3))),
    ),
    "groups, strides 1 and 2 on t527": (
        lambda x: mixed(grouped(mixed(first_image(x)), (1, 2))),
        lambda x: mixed_reference(grouped_reference(mixed_reference(x[:1]), strides=[2, 1])),
    ),
    "slice, residual Add on t527": (
        sliced_residual,
        lambda x: (y := x.reshape(1, 6, 8, 10)[:, 1:5, :, 1:]) + mixed_reference(y),
    ),
    "Add and Sub with one zero point on t527": (sum_and_difference, max_pool_reference),
    "bilinear resize of a batch": (
        lambda x: ops.Resize("bilinear", 2, align_corners=True)(x),
        lambda x: onnx_op("Resize", mode="linear", coordinate_transformation_mode="align_corners")(
            x, None, np.float32([1, 1, 2, 2])
        ),
    ),
}


@pytest.mark.parametrize("datatype", ["int8", "uint8"])
@pytest.mark.parametrize("fault", FAULTS)
def test_the_result_is_the_definitions(backend, fault, datatype):
    """ovxlib copies int8 tensors to and from uint8, which hides some faults."""
    build, reference = FAULTS[fault]
    target = fault.partition(" on ")[2] or "imx8mp"
    with vx.Context(backend, target).create_graph() as graph:
        quantization = vx.Quantization.asymmetric(0.05, 148 + np.iinfo(datatype).min)
        x = add_input(graph, (10, 8, 3, 2), datatype, quantization)
        y = graph.mark_output(build(x))
        data = random_stored(np.random.default_rng(0), x.spec)
        (result,) = graph(data)
    expected = y.spec.quantize(reference(x.spec.dequantize(data)))
    np.testing.assert_allclose(np.int32(result), expected, atol=1)


def plus_biases(x):
    return ops.Add()(x, constant(x, BIASES.reshape(1, 4, 1, 1)), out=wide(x))


def times_biases(x):
    return ops.Multiply()(y := mixed(x), constant(y, BIASES.reshape(1, 4, 1, 1)), out=wide(x))


def add_another(x):
    return ops.Add()(x, add_input(x.graph, x.shape, x.datatype, x.quantization), out=wide(x))


READ_OUTPUTS = {
    "reshape, convolution": (ops.Reshape((8, 10, 3, 1)), mixed),
    "slice, convolution": (ops.Slice(4, (1, 0, 0, 0), (8, 8, 3, 1)), mixed),
    "slice, Add on t527": (
        ops.Slice(4, (0, 0, 1, 0), (10, 8, 2, 1)),
        add_another,
    ),
    "pad, convolution": (PAD, lambda x: convolved(x, (3, 3))),
    "convolution, constant Add": (mixed, plus_biases),
    "constant Multiply, constant Add": (times_biases, plus_biases),
    "convolution, Add on t527": (mixed, add_another),
    "range as Relu, Relu on t527": (lambda x: MAX_POOL(rectified(x)), ops.Relu()),
    "two average pools": (average("avg", 2, 2), average("avg", 2, 2)),
    "average pool, 1x1 convolution": (average("avg", 3, 1, "same"), mixed),
    "transpose, Multiply by a number": (
        lambda x: ops.Transpose((2, 0, 1, 3))(mixed(x)),
        lambda x: ops.Multiply()(x, constant(x, np.float32([0.6])), out=wide(x)),
    ),
    "Concat, groups": (lambda x: ops.Concat(2)(x, ops.Relu()(x)), grouped),
}


@pytest.mark.emulator
@pytest.mark.parametrize("fault", READ_OUTPUTS)
def test_an_output_that_is_read_is_written_too(fault):
    """In uint8, since the driver copies an int8 output, which hides the fault."""
    first, second = READ_OUTPUTS[fault]
    results = []
    for backend in ("sim", "driver"):
        with vx.Context(backend, fault.partition(" on ")[2] or "imx8mp").create_graph() as graph:
            x = add_input(graph, (10, 8, 3, 1), "uint8", vx.Quantization.asymmetric(0.05, 148))
            graph.mark_output(second(graph.mark_output(first(x))))
            rng = np.random.default_rng(0)
            results.append(graph(*(random_stored(rng, x.spec) for x in graph.inputs)))
    for ours, theirs in zip(*results, strict=True):
        np.testing.assert_allclose(np.int32(theirs), ours, atol=1)


def test_two_layers_cut_one_tensor_into_rows(backend):
    with vx.Context(backend).create_graph() as graph:
        x = add_input(graph, (7, 16, 3, 2), "uint8", vx.Quantization.asymmetric(0.01, 128))
        rng = np.random.default_rng(0)
        kernels = [rng.integers(-127, 128, shape, np.int8) for shape in ((8, 7), (10, 336))]
        for axis, kernel in zip((0, 2), kernels, strict=True):
            layer = ops.FullyConnected(axis)
            graph.mark_output(layer(x, weights(x, kernel, PER_TENSOR), out=wide(x)))
        data = random_stored(rng, x.spec)
        results = graph(data)
    for y, kernel, result in zip(graph.outputs, kernels, results, strict=True):
        rows = x.spec.dequantize(data).reshape(*result.shape[:-1], -1)
        np.testing.assert_allclose(
            np.int32(result), y.spec.quantize(rows @ kernel.T * 0.005), atol=1
        )


@pytest.mark.parametrize(("target", "width"), [("a733", 8190), ("v853", 66_000)])
def test_an_int8_input_that_the_driver_would_copy_wrongly_is_refused(target, width):
    with vx.Context("sim", target).create_graph() as graph:
        x = add_input(graph, (width, 2), "int8", vx.Quantization.asymmetric(0.1))
        graph.mark_output(ops.Relu()(x))
        with pytest.raises(vx.UnsupportedError, match="make it uint8"):
            graph.compile()


@pytest.mark.parametrize(
    ("activation", "reference"),
    [(ops.Relu(), lambda x: x.clip(0)), (ops.Abs(), np.abs)],
    ids=["Relu", "Abs"],
)
def test_a_rectifier_between_reshapes_writes_the_output(backend, activation, reference):
    """In uint8, since the driver copies an int8 output, which hides the fault."""
    with vx.Context(backend).create_graph() as graph:
        x = add_input(graph, (10, 8, 3, 2), "uint8", vx.Quantization.asymmetric(0.02, 128))
        kernel = graph.create_constant(
            np.uint8(np.int32(dense_kernel((3, 3))) + 128), vx.Quantization.asymmetric(0.005, 128)
        )
        steps = vx.Quantization.asymmetric(0.2, 128)
        flat = ops.Reshape([-1])(ops.Conv2d()(x, kernel, out=steps))
        y = graph.mark_output(ops.Reshape([-1, 2])(activation(flat, out=steps)))
        data = random_stored(np.random.default_rng(0), x.spec)
        (result,) = graph(data)
    expected = reference(convolved_reference(x.spec.dequantize(data), (3, 3))).reshape(2, -1)
    np.testing.assert_allclose(np.int32(result), y.spec.quantize(expected), atol=1)


@pytest.mark.emulator
@pytest.mark.parametrize("target", ["a311d", "s905d3", "stm32mp25"])
def test_a_2x1_kernel_has_the_cores_arithmetic(target):
    """A shader would round some of so many results the other way."""
    results = []
    for backend in ("sim", "driver"):
        with vx.Context(backend, target).create_graph() as graph:
            x = add_input(graph, (128, 128, 1, 1), "uint8", vx.Quantization.asymmetric(0.05, 120))
            kernel = graph.create_constant(
                np.uint8([[[[120, 130]]]]), vx.Quantization.asymmetric(0.05, 128)
            )
            graph.mark_output(ops.Conv2d(pad=[0, 1, 0, 0])(x, kernel, out=x.quantization))
            results += graph(random_stored(np.random.default_rng(0), x.spec))
    np.testing.assert_array_equal(*results)


def test_a_slice_of_a_transposed_tensor(backend):
    with vx.Context(backend).create_graph() as graph:
        x = add_input(graph, (8, 8, 4, 1), "uint8", QUANT)
        graph.mark_output(ops.Slice(4, (0, 0, 1, 0), (4, 8, 2, 1))(ops.Transpose((2, 0, 1, 3))(x)))
        data = random_stored(np.random.default_rng(0), x.spec)
        (result,) = graph(data)
    np.testing.assert_array_equal(result, data.transpose(0, 2, 3, 1)[:, 1:3])


@pytest.mark.parametrize("convert", [ops.Cast(), ops.DataConvert()], ids=["Cast", "DataConvert"])
def test_indices_are_quantized_to_the_nearest_step(backend, convert):
    steps = vx.TensorSpec("int8", quantization=vx.Quantization.asymmetric(47 / 255, -128))
    with vx.Context(backend).create_graph() as graph:
        real = convert(add_input(graph, (48,), "int32"), out=vx.TensorSpec("float32"))
        graph.mark_output(ops.DataConvert()(real, out=steps))
        (result,) = graph(np.arange(48, dtype=np.int32))
    np.testing.assert_array_equal(result, np.rint(np.arange(48) * 255 / 47) - 128)


def test_int16_layers_in_a_chain(backend):
    steps = vx.TensorSpec("int16", quantization=vx.Quantization.fixed_point(10))
    kernel = dense_kernel((2, 2))
    with vx.Context(backend).create_graph() as graph:
        x = add_input(graph, (10, 8, 3, 1))
        rectified = ops.Relu()(ops.DataConvert()(x, out=steps))
        weights = graph.create_constant(np.int16(kernel), vx.Quantization.fixed_point(7))
        larger = ops.DeConv2d(stride=[2, 2])(rectified, weights, out=steps)
        graph.mark_output(ops.Clip(-0.5, 1)(larger))
        data = random_stored(np.random.default_rng(0), x.spec)
        (result,) = graph(data)
    expected = onnx_op("ConvTranspose", strides=[2, 2])(
        np.rint(data * 1024).clip(0), kernel.swapaxes(0, 1) / 128
    )
    np.testing.assert_allclose(result, expected.clip(-512, 1024), atol=1)


def test_an_abs_of_a_long_output_is_not_fenced_into_a_copy(backend):
    with vx.Context(backend).create_graph() as graph:
        x = add_input(graph, (70_000,), "uint8", QUANT)
        rectified = graph.mark_output(ops.Relu()(x))
        graph.mark_output(ops.Abs()(rectified, out=QUANT))
        data = random_stored(np.random.default_rng(0), x.spec)
        _, result = graph(data)
    np.testing.assert_allclose(np.int32(result), data.clip(20), atol=1)
