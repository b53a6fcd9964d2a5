"""Tell which of the driver's dumped tensors is which value of the program.

The dump names no node, so the contents decide. The simulator goes from job to job on the driver's
own values, and each result is paired with the nearest dumped tensor of its size and its scale.
That takes two passes. The first accepts only what is within a step, so that in the second a value
which the driver fused away cannot take the tensor of its neighbour.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing

import numpy as np

from vx._analysis.difference import steps_apart
from vx._analysis.jobs.matching import match_jobs
from vx._core.program import Node, Program, Value
from vx._core.spec import TensorSpec, broadcast_quantization
from vx._core.types import Array
from vx._npu.chips import Target
from vx._npu.kinds import DATA_MOVEMENT
from vx._npu.predicates import keeps_grid
from vx._npu.schedule import schedule
from vx.ffi.interface import Dump, Dumped
from vx.sim.interface import plan

_OFF_GRID = 0.02  # steps; float32 misplaces a 16-bit value by a tenth of that
_LEAST_SCALE = 1e-13  # the dump has 16 decimals
_EXACT_IN_FLOAT32 = 2**24
_ALIKE = 0.1
"""The part of a tensor's variance by which another may differ, and still be taken for it."""


def pair_dump(
    program: Program, inputs: Sequence[Array], target: Target, dump: Dump, wanted: Collection[Value]
) -> dict[Value, Array]:
    """The stored contents of the outputs, and of those `wanted` values that the dump shows."""
    pairing = _Pairing(program, target, dump, wanted)
    with closing(plan(program, target, tapped=True)) as planned:
        planned.run(inputs, pairing.tap_close)
        planned.run(inputs, pairing.tap_any)
    return pairing.found


class _Pairing:
    def __init__(
        self, program: Program, target: Target, dump: Dump, wanted: Collection[Value]
    ) -> None:
        self._outputs = dict(zip(program.outputs, dump.outputs, strict=True))
        self.found, self._wanted = dict(self._outputs), wanted
        self._by_size: defaultdict[int, list[Dumped]] = defaultdict(list)
        for dumped in dump.tensors:
            self._by_size[dumped.real.size].append(dumped)
        self._least: dict[Dumped, tuple[float, Value]] = {}
        """For each tensor, its least mean distance from a value so far, and that value."""
        self._ends_apart = False
        jobs = schedule(program, target).jobs_by_node()
        self._moved = {
            job.op.output
            for job in jobs.values()
            if job.op.kind in DATA_MOVEMENT and keeps_grid(job.op)
        }
        """A move often has no job, and shares its scale with tensors that look much like it."""
        matches = [m for m in match_jobs(program, target, dump.jobs) if not m.is_extra]
        served = {match.node for match in matches}
        self._logged = {
            (value, match.jobs[-1].group)
            for match in matches
            for node in _with_followers(program, match.node, served)
            for value in jobs[node].op.outputs
            if value not in self._moved or (match.certain and node is match.node)
        }
        """Each value with the jobs that may have written it, by the log."""

    def tap_close(self, value: Value, ours: Array) -> Array:
        """The first pass. Beyond a layer that is further off, it pairs little."""
        if value in self._outputs:
            theirs = self._outputs[value].reshape(ours.shape)
            self._ends_apart |= bool(steps_apart(ours, theirs).max() > 1)
        return self._pair(value, ours, close=True)

    def tap_any(self, value: Value, ours: Array) -> Array:
        if value not in self._outputs:
            self.found.pop(value, None)
        return self._pair(value, ours, close=False)

    def _pair(self, value: Value, ours: Array, *, close: bool) -> Array:
        for distance, dumped, theirs in sorted(self._candidates(value, ours), key=lambda c: c[0]):
            least, owner = self._least.get(dumped, (np.inf, value))
            if distance > least and owner is not value:
                continue
            if distance == 0 or self._accepts(value, ours, dumped, theirs, close=close):
                if distance < least:
                    self._least[dumped] = distance, value
                if value in self._wanted:
                    self.found.setdefault(value, theirs)
                break
        return self.found.get(value, ours).reshape(ours.shape)

    def _candidates(self, value: Value, ours: Array) -> Iterator[tuple[float, Dumped, Array]]:
        for dumped in self._by_size[ours.size]:
            theirs = _stored(dumped.real.reshape(value.spec.array_shape), value.spec)
            if theirs is not None:
                theirs = theirs.reshape(ours.shape)
                yield float(steps_apart(theirs, ours).mean()), dumped, theirs

    def _accepts(
        self, value: Value, ours: Array, dumped: Dumped, theirs: Array, *, close: bool
    ) -> bool:
        """Whether a tensor that differs from the simulator's is the driver's for `value`."""
        is_logged = (value, dumped.group) in self._logged
        if value in self._moved and not is_logged:
            return False
        if steps_apart(ours, theirs).max() <= 1:
            return True
        if close or np.array_equal(np.sort(ours, None), np.sort(theirs, None)):
            return False  # the driver may keep a tensor in another order
        with np.errstate(all="ignore"):
            wide = ours.astype(np.float64)
            is_alike = np.mean((wide - theirs) ** 2) < _ALIKE * wide.var()
        # Garbage is like nothing. Only the log can place it, if the outputs show that there is any.
        return bool(is_alike) or (is_logged and self._ends_apart)


def _with_followers(program: Program, node: Node, served: Collection[Node]) -> Iterator[Node]:
    """`node`, and the line of nodes after it that have no job, and so may be part of its own."""
    yield node
    readers = [reader for y in node.outputs if y for reader in program.consumers(y)]
    if len(readers) == 1 and readers[0] not in served:
        yield from _with_followers(program, readers[0], served)


def _stored(real: Array, spec: TensorSpec) -> Array | None:
    """The stored values that give `real`, unless a tensor of this type cannot hold it."""
    with np.errstate(all="ignore"):
        if spec.datatype.is_float:
            return real.astype(spec.dtype)
        scales, zero_points = broadcast_quantization(spec)
        exact = real / np.asarray(scales, np.float64) + zero_points
        whole = np.rint(exact)
        stored: Array = whole.astype(spec.dtype)
        is_legible = np.min(scales) >= _LEAST_SCALE and np.abs(whole).max() < _EXACT_IN_FLOAT32
        return stored if is_legible and np.abs(stored - exact).max() <= _OFF_GRID else None
