"""Choose the nodes that vx takes, by converting and lowering each in a scratch graph."""

from collections import defaultdict
from typing import NamedTuple

from vx._context import Context
from vx._core.errors import Error, UnsupportedError
from vx._formats.tflite.converters import find_converter
from vx._formats.tflite.delegate.live import LiveSubgraph, dtype_of
from vx._formats.tflite.delegate.piece import NodeRefusedError, convert_piece, tensors_of
from vx._formats.tflite.model import SourceOp, SourceTensor
from vx._passes.pipeline import lower

_SHARED_BETWEEN_SUBGRAPHS = {
    **dict.fromkeys(("CALL_ONCE", "IF", "WHILE"), "TFLite runs the model's control flow"),
    **dict.fromkeys(
        ("ASSIGN_VARIABLE", "READ_VARIABLE", "VAR_HANDLE"),
        "TFLite keeps resource variables, which all signatures share",
    ),
}

_FIRST_SIZING_INPUT = {
    **dict.fromkeys(("FILL", "RANGE", "UNIQUE", "WHERE"), 0),
    **dict.fromkeys(("BROADCAST_TO", "MIRROR_PAD", "PAD", "PADV2", "RESHAPE", "TILE"), 1),
    **dict.fromkeys(("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR", "SEGMENT_SUM"), 1),
    **dict.fromkeys(("STRIDED_SLICE", "TOPK_V2"), 1),
    **dict.fromkeys(("NON_MAX_SUPPRESSION_V4", "NON_MAX_SUPPRESSION_V5", "SLICE"), 2),
}
"""The values of this input, and of those after it, decide the shapes of the op's results."""


class Verdict(NamedTuple):
    """What is kept of a selection, for when TFLite offers the subgraph again."""

    taken: tuple[int, ...]
    reasons: dict[int, str]


class Selection:
    """`taken` holds vx's nodes with their options, and `reasons` says why each other is left."""

    def __init__(self, live: LiveSubgraph, context: Context, earlier: Verdict | None) -> None:
        self.ops = live.ops()
        self.taken: dict[int, SourceOp] = {}
        self.reasons: dict[int, str] = {}
        self._live, self._context = live, context
        self._results: dict[int, SourceTensor] = {}
        self._unsized: set[int] = set()
        if earlier and {op.index for op in self.ops} == {*earlier.taken, *earlier.reasons}:
            # After a resize the CPU's results keep their old shapes, so trials would mislead.
            ops = (op for op in self.ops if op.index not in earlier.reasons)
            self.taken = {op.index: live.with_options(op) for op in ops}
            self.reasons = earlier.reasons
        else:
            self._try_each()
            self._leave_unread_constants()

    def _try_each(self) -> None:
        for op in self.ops:
            try:
                self.taken[op.index] = self._try(op)
            except Error as error:
                reason = error.reason if isinstance(error, NodeRefusedError) else str(error)
                self.reasons[op.index] = reason.partition("\n")[0]
                if self._is_sized_at_run_time(op):
                    self._unsized.update(op.outputs)

    def _try(self, op: SourceOp) -> SourceOp:
        if op.name in _SHARED_BETWEEN_SUBGRAPHS:
            raise UnsupportedError(_SHARED_BETWEEN_SUBGRAPHS[op.name])
        find_converter(op.name)
        if self._unsized.intersection(op.inputs):
            raise UnsupportedError("its input's shape depends on data; the NPU needs it fixed")
        op = self._live.with_options(op)
        tensors = {index: self._tensor(index) for index in tensors_of([op])}
        piece = convert_piece([op], tensors, [i for i in op.outputs if i >= 0], self._context)
        for index in (*piece.inputs, *piece.variables, *piece.outputs):
            dtype_of(tensors[index])
        if piece.outputs and any(node.on_host for node in lower(piece.graph).program.nodes):
            raise UnsupportedError("no NPU runs it, so TFLite's own kernel does")
        self._results |= piece.results
        return op

    def _tensor(self, index: int) -> SourceTensor:
        return self._results.get(index) or self._live.tensor(index)

    def _is_sized_at_run_time(self, op: SourceOp) -> bool:
        sizing = op.inputs[_FIRST_SIZING_INPUT.get(op.name, len(op.inputs)) :]
        varies = any(index >= 0 and not self._is_constant(index) for index in sizing)
        return varies or not self._unsized.isdisjoint(op.inputs)

    def _is_constant(self, index: int) -> bool:
        if index in self._results:
            return self._results[index].data is not None
        return self._live.is_constant(index)

    def _leave_unread_constants(self) -> None:
        """A partition that only unpacks the CPU's weights would copy them on every run."""
        readers: defaultdict[int, list[int]] = defaultdict(list)
        for op in reversed(self.ops):
            if op.index in self.taken and self._feeds_only_the_cpu(op, readers):
                del self.taken[op.index]
                self.reasons[op.index] = "it makes a constant that only nodes on the CPU read"
            for index in op.inputs:
                readers[index].append(op.index)

    def _feeds_only_the_cpu(self, op: SourceOp, readers: dict[int, list[int]]) -> bool:
        nodes = [node for index in op.outputs for node in readers[index]]
        folded = all(self._is_constant(index) for index in op.outputs if index >= 0)
        return folded and bool(nodes) and self.taken.keys().isdisjoint(nodes)
