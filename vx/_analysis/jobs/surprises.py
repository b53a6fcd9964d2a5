"""Hold the schedule against the jobs that the driver's compiler lists. Nothing runs on the driver.

The log does not say which node a job serves, so only matches that leave no doubt count.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from typing import TypedDict

import numpy as np

from vx._analysis.jobs.matching import Match, match_jobs
from vx._backend import Options, options_of
from vx._core.cutting import Segment, as_segment
from vx._core.errors import DriverError
from vx._core.graph import Graph
from vx._core.program import Node, Program
from vx._npu.chips import Target
from vx._npu.claims import assess
from vx._npu.jobs import Job
from vx._npu.kinds import DATA_MOVEMENT, SUMS, WEIGHTED
from vx._npu.predicates import is_copied_by_ovxlib
from vx._npu.schedule import schedule
from vx._passes.pipeline import lower
from vx._passes.segments import split
from vx.ffi.interface import LoggedJob, is_board, list_jobs
from vx.sim.interface import plan

_NO_JOB = "no job of its own"


class Surprise(TypedDict):
    """A layer that the driver does not run as the simulator assumes."""

    layer: str
    op: str
    expected: str
    found: str


def find_surprises(program: Program, options: Options) -> list[Surprise]:
    """Compile `program`, and list the layers whose engine or fusion is not the schedule's."""
    segments = [part.program for part in split(program) if isinstance(part, Segment)]
    return [
        surprise
        for segment in segments
        if any(claim.engine for claim in assess(segment, options.target).values())
        for surprise in check_jobs(segment, options.target, list_jobs(options, segment, False).jobs)
    ]


def check_jobs(program: Program, target: Target, logged: Sequence[LoggedJob]) -> list[Surprise]:
    """The same, for one segment whose log is at hand."""
    check, claims = _Check(program, target, logged), assess(program, target)
    return [
        {"layer": node.origin.layer, "op": node.origin.op, "expected": expected, "found": found}
        for job in schedule(program, target).jobs
        if claims[job.nodes[0]].engine
        for node, expected, found in check.differences(job)
    ]


def warn_of_surprises(graph: Graph) -> list[str]:
    """A sentence for each. There are none on a board, where compiling again takes minutes."""
    if is_board(options_of(graph)):
        return []
    try:
        return list(map(describe, find_surprises(lower(graph).program, options_of(graph))))
    except DriverError as error:
        return [unchecked(error)]


def unchecked(error: DriverError) -> str:
    return f"The driver's jobs could not be checked: {str(error).splitlines()[0]}"


def describe(surprise: Surprise) -> str:
    return (
        f"{surprise['op']} ({surprise['layer']}): vx expects {surprise['expected']}, but the "
        f"driver gives it {surprise['found']}, so the simulator's bits may differ."
    )


class _Check:
    def __init__(self, program: Program, target: Target, logged: Sequence[LoggedJob]) -> None:
        self._program, self._target = program, target
        self._matches: defaultdict[Node, list[Match]] = defaultdict(list)
        for match in match_jobs(program, target, logged):
            self._matches[match.node].append(match)

    def differences(self, job: Job) -> Iterator[tuple[Node, str, str]]:
        anchor, *fused = job.nodes
        expected = f"a job on {job.engine}"
        if not all(map(self._is_certain, job.nodes)):
            return
        if own := self._own_match(anchor):
            engines = {engine for match in self._matches[anchor] for engine in _engines(match)}
            # A copy may be the node's own work or an extra, and the two look alike.
            if job.engine not in (engines if anchor.kind in DATA_MOVEMENT else _engines(own)):
                yield anchor, expected, _job_of(own)
        elif not any(map(self._own_match, fused)) and self._is_missed(job):
            yield anchor, expected, _NO_JOB
        for node in fused:
            if own and (apart := self._own_match(node)) and not self._may_be_extra(node):
                yield node, f"it to be fused into {anchor.origin}", _job_of(apart)

    def _own_match(self, node: Node) -> Match | None:
        return next((match for match in self._matches[node] if not match.is_extra), None)

    def _is_certain(self, node: Node) -> bool:
        return all(match.certain for match in self._matches[node])

    def _may_be_extra(self, node: Node) -> bool:
        """Whether a move's job could as well be a copy that the driver makes of its result."""
        readers = self._program.consumers(node.output)
        is_moved = any(reader.kind in DATA_MOVEMENT | SUMS for reader in readers)
        return node.kind in DATA_MOVEMENT and (is_moved or is_copied_by_ovxlib(node.output))

    def _is_missed(self, job: Job) -> bool:
        """Whether the jobs on both sides are known, and the bits depend on one between them."""
        if job.op.kind in WEIGHTED:  # these always have a job, so the matching has lost its way
            return False
        around = [
            *self._nearest(job.nodes[0], self._sources),
            *self._nearest(job.nodes[-1], self._readers),
        ]
        beside = (match for node in around for match in self._matches[node])
        if job.op.kind in DATA_MOVEMENT and any(match.is_extra for match in beside):
            return False
        is_known = all(self._own_match(node) and self._is_certain(node) for node in around)
        return bool(around) and is_known and not self._only_clamps(job)

    def _nearest(self, node: Node, step: Callable[[Node], Iterable[Node]]) -> set[Node]:
        """The first nodes in one direction that have a job, or must have one."""
        pending, seen = [node], set[Node]()
        while pending:
            new = set(step(pending.pop())) - seen
            seen |= new
            pending += [other for other in new if not self._has_job(other)]
        return set(filter(self._has_job, seen))

    def _has_job(self, node: Node) -> bool:
        return node.kind in WEIGHTED or bool(self._own_match(node)) or not self._is_certain(node)

    def _sources(self, node: Node) -> Iterable[Node]:
        return filter(None, map(self._program.producer, filter(None, node.inputs)))

    def _readers(self, node: Node) -> Iterable[Node]:
        return (reader for y in node.outputs if y for reader in self._program.consumers(y))

    def _only_clamps(self, job: Job) -> bool:
        """Whether it keeps each stored value or clamps it. Then fusing it changes no bit."""
        alone = as_segment(job.nodes, job.op.outputs).program
        (x, *others), y = (value.spec for value in alone.inputs), job.op.output.spec
        if others or x.size != y.size or not (x.datatype.is_integer and y.datatype.is_integer):
            return False
        low, high = x.datatype.limits
        noise = np.random.default_rng(0).integers(low, high, x.array_shape, endpoint=True)
        with closing(plan(alone, self._target)) as planned:
            (result,) = planned.run([noise.astype(x.dtype)])
        before, after = noise.ravel() - low, result.ravel().astype(int) - y.datatype.limits[0]
        return np.array_equal(after, before.clip(after.min(), after.max()))


def _engines(match: Match) -> list[str]:
    """NNSP is the core, with its result passed through the stream processor."""
    return list(dict.fromkeys("NN" if job.engine == "NNSP" else job.engine for job in match.jobs))


def _job_of(match: Match) -> str:
    return f"a job on {'+'.join(_engines(match))}"
