"""Layout inference: run ops in the NPU's layout, with as few transposes as will do."""

from collections.abc import Callable
from dataclasses import replace

from vx import ops
from vx._core.errors import blame
from vx._core.ir import IR, OpNode, Transposed
from vx._core.operation import NativeForm, Operation
from vx._core.origin import Origin
from vx._core.spec import is_per_channel, same_encoding, transpose_array, transpose_spec
from vx._core.tensor import Tensor
from vx._core.types import Perm, invert

FormOf = Callable[[Operation], NativeForm | None]


def _native_form(op: Operation) -> NativeForm | None:
    return op.native_form()


def infer_layout(ir: IR, form_of: FormOf = _native_form) -> None:
    """Bring every op to the NPU's layout, and sink the transposes until they cancel.

    A transposition is not carried out when it is asked for. It stays pending on its tensor, passes
    through every op that can work on permuted data, and cancels against later ones:

        x ─ Conv2d(CWHN) ─ Relu ─ Pad ─ Conv2d(CWHN) ─ y     becomes
        x ─ Transpose ─ Conv2d ─ Relu ─ Pad' ─ Conv2d ─ Transpose ─ y

    `form_of` can ask for another layout than the NPU's.
    """
    inference = _Inference(ir, form_of)
    for node in ir.nodes:
        with blame(node.origin), ir.before(node):
            is_replaced = inference.visit(node)
        if is_replaced:
            ir.erase(node)
    inference.record_relocations()


def infer_layout_if_needed(ir: IR) -> None:
    """Run `infer_layout` if an op is in another layout, or if there are transposes to cancel."""
    applied = [node.op for node in ir.nodes]
    may_cancel = sum(isinstance(op, ops.Transpose) for op in applied) > 1
    if may_cancel or any(op.native_form() for op in applied):
        infer_layout(ir)


def _identity(rank: int) -> Perm:
    return tuple(range(rank))


def _is_identity(perm: Perm) -> bool:
    return perm == _identity(len(perm))


