"""A row of the table of converter cases, and how it becomes a model of one op."""

import zlib
from dataclasses import dataclass

import numpy as np

import vx
from tests.formats.tflite.writer import Writer, run_tflite
from tests.support.case import In, calibrate

FLOAT = ("float32",)
USUAL = ("float32", "int8")
"""A variant names the data's type. "per_channel" is int8 with a scale for each output channel,
"int16" has int8 weights and int64 biases, and "hybrid" is float32 with int8 weights."""
_DATA_TYPES = {"per_channel": "int8", "hybrid": "float32"}


@dataclass(frozen=True)
class State:
    shape: tuple[int, ...]


class Row:
    """An input is an `In`, a shape, a `State`, None, or a list or an int for an int32 constant.

    `out` has a type for each output: "=" keeps the first data input's, and "*" has a range of
    its own; see also `FIXED_RANGES`. Other keywords are the op's options.
    """

    def __init__(self, name, *inputs, variants=USUAL, out="*", kernels="BUILTIN_REF", **options):
        self.name, self.inputs, self.variants, self.kernels = name, inputs, variants, kernels
        self.out, self.options = out.split(), options


class Sample:
    """One variant of a row: a model, and the inputs of one run, or of three if it has state."""

    def __init__(self, row, variant):
        self.row, self.variant = row, variant
        rng = np.random.default_rng(zlib.crc32(row.name.encode()))
        count = 3 if any(isinstance(source, State) for source in row.inputs) else 1
        self._sources = [_as_source(source) for source in row.inputs]
        self._real = [
            _draw(source, count, rng) if isinstance(source, In) else None
            for source in self._sources
        ]
        ranges = [None] * len(row.out)
        if _DATA_TYPES.get(variant, variant) in ("uint8", "int8", "int16"):
            model, runs = self._write("float32", ranges)
            ranges = [np.stack(each) for each in zip(*run_tflite(model, *runs), strict=True)]
        self.model, self.runs = self._write(variant, ranges)

    def expected(self):
        return run_tflite(self.model, *self.runs, kernels=self.row.kernels)

    def _write(self, variant, ranges):
        writer, specs, inputs, feeds = Writer(), [], [], []
        for source, real in zip(self._sources, self._real, strict=True):
            specs.append(None if real is None else _encoding(source, real, variant, specs))
            if source is None:
                inputs.append(-1)
            elif isinstance(source, State):
                inputs.append(writer.tensor(source.shape, is_variable=True))
            else:
                spec = specs[-1]
                stored = [np.asarray(spec.quantize(each)) for each in real]
                if source.const:
                    inputs.append(writer.constant(stored[0], spec.quantization))
                else:
                    inputs.append(writer.input(stored[0].shape, spec.dtype, spec.quantization))
                    feeds.append(stored)
        outputs = []
        for kind, real in zip(self.row.out, ranges, strict=True):
            spec = self._output_encoding(kind, real, variant, specs)
            outputs.append(writer.tensor((), spec.dtype, spec.quantization))
        writer.op(self.row.name, inputs, *outputs, **self.row.options)
        self._outputs = [writer.subgraph.tensors[index] for index in outputs]
        return writer.finish(*outputs), list(zip(*feeds, strict=True)) or [()]

    def _output_encoding(self, kind, real, variant, specs):
        if kind in FIXED_RANGES:
            scale, offset = FIXED_RANGES[kind]
            if real is None:
                return vx.TensorSpec(_DATA_TYPES.get(variant, variant))
            zero_point = offset + vx.DataType(variant).limits[0]
            quantization = vx.Quantization.asymmetric(scale, zero_point)
            return vx.TensorSpec(variant, quantization=quantization)
        if kind == "=":
            pairs = zip(self._sources, specs, strict=True)
            return next(spec for source, spec in pairs if spec and not source.datatype)
        if kind != "*":
            return vx.TensorSpec(kind)
        datatype = _DATA_TYPES.get(variant, variant)
        return vx.TensorSpec(datatype) if real is None else _calibrate(real, datatype)

    def check(self, results, expected):
        for run, wanted in zip(results, expected, strict=True):
            for ours, theirs, tensor in zip(run, wanted, self._outputs, strict=True):
                assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
                if theirs.dtype.kind == "f":
                    # TFLite quantizes a hybrid op's data to 8 bits on the way, and vx does not.
                    digits = 2e-2 if self.variant == "hybrid" else 1e-5
                    peak = np.abs(theirs[np.abs(theirs) < 1e30]).max()
                    np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=digits * peak)
                else:
                    gap = np.abs(ours.astype(np.int64) - theirs).max()
                    assert gap <= (1 if tensor.quantization else 0), f"{gap} steps"


FIXED_RANGES = {"0..1": (1 / 256, 0), "-1..1": (1 / 128, 128), "-16..0": (1 / 16, 255)}
"""The output ranges that TFLite prescribes, as a scale and a uint8 zero point."""


def _as_source(source):
    if isinstance(source, list | int):
        return In(data=source, const=True, datatype="int32")
    return In(source) if isinstance(source, tuple) else source


def _draw(source, count, rng):
    if source.data is not None:
        return [np.asarray(source.data)] * count
    real = rng.uniform(source.low, source.high, (1 if source.const else count, *source.shape))
    return real > 0.5 if source.datatype == "bool" else real


def _calibrate(real, datatype, channel_axis=None):
    if datatype == "int16":
        quantization = vx.Quantization.asymmetric(np.abs(real).max() / 32767)
        return vx.TensorSpec(datatype, quantization=quantization)
    return calibrate(real, datatype, channel_axis)


def _encoding(source, real, variant, earlier):
    datatype = source.datatype or _DATA_TYPES.get(variant, variant)
    if source.channel_axis is not None and variant in ("hybrid", "int16", "per_channel"):
        kind = "int8" if variant == "hybrid" else "per_channel"
        return calibrate(real[0], kind, source.channel_axis)
    if source.datatype or datatype not in ("uint8", "int8", "int16"):
        return vx.TensorSpec(datatype)
    if source.bias_of:
        x, kernel = (earlier[index] for index in source.bias_of)
        scales = [x.scale * scale for scale in kernel.quantization.scales]
        quantization = vx.Quantization.per_channel(0, scales)
        if len(scales) == 1:
            quantization = vx.Quantization.asymmetric(scales[0])
        wide = "int64" if variant == "int16" else "int32"
        return vx.TensorSpec(wide, source.shape, quantization=quantization)
    return _calibrate(np.array([source.low, source.high]), datatype, source.channel_axis)
