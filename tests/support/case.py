"""A row of the table of op cases, and how it becomes tensors, data and expected values."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

import vx
from vx._core.inference import infer_outputs

FLOATS = ("float32", "float16")
EIGHT_BIT = ("uint8", "int8")
QUANTIZED = (*EIGHT_BIT, "int16")
USUAL = ("float32", "uint8", "int8", "int16", "float16")
"""A variant names the data's type. int16 is fixed point, and int32 and bool are unquantized.
"per_channel" is int8 with a scale for each of the weights' output channels.
"affine_int16" has a free scale."""


@dataclass(frozen=True)
class In:
    """An input. Shapes and axes are NumPy's here, as the references take them."""

    shape: tuple[int, ...] = ()
    low: float = -2.0
    high: float = 3.0
    data: object = None
    """Real values, in place of random ones from `low` to `high`."""
    const: bool = False
    datatype: str | None = None
    """A plain type that stays the same in every variant, as for indices."""
    channel_axis: int | None = None
    """Makes it weights, with their output channels on this axis."""
    bias_of: tuple[int, int] | None = None
    """Makes it the bias of these two inputs: int32 in the product of their scales."""


def weights(*shape, channel_axis=0, const=True):
    return In(shape, -0.6, 0.5, const=const, channel_axis=channel_axis)


def bias(size, const=True):
    return In((size,), const=const, bias_of=(0, 1))


@dataclass(frozen=True)
class Case:
    op: vx.Operation
    inputs: Sequence[In | tuple[int, ...] | None]
    reference: Callable
    """From the inputs' real values to the outputs'. It must not use vx."""
    variants: Sequence[str] = USUAL
    steps: float = 1
    """The most by which a quantized output may miss the rounded reference."""
    exact: Sequence[str] = ()
    """Variants in which the simulator must equal the emulator bit for bit."""
    out: str | None = None
    """The outputs' variant, where it is not the inputs'."""
    rescale: bool = False
    """Give the output a range of its own, though the op could keep its input's."""
    quick: Sequence[str] = ()
    """Variants that every test run takes to the emulator, besides a class's very first."""


class Trial:
    """One variant of a case, with seeded data."""

    def __init__(self, case, variant, seed=0):
        self.case, self.variant = case, variant
        rng = np.random.default_rng([seed, zlib.crc32(repr(case.op).encode())])
        self.specs, self.stored = [], []
        for source in case.inputs:
            spec, stored = (None, None) if source is None else self._draw(source, rng)
            self.specs.append(spec)
            self.stored.append(stored)
        real = case.reference(*map(_real, self.specs, self.stored))
        self.expected = [
            np.asarray(r) for r in (real if isinstance(real, tuple | list) else [real])
        ]
        self.feeds = [
            stored
            for spec, stored in zip(self.specs, self.stored, strict=True)
            if spec and spec.attr is vx.TensorAttribute.INPUT
        ]

    def _draw(self, source, rng):
        source = source if isinstance(source, In) else In(source)
        real = rng.uniform(source.low, source.high, source.shape)
        if (source.datatype or self.variant) == "bool":
            real = real > (source.low + source.high) / 2
        real = real if source.data is None else np.asarray(source.data)
        if source.datatype:
            spec = vx.TensorSpec(source.datatype, real.shape[::-1])
        elif source.bias_of:
            spec = _bias_spec(real, *(self.specs[index] for index in source.bias_of))
        else:
            spec = calibrate(real, self.variant, source.channel_axis)
        return replace(spec, attr="constant" if source.const else "input"), spec.quantize(real)

    def create_inputs(self, graph):
        return [
            graph.create_tensor_placeholder()
            if spec is None
            else graph.create_tensor(spec, stored if spec.attr.name == "CONSTANT" else None)
            for spec, stored in zip(self.specs, self.stored, strict=True)
        ]

    def output_specs(self, inputs):
        """Types follow the op and the variant. Shapes are the reference's."""
        case, specs = self.case, []
        for inferred, real in zip(infer_outputs(case.op, inputs), self.expected, strict=True):
            assert inferred.array_shape == real.shape
            if case.out or (inferred.quantization and (case.rescale or not case.op.keeps_scale)):
                inferred = calibrate(real, case.out or self.variant)
            specs.append(replace(inferred, attr="output"))
        return specs

    def build(self, graph, op=None):
        """Bind the case's op, or `op` if given, in the long form."""
        inputs = self.create_inputs(graph)
        outputs = [graph.create_tensor(spec) for spec in self.output_specs(inputs)]
        (op or self.case.op.clone(graph)).bind_inputs(inputs).bind_outputs(outputs)
        return graph

    def run(self, backend, target=None):
        with self.build(vx.Context(backend, target).create_graph()) as graph:
            return self.check(graph)

    def check(self, graph, feeds=None):
        results = graph(*(self.feeds if feeds is None else feeds))
        for tensor, result, real in zip(graph.outputs, results, self.expected, strict=True):
            assert_matches(result, real, tensor.spec, self.case.steps)
        return results


