"""QDQ fusion: turn float ops between dequantize and quantize ops into quantized ops."""

import math
from dataclasses import replace

import numpy as np

from vx import ops
from vx._core.errors import GraphError
from vx._core.ir import IR, OpNode
from vx._core.quantization import Quantization
from vx._core.spec import TensorSpec, is_per_channel, same_encoding
from vx._core.tensor import Dequantized, Tensor
from vx._core.traits import Trait
from vx._core.types import DataType
from vx._passes.rewriter import apply_rewrites

_BYTES = {DataType.INT8, DataType.UINT8}


def fuse_quantization(ir: IR) -> None:
    """Make an op work on integers once a dequantize op has reached it, and a quantize op too.

        ─ Dequantize ─ Conv2d ─ Relu6 ─ Reshape ─ Quantize ─     becomes     ─ Conv2d ─ Reshape ─

    With no change in the result, a quantize op moves up past data movement and clamps, and a
    dequantize op down past data movement. Any other op stays in float, as the model says, and no
    range is ever made up. Dequantize ops that nothing reads any more are left behind.
    """
    fusion = _Fusion(ir, _wanted_encodings(ir))
    apply_rewrites(ir, [fusion.skip_round_trip, fusion.drop_clamp, fusion.quantize_op])


def _wanted_encodings(ir: IR) -> dict[Tensor, TensorSpec]:
    """For each float tensor that is only ever quantized, and in one way: that way."""
    wishes: dict[Tensor, TensorSpec | None] = dict.fromkeys(ir.interface)
    for node in reversed(ir.nodes):
        wish = None
        if isinstance(node.op, ops.DataConvert) and node.output.quantization:
            wish = _encoding(node.output)
        elif node.has(Trait.SELECTS | Trait.PADS) or node.clamp_bounds:
            wish, *others = {wishes.get(y) for y in node.outputs}
            wish = None if others else wish
        for x in node.inputs:
            wishes[x] = wish if wishes.get(x, wish) == wish else None
    return {x: wish for x, wish in wishes.items() if wish and x.datatype.is_float}


def _encoding(x: Tensor) -> TensorSpec:
    return TensorSpec(x.datatype, quantization=x.quantization)


