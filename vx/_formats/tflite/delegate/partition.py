"""The kernel that stands in an interpreter for a connected set of vx's nodes."""

from collections.abc import Sequence

import numpy as np

from vx._context import Context
from vx._core.types import Array
from vx._formats.common.int64 import narrow
from vx._formats.tflite.delegate.live import LiveSubgraph, dtype_of
from vx._formats.tflite.delegate.piece import Piece, convert_piece, tensors_of
from vx._formats.tflite.model import SourceOp, SourceTensor


class Partition:
    """`folded` holds the constants that the subgraph's partitions make, for the later ones."""

    def __init__(
        self,
        live: LiveSubgraph,
        ops: Sequence[SourceOp],
        outputs: Sequence[int],
        folded: dict[int, SourceTensor],
        context: Context,
    ) -> None:
        self._live, self._ops, self._outputs = live, ops, outputs
        self._folded, self._context = folded, context
        written = {index for op in ops for index in op.outputs}
        self._incoming = [
            index for index in tensors_of(ops) if not (index in written or live.is_constant(index))
        ]
        self._given: list[SourceTensor] = []
        self._tensors: dict[int, SourceTensor] = {}
        self._piece: Piece | None = None

    def prepare(self) -> None:
        """Compile for the inputs' present shapes, and size the outputs. TFLite calls it often."""
        given = [self._tensor(index) for index in self._incoming]
        if self._piece is None or not all(map(_same, given, self._given)):
            self.close()
            self._piece, self._given = self._compile(), given
        for index, result in self._piece.results.items():
            self._live.resize(index, result.shape)
            if result.data is not None:
                self._folded[index] = result

    def invoke(self) -> None:
        piece = self._piece
        assert piece, "TFLite invokes only what it has prepared"
        # State lives in TFLite's tensors, so that reset_all_variables() reaches it.
        for index, tensor in (piece.inputs | piece.variables).items():
            view = self._view(index)
            tensor.copy_data_to_tensor(view if view.dtype == tensor.spec.dtype else narrow(view))
        if piece.outputs:
            piece.graph.run()
        for index, tensor in (piece.outputs | piece.variables).items():
            self._view(index)[...] = tensor.copy_data_from_tensor()
        for index, result in piece.results.items():
            if result.data is not None:
                self._view(index)[...] = result.data.view(dtype_of(result)).reshape(result.shape)

    def close(self) -> None:
        piece, self._piece = self._piece, None
        if piece:
            piece.graph.close()

    def _compile(self) -> Piece:
        for index in self._outputs:
            self._folded.pop(index, None)
        self._tensors = {index: self._tensor(index) for index in tensors_of(self._ops)}
        piece = convert_piece(self._ops, self._tensors, self._outputs, self._context)
        if piece.outputs:
            piece.graph.compile()
        return piece

    def _tensor(self, index: int) -> SourceTensor:
        return self._folded.get(index) or self._live.tensor(index)

    def _view(self, index: int) -> Array:
        return self._live.view(index, dtype_of(self._tensors[index]))


def _same(a: SourceTensor, b: SourceTensor) -> bool:
    if a.data is None or b.data is None:
        return a.shape == b.shape and a.data is b.data
    return a.shape == b.shape and np.array_equal(a.data, b.data)
