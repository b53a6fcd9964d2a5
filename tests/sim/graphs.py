"""Seeded graphs for the engine, with odd sizes and extreme zero points."""

import os
from contextlib import closing
from unittest import mock

import numpy as np

import vx
from tests.support.build import add_input, random_stored
from vx import ops
from vx._backend import options_of
from vx._passes.pipeline import lower
from vx.sim.interface import plan


class Draw:
    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        target = self.pick("imx8mp", "imx8mp", "stm32mp25", "t527", "t527", "a733")
        self.graph = vx.Context("sim", target).create_graph()
        self.datatype = vx.DataType(self.pick("uint8", "int8", "int8"))

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def range(self, scale):
        low, high = self.datatype.limits
        return vx.Quantization.asymmetric(
            scale, self.pick(low, high, *self.rng.integers(low, high, 3))
        )

    def encoding(self, datatype=None, scale=1.0):
        """8 bits with that scale, or int16 with about their range."""
        if (datatype or self.pick(self.datatype, vx.DataType.INT16)) is not vx.DataType.INT16:
            return vx.TensorSpec(self.datatype, quantization=self.range(scale))
        return vx.TensorSpec(
            "int16", quantization=vx.Quantization.fixed_point(8 - int(np.log2(scale)))
        )

    def either(self, x):
        """`x`, or another input of its shape in int16."""
        if self.pick(True, False, False):
            return x
        return add_input(self.graph, x.shape, "int16", vx.Quantization.fixed_point(8))

    def image(self, depth=None, datatype=None):
        depth = depth or self.pick(1, 3, 8, 21, 32, 75)
        width, height, batch = *self.rng.integers(7, 20, 2), self.pick(1, 1, 2)
        quantization = None if datatype else self.range(0.5)
        if self.pick(True, False):
            return add_input(
                self.graph, (width, height, depth, batch), datatype or self.datatype, quantization
            )
        x = add_input(
            self.graph, (depth, width, height, batch), datatype or self.datatype, quantization
        )
        return ops.Transpose((1, 2, 0, 3))(x)

    def kernel(self, shape, channel_dim):
        # A power of two makes ties common, and a tiny scale needs double precision.
        scales = self.rng.choice(
            [2.0**-7, 0.00371, 0.0009, 2e-6], shape[channel_dim], p=[0.4, 0.3, 0.28, 0.02]
        )
        quantization = self.range(scales[0])
        if self.datatype is vx.DataType.INT8 and self.pick(True, True, False):
            quantization = vx.Quantization.per_channel(channel_dim, scales)
        spec = vx.TensorSpec(self.datatype, shape, "constant", quantization)
        return self.graph.create_tensor(spec, random_stored(self.rng, spec))

    def bias(self, channels):
        most = self.pick(9000, 9000, 9000, 2**25)
        return self.rng.integers(-most, most, channels, np.int32)

    def window(self):
        pad = self.rng.integers(0, 4, 4) * self.pick(0, 1)
        return {"pad": pad, "stride": self.rng.integers(1, 4, 2)}


def convolution(d):
    x, multiplier, ksize = d.image(), d.pick(0, 0, 1, 1, 2), d.rng.integers(1, 5, 2)
    channels = x.shape[2] * multiplier or d.pick(1, 5, 16, 24, 41, 70)
    shape = (*ksize, channels, 1) if multiplier else (*ksize, x.shape[2], channels)
    op = ops.Conv2d(dilation=d.rng.integers(1, 3, 2), multiplier=multiplier, **d.window())
    y = op(x, d.kernel(shape, 2 if multiplier else 3), d.bias(channels), out=d.range(1.0))
    after = d.pick(None, ops.Relu(), ops.LeakyRelu(0.1))
    return after(y, out=d.range(0.9)) if after else y


def residual(d):
    x = ops.Relu()(d.image())
    depth, size = x.shape[2], d.pick(1, 3)
    y = ops.Conv2d("same")(
        x, d.kernel((size, size, depth, depth), 3), d.bias(depth), out=d.range(0.8)
    )
    y = d.pick(ops.Add(), ops.Add(), ops.Sub())(d.pick(y, y, ops.Relu()(y)), x, out=d.range(0.7))
    return d.pick(y, ops.Relu()(y))


