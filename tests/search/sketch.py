"""Draw a float network layer by layer, then quantize it as a converter would."""

import math
from dataclasses import dataclass, field

import numpy as np

import vx
from tests.search.network import Layer, Network
from tests.search.reference import evaluate
from vx import ops

SCHEMES = ("uint8", "int8", "per_channel", "fixed_int8", "fixed_int16", "float16")
SCHEMES += ("mixed", "affine_int16")
"""In "mixed" each range is uint8, or int16 in fixed point, as `vx quantize --goal` has it."""


@dataclass(eq=False)
class Node:
    """A tensor of the float network. Shapes are NumPy's here."""

    real: np.ndarray
    op: vx.Operation | None = None
    inputs: tuple["Node", ...] = ()
    role: str = "transient"
    bounds: tuple[float, float] | None = None
    """An activation that the range stands for, if the tensors that share the range allow it."""
    channel_axis: int | None = None
    """Makes a constant a kernel. A bias is its layer's third input."""
    scheme: str | None = None
    group: list["Node"] = field(default_factory=list)
    """The tensors that share its range."""

    @property
    def shape(self):
        return self.real.shape


class Sketch:
    def __init__(self, rng, scheme):
        self.rng, self.scheme, self.nodes, self.outputs = rng, scheme, [], []
        self.is_affine = scheme in ("uint8", "int8", "per_channel")
        self.magnitude = self.pick(1e-6, 1e-4, 1e-2, 30, 1e3) if self.rare(0.08) else 1
        self.shares_ranges = scheme != "uint8" or self.chance(0.5)
        self.clips = self.chance(0.25)
        """Whether some ranges are too narrow, as calibration leaves them."""

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def chance(self, share):
        return self.rng.random() < share

    def rare(self, share):
        """Whether to draw an extreme scale, which only the affine types can hold."""
        return self.chance(share) and self.is_affine

    def _add(self, node):
        node.group = [node]
        self.nodes.append(node)
        return node

    def input(self, shape):
        """Planes differ in their means, so that pooling leaves something to get wrong."""
        means = self.rng.uniform(-2, 2, (*shape[:-2], 1, 1)) if len(shape) > 2 else 0
        return self._add(
            Node((means + self.rng.uniform(-3, 3, shape)) * self.magnitude, role="input")
        )

    def constant(self, real, channel_axis=None):
        return self._add(Node(np.asarray(real, float), role="constant", channel_axis=channel_axis))

    def apply(self, op, *inputs, bounds=None):
        real = evaluate(op, *(x.real for x in inputs))
        return self._add(Node(real.clip(*bounds) if bounds else real, op, inputs, bounds=bounds))

    def move(self, op, *inputs):
        """Apply an op whose result has the range of its inputs."""
        y = self.apply(op, *inputs)
        members = list(dict.fromkeys(node for x in (*inputs, y) for node in x.group))
        for node in members:
            node.group = members
        return y

    def weighted(self, op, x, shape, channel_axis=0, bounds=None):
        channels = shape[channel_axis]
        gain = self.pick(1e-5, 1e-12, 1e-30) if self.rare(0.01) else self.rng.uniform(0.5, 2)
        spread = self.rng.uniform(
            0.3, 1, [n if a == channel_axis else 1 for a, n in enumerate(shape)]
        )
        kernel = (
            self.rng.uniform(-1, 1, shape) * spread * math.sqrt(3 * channels / math.prod(shape))
        )
        bias = self.rng.uniform(-0.3, 0.3, channels) * np.abs(x.real).max()
        operands = self.constant(kernel * gain, channel_axis), self.constant(bias * gain)
        return self.apply(op, x, *operands, bounds=bounds)

    def quantized(self):
        self._settle_activations()
        if self.scheme == "mixed":
            self._mix_types()
        encodings, numbers, layers = {}, {}, {}
        biases = {n.inputs[2]: n.inputs[:2] for n in self.nodes if _is_weighted(n)}
        kernels = {kernel: x for x, kernel in biases.values()}
        for number, node in enumerate(self.nodes):
            if node in biases:
                encodings[node] = _bias_encoding(*(encodings[x] for x in biases[node]))
            elif node in kernels and self.scheme == "mixed":
                node.scheme = "fixed_int16" if encodings[kernels[node]][0] == "int16" else "uint8"
                encodings[node] = self._encoding(node)
            elif node not in encodings:
                encodings |= dict.fromkeys(node.group, self._encoding(node))
            datatype, quantization = encodings[node]
            spec = vx.TensorSpec(datatype, node.shape[::-1], node.role, quantization)
            data = None if node.op else spec.quantize(node.real)
            layers[number] = Layer(spec, node.op, tuple(numbers[x] for x in node.inputs), data)
            numbers[node] = number
        outputs = [numbers[y] for y in dict.fromkeys(self.outputs)]
        return Network(layers, ()).with_outputs(outputs)

    def _settle_activations(self):
        """A range stands for an activation only if every tensor that shares it has that one."""
        for node in self.nodes:
            sources = [x for x in node.group if not (x.inputs and x.inputs[0] in node.group)]
            if not self.is_affine or len({x.bounds for x in sources}) > 1:
                node.bounds = None
        for node in (node for node in self.nodes if node.op):
            real = evaluate(node.op, *(x.real for x in node.inputs))
            node.real = real.clip(*node.bounds) if node.bounds else real

    def _mix_types(self):
        """Draw a type for each range, and convert where an op needs its operands alike."""
        nodes, self.nodes = self.nodes, []
        for node in (node for node in nodes if node.role != "constant" and not node.scheme):
            scheme = self.pick("uint8", "fixed_int16")
            for member in node.group:
                member.scheme = scheme
        for node in nodes:
            if len(node.inputs) > 1 and not _is_weighted(node) and not _has_float_operands(node):
                first = next(x for x in node.inputs if x.role != "constant")
                scheme = node.scheme if isinstance(node.op, ops.Concat) else first.scheme
                node.inputs = tuple(self._in_scheme(x, scheme) for x in node.inputs)
            self.nodes.append(node)

    def _in_scheme(self, x, scheme):
        x.scheme = x.scheme or scheme
        if x.scheme == scheme:
            return x
        return self._add(Node(x.real, ops.DataConvert(), (x,), scheme=scheme))

    def _encoding(self, node):
        scheme = node.scheme or self.scheme
        low = min(0, *(x.real.min() for x in node.group))
        high = max(0, *(x.real.max() for x in node.group))
        if self.clips and node.op and not node.bounds and self.chance(0.3):
            low, high = low * self.rng.uniform(0.3, 1), high * self.rng.uniform(0.3, 1)
        peak = max(high, -low) or self.magnitude
        if scheme.startswith("float"):
            return scheme, None
        if scheme.startswith("fixed"):
            datatype = scheme.removeprefix("fixed_")
            fl = math.floor(math.log2(np.iinfo(datatype).max / peak / 1.1))
            return datatype, vx.Quantization.fixed_point(min(fl, 15))
        if scheme == "affine_int16" and node.channel_axis is None:
            # TFLite gives only a few ops' results a zero point, and other converters give all one.
            if self.chance(0.5):
                return "int16", vx.Quantization.asymmetric(peak / 32767)
            scale = (high - low or peak) / 65535
            return "int16", vx.Quantization.asymmetric(scale, round(-low / scale) - 32768)
        if node.channel_axis is not None and scheme != "uint8":
            if scheme == "int8":
                return "int8", vx.Quantization.asymmetric(peak / 127)
            others = tuple(a for a in range(node.real.ndim) if a != node.channel_axis)
            scales = np.abs(node.real).max(others) / 127
            return "int8", vx.Quantization.per_channel(
                node.real.ndim - 1 - node.channel_axis, scales
            )
        margin = 1 if node.bounds or not node.op else self.rng.uniform(1.05, 1.3)
        scale = max((high - low or peak) * margin / 255, 1e-37)
        below = round(-low / (high - low) * 255) if low else 0
        datatype = "uint8" if scheme == "uint8" else "int8"
        return datatype, vx.Quantization.asymmetric(scale, below + np.iinfo(datatype).min)


def _is_weighted(node):
    return isinstance(node.op, ops.Conv2d | ops.GroupedConv2d | ops.DeConv2d | ops.FullyConnected)


def _has_float_operands(node):
    return isinstance(node.op, ops.LayerNormalization)


def _bias_encoding(x, kernel):
    (_, x), (_, kernel) = x, kernel
    if x is None:
        return "float32", None
    if x.fl is not None:
        return "int32", vx.Quantization.fixed_point(x.fl + kernel.fl)
    scales = [max(x.scales[0] * scale, 1e-44) for scale in kernel.scales]
    if kernel.channel_dim is None:
        return "int32", vx.Quantization.asymmetric(scales[0])
    return "int32", vx.Quantization.per_channel(0, scales)