def calibrate(real, variant, channel_axis=None):
    """A spec of the variant's type whose range just holds `real`."""
    datatype = vx.DataType("int8" if variant == "per_channel" else variant.removeprefix("affine_"))
    low, high = min(float(real.min()), 0), max(float(real.max()), 1e-3)
    quantization = None
    if variant == "per_channel" and channel_axis is not None:
        peaks = np.abs(np.moveaxis(real, channel_axis, 0)).reshape(real.shape[channel_axis], -1)
        quantization = vx.Quantization.per_channel(real.ndim - 1 - channel_axis, peaks.max(1) / 127)
    elif variant == "int16":
        quantization = vx.Quantization.fixed_point(min(int(np.log2(8191 / max(-low, high))), 14))
    elif variant == "affine_int16":
        quantization = vx.Quantization.asymmetric(max(-low, high) / 8191, 0)
    elif datatype is vx.DataType.INT8 and channel_axis is not None:
        quantization = vx.Quantization.asymmetric(max(-low, high) / 127, 0)
    elif datatype.is_integer and datatype.bits <= 8:
        least, most = datatype.limits
        scale = (high - low) / (most - least)
        quantization = vx.Quantization.asymmetric(scale, least - round(low / scale))
    return vx.TensorSpec(datatype, real.shape[::-1], "transient", quantization)


def _bias_spec(real, x, kernel):
    if x.quantization is None:
        return vx.TensorSpec("float32", real.shape[::-1])
    scales = [x.scale * scale for scale in kernel.quantization.scales]
    if x.quantization.fl is not None:
        quantization = vx.Quantization.fixed_point(x.quantization.fl + kernel.quantization.fl)
    elif kernel.quantization.channel_dim is not None:
        quantization = vx.Quantization.per_channel(0, scales)
    else:
        quantization = vx.Quantization.asymmetric(scales[0])
    return vx.TensorSpec("int32", real.shape[::-1], "transient", quantization)


def _real(spec, stored):
    if spec is None or not (spec.quantization or spec.datatype.is_float):
        return stored
    return spec.dequantize(stored).astype(np.float64)


def assert_matches(result, real, spec, steps=1):
    """Floats get a few last digits of the largest value, and plain integers nothing."""
    assert (result.shape, result.dtype) == (real.shape, spec.dtype)
    if spec.datatype.is_float:
        digits = 1e-5 if spec.datatype.bits == 32 else 2e-3
        peak = np.abs(real[np.isfinite(real)]).max(initial=0)
        np.testing.assert_allclose(result, real, rtol=digits, atol=digits * peak)
    else:
        expected = spec.quantize(real).astype(np.int64)
        gap = np.abs(result.astype(np.int64) - expected).max()
        assert gap <= (steps if spec.quantization else 0), f"{gap} steps off:\n{result}\n{expected}"