def other_layer(d):
    x, kind = d.image(d.pick(4, 6, 40)), d.pick("dense", "rows", "grouped", "transposed")
    depth, out = x.shape[2], d.range(4.0)
    if kind == "grouped":
        op = ops.GroupedConv2d(group_number=2, strides=d.pick((1, 1), (2, 1)), padding="same")
        return op(x, d.kernel((3, 2, depth // 2, 10), 3), d.bias(10), out=out)
    if kind == "transposed":
        op = ops.DeConv2d(stride=d.pick((2, 2), (1, 2), (3, 2)), pad=d.rng.integers(0, 2, 4))
        return op(x, d.kernel((3, 4, depth, 5), 3), d.bias(5), out=out)
    axis = 2 if kind == "dense" else 0
    kernel = d.kernel((int(np.prod(x.shape[: axis + 1])), 19), 1)
    return ops.FullyConnected(axis)(x, kernel, d.bias(19), out=out)


def pool(d):
    x, size = d.image(), d.pick((2, 2), (3, 3), (5, 2), None)
    if size is None:
        return ops.ReduceMean((0, 1), True)(x, out=d.range(0.1))
    op = ops.Pool2d(d.pick("max", "avg"), d.pick("same", "valid"), size, d.pick((1, 1), (2, 2)))
    return op(x) if op.type.name == "MAX" else op(x, out=d.range(0.4))


def resize(d):
    x, flags = d.image(), d.pick({}, {"half_pixel_centers": True}, {"align_corners": True})
    kind, factor = d.pick("nearest_neighbor", "bilinear", "bilinear"), d.pick(2, 2, 4, 3, 0.7, 1.5)
    return ops.Resize(kind, factor, **flags)(x, out=d.pick(x.quantization, d.range(0.43)))


def pointwise(d):
    x = d.pick(ops.HardSwish(), ops.Sigmoid(), ops.Abs())(d.image(), out=d.range(0.021))
    shape = d.pick(x.shape, (1, 1, x.shape[2], 1), (x.shape[0],), (1,))
    spec = vx.TensorSpec(d.datatype, shape, d.pick("input", "constant"), d.range(0.02))
    is_constant = spec.attr is vx.TensorAttribute.CONSTANT
    other = d.graph.create_tensor(spec, random_stored(d.rng, spec) if is_constant else None)
    op = d.pick(ops.Add(), ops.Sub(), ops.Multiply(), ops.Div(), ops.Minimum())
    return op(*d.pick((x, other), (other, x)), out=d.range(0.04))


def moves(d):
    x, axis = d.image(d.pick(4, 22)), d.pick(0, 1, 2)
    x = ops.Pad(d.rng.integers(0, 3, 4), d.rng.integers(0, 3, 4), const_val=3)(x)
    part = ops.StridedSlice((0,) * 4, x.shape, [1 + (each == axis) for each in range(4)])(x)
    x = ops.Concat(axis)(part, x, out=d.pick(x.quantization, d.range(0.6)))
    x = ops.Transpose(d.rng.permutation(4))(x)
    x = ops.Reshape(d.pick(x.shape[::-1], (x.shape[0] * x.shape[1], *x.shape[2:])))(x)
    return ops.ArgMax(d.pick(0, 1))(x) if d.pick(True, False) else x


def int16_layers(d):
    """Either side of a layer may be wide. Random int16 makes sums far past 32 bits."""
    x, multiplier, ksize = d.either(d.image()), d.pick(0, 0, 1), d.pick((1, 1), (3, 3), (5, 2))
    channels = x.shape[2] * multiplier or d.pick(1, 16, 41)
    shape = (*ksize, channels, 1) if multiplier else (*ksize, x.shape[2], channels)
    kernel = d.kernel(shape, 2 if multiplier else 3)
    if x.datatype is vx.DataType.INT16:
        spare = d.pick(0, 0, 3, 9, -4)  # small weights carry less often
        spec = vx.TensorSpec("int16", shape, "constant", vx.Quantization.fixed_point(19 - spare))
        kernel = d.graph.create_tensor(spec, random_stored(d.rng, spec) >> max(spare, 0))
    op = ops.Conv2d(multiplier=multiplier, **d.pick({}, d.window()))
    y = op(x, kernel, d.bias(channels), out=d.encoding())
    return d.pick(y, ops.Relu()(y))


def int16_pointwise(d):
    curve = d.pick(ops.Swish(), ops.Gelu(), ops.DataConvert(), ops.Relu6())
    x = curve(d.either(d.image()), out=d.encoding(scale=d.pick(1, 1, 4, 0.25)))
    shape = d.pick(x.shape, (1, 1, x.shape[2], 1), (1,))
    other = add_input(d.graph, shape, x.datatype, x.quantization)
    y = d.pick(ops.Add(), ops.Sub(), ops.Multiply())(x, other, out=d.encoding())
    y = ops.Pool2d("max", "same", (3, 3), (2, 2))(ops.Concat(2)(y, y))
    return ops.Resize("nearest_neighbor", 2)(ops.Pad((1, 0, 0, 0), (0, 2, 0, 0))(y))


def attention(d):
    width, tokens, heads = d.pick(8, 21, 48), d.pick(5, 37, 70), d.pick(1, 3)
    x = d.either(add_input(d.graph, (width, tokens, heads), d.datatype, d.range(0.5)))
    affine = [d.graph.create_constant(np.float32(d.rng.normal(0, 9, width))) for _ in range(2)]
    x = ops.LayerNormalization(0)(x, *affine, out=x.quantization)
    scores = ops.Matmul()(x, ops.Transpose((1, 0, 2))(x), out=d.encoding(x.datatype, 32))
    weights = ops.Softmax(0.004, d.pick(0, 0, 1))(scores, out=d.encoding(x.datatype, 2**-9))
    return ops.Matmul()(weights, x, out=d.encoding(x.datatype, 0.25))


def float_ends(d):
    """Floats in a quantized model keep NumPy's bits too."""
    x = ops.DataConvert()(
        d.image(datatype="float32"), out=vx.TensorSpec(d.datatype, quantization=d.range(2.0**-7))
    )
    x = ops.DataConvert()(x, out=vx.TensorSpec("float32"))
    depth = x.shape[2]
    kernel = np.float32(d.rng.normal(0, 1, (1, depth, 3, 3)))
    x = ops.Conv2d("same", multiplier=1)(x, kernel, np.float32(d.rng.normal(0, 1, depth)))
    x = d.pick(ops.HardSwish(), ops.Relu6(), ops.LeakyRelu(0.2), ops.Tanh(), ops.Square())(x)
    x = d.pick(ops.Add(), ops.Div(), ops.Maximum())(
        x, np.float32(d.rng.normal(0, 1, (depth, 1, 1)))
    )
    return d.pick(ops.Resize("bilinear", 1.5), ops.Pool2d("max", "same", (3, 3), (2, 2)))(x)


def floats(d):
    x, channels = d.image(datatype="float32"), d.pick(1, 5, 16, 41)
    kernel = np.float32(d.rng.normal(0, 0.3, (channels, x.shape[2], 2, 3)))
    x = ops.Conv2d(**d.window())(x, kernel, np.float32(d.rng.normal(0, 1, channels)))
    x = ops.Pool2d(d.pick("avg", "avg_android"), "same", d.pick((1, 1), (3, 2)), (2, 1))(x)
    curve = d.pick(
        ops.Tanh(), ops.Sigmoid(), ops.Swish(), ops.Gelu(True), ops.Gelu(False), ops.Relu6()
    )
    x = d.pick(ops.Softmax(0.7, d.pick(0, 2)), ops.ReduceMean((d.pick(0, 2),), True))(curve(x))
    x = d.pick(x, ops.Matmul(transpose_b=True)(x, x))
    rows = ops.Reshape((x.shape[0], x.spec.size // x.shape[0]))(x)
    return ops.FullyConnected()(rows, ops.Slice(2, (0, 0), (-1, min(rows.shape[1], 37)))(rows))


EXACT = (convolution, residual, other_layer, pool, resize, pointwise, moves, float_ends)
EXACT += (int16_layers, int16_pointwise, attention)


def run(program, target, inputs, instruction_set):
    """An `instruction_set` of None means NumPy alone."""
    chosen = {
        "VX_SIM_NUMPY_ONLY": str(int(not instruction_set)),
        "VX_SIM_ISA": instruction_set or "",
    }
    with mock.patch.dict(os.environ, chosen), closing(plan(program, target)) as ready:
        return ready.run(inputs)[0]


def check(build, seed, instruction_sets):
    draw = Draw(seed)
    graph = draw.graph
    graph.mark_output(build(draw))
    for x in graph.inputs:
        x.copy_data_to_tensor(random_stored(draw.rng, x.spec))
    lowered = lower(graph)
    inputs = [x.copy_data_from_tensor() for x in lowered.inputs]
    case = (lowered.program, options_of(graph).target, inputs)
    expected = run(*case, None)
    for name in instruction_sets:
        result, message = run(*case, name), f"{build.__name__} {seed} with {name}"
        if build is floats:  # BLAS and NumPy's functions have last bits of their own
            np.testing.assert_allclose(
                result, expected, 1e-5, 1e-5 * np.abs(expected).max(), err_msg=message
            )
        else:
            np.testing.assert_array_equal(result, expected, message)


def check_all(instruction_sets, seeds):
    for build in (*EXACT, floats):
        for seed in range(seeds * (3 if build is convolution else 1)):
            check(build, seed, instruction_sets)