class _Fusion:
    def __init__(self, ir: IR, wanted: dict[Tensor, TensorSpec]) -> None:
        self._ir, self._wanted = ir, wanted
        self._quantized: dict[Tensor, Tensor] = {}
        """For a float tensor, the quantized one that can stand in for it."""
        self._unnamed: set[Tensor] = set()

    def skip_round_trip(self, node: OpNode) -> bool:
        """Let a quantize op read the integers that its input was dequantized from."""
        if not isinstance(node.op, ops.DataConvert):
            return False
        (x,), (y,) = node.inputs, node.outputs
        if x.quantization and y.datatype.is_float:
            self._quantized[y] = x
        elif y.quantization and (source := self._quantized.get(x)):
            self._ir.rewire(node, [source])
            if same_encoding(source.spec, y.spec):
                self._ir.replace_all_uses(y, source)
                if source in self._unnamed:
                    self._unnamed.remove(source)
                    source.name = y.name
        return True

    def drop_clamp(self, node: OpNode) -> bool:
        """Leave out a clamp that the range of the integers already makes."""
        bounds, y = node.clamp_bounds, node.output
        source = self._quantized.get(node.input(0)) if bounds else None
        if not bounds or not source or self._wanted.get(y) != _encoding(source):
            return False
        if tuple(source.spec.quantize(bounds)) != source.datatype.limits:
            return False
        self._dequantize(source, y)
        return True

    def quantize_op(self, node: OpNode) -> bool:
        """Apply the op to integers, and dequantize its results for whatever still needs floats."""
        op = node.op
        sources = [self._quantized[x] for x in node.inputs if x in self._quantized]
        if isinstance(op, ops.Cast) or not (sources or isinstance(op, ops.Gather)):
            return False
        floats = [y for y in node.outputs if y.datatype.is_float]
        encodings = {y: self._wanted.get(y) or self._kept_encoding(node) for y in floats}
        if not all(encodings.values()) or not (floats or isinstance(op, ops.ArgMax | ops.ArgMin)):
            return False
        found = [self._operand(node, index) for index in range(len(node.inputs))]
        inputs = [x for x in found if x]
        if len(inputs) < len(found):
            return False
        if sources:
            inputs = [_retyped(x, sources[0].datatype) for x in inputs]
        results = {y: _create_like(y, encoding) for y, encoding in encodings.items() if encoding}
        try:
            op.apply(*inputs, out=[results.get(y, y) for y in node.outputs])
        except GraphError:  # no quantized form of the op takes these types
            return False
        for y, result in results.items():
            self._unnamed.add(result)
            self._dequantize(result, y)
        return True

    def _kept_encoding(self, node: OpNode) -> TensorSpec | None:
        """The inputs' encoding, if it holds the results exactly."""
        op = node.op
        pads_zeros = isinstance(op, ops.Pad | ops.PadV2) and op.const_val == 0
        if not (node.has(Trait.SELECTS) or pads_zeros or isinstance(op, ops.Relu)):
            return None
        specs = [
            x.encoding if isinstance(x, Dequantized) else self._quantized.get(x, x).spec
            for x in node.data_inputs
        ]
        if is_per_channel(specs[0]) or not all(same_encoding(spec, specs[0]) for spec in specs):
            return None
        quantization = specs[0].quantization
        return TensorSpec(specs[0].datatype, quantization=quantization) if quantization else None

    def _operand(self, node: OpNode, index: int) -> Tensor | None:
        """What the quantized op reads in place of an input."""
        op, x = node.op, node.inputs[index]
        weighted = node.has(Trait.LAYER)
        if x.is_placeholder or not x.datatype.is_float:
            return x
        if not x.is_const_tensor:
            return None if weighted and index == 2 else self._quantized.get(x)
        if index > 0 and (node.has(Trait.FLOAT_PARAMETERS) or isinstance(op, ops.Prelu)):
            return x
        if isinstance(x, Dequantized) and ((weighted and index) or not is_per_channel(x.encoding)):
            return x.graph.create_tensor(x.encoding, x.stored, name=x.name)
        if weighted:
            return x if index == 2 else None
        data = x.copy_data_from_tensor()
        wanted = self._wanted.get(node.output)
        if wanted and (node.has(Trait.SELECTS) or node.clamp_bounds) and not np.isnan(data).any():
            return x.graph.create_constant(wanted.quantize(data), wanted.quantization, name=x.name)
        if data.size == 1 and 1e-30 < abs(data.item()) < math.inf:  # one value is exactly 127 steps
            stored = (np.sign(data) * 127).astype(np.int8)
            quantization = Quantization.asymmetric(abs(data.item()) / 127)
            return x.graph.create_constant(stored, quantization, name=x.name)
        return None

    def _dequantize(self, source: Tensor, y: Tensor) -> None:
        self._quantized[y] = source
        ops.DataConvert()(source, out=y)


def _retyped(x: Tensor, datatype: DataType) -> Tensor:
    """Turn int8 into uint8, or back, by a shift of 128. The NPU does not mix the two."""
    if not x.quantization or is_per_channel(x.spec) or {x.datatype, datatype} != _BYTES:
        return x
    shift = datatype.limits[0] - x.datatype.limits[0]
    quantization = Quantization.asymmetric(x.spec.scale, x.spec.zero_point + shift)
    if x.is_const_tensor:
        stored = x.copy_data_from_tensor().astype(np.int16) + shift
        return x.graph.create_constant(stored.astype(datatype.dtype), quantization, name=x.name)
    shifted = _create_like(x, TensorSpec(datatype, quantization=quantization))
    return ops.DataConvert()(x, out=shifted)


def _create_like(x: Tensor, encoding: TensorSpec) -> Tensor:
    name = f"{x.name}:{encoding.datatype.value}"
    return x.graph.create_tensor(replace(encoding, shape=x.shape), name=name)
