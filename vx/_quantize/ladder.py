"""Order the edges to widen, by the error that each removes for the time that it costs."""

import heapq
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

from vx._quantize.precision import Precision, Reader
from vx._quantize.sensitivity import Sensitivity

Raised = Mapping[Reader, Precision]

_LEAST_COST = 0.002  # of the whole time
_FIRST_GUESS = 0.004
_NEAR_ENOUGH = 0.7


class _Step(NamedTuple):
    reader: Reader
    precision: Precision
    removes: float


@dataclass(frozen=True)
class Rung:
    height: int
    raised: Raised
    severity: float
    """The sum of the sensitivities that are left."""
    cost: float
    """Its time, as a multiple of the lowest rung's."""


class Ladder:
    """Each rung widens one edge more than the last. They are found as they are needed.

    The order depends on no goal, so a higher goal only climbs further.
    """

    def __init__(
        self, edges: Mapping[Reader, Sensitivity], time: Callable[[Raised], float]
    ) -> None:
        self._time, self._base = time, time({})
        self._steps = [
            step
            for reader, (severity, in_int16) in edges.items()
            for step in (
                _Step(reader, Precision.INT16, severity - in_int16),
                _Step(reader, Precision.FLOAT32, in_int16),
            )
            if step.removes > 0
        ]
        self._rungs = [Rung(0, {}, sum(edge.severity for edge in edges.values()), 1)]
        self._heap = [(-step.removes / _FIRST_GUESS, n) for n, step in enumerate(self._steps)]
        heapq.heapify(self._heap)

    def climb(self, least_gain: Callable[[Rung], float]) -> Iterator[Rung]:
        """The rungs, while some edge may remove `least_gain` of severity for each unit of cost."""
        for number in count():
            yield self._rungs[number]
            if number + 1 == len(self._rungs) and not self._extend(least_gain(self._rungs[-1])):
                return

    def _extend(self, least_gain: float) -> bool:
        """An edge's cost depends on its neighbours, so it is estimated as its turn comes."""
        last, tried = self._rungs[-1], dict[int, Rung]()
        while self._heap and -self._heap[0][0] >= least_gain:
            _, number = heapq.heappop(self._heap)
            if number in tried:
                self._rungs.append(tried[number])
                return True
            reader, precision, severity = self._steps[number]
            raised = {**last.raised, reader: max(precision, last.raised.get(reader, precision))}
            left, cost = max(last.severity - severity, 0), self._time(raised) / self._base
            rung = Rung(len(self._rungs), raised, left, cost)
            gain = severity / max(rung.cost - last.cost, _LEAST_COST)
            if gain >= max(least_gain, -_NEAR_ENOUGH * self._heap[0][0] if self._heap else 0):
                self._rungs.append(rung)
                return True
            tried[number] = rung
            heapq.heappush(self._heap, (-gain, number))
        return False
