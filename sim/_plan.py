"""A schedule made ready to run. Each job goes to the C engine if that takes it, or else to NumPy.

The engine's tensors lie in its arena, and NumPy's are centred arrays. A plan is a list of actions:
calls into the engine, NumPy's kernels, and the transfers between the two.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, TypeAlias

import numpy as np

from vx._core.errors import Error, blame
from vx._core.program import Node, Value
from vx._core.types import Array
from vx._npu.chips import Target
from vx._npu.jobs import Job, Schedule
from vx.sim._engine import arena, transfers
from vx.sim._engine.library import find_library
from vx.sim._engine.lowering import LOWERS, Lowering, arithmetic_of
from vx.sim._engine.steps import Call, Step
from vx.sim._engine.views import Declined, View, allocate, element_of
from vx.sim._registry import Compute, plan_job
from vx.sim._threads import Team
from vx.sim._values import add_zero_point, subtract_zero_point

Tap: TypeAlias = Callable[[Value, Array], Array]
"""Receives a value's stored contents, and returns what its readers get instead."""

_MOST_THREADS = 64


@dataclass
class _Run:
    stored: dict[Value, Array]
    """The inputs, and in the end the outputs."""
    centred: dict[Value | None, Any]
    tap: Tap


@dataclass(frozen=True)
class _Action:
    perform: Callable[[_Run], object]
    values: Sequence[Value | None] = ()
    """The centred arrays that it reads or writes."""
    views: Sequence[View] = ()
    dead_after: list[Value | None] = field(default_factory=list)


class Plan:
    """With `tapped`, each job's results can be read and replaced, so none is a view of another."""

    def __init__(
        self, schedule: Schedule, target: Target, threads: int = 1, *, tapped: bool = False
    ) -> None:
        _keep_freed_buffers()
        self._team = Team(threads)
        self._inputs, self._outputs = schedule.inputs, schedule.outputs
        with np.errstate(all="ignore"):  # extreme scales overflow
            planner = _Planner(schedule, target, tapped)
        self._actions, self._constants = planner.finish(threads), planner.constants

    def run(self, inputs: Sequence[Array], tap: Tap = lambda _, stored: stored) -> list[Array]:
        pairs = zip(self._inputs, inputs, strict=True)
        stored = {value: array.reshape(value.spec.array_shape) for value, array in pairs}
        run = _Run(stored, dict(self._constants), tap)
        # The NPU overflows and divides by zero in silence.
        with np.errstate(all="ignore"), self._team.at_work():
            for action in self._actions:
                action.perform(run)
                for value in action.dead_after:
                    del run.centred[value]
        return [run.stored[value] for value in self._outputs]

    def close(self) -> None:
        self._actions, self._constants = [], {}
        self._team.close()


