"""Choose each tensor's scale and zero point.

Tensors that moves and clamps connect form a group with one encoding, so that a Concat copies
nothing and an activation is only a range. The range serves what is read from the group: negative
values that a Relu drops, or that a Sigmoid flattens, take up none of it.
"""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from vx import ops
from vx._core.errors import GraphError
from vx._core.graph import metadata_of
from vx._core.ir import IR, OpNode
from vx._core.quantization import Quantization
from vx._core.spec import TensorSpec
from vx._core.tensor import Tensor, computed
from vx._core.traits import Range, Trait
from vx._core.types import DataType
from vx._data.preprocessing import Preprocessing
from vx._npu.predicates import is_batch_norm, real_range
from vx._quantize.calibrate import Calibration
from vx._quantize.precision import Precision
from vx._quantize.ranges import Histogram, asymmetric, best_range, fixed_point, union
from vx._quantize.traits import commutes_with_saturation, head_of, shares_encoding

FLOATS = {
    Precision.FLOAT16: TensorSpec(DataType.FLOAT16),
    Precision.FLOAT32: TensorSpec(DataType.FLOAT32),
}
_HEADROOM = 1.25  # which 16 bits can spare, for values that no sample had


@dataclass
class _Group:
    writers: set[OpNode | None] = field(default_factory=set)
    """The nodes that compute its values. None stands for an input."""
    reads: list[Histogram] = field(default_factory=list)
    """What may saturate a little, if that lessens the error."""
    kept: list[Range] = field(default_factory=list)
    """What may not."""


