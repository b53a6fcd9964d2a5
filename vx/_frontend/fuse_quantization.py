"""Turn float ops that stand between dequantize and quantize ops into quantized ops.

    ─ Dequantize ─ Conv2d ─ Relu6 ─ Reshape ─ Quantize ─
    ─ Conv2d ─ Reshape ─

A quantize op can move up past ops that only pick or clamp values, and a dequantize op down past
ops that only pick, with no change in the result. An op that both have reached works on integers.
Any other stays in float, as the model says. No range is ever made up.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from vx import ops
from vx._core.errors import GraphError
from vx._core.inference import infer_outputs
from vx._core.quantization import Quantization
from vx._core.spec import TensorSpec, is_per_channel, same_encoding
from vx._core.tensor import Tensor
from vx._core.types import DataType
from vx._frontend.steps import WEIGHTED, Step, substitute
from vx._frontend.values import Dequantized

_FLOAT_PARAMETERS = (ops.BatchNorm, ops.InstanceNormalization, ops.LayerNormalization, ops.Prelu)
_BYTES = {DataType.INT8, DataType.UINT8}


def fuse_quantization(steps: Sequence[Step], outputs: list[Tensor]) -> list[Step]:
    """The result holds dequantize ops that nothing reads any more."""
    fusion = _Fusion(_wanted_encodings(steps, outputs))
    for step in steps:
        fusion.add(step)
    substitute(fusion.steps, outputs, fusion.same)
    return fusion.steps


def _wanted_encodings(steps: Sequence[Step], outputs: Sequence[Tensor]) -> dict[Tensor, TensorSpec]:
    """For each float tensor that is only ever quantized, and in one way: that way."""
    wishes: dict[Tensor, TensorSpec | None] = dict.fromkeys(outputs)
    for step in reversed(steps):
        wish = None
        if isinstance(step.op, ops.DataConvert) and step.outputs[0].quantization:
            wish = _encoding(step.outputs[0])
        elif step.only_picks or _bounds(step) or isinstance(step.op, ops.Pad | ops.PadV2):
            wish, *others = {wishes.get(y) for y in step.outputs}
            wish = None if others else wish
        for x in step.inputs:
            wishes[x] = wish if wishes.get(x, wish) == wish else None
    return {x: wish for x, wish in wishes.items() if wish and x.datatype.is_float}


def _encoding(x: Tensor) -> TensorSpec:
    return TensorSpec(x.datatype, quantization=x.quantization)


def _bounds(step: Step) -> tuple[float, float] | None:
    """The limits of an op that only clamps its first input."""
    op = step.op
    if isinstance(op, ops.Relu | ops.Relu6):
        return 0, 6 if isinstance(op, ops.Relu6) else math.inf
    if isinstance(op, ops.Clip):
        return op.min, op.max
    if isinstance(op, ops.Minimum | ops.Maximum):
        x, limit = step.inputs
        if limit.is_const_tensor and limit.spec.size == 1 and x.shape == step.outputs[0].shape:
            value = limit.copy_data_from_tensor().item()
            if not math.isnan(value):
                return (-math.inf, value) if isinstance(op, ops.Minimum) else (value, math.inf)
    return None


class _Fusion:
    def __init__(self, wanted: dict[Tensor, TensorSpec]) -> None:
        self.steps: list[Step] = []
        self.same: dict[Tensor, Tensor] = {}
        self._wanted = wanted
        self._twins: dict[Tensor, Tensor] = {}
        """Quantized tensors that can stand in for float ones."""
        self._unnamed: set[Tensor] = set()

    def add(self, step: Step) -> None:
        step.inputs = [self.same.get(x, x) for x in step.inputs]
        if isinstance(step.op, ops.DataConvert):
            self._convert(step)
        elif isinstance(step.op, ops.Cast) or not (self._drop_clamp(step) or self._fuse(step)):
            self.steps.append(step)

    def _convert(self, step: Step) -> None:
        (x,), (y,) = step.inputs, step.outputs
        if x.quantization and y.datatype.is_float:
            self._twins[y] = x
        elif y.quantization and (twin := self._twins.get(x)):
            step.inputs = [twin]
            if same_encoding(twin.spec, y.spec):
                self.same[y] = twin
                if twin in self._unnamed:
                    self._unnamed.remove(twin)
                    twin.name = y.name
                return
        self.steps.append(step)

    def _drop_clamp(self, step: Step) -> bool:
        """Leave out a clamp that the range of the integers already makes."""
        bounds, y = _bounds(step), step.outputs[0]
        twin = self._twins.get(step.inputs[0]) if bounds else None
        if not bounds or not twin or self._wanted.get(y) != _encoding(twin):
            return False
        if tuple(twin.spec.quantize(bounds)) != twin.datatype.limits:
            return False
        self._dequantize(twin, y, step)
        return True

    def _fuse(self, step: Step) -> bool:
        twins = [self._twins[x] for x in step.inputs if x in self._twins]
        encodings = [
            self._wanted.get(y) or self._kept_encoding(step)
            for y in step.outputs
            if y.datatype.is_float
        ]
        if not all(encodings) or not (encodings or isinstance(step.op, ops.ArgMax | ops.ArgMin)):
            return False
        if not twins and not isinstance(step.op, ops.Gather):
            return False
        found = [self._operand(step, index) for index in range(len(step.inputs))]
        inputs = [x for x in found if x]
        if len(inputs) < len(found):
            return False
        if twins:
            inputs = [self._retyped(x, twins[0].datatype, step) for x in inputs]
        try:
            infer_outputs(step.op, inputs)
        except GraphError:  # no quantized form of the op takes these types
            return False
        fused = Step(step.op, inputs, [*step.outputs])
        self.steps.append(fused)
        floats = [(index, y) for index, y in enumerate(step.outputs) if y.datatype.is_float]
        for (index, y), encoding in zip(floats, filter(None, encodings), strict=True):
            fused.outputs[index] = _create_like(y, encoding)
            self._unnamed.add(fused.outputs[index])
            self._dequantize(fused.outputs[index], y, step)
        return True

    def _kept_encoding(self, step: Step) -> TensorSpec | None:
        """The inputs' encoding, if it holds the results exactly."""
        op = step.op
        pads_zeros = isinstance(op, ops.Pad | ops.PadV2) and op.const_val == 0
        if not (step.only_picks or pads_zeros or isinstance(op, ops.Relu)):
            return None
        specs = [
            x.source.spec if isinstance(x, Dequantized) else self._twins.get(x, x).spec
            for x in step.data_inputs
        ]
        if is_per_channel(specs[0]) or not all(same_encoding(spec, specs[0]) for spec in specs):
            return None
        quantization = specs[0].quantization
        return TensorSpec(specs[0].datatype, quantization=quantization) if quantization else None

    def _operand(self, step: Step, index: int) -> Tensor | None:
        """What the quantized op reads in place of an input."""
        op, x = step.op, step.inputs[index]
        weighted = isinstance(op, WEIGHTED)
        if x.is_placeholder or not x.datatype.is_float:
            return x
        if not x.is_const_tensor:
            return None if weighted and index == 2 else self._twins.get(x)
        if index > 0 and isinstance(op, _FLOAT_PARAMETERS):
            return x
        if isinstance(x, Dequantized) and (
            (weighted and index) or not is_per_channel(x.source.spec)
        ):
            return x.graph.create_tensor(x.source.spec, x.source.stored, name=x.name)
        if weighted:
            return x if index == 2 else None
        data = x.copy_data_from_tensor()
        wanted = self._wanted.get(step.outputs[0])
        if wanted and (step.only_picks or _bounds(step)) and not np.isnan(data).any():
            return x.graph.create_constant(wanted.quantize(data), wanted.quantization, name=x.name)
        if data.size == 1 and 1e-30 < abs(data.item()) < math.inf:  # one value is exactly 127 steps
            stored = (np.sign(data) * 127).astype(np.int8)
            quantization = Quantization.asymmetric(abs(data.item()) / 127)
            return x.graph.create_constant(stored, quantization, name=x.name)
        return None

    def _retyped(self, x: Tensor, datatype: DataType, step: Step) -> Tensor:
        """The NPU does not mix int8 with uint8, and a shift of 128 turns one into the other."""
        if not x.quantization or is_per_channel(x.spec) or {x.datatype, datatype} != _BYTES:
            return x
        shift = datatype.limits[0] - x.datatype.limits[0]
        quantization = Quantization.asymmetric(x.spec.scale, x.spec.zero_point + shift)
        if x.is_const_tensor:
            stored = x.copy_data_from_tensor().astype(np.int16) + shift
            return x.graph.create_constant(stored.astype(datatype.dtype), quantization, name=x.name)
        shifted = _create_like(x, TensorSpec(datatype, quantization=quantization))
        self.steps.append(Step(ops.DataConvert(name=step.op.name), [x], [shifted]))
        return shifted

    def _dequantize(self, twin: Tensor, y: Tensor, step: Step) -> None:
        self._twins[y] = twin
        self.steps.append(Step(ops.DataConvert(name=step.op.name), [twin], [y]))


def _create_like(x: Tensor, encoding: TensorSpec) -> Tensor:
    name = f"{x.name}:{encoding.datatype.value}"
    tensor = x.graph.create_tensor(replace(encoding, shape=x.shape), name=name)
    tensor._shape_known = True
    return tensor