class _Planner:
    def __init__(self, schedule: Schedule, target: Target, tapped: bool) -> None:
        self._library, self._target, self._tapped = find_library(), target, tapped
        self._inputs = set(schedule.inputs)
        self._sequence: list[_Action | Step] = []
        self._views: dict[Value, View] = {}
        self._in_numpy: dict[Value, Sequence[int]] = {}
        """With the order in memory that each is likely to have."""
        self.constants: dict[Value | None, Any] = {None: None}
        values = (x for job in schedule.jobs for x in (*job.op.inputs, *job.op.outputs) if x)
        # A quantized model has the same bits on every processor, and without the engine.
        self._is_float = not any(x.spec.quantization for x in values)
        for job in schedule.jobs:
            with blame(job.op.origin):
                if not self._add_to_engine(job):
                    self._add_to_numpy(job)
            for y in filter(None, job.op.outputs if tapped else ()):
                self._add_tap(y)
        for y in schedule.outputs:
            self._add_output(y)

    def finish(self, threads: int) -> list[_Action]:
        steps = [each for each in self._sequence if isinstance(each, Step)]
        arena.place([[view.buffer for view in each.views] for each in self._sequence])
        size = max((step.scratch_bytes for step in steps), default=0)
        scratch = [allocate(size) for _ in range(min(threads, _MOST_THREADS))]
        actions: list[_Action] = []
        for _, group in groupby(self._sequence, key=type):
            some = list(group)
            actions += [each for each in some if isinstance(each, _Action)]
            if self._library and (steps := [each for each in some if isinstance(each, Step)]):
                actions.append(_calling(Call(self._library, steps, scratch)))
        last_uses = {x: action for action in actions for x in action.values}
        for value in last_uses.keys() - self.constants.keys():
            last_uses[value].dead_after.append(value)
        return actions

    def _add_to_engine(self, job: Job) -> bool:
        keys = (arithmetic_of(job) or "", job.op.kind) if len(job.op.outputs) == 1 else ()
        for lower in (each for key in keys for each in LOWERS.get(key, ())):
            if not self._library:
                return False
            new: dict[Value, View] = {}

            def view_of(x: Value, order: Sequence[int], new: dict[Value, View] = new) -> View:
                if x in self._views:
                    element_of(x.spec)
                    return self._views[x]
                return new.get(x) or new.setdefault(x, self._new_view(x, order))

            lowering = Lowering(self._library, self._target, view_of, self._is_float)
            with suppress(Declined):
                y = lowering.reshape(lower(lowering, job), job.op.output.spec.array_shape)
                y = lowering.copied(y, y.order) if self._tapped else y
                for x, view in new.items():
                    self._add_store(x, view)
                self._views |= {**new, job.op.output: y}
                self._sequence += lowering.steps
                return True
        return False

    def _new_view(self, x: Value, order: Sequence[int]) -> View:
        dtype, shape = element_of(x.spec), x.spec.array_shape
        if x.data is not None:
            view = View.of(np.zeros(shape, dtype))
            transfers.put_stored(view, x.data.reshape(shape), x.spec)
            return view
        # The engine reorders an input faster than NumPy does.
        return View.new(shape, dtype, () if x in self._inputs else order or self._in_numpy[x])

    def _add_store(self, x: Value, view: View) -> None:
        if x in self._inputs:
            self._add(lambda run: transfers.put_stored(view, run.stored[x], x.spec), (), view)
        elif x.data is None:
            self._add(lambda run: transfers.put_centred(view, run.centred[x], x.spec), [x], view)

    def _add_to_numpy(self, job: Job) -> None:
        op, compute = job.op, plan_job(job, self._target)
        for x in filter(None, op.inputs):
            self._bring_to_numpy(x)
        self._add(lambda run: _run_kernel(op, compute, run.centred), (*op.inputs, *op.outputs))
        first = op.inputs[0] if op.inputs else None
        for y in filter(None, op.outputs):
            is_alike = first and first.spec.rank == y.spec.rank
            self._in_numpy[y] = self._in_numpy.get(first, ()) if first and is_alike else ()

    def _bring_to_numpy(self, x: Value) -> None:
        if x in self._in_numpy:
            return
        view = None if x.data is not None or x in self._inputs else self._views[x]
        self._in_numpy[x] = view.order if view else ()

        def fetch(run: _Run) -> None:
            run.centred[x] = (
                transfers.get_centred(view, x.spec)
                if view
                else subtract_zero_point(run.stored[x], x.spec)
            )

        if x.data is None:
            self._add(fetch, [x], view)
        else:
            self.constants[x] = subtract_zero_point(x.data, x.spec)

    def _add_tap(self, y: Value) -> None:
        view = self._views.get(y)

        def tap(run: _Run) -> None:
            if view:
                transfers.put_stored(view, run.tap(y, transfers.get_stored(view, y.spec)), y.spec)
            elif run.centred[y] is not None:
                stored = run.tap(y, add_zero_point(run.centred[y], y.spec))
                run.centred[y] = subtract_zero_point(stored, y.spec)

        self._add(tap, [] if view else [y], view)

    def _add_output(self, y: Value) -> None:
        view = None if y in self._in_numpy else self._views.get(y)
        if not view:
            self._bring_to_numpy(y)

        def hand_out(run: _Run) -> None:
            run.stored[y] = (
                transfers.get_stored(view, y.spec)
                if view
                else add_zero_point(run.centred[y], y.spec)
            )

        self._add(hand_out, [] if view else [y], view)

    def _add(
        self,
        perform: Callable[[_Run], object],
        values: Sequence[Value | None],
        view: View | None = None,
    ) -> None:
        self._sequence.append(_Action(perform, values, [view] if view else []))


def _calling(call: Call) -> _Action:
    return _Action(lambda _: call())


def _run_kernel(op: Node, compute: Compute, centred: dict[Value | None, Any]) -> None:
    try:
        results = compute(*[centred[value] for value in op.inputs])
    except Error:
        with blame(op.origin):
            raise
    if isinstance(results, np.ndarray):
        centred[op.outputs[0]] = results
    else:
        centred.update(zip(op.outputs, results, strict=True))


def _keep_freed_buffers() -> None:
    """Make glibc reuse a dead tensor's pages, which it would unmap and fault in again each run.

    Its threshold for that rises to the size of the largest block yet freed, up to 32 MiB.
    """
    np.empty(31 << 20, np.uint8)