class Encodings:
    def __init__(
        self,
        ir: IR,
        calibration: Calibration,
        precisions: Mapping[OpNode | Tensor, Precision],
        byte: DataType,
        ranges: Mapping[Tensor, Range],
    ) -> None:
        """`ranges` are a user's, for 8 bits."""
        self._ir, self._histograms = ir, calibration.histograms
        self.precisions, self.byte = precisions, byte
        self._leaders: dict[Tensor, Tensor] = {}
        self._groups: defaultdict[Tensor, _Group] = defaultdict(_Group)
        self._chosen: dict[tuple[Tensor, Precision], TensorSpec] = {}
        for node in ir.nodes:
            for x in self._tied_inputs(node):
                for y in computed(node.outputs):
                    self._leaders[self.leader(x)] = self.leader(y)
        self._record_uses()
        self._given = {self.leader(x): span for x, span in ranges.items()}

    def precision_of(self, x: Tensor) -> Precision:
        return self.precisions[x]

    def of(self, x: Tensor, precision: Precision | None = None) -> TensorSpec:
        """The encoding of a computed tensor as it is written, or in another `precision`."""
        if not x.datatype.is_float:
            return TensorSpec(x.datatype)
        key = self.leader(x), precision or self.precision_of(x)
        if key not in self._chosen:
            self._chosen[key] = FLOATS.get(key[1]) or self._choose(*key)
        return self._chosen[key]

    def leader(self, x: Tensor) -> Tensor:
        """The tensor that stands for all those with its encoding."""
        while (leader := self._leaders.get(x, x)) is not x:
            self._leaders[x] = self._leaders.get(leader, leader)
            x = leader
        return x

    def _tied_inputs(self, node: OpNode) -> list[Tensor]:
        if not shares_encoding(node):
            return []
        floats = (x for x in computed(node.data_inputs) if x in self._histograms)
        return [x for x in floats if self.precision_of(x) is self.precisions[node]]

    def _record_uses(self) -> None:
        ir, head = self._ir, set(head_of(self._ir))
        interface = ir.interface
        for x, histogram in self._histograms.items():
            group, producer = self._groups[self.leader(x)], ir.producer(x)
            if not (producer and self._tied_inputs(producer)) or _pads_with_a_value(producer):
                group.writers.add(producer)
            if x in interface:
                group.kept.append(histogram.range)
            if x in ir.inputs and (pixels := _pixel_range(ir, x)):
                group.kept.append(pixels)
            for reader in ir.consumers(x):
                if not (commutes_with_saturation(reader) and x in self._tied_inputs(reader)):
                    _record_read(group, histogram, reader, reader in head)
                if reader.has(Trait.RESAMPLES) and x not in self._tied_inputs(reader):
                    # It is converted to the result's range before it is averaged.
                    result = self._groups[self.leader(reader.output)]
                    _record_read(result, histogram, reader, reader in head)

    def _choose(self, leader: Tensor, precision: Precision) -> TensorSpec:
        group = self._groups[leader]
        whole = union([*group.kept, *(read.range for read in group.reads)])
        if not all(map(math.isfinite, whole)):
            raise GraphError(
                f"{leader.name!r} is infinite on these samples, so no scale fits it; check how "
                "they are scaled, or pin the layers around it to float32"
            )
        if precision is Precision.INT16:
            return fixed_point(*(_HEADROOM * end for end in whole))
        if leader in self._given:
            return asymmetric(self.byte, *self._given[leader])
        # Samples need not hold a confident detection, and TFLite's kernels take no other scales.
        fixed = {writer and writer.op.fixed_range for writer in group.writers}
        if len(fixed) == 1 and (ends := fixed.pop()):
            step = (ends[1] - ends[0]) / 256
            quantization = Quantization.asymmetric(
                step, round(-ends[0] / step) + self.byte.limits[0]
            )
            return TensorSpec(self.byte, quantization=quantization)
        span = union([*group.kept, best_range(group.reads)])
        if len(group.writers) == 1 and (writer := next(iter(group.writers))):
            span = self._fusible_range(writer, span)
        return asymmetric(self.byte, *span)

    def _fusible_range(self, node: OpNode, span: Range) -> Range:
        """A range for the node's result with which the driver's fusion skips no saturation."""
        readers, sources = self._ir.consumers(node.output), computed(node.inputs)
        if isinstance(node.op, ops.LeakyRelu) and node.op.alpha > 0 and sources:
            least, most = real_range(self.of(sources[0], Precision.BYTE))
            return max(span[0], least * node.op.alpha), min(span[1], most)
        if (
            isinstance(node.op, ops.Multiply)
            and len(readers) == 1
            and is_batch_norm(node, readers[0])
        ):
            factors = next(self._ir.data(x) for x in node.inputs if x.is_const_tensor)
            products = np.outer(real_range(self.of(sources[0], Precision.BYTE)), factors)
            return union([(float(products.min()), float(products.max()))])
        return span


def _pixel_range(ir: IR, x: Tensor) -> Range | None:
    """The real values of all 256 levels of a picture input, however dim the samples were."""
    recipe = metadata_of(ir).recipe(x.name)
    if not recipe.has_scaling or recipe.camera:
        return None
    ramp = Preprocessing(x.spec, recipe, is_smooth=True).ramp()
    # With a mean of 127.5 every level would be a tie, and half of them would merge.
    stretch = 1 + 2**-18 if any(mean % 1 == 0.5 for mean in recipe.mean or ()) else 1
    return stretch * float(ramp.min()), stretch * float(ramp.max())


def _pads_with_a_value(node: OpNode) -> bool:
    if isinstance(node.op, ops.Pad | ops.PadV2):
        return node.op.const_val != 0
    return any(x.is_const_tensor for x in node.data_inputs)


def _record_read(group: _Group, histogram: Histogram, reader: OpNode, is_in_head: bool) -> None:
    flat = reader.op.flat_beyond
    if is_in_head and flat and isinstance(reader.op, ops.Sigmoid):
        group.kept.append(flat)
    elif (is_in_head and not flat) or reader.has(Trait.NEEDS_PEAKS):
        group.kept.append(histogram.range)  # in a result, the rare large values are the answer
    else:
        group.reads.append(histogram.clipped(*flat or reader.clamp_bounds or (-math.inf, math.inf)))