class _Inference:
    def __init__(self, ir: IR, form_of: FormOf) -> None:
        self._ir, self._form_of = ir, form_of
        self._interface = ir.interface  # the host sees these, so their layout is fixed
        self._pending: dict[Tensor, Transposed] = {}
        self._arranged: dict[tuple[Tensor, Perm], Tensor] = {}

    def visit(self, node: OpNode) -> bool:
        """Return True if other nodes, or a pending transposition, now stand for `node`."""
        op = node.op
        if isinstance(op, ops.Transpose) and self._absorb(node, op):
            return True
        if native := self._form_of(op):
            orders = {index: invert(perm) for index, perm in native.inputs.items()}
            self._reapply(node, native.op, orders, invert(native.outputs))
        elif (perm := self._pending_perm(node)) and (permuted := op.permuted(perm)):
            orders = dict.fromkeys(range(len(node.inputs)), perm)
            self._reapply(node, permuted, orders, op.permuted_output(perm))
        else:
            if any(x in self._pending for x in node.inputs):
                self._ir.rewire(node, self._arrange_inputs(node, {}))
            return False
        return True

    def record_relocations(self) -> None:
        ir = self._ir
        ir.relocated |= {x: new for x, new in self._pending.items() if x not in self._interface}
        for (x, order), new in self._arranged.items():
            if x.is_const_tensor and not ir.consumers(x):
                ir.relocated.setdefault(x, Transposed(new, order))

    def _view(self, x: Tensor) -> Transposed:
        return self._pending.get(x) or Transposed(x, _identity(x.spec.rank))

    def _absorb(self, node: OpNode, op: ops.Transpose) -> bool:
        (x,), (y,) = node.inputs, node.outputs
        if x.is_const_tensor or x.spec.rank != y.spec.rank or not same_encoding(x.spec, y.spec):
            return False
        view = self._view(x)
        self._define(y, Transposed(view.tensor, tuple(view.perm[axis] for axis in op.perm)))
        return True

    def _pending_perm(self, node: OpNode) -> Perm:
        """The pending permutation of the node's largest input of full rank, if there is one."""
        inputs = [x for x in node.inputs if not x.is_placeholder]
        rank = max((x.spec.rank for x in inputs), default=0)
        pending = [
            x for x in inputs if x.spec.rank == rank and not _is_identity(self._view(x).perm)
        ]
        if not pending or any(is_per_channel(x.spec) for x in inputs):
            return ()
        largest = max(pending, key=lambda x: x.spec.size)
        return () if self._is_settled(largest, inputs) else self._view(largest).perm

    def _is_settled(self, x: Tensor, inputs: list[Tensor]) -> bool:
        """Whether `x` has been transposed already, and another input as large is in that layout.

        So it is with a transformer's residual sums.
        """
        if (x, _identity(x.spec.rank)) not in self._arranged:
            return False
        alike = (other for other in inputs if other.shape == x.shape and not other.is_const_tensor)
        return any(_is_identity(self._view(other).perm) for other in alike)

    def _reapply(self, node: OpNode, op: Operation, orders: dict[int, Perm], order: Perm) -> None:
        """Apply `op` with input `i` arranged by `orders[i]`. Its outputs come in `order`."""
        inputs = self._arrange_inputs(node, orders)
        stays = [y.is_placeholder or _is_identity(order) for y in node.outputs]
        outputs = [
            y if stay else replace(y.spec.as_transient_spec(), shape=())
            for y, stay in zip(node.outputs, stays, strict=True)
        ]
        for y, result in zip(node.outputs, op.apply(*inputs, out=outputs), strict=True):
            if result is not y:
                result.name = y.name
                self._define(y, Transposed(result, order))

    def _define(self, y: Tensor, view: Transposed) -> None:
        self._pending[y] = view
        if y in self._interface:
            self._transpose(view.tensor, view.perm, y)

    def _arrange_inputs(self, node: OpNode, orders: dict[int, Perm]) -> list[Tensor]:
        return [
            x if x.is_placeholder else self._arrange(x, orders.get(index, _identity(x.spec.rank)))
            for index, x in enumerate(node.inputs)
        ]

    def _arrange(self, x: Tensor, order: Perm) -> Tensor:
        """A tensor with axis `i` of `x` at `order[i]`, broadcast to that rank."""
        if (x, order) not in self._arranged:
            self._arranged[x, order] = self._build_arranged(x, order)
        return self._arranged[x, order]

    def _build_arranged(self, x: Tensor, order: Perm) -> Tensor:
        ones = (1,) * (len(order) - x.spec.rank)
        if x.is_const_tensor and (ones or not _is_identity(order)):
            spec = replace(x.spec, shape=x.shape + ones)
            data = transpose_array(self._ir.data(x).reshape(spec.array_shape), invert(order))
            return self._ir.create_tensor(transpose_spec(spec, invert(order)), data, name=x.name)
        tensor, perm = self._view(x)
        if ones:
            tensor = self._apply(ops.Reshape(tensor.shape + ones), tensor)
        perm += tuple(range(x.spec.rank, len(order)))
        return self._transpose(tensor, tuple(perm[axis] for axis in invert(order)))

    def _transpose(self, x: Tensor, perm: Perm, out: Tensor | None = None) -> Tensor:
        if out is None and _is_identity(perm):
            return x
        spec = transpose_spec(x.spec, perm).as_transient_spec()
        moved = [axis for axis in perm if x.shape[axis] > 1]
        # Moving only axes of size 1 leaves the bytes in place.
        op = ops.Reshape(spec.shape) if moved == sorted(moved) else ops.Transpose(perm)
        return self._apply(op, x, out or self._ir.create_tensor(spec))

    def _apply(self, op: Operation, x: Tensor, out: Tensor | None = None) -> Tensor:
        """Apply an op that is no part of any of the user's."""
        y = op(x, out=out)
        node = self._ir.producer(y)
        assert node
        node.origin = Origin(type(op).__name__, f"layout of {x.name!r}", is_layout=True)
        return y
