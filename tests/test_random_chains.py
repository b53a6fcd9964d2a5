"""The simulator against the emulator on random chains of layers, which the driver may fuse.

For a long run: VX_DRAWS=1000 pytest tests/test_random_chains.py --full -k imx8mp

The quarry is gross faults. An output's step is at least what one step of each input can move it
by, and its range holds every value. So a layer hands a difference on without enlarging it, and adds
at most one step of its own, whether it rounds another way or a fusion skips its rounding.
"""

import math
import os
from dataclasses import dataclass, replace

import numpy as np
import pytest

import vx
from tests.support.random_ops import pick
from vx import ops

pytestmark = pytest.mark.emulator

DRAWS = int(os.environ.get("VX_DRAWS", "100"))
FLOAT_STEP = 1e-4
"""Stands in for a step in float32, as a share of the largest value."""


class Chain:
    """A graph under construction. Ranges come from each tensor's `real` values, in float32."""

    def __init__(self, graph, datatype):
        self.graph, self.datatype = graph, datatype
        self.rng = None
        self.feeds, self.real, self.roundings = [], {}, {}
        self._inherited = {}

    def pick(self, *choices):
        return pick(self.rng, choices)

    def step(self, x):
        """A float tensor keeps the steps of the quantized ones that it comes from."""
        return x.spec.scale if x.quantization else self._inherited.get(x, 0)

    def spec(self, real, least_step=0.0, margin=0.04):
        if self.datatype == "float32":
            return vx.TensorSpec("float32")
        low, high = min(real.min(), 0), max(real.max(), 1e-3)
        scale = max((high - low) / 255 * (1 + 2 * margin), least_step) * self.rng.uniform(1, 1.2)
        below = round(255 * -low / (high - low) * (1 - 2 * margin) + 255 * margin) if low else 0
        quantization = vx.Quantization.asymmetric(scale, below + np.iinfo(self.datatype).min)
        return vx.TensorSpec(self.datatype, quantization=quantization)

    def source(self, real, role, spec=None):
        spec = spec or self.spec(real)
        spec = vx.TensorSpec(spec.datatype, real.shape[::-1], role, spec.quantization)
        stored = spec.quantize(real)
        if role == "input":
            self.feeds.append(stored)
        x = self.graph.create_tensor(spec, None if role == "input" else stored)
        self.real[x], self.roundings[x] = np.float32(spec.dequantize(stored)), 0
        return x

    def input(self, shape):
        """Planes differ in their means, so that pooling leaves something to get wrong."""
        means = self.rng.uniform(-2, 2, (*shape[:1:-1], 1, 1)[-len(shape) :])
        return self.source(means + self.rng.uniform(-3, 3, shape[::-1]), "input")

    def constant(self, shape, low, high):
        return self.source(self.rng.uniform(low, high, shape[::-1]), "constant")

    def in_float32(self, op, inputs):
        with vx.Context("sim").create_graph() as graph:
            for y in op.apply(*(graph.create_constant(self.real[x]) for x in inputs)):
                graph.mark_output(y)
            return graph()

    def record(self, outputs, reals, inputs, roundings):
        for y, real in zip(outputs, reals, strict=True):
            self.real[y] = real
            self._inherited[y] = max(map(self.step, inputs))
            self.roundings[y] = max(self.roundings[x] for x in inputs) + roundings

    def move(self, op, x, roundings=0):
        """Apply an op that keeps the scale, and give all its outputs."""
        reals = self.in_float32(op, [x])
        outputs = op.apply(x, out=[replace(x.spec.as_transient_spec(), shape=())] * len(reals))
        self.record(outputs, reals, [x], roundings)
        return outputs

    def compute(self, op, *inputs, gains=(1,), rectified=False):
        """`gains` bound the op's slope in each input. `rectified` makes the range act as a Relu."""
        (real,) = self.in_float32(op, inputs)
        if rectified and self.datatype != "float32":
            real = real.clip(0)
        step = sum(gain * self.step(x) for gain, x in zip(gains, inputs, strict=False))
        y = op(*inputs, out=self.spec(real, step))
        self.record([y], [real], inputs, 1)
        self._inherited[y] = step
        return y

    def weighted(self, op, x, shape, channels):
        """Roundings are unrelated to the weights, so they add up as the root of the squares."""
        taps = math.prod(shape) // channels
        real = self.rng.uniform(-1, 1, shape[::-1]) * math.sqrt(3 / taps)
        is_signed = self.datatype == "int8"
        symmetric = vx.Quantization.asymmetric(np.abs(real).max() / 127, 0)
        spec = vx.TensorSpec("int8", quantization=symmetric) if is_signed else None
        kernel = self.source(real, "constant", spec)
        steps = vx.Quantization.asymmetric(x.spec.scale * kernel.spec.scale)
        spec = vx.TensorSpec("int32", quantization=steps) if x.quantization else None
        bias = self.source(self.rng.uniform(-1, 1, channels), "constant", spec)
        return self.compute(op, x, kernel, bias, rectified=self.rng.random() < 0.25)

    def reshaped(self, x, shape):
        return x if x.shape == shape else self.move(ops.Reshape(shape), x)[0]

    def image(self, x):
        return self.reshaped(x, (*(1,) * (4 - len(x.shape)), *x.shape))

    def partner(self, x):
        """A second operand: an earlier tensor, a new input, or a convolution's result."""
        earlier = [y for y in self.real if y.shape == x.shape and not y.is_const_tensor]
        earlier = [y for y in earlier if y is not x]
        kind = self.pick("earlier", "earlier", "input", "sibling", "residual")
        if kind == "earlier" and earlier:
            return self.pick(*earlier)
        if kind == "input" or len(x.shape) != 4:
            return self.input(x.shape)
        depth = x.shape[2]
        source = self.input(x.shape) if kind == "sibling" else x
        return self.weighted(ops.Conv2d(), source, (1, 1, depth, depth), depth)

    def tolerance(self, y):
        """In stored units. One step more allows for a rounding that only one backend makes."""
        digits = FLOAT_STEP * max(np.abs(self.real[y]).max(), 1)
        step = 1 if y.quantization else max(digits, self.step(y))
        return step * (self.roundings[y] + 1) if self.roundings[y] else 0


