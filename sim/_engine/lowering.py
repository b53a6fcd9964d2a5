"""How a job becomes steps. Each module beside this one registers the kinds that it lowers."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from vx._core.program import Value
from vx._core.types import Shape
from vx._npu.chips import Target
from vx._npu.jobs import Job
from vx.sim._engine.library import Library
from vx.sim._engine.steps import Step, pieces
from vx.sim._engine.views import CHANNEL_LAST, View, merge_axes, need

_CHUNK = 1 << 14  # elements in a task of an elementwise step
_SHORT_LOOP = 8
_MOST_REPEATED = 1 << 20  # elements to which a constant may grow, so that a short loop goes
_MOST_SCRATCH_BYTES = 64 << 20


class Lowering:
    """Collects the steps of one job."""

    def __init__(
        self,
        library: Library,
        target: Target,
        view_of: Callable[[Value, Sequence[int]], View],
        may_round_otherwise: bool,
    ) -> None:
        self.c, self.instruction_set, self.target = library.c, library.instruction_set, target
        self._view_of = view_of
        self.may_round_otherwise = may_round_otherwise
        """Whether a float's last bits may differ from NumPy's, as a sum in another order does."""
        self.steps: list[Step] = []

    def view(self, value: Value, order: Sequence[int] = ()) -> View:
        """An input. If it has no place in the arena yet, it gets one in that `order`."""
        return self._view_of(value, order)

    def image(self, x: Value | View) -> View:
        """An input of (N, C, H, W), with each pixel's channels side by side."""
        view = x if isinstance(x, View) else self.view(x, CHANNEL_LAST)
        is_ready = view.shape[1] == 1 or view.strides[1] == view.dtype.itemsize
        return view if is_ready else self.copied(view, CHANNEL_LAST)

    def dense(self, x: View, order: Sequence[int] = ()) -> View:
        """`x` with no gaps, and its axes in that order."""
        inward = x.transpose((order or range(len(x.shape)))[::-1])
        is_dense = merge_axes(inward.shape, [inward.strides]) == [(x.size, (x.dtype.itemsize,))]
        return x if is_dense else self.copied(x, order)

    def copied(self, x: View, order: Sequence[int] = ()) -> View:
        return self.copy(x, View.new(x.shape, x.dtype, order))

    def reshape(self, x: View, shape: Shape) -> View:
        return x.reshaped(shape) or self.reshape(self.copied(x), shape)

    def copy(self, x: View, y: View) -> View:
        return self.map("COPY", y, x)

    def compute(
        self, function: str, dtype: np.dtype[Any], a: View, b: View | None = None, /, **fields: Any
    ) -> View:
        """A new tensor, which lies in memory as its larger operand does."""
        shape = np.broadcast_shapes(a.shape, (b or a).shape)
        larger = a if a.size >= (b or a).size else b or a
        order = larger.order if larger.shape == shape else ()
        return self.map(function, View.new(shape, dtype, order), a, b, **fields)

    def map(self, function: str, y: View, a: View, b: View | None = None, /, **fields: Any) -> View:
        """The `fields` named y, a and b hold more of those operands' own."""
        inward = y.order[::-1]
        views = [each.broadcast(y.shape).transpose(inward) for each in (y, a, b or a)]
        loops = merge_axes(views[0].shape, [view.strides for view in views])
        if loops[0][0] < _SHORT_LOOP and len(loops) > 1 and loops[1][0] > loops[0][0]:
            if b and b.buffer.memory is not None and b.size < y.size <= _MOST_REPEATED:
                repeated = View.of(views[2].array.T).transpose(np.argsort(y.order).tolist())
                return self.map(function, y, a, repeated, **fields)
            loops[:2] = loops[1::-1]
        need(len(loops) <= self.c.RANK)
        sizes, strides = zip(*loops, strict=True)
        for name, view, own in zip("yab", views, zip(*strides, strict=True), strict=True):
            layout = {"data": view, "stride": own, "element": view.dtype.itemsize}
            fields[name] = fields.get(name, {}) | layout
        if y.dtype.kind != "f":
            fields = {"least": np.iinfo(y.dtype).min, "most": np.iinfo(y.dtype).max} | fields
        fields |= {"function": getattr(self.c, function), "rank": len(loops), "size": sizes}
        self.add("map", {**fields, "count": y.size, "chunk": _CHUNK}, pieces(y.size, _CHUNK))
        return y

    def add(self, kernel: str, fields: dict[str, Any], tasks: int, scratch_bytes: int = 0) -> None:
        need(scratch_bytes <= _MOST_SCRATCH_BYTES)
        self.steps.append(Step(kernel, fields, tasks, scratch_bytes))


Lower: TypeAlias = Callable[[Lowering, Job], View]
"""Adds a job's steps and returns its result, or raises `Declined`."""
LOWERS: dict[str, list[Lower]] = {}


def lowers(*kinds: str) -> Callable[[Lower], Lower]:
    """Register for ovxlib's ops, or for arithmetics, which go first."""

    def register(function: Lower) -> Lower:
        for kind in kinds:
            LOWERS.setdefault(kind, []).append(function)
        return function

    return register


def arithmetic_of(job: Job) -> str | None:
    return job.arithmetic.name if job.arithmetic else None


def are_finite(*numbers: Any) -> bool:
    return all(np.isfinite(each).all() for each in numbers)
