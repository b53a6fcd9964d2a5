"""Layout inference: run ops in the NPU's layout, with as few transposes as will do.

A transposition is not carried out when it is asked for. It stays pending on its tensor, passes
through every op that can work on permuted data, and cancels against later ones:

    x ─ Conv2d(CWHN) ─ Relu ─ Pad ─ Conv2d(CWHN) ─ y
    x ─ Transpose ─ Conv2d ─ Relu ─ Pad' ─ Conv2d ─ Transpose ─ y
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from vx import ops
from vx._core.graph import Graph
from vx._core.inference import infer_outputs
from vx._core.operation import Operation
from vx._core.spec import is_per_channel, same_encoding, transpose_array, transpose_spec
from vx._core.tensor import Tensor
from vx._core.types import Perm, TensorAttribute, invert
from vx._passes.check import check
from vx._passes.fit import fit


def layout_inference(graph: Graph) -> tuple[Graph, dict[Tensor, Tensor]]:
    """An equivalent graph whose ops are all in the NPU's layout, and a map from old tensors to new.

    Inputs, outputs and variables keep their shapes and order. Other tensors map to their
    counterparts, which may be transposed. `compile()` runs this pass where it is needed.
    """
    native, twins, _ = rearrange(graph, check(graph))
    return native, twins


def rearrange(
    graph: Graph, order: Sequence[Operation]
) -> tuple[Graph, dict[Tensor, Tensor], dict[Tensor, Perm]]:
    """`layout_inference`, and where the axes of each inner tensor lie in its counterpart.

    `order` is what `check(graph)` returned.
    """
    rewriter = _Rewriter(graph, order)
    inner = {old: view.tensor for old, view in rewriter.views.items()}
    perms = {old: view.perm for old, view in rewriter.views.items() if old not in rewriter.edges}
    return rewriter.graph, rewriter.constants | inner | rewriter.edges, perms


@dataclass(frozen=True)
class _View:
    """An old tensor, as the new `tensor` whose axis `perm[i]` is the old axis `i`."""

    tensor: Tensor
    perm: Perm

    @property
    def is_pending(self) -> bool:
        return self.perm != _identity(len(self.perm))


def _identity(rank: int) -> Perm:
    return tuple(range(rank))


class _Rewriter:
    def __init__(self, source: Graph, order: Sequence[Operation]) -> None:
        self.graph = source.context.create_graph()
        self.constants: dict[Tensor, Tensor] = {}
        self._arranged: dict[tuple[Tensor, Perm], Tensor] = {}
        # Edges are the tensors that the host sees, so their layout is fixed.
        edges = (*source.inputs, *source.outputs, *source._initial_state, *source._carried.values())
        self.edges = {old: self._copy(old) for old in dict.fromkeys(edges)}
        self.views = {old: _View(new, _identity(old.spec.rank)) for old, new in self.edges.items()}
        for op in order:
            self._rewrite(op)
        for variable, update in source._carried.items():
            self.graph.carry(self.edges[variable], self.edges[update])

    def _copy(self, old: Tensor) -> Tensor:
        if old.spec.attr is TensorAttribute.OUTPUT:
            return self.graph.create_tensor(old.spec, name=old.name)
        data = None if old.spec.attr is TensorAttribute.TRANSIENT else old._data
        return self.graph.create_tensor(
            old.spec, old.graph._initial_state.get(old, data), name=old.name
        )

    def _view(self, old: Tensor) -> _View:
        if old not in self.views:
            self.views[old] = _View(self._copy(old), _identity(old.spec.rank))
        return self.views[old]

    def _rewrite(self, op: Operation) -> None:
        if isinstance(op, ops.Transpose) and self._absorb(op):
            return
        if native := op.native_form():
            orders = {index: invert(perm) for index, perm in native.inputs.items()}
            self._emit(op, native.op, orders, invert(native.outputs))
        elif (perm := self._pending_perm(op)) and (permuted := op.permuted(perm)):
            orders = dict.fromkeys(range(len(op.inputs)), perm)
            self._emit(op, permuted, orders, op.permuted_output(perm))
        else:
            self._emit(op, op, {}, ())

    def _absorb(self, op: ops.Transpose) -> bool:
        (x,), (y,) = op.inputs, op.outputs
        if x.is_const_tensor or x.spec.rank != y.spec.rank or not same_encoding(x.spec, y.spec):
            return False
        view = self._view(x)
        self._define(y, _View(view.tensor, tuple(view.perm[axis] for axis in op.perm)))
        return True

    def _pending_perm(self, op: Operation) -> Perm:
        """The pending permutation of the op's largest input of full rank, if there is one."""
        inputs = [old for old in op.inputs if not old.is_placeholder]
        rank = max((old.spec.rank for old in inputs), default=0)
        pending = [
            old
            for old in inputs
            if old.spec.rank == rank and old in self.views and self.views[old].is_pending
        ]
        if not pending or any(is_per_channel(old.spec) for old in inputs):
            return ()
        return self.views[max(pending, key=lambda old: old.spec.size)].perm

    def _emit(self, old: Operation, op: Operation, orders: dict[int, Perm], order: Perm) -> None:
        """Add `op` with input `i` arranged by `orders[i]`. Its outputs come arranged by `order`."""
        inputs = [
            self.graph.create_tensor_placeholder()
            if tensor.is_placeholder
            else self._arrange(tensor, orders.get(index, _identity(tensor.spec.rank)))
            for index, tensor in enumerate(old.inputs)
        ]
        op = replace(op, name=old.name or f"op {old._place.index}")
        outputs = [
            self._create_output(tensor, inferred.shape, order)
            for tensor, inferred in zip(old.outputs, infer_outputs(op, inputs), strict=True)
        ]
        op.apply(*inputs, out=outputs)
        for tensor, new in zip(old.outputs, outputs, strict=True):
            if tensor.is_placeholder or new is self.edges.get(tensor):
                continue
            view = _View(new, order or _identity(new.spec.rank))
            if (new.spec.rank, new.spec.size) != (tensor.spec.rank, tensor.spec.size):
                upright = self._transpose(new, view.perm)
                view = _View(fit(upright, tensor.shape), _identity(tensor.spec.rank))
            self._define(tensor, view)

    def _create_output(self, old: Tensor, shape: Perm, order: Perm) -> Tensor:
        if old.is_placeholder:
            return self.graph.create_tensor_placeholder()
        if old in self.edges and order == _identity(len(order)):
            return self.edges[old]
        spec = replace(old.spec, shape=shape, attr=TensorAttribute.TRANSIENT)
        return self.graph.create_tensor(spec, name=old.name)

    def _define(self, old: Tensor, view: _View) -> None:
        self.views[old] = view
        if old in self.edges:
            self._transpose(view.tensor, view.perm, self.edges[old])

    def _arrange(self, old: Tensor, order: Perm) -> Tensor:
        """A tensor with the old one's axis `i` at `order[i]`, broadcast to that rank."""
        if (old, order) not in self._arranged:
            self._arranged[old, order] = self._build_arranged(old, order)
        return self._arranged[old, order]

    def _build_arranged(self, old: Tensor, order: Perm) -> Tensor:
        ones = (1,) * (len(order) - old.spec.rank)
        if old.is_const_tensor and (ones or order != _identity(len(order))):
            spec = replace(old.spec, shape=old.shape + ones)
            data = transpose_array(
                old.copy_data_from_tensor().reshape(spec.array_shape), invert(order)
            )
            new = self.graph.create_tensor(transpose_spec(spec, invert(order)), data, name=old.name)
            self.constants.setdefault(old, new)
            return new
        view = self._view(old)
        tensor = ops.Reshape(view.tensor.shape + ones)(view.tensor) if ones else view.tensor
        perm = view.perm + tuple(range(old.spec.rank, len(order)))
        return self._transpose(tensor, tuple(perm[axis] for axis in invert(order)))

    def _transpose(self, x: Tensor, perm: Perm, out: Tensor | None = None) -> Tensor:
        if out is None and perm == _identity(len(perm)):
            return x
        spec = transpose_spec(x.spec, perm).as_transient_spec()
        moved = [axis for axis in perm if x.shape[axis] > 1]
        # Moving only axes of size 1 leaves the bytes in place.
        op = ops.Reshape(spec.shape) if moved == sorted(moved) else ops.Transpose(perm)
        return replace(op, name=f"layout of {x.name!r}")(x, out=out or spec)