def window(chain):
    ksize = chain.pick((1, 1), (2, 2), (3, 3), (3, 3), (3, 3), (5, 5), (1, 3), (3, 1))
    stride = chain.pick((1, 1), (1, 1), (1, 1), (2, 2), (2, 2), (2, 1), (1, 2), (3, 3))
    dilation = chain.pick((1, 1), (1, 1), (2, 2)) if stride == (1, 1) else (1, 1)
    return ksize, (chain.pick("same", "valid"), stride, dilation)


def convolution(chain, x):
    x, (ksize, sliding), channels = chain.image(x), window(chain), chain.pick(3, 4, 8)
    return chain.weighted(ops.Conv2d(*sliding), x, (*ksize, x.shape[2], channels), channels)


def pointwise(chain, x):
    x = chain.image(x)
    channels = chain.pick(4, 8, x.shape[2])
    return chain.weighted(ops.Conv2d(), x, (1, 1, x.shape[2], channels), channels)


def depthwise(chain, x):
    x, (ksize, sliding), multiplier = chain.image(x), window(chain), chain.pick(1, 1, 1, 2)
    channels = x.shape[2] * multiplier
    return chain.weighted(ops.Conv2d(*sliding, multiplier), x, (*ksize, channels, 1), channels)


def grouped(chain, x):
    x, (ksize, sliding) = chain.image(x), window(chain)
    return chain.weighted(ops.GroupedConv2d(*sliding, 2), x, (*ksize, x.shape[2] // 2 or 1, 4), 4)


def transposed_convolution(chain, x):
    x = chain.image(x)
    size, stride, pad = chain.pick((2, 2, 0), (2, 2, 0), (3, 2, 0), (4, 2, 1), (3, 1, 1))
    op = ops.DeConv2d(stride=(stride, stride), pad=(pad,) * 4)
    return chain.weighted(op, x, (size, size, x.shape[2], 4), 4)


def convolution_1d(chain, x):
    x = chain.image(x)
    x = chain.reshaped(x, (x.shape[0] * x.shape[1], *x.shape[2:]))
    op = ops.Conv1d(chain.pick("same", "valid"), chain.pick(1, 2))
    return chain.weighted(op, x, (chain.pick(1, 3), x.shape[1], 4), 4)


def fully_connected(chain, x):
    axis, channels = chain.pick(0, *[max(len(x.shape) - 2, 0)] * 2), chain.pick(4, 8, 10)
    features = math.prod(x.shape[: axis + 1])
    return chain.weighted(ops.FullyConnected(axis), x, (features, channels), channels)


def pool(*kinds):
    def layer(chain, x):
        x = chain.image(x)
        size, stride = chain.pick((2, 2), (2, 2), (3, 2), (3, 1), (2, 1), (3, 3), (1, 2), (0, 1))
        ksize = (size, size) if size else x.shape[:2]
        padding = chain.pick("same", "valid") if size else "valid"
        op = ops.Pool2d(chain.pick(*kinds), padding, ksize, (stride, stride))
        return chain.move(op, x, 1)[0] if chain.rng.random() < 0.8 else chain.compute(op, x)

    return layer


def pad(chain, x):
    front, back = chain.pick(
        *[((1, 1, 0, 0), (1, 1, 0, 0)), ((0, 0, 0, 0), (1, 1, 0, 0))] * 2,
        ((2, 0, 0, 0), (1, 0, 0, 0)),
        ((0, 0, 0, 0), (0, 0, 4, 0)),
        ((1, 1, 1, 0), (1, 1, 1, 0)),
    )
    value, mode = chain.pick(*[(0, "constant")] * 4, (1, "constant"), (0, "reflect"), (0, "edge"))
    return chain.move(ops.Pad(front, back, value, mode), chain.image(x), abs(value))[0]


def activation(*choices, gain=1):
    def layer(chain, x):
        return chain.compute(chain.pick(*choices), x, gains=[gain])

    return layer


def relu(chain, x):
    return chain.move(ops.Relu(), x)[0] if chain.pick(True, False) else chain.compute(ops.Relu(), x)


def prelu(chain, x):
    x = chain.image(x)
    return chain.compute(ops.Prelu(2), x, chain.constant(x.shape[2:3], 0.05, 0.6))


def swish(chain, x):
    return arithmetic(chain, ops.Multiply(), x, chain.compute(ops.Sigmoid(), x, gains=[0.25]))


def arithmetic(chain, op, *operands):
    a, b = chain.pick(operands, operands, operands[::-1])
    is_product = isinstance(op, ops.Multiply)
    slopes = [np.abs(chain.real[other]).max() if is_product else 1 for other in (b, a)]
    gains = [0 if x.is_const_tensor else slope for x, slope in zip((a, b), slopes, strict=True)]
    return chain.compute(op, a, b, gains=gains, rectified=chain.rng.random() < 0.15)


def with_tensor(op):
    def layer(chain, x):
        is_gate = len(x.shape) == 4 and chain.rng.random() < 0.2
        other = chain.input((1, 1, *x.shape[2:])) if is_gate else chain.partner(x)
        return arithmetic(chain, op, x, other)

    return layer


def with_constant(op):
    def layer(chain, x):
        channels = (1, 1, x.shape[2], 1) if len(x.shape) == 4 else (x.shape[0], 1)
        shape = chain.pick(channels, channels, channels, (1,), x.shape[:1], x.shape)
        return arithmetic(chain, op, x, chain.constant(shape, chain.pick(-1.5, 0.5), 1.5))

    return layer


def concat(chain, x):
    axis = chain.pick(*range(len(x.shape)), *[max(len(x.shape) - 2, 0)] * 3)
    parts = [x, chain.partner(x)][:: chain.pick(1, -1)]
    widest = max(parts, key=lambda part: part.spec.scale)
    return chain.compute(ops.Concat(axis), *parts, gains=[part is widest for part in parts])


def concat_alike(chain, x):
    """With one scale throughout, the driver makes the inputs views of the output."""
    axis = chain.pick(*range(len(x.shape)), *[max(len(x.shape) - 2, 0)] * 3)
    other = chain.pick(x, chain.source(chain.rng.permuted(chain.real[x]), "input", x.spec))
    other = chain.move(ops.Relu(), other)[0] if chain.pick(True, False) else other
    op, parts = ops.Concat(axis), chain.pick((x, other), (other, x))
    y = op(*parts, out=replace(x.spec.as_transient_spec(), shape=()))
    chain.record([y], chain.in_float32(op, parts), parts, 0)
    return y


def long_axis(chain, x):
    return chain.pick(
        *[axis for axis in (0, 1, 2, 2, 2, 3) if (*x.shape, 1, 1, 1)[axis] > 1] or [0]
    )


def split(chain, x):
    axis = long_axis(chain, x)
    half = x.shape[axis] // 2
    parts = chain.move(ops.Split(axis, (half, x.shape[axis] - half)), x)
    kept, other = chain.pick(parts, parts[::-1])
    if chain.pick(True, False):
        chain.graph.mark_output(other)
    return kept


def part(chain, x):
    begin, end, stride = [0] * len(x.shape), list(x.shape), [1] * len(x.shape)
    start, trim, step = chain.pick((1, 0, 1), (0, 1, 1), (1, 1, 1), (0, 0, 2), (1, 0, 2))
    for axis in chain.pick([long_axis(chain, x)], [long_axis(chain, x)], [0, 1]):
        begin[axis], end[axis], stride[axis] = start, end[axis] - trim, step
    return chain.move(ops.StridedSlice(begin, end, stride), x)[0]


def reshape(chain, x):
    w, h, c, n = (*(1,) * (4 - len(x.shape)), *x.shape)
    shapes = [(w * h * c, n), (w * h, c, n), (w, h * c, n), (h, w, c, n), (w * h, 1, c, n)]
    return chain.reshaped(x, chain.pick(*shapes, (1, 1, w * h * c, n), (w, h, c * n, 1)))


def transpose(chain, x):
    usual = [(2, 0, 1, 3), (1, 2, 0, 3)] * 2 + [(1, 0, 2, 3), (0, 2, 1, 3), (0, 1, 3, 2)]
    perm = chain.pick(*usual) if len(x.shape) == 4 else (1, 0, *range(2, len(x.shape)))
    return chain.move(ops.Transpose(perm), x)[0]


def move(*choices):
    return lambda chain, x: chain.move(chain.pick(*choices), chain.image(x))[0]


def resize(chain, x):
    flags = chain.pick({}, {"align_corners": True}, {"half_pixel_centers": True})
    op = ops.Resize(chain.pick("nearest_neighbor", "bilinear"), chain.pick(2, 2, 0.5), **flags)
    return chain.move(op, chain.image(x), 1)[0]


def mean(chain, x):
    axes = chain.pick((0, 1), (0, 1), (0, 1), (0,), (2,))
    return chain.compute(ops.ReduceMean(axes, chain.pick(True, False)), chain.image(x))


def convert(chain, x):
    chain.datatype = chain.pick(chain.datatype, chain.datatype, "uint8", "int8", "float32")
    return chain.compute(ops.DataConvert(), x)


LAYERS = {
    "convolution": (convolution, 8),
    "pointwise": (pointwise, 5),
    "depthwise": (depthwise, 4),
    "grouped": (grouped, 1),
    "transposed_convolution": (transposed_convolution, 2),
    "convolution_1d": (convolution_1d, 1),
    "fully_connected": (fully_connected, 3),
    "max_pool": (pool("max"), 4),
    "average_pool": (pool("avg", "avg_android"), 3),
    "pad": (pad, 4),
    "relu": (relu, 5),
    "leaky_relu": (activation(ops.LeakyRelu(0.1)), 2),
    "clip": (activation(ops.Relu6(), ops.Relu1(), ops.Clip(-1, 2)), 2),
    "smooth": (activation(ops.Sigmoid(), ops.Tanh()), 2),
    "hard_swish": (activation(ops.HardSwish(), gain=1.5), 1),
    "prelu": (prelu, 2),
    "swish": (swish, 1),
    "add": (with_tensor(ops.Add()), 4),
    "sub": (with_tensor(ops.Sub()), 1),
    "multiply": (with_tensor(ops.Multiply()), 2),
    "add_constant": (with_constant(ops.Add()), 2),
    "sub_constant": (with_constant(ops.Sub()), 1),
    "multiply_constant": (with_constant(ops.Multiply()), 2),
    "concat": (concat, 2),
    "concat_alike": (concat_alike, 2),
    "split": (split, 2),
    "slice": (part, 3),
    "reshape": (reshape, 4),
    "transpose": (transpose, 4),
    "depth_to_space": (move(ops.DepthToSpace(2), ops.DepthToSpace(2, mode="crd")), 2),
    "space_to_depth": (move(ops.SpaceToDepth((2, 2))), 2),
    "resize": (resize, 2),
    "mean": (mean, 2),
    "convert": (convert, 3),
}
"""Each with its share of the draws."""
WITHOUT_SHADERS = ("convolution", "pointwise", "max_pool", "relu", "reshape", "transpose", "slice")


@dataclass(frozen=True)
class Step:
    """With a seed of its own, so that a failing plan can lose other steps and keep this one."""

    layer: str
    seed: int
    role: str
    """An `inner` result feeds the next step, a `branch` is an output, and `shown` is both."""


@dataclass(frozen=True)
class Plan:
    datatype: str
    shape: tuple[int, ...]
    steps: tuple[Step, ...]

    def build(self, graph):
        chain = Chain(graph, self.datatype)
        chain.rng = np.random.default_rng(0)
        x = chain.input(self.shape)
        for step in self.steps:
            chain.rng, chain.datatype = np.random.default_rng(step.seed), x.datatype.value
            y = LAYERS[step.layer][0](chain, x)
            if y is x or y.spec.size > 20_000:
                raise vx.GraphError("the step does nothing, or takes the emulator too long")
            if step.role != "inner" or step is self.steps[-1]:
                graph.mark_output(y)
            x = x if step.role == "branch" else y
        return chain


def draw(seed, layers=LAYERS, datatypes=("uint8",) * 6 + ("int8", "int8", "float32")):
    """Draws again where a layer does not fit the shape before it."""
    rng = np.random.default_rng(seed)
    names = [name for name in layers for _ in range(LAYERS[name][1])]
    roles = ("inner",) * 8 + ("shown", "branch")
    for _ in range(100):
        sizes = (4, 7, 8, 8, 12, 16)
        shape = (pick(rng, sizes), pick(rng, sizes), pick(rng, (1, 3, 4, 8)), pick(rng, (1, 1, 2)))
        steps = [
            Step(pick(rng, names), int(rng.integers(10_000)), pick(rng, roles))
            for _ in range(pick(rng, (2, 3, 4, 4, 5, 5)))
        ]
        plan = Plan(pick(rng, datatypes), shape, tuple(steps))
        try:
            plan.build(vx.Context("sim").create_graph())
        except vx.GraphError:
            continue
        return plan
    raise AssertionError("no valid chain was drawn")


def compare(plan, target):
    results = []
    for backend in ("sim", "driver"):
        with vx.Context(backend, target, timeout=600).create_graph() as graph:
            chain = plan.build(graph)
            results.append(graph(*chain.feeds))
    for y, ours, theirs in zip(graph.outputs, *results, strict=True):
        np.testing.assert_allclose(
            np.float64(theirs), ours, rtol=0, atol=chain.tolerance(y), err_msg=f"{y} of {plan}"
        )


@pytest.mark.parametrize("seed", range(8))
def test_chains_without_shaders(seed):
    compare(draw(seed, WITHOUT_SHADERS, ["uint8"]), "imx8mp")


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(DRAWS))
@pytest.mark.parametrize("target", ["imx8mp", "t527", "a311d"])
def test_any_chain(target, seed):
    compare(draw(seed), target)
