"""Find the node that each of the driver's jobs serves, which the driver does not say.

The driver reorders, fuses, drops and adds nodes, but it keeps the flow of data. So a group of jobs
is sought just downstream of the nodes that its parents were matched to, by kind and by size.
The schedule says which nodes have no job of their own, which have several, and which engine to
expect. A job that fits no node is a stray, and is charged to none.
"""

import math
import re
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from vx._core.program import Node, Program
from vx._npu.chips import Target
from vx._npu.claims import claimed_arithmetic
from vx._npu.kinds import CURVES, DATA_MOVEMENT, SUMS, WEIGHTED, Kind
from vx._npu.per_channel import Route, route_of
from vx._npu.predicates import is_batched_fully_connected
from vx._npu.schedule import schedule
from vx._npu.work import runs_on_cpu
from vx.ffi.interface import CPU, LoggedJob

_ON_THE_CORE = (
    *WEIGHTED,
    Kind.ADD,
    Kind.SUBTRACT,
    Kind.MULTIPLY,
    Kind.POOL,
    Kind.REDUCE,
    Kind.MATRIXMUL,
    Kind.RESIZE,
)
_KINDS_BY_WORD = {
    "TRANS": ("PERMUTE",),
    "CONVERT|COPY": ("DATACONVERT", "CAST"),
    "POOL|MEAN": ("POOL", "REDUCE"),
    "ACTIVATION": ("RELU", "RELUN", "CLIP", "LEAKY_RELU", "GELU", "HARD_SIGMOID", *CURVES),
    "SLICE": ("STRIDED_SLICE",),
    "SCALE|UPSAMPLE|REORG": ("RESIZE",),
    "ADD|SUB|ELTWISE": ("ADD", "SUBTRACT", "MULTIPLY", "DIVIDE"),
    "MUL|GEMM": ("MULTIPLY", "MATRIXMUL"),
}
"""Words in the driver's names that are not simply the node's kind."""
_FUSED_BEHIND = (Kind.RELU, Kind.POOL)
"""The driver fuses these also where no bit changes, and the schedule leaves them apart."""


@dataclass(frozen=True, eq=False)
class Match:
    node: Node
    jobs: Sequence[LoggedJob]
    certain: bool
    is_extra: bool = False
    """Whether the driver added the jobs beside the node's own work, as it does with copies."""
    is_stray: bool = False
    """Whether nothing explains the jobs. `node` then only says about where they run."""


def match_jobs(program: Program, target: Target, jobs: Sequence[LoggedJob]) -> list[Match]:
    """Every job is in one match. A node that has none is fused into another, or costs nothing."""
    groups: defaultdict[str, list[LoggedJob]] = defaultdict(list)
    for job in jobs:
        groups[job.group].append(job)
    matcher = _Matcher(program, target, jobs)
    for group in sorted(groups.values(), key=lambda group: group[-1].number):
        matcher.place(group)
    return matcher.matches


class _Matcher:
    def __init__(self, program: Program, target: Target, jobs: Sequence[LoggedJob]) -> None:
        self.matches: list[Match] = []
        self._program, self._target = program, target
        self._feeds_convolution = {p for job in jobs if _convolves([job]) for p in job.parents}
        self._own_matches: dict[int, Match] = {}
        """For each job that does a node's own work."""
        self._transposing: dict[int, Match] = {}
        """The jobs that prepare a batch for a FullyConnected, until that has its match."""
        self._places = {node: place for place, node in enumerate(program.nodes)}
        known = [job for job in schedule(program, target).jobs if claimed_arithmetic(job)]
        self._scheduled = {job.nodes[0]: job for job in known}
        self._fused = {node for job in known if job.engine for node in job.nodes[1:]}
        self._taken: set[Node] = set()
        self._reached: dict[int, set[Node | None]] = {}
        """For each job, the last nodes whose work is done after it. None stands for the inputs."""
        self._guessed: set[int] = set()
        """Jobs on one of several branches that look alike."""
        self._rivals: set[Node] = set()

    def place(self, jobs: Sequence[LoggedJob]) -> None:
        parents = {parent for job in jobs for parent in job.parents if parent in self._reached}
        sources = {node for parent in parents for node in self._reached[parent]} or {None}
        nearby = self._downstream(sources)
        helper = self._as_helper(jobs, parents, nearby)
        ranks = {} if helper else self._ranks(jobs, nearby)
        is_lost = not helper and _multiplies(jobs) and all(rank[0] for rank in ranks.values())
        if is_lost:  # so that one wrong turn does not spoil all that follows
            ranks = self._ranks_anywhere(jobs) or ranks
        if not ranks:
            self.matches.append(helper or self._as_extra(jobs, sources, nearby))
            self._reached |= {job.number: sources for job in jobs}
            if parents and parents <= self._guessed:
                self._guessed.update(job.number for job in jobs)
            return
        best = min(ranks.values())
        node, *rivals = sorted((n for n in ranks if ranks[n] == best), key=self._places.__getitem__)
        follows_guess = len(parents) == 1 and parents <= self._guessed
        guessed = is_lost or bool(rivals) or node in self._rivals or follows_guess
        self._rivals.update(rivals)
        if guessed:
            self._guessed.update(job.number for job in jobs)
        match = Match(node, jobs, certain=not (guessed or any(best[:3])))
        for early in (self._transposing.pop(p) for p in parents if p in self._transposing):
            self.matches[self.matches.index(early)] = replace(early, node=node)
        self.matches.append(match)
        self._own_matches[jobs[-1].number] = match
        done = [node, *self._added_to(node)] if _uses_adder(jobs) else [node]
        self._taken.update(done)
        # A move may be a twin's, or the driver's own. It then leads to the other readers too.
        others = sources if _converts(jobs) or (rivals and _moves(jobs)) else ()
        self._reached |= {job.number: {done[-1], *others} for job in jobs}

    def _as_helper(
        self, jobs: Sequence[LoggedJob], parents: set[int], nearby: Iterable[Node]
    ) -> Match | None:
        """The match of a job that the schedule expects beside a layer's convolution."""
        job = jobs[-1]
        for layer in (self._own_matches[p] for p in parents if p in self._own_matches):
            if layer.node.kind in WEIGHTED and self._finishes(job, layer.node):
                return replace(layer, jobs=jobs, is_extra=True)
        for node in filter(_is_recurrent, nearby):
            if not self._waits(node, self._computes) and not _converts(jobs):
                return Match(node, jobs, certain=False, is_extra=True)
        if job.number in self._feeds_convolution:
            for node in filter(is_batched_fully_connected, nearby):
                features, rows = node.input(0).spec.shape
                if _transposes(job, rows, features) and job.output_shape[2] == features:
                    self._transposing[job.number] = Match(node, jobs, certain=True, is_extra=True)
                    return self._transposing[job.number]
        return None

    def _finishes(self, job: LoggedJob, layer: Node) -> bool:
        """Whether it scales a per-channel layer's sums, or turns its batch back."""
        if (
            route_of(layer, self._target) not in (None, Route.NATIVE)
            and "BATCHNORM" in job.operator
        ):
            return True
        return is_batched_fully_connected(layer) and _transposes(job, *layer.output.spec.shape)

    def _as_extra(
        self, jobs: Sequence[LoggedJob], sources: set[Node | None], nearby: Iterable[Node]
    ) -> Match:
        """The match of a step that the driver has added, split off or moved."""
        past = sorted(filter(None, sources), key=self._places.__getitem__)
        last = past[-1] if past else next(iter(nearby), self._program.nodes[0])
        if _converts(jobs):
            joins = [node for node in nearby if node.kind == Kind.CONCAT and "_COPY" in _name(jobs)]
            return Match(joins[0] if joins else last, jobs, certain=True, is_extra=True)
        skipped = [self._program.producer(x) for node in past for x in node.inputs if x]
        free = [node for node in (*skipped, *nearby) if node and node not in self._taken]
        kinds = (Kind.POOL,) if "DEPTH_WISE" in _name(jobs) else ()  # a pool may take several
        named = [
            node
            for node in (*free, *past)
            if (node.kind in kinds if _multiplies(jobs) else _is_named(jobs, node.kind))
        ]
        is_stray = not named and (_multiplies(jobs) or not _reads(jobs, (*past, *nearby)))
        return Match((*named, last)[0], jobs, certain=False, is_extra=True, is_stray=is_stray)

    def _ranks(
        self, jobs: Sequence[LoggedJob], nodes: dict[Node, int]
    ) -> dict[Node, tuple[int, ...]]:
        return {node: rank for node in nodes if (rank := self._rank(jobs, node, nodes[node]))}

    def _ranks_anywhere(self, jobs: Sequence[LoggedJob]) -> dict[Node, tuple[int, ...]]:
        """Those of the free products that have the jobs' size and kernel."""
        free = (node for node in self._program.nodes if node not in self._taken)
        alike = (n for n in free if n.kind == Kind.MATRIXMUL or _has_kernel(jobs[-1], n))
        ranks = self._ranks(jobs, dict.fromkeys(alike, 0))
        return {node: rank for node, rank in ranks.items() if not rank[0]}

    def _downstream(self, sources: Iterable[Node | None]) -> dict[Node, int]:
        """Free nodes, and how far off each is. The way leads through those that may have no job."""
        found: dict[Node, int] = {}
        pending = deque((node, 0) for node in sources)
        while pending:
            source, hops = pending.popleft()
            for node in self._followers(source):
                if node not in found and node not in self._taken:
                    found[node] = hops
                    if node.kind not in WEIGHTED:
                        pending.append((node, hops + 1))
        return found

    def _followers(self, node: Node | None) -> Iterator[Node]:
        for value in filter(None, node.outputs if node else self._program.inputs):
            yield from dict.fromkeys(self._program.consumers(value))

    def _rank(self, jobs: Sequence[LoggedJob], node: Node, hops: int) -> tuple[int, ...] | None:
        """Lower is likelier. Each of the first three makes a match doubtful."""
        if jobs[-1].engine == CPU:  # the log gives it no name and no shape
            is_expected = runs_on_cpu(node, self._target)
            return (0, not is_expected, 0, hops) if is_expected or node.kind in WEIGHTED else None
        named, shape = _is_named(jobs, node.kind), jobs[-1].output_shape
        in_pieces = sum(math.prod(job.output_shape) for job in jobs)  # as a Concat is copied
        sized = not {math.prod(shape), in_pieces}.isdisjoint(self._sizes(node))
        if node.kind in WEIGHTED:
            possible = named or (sized and not jobs[-1].operator)
        else:
            possible = sized and (named or not (_converts(jobs) or node.kind == Kind.RESHAPE2))
        sizes = [value.spec.size for value in node.inputs if value and value.data is None]
        if not possible or not self._may_serve(jobs, node, sizes, named=named):
            return None
        fed = math.prod(jobs[0].input_shape) in (*sizes, sum(sizes))
        shaped = _without_ones(shape) == _without_ones(node.output.spec.shape)
        parents = {p for job in jobs for p in job.parents} - {job.number for job in jobs}
        adds = _uses_adder(jobs) and bool(self._added_to(node))
        joins = (len(sizes) > 1 or adds) != (len(parents) > 1)
        engine = self._scheduled[node].engine if node in self._scheduled else None
        return (
            not sized,
            not named,
            self._waits(node, lambda source: source.kind in WEIGHTED),
            node in self._fused,
            engine is not None and all(job.engine != engine for job in jobs),
            not fed,
            not shaped,
            not _has_kernel(jobs[-1], node),
            joins,
            hops,
        )

    def _may_serve(
        self, jobs: Sequence[LoggedJob], node: Node, sizes: Sequence[int], *, named: bool
    ) -> bool:
        """Rule out what only happens to have the right size."""
        if _uses_adder(jobs):
            return node.kind in SUMS or bool(self._added_to(node))
        if _convolves(jobs) and node.kind in SUMS and len(sizes) > 1:
            return math.prod(jobs[0].input_shape) == sum(sizes)  # its terms lie side by side
        if _convolves(jobs) and node.kind == Kind.RESIZE:
            return math.prod(jobs[0].input_shape) in sizes
        if "DEPTH_WISE" in jobs[-1].operator and node.kind == Kind.CONV2D:
            return bool(node.params["multiplier"]) or node.input(0).spec.shape[2] == 1
        if _converts(jobs) and self._waits(node, self._computes):
            return False
        if node in self._fused:
            return named and not _convolves(jobs)
        return named or node.kind in DATA_MOVEMENT or not _moves(jobs)

    def _added_to(self, node: Node) -> list[Node]:
        """The nodes after a convolution, up to a sum that the core's adder could do with it."""
        chain = [node]
        while node.kind in WEIGHTED and len(readers := list(self._followers(chain[-1]))) == 1:
            chain += readers
            if chain[-1].kind in SUMS and all(x and x.data is None for x in chain[-1].inputs):
                return chain[1:]
            if chain[-1] not in self._fused and chain[-1].kind not in (Kind.RELU, Kind.RESHAPE2):
                break
        return []

    def _computes(self, node: Node) -> bool:
        job = self._scheduled.get(node)
        return node.kind not in DATA_MOVEMENT and job is not None and job.engine is not None

    def _waits(self, node: Node, needs_job: Callable[[Node], bool]) -> bool:
        """Whether it depends on a node that needs a job, and has had none yet."""
        pending, seen = [node], set()
        while pending:
            for value in filter(None, pending.pop().inputs):
                source = self._program.producer(value)
                if source and source not in self._taken and source not in seen:
                    if needs_job(source):
                        return True
                    seen.add(source)
                    pending.append(source)
        return False

    def _sizes(self, node: Node) -> Iterator[int]:
        """The sizes of the node's results, and of those of the nodes that the core takes over."""
        yield from (value.spec.size for value in node.outputs if value)
        last = node
        while node.kind in WEIGHTED and len(readers := list(self._followers(last))) == 1:
            (last,) = readers
            if last.kind not in _FUSED_BEHIND:
                return
            yield last.output.spec.size


def _is_named(jobs: Sequence[LoggedJob], kind: str) -> bool:
    name = _name(jobs)
    if _convolves(jobs):  # its layer's name lists all that it might have fused
        return kind in _ON_THE_CORE
    by_word = (kinds for word, kinds in _KINDS_BY_WORD.items() if re.search(word, name))
    spelt_out = kind.replace("_", "").rstrip("2") in name.replace("_", "")
    return spelt_out or any(kind in kinds for kinds in by_word)


def _has_kernel(job: LoggedJob, node: Node) -> bool:
    """A shader has no kernel of its own, but reads the image as rows that are as long as one."""
    volume = math.prod(job.kernel_shape) or job.input_shape[0]
    return node.kind in WEIGHTED and math.prod(node.input(1).spec.shape[:-1]) == volume


def _is_recurrent(node: Node) -> bool:
    """Whether the driver unrolls it, into more jobs than could be matched one by one."""
    return bool(re.search("LSTM|GRU|RNN", node.kind))


def _reads(jobs: Sequence[LoggedJob], nodes: Iterable[Node]) -> bool:
    """Whether the jobs take in as many values as one of the nodes does, or gives."""
    sizes = {x.spec.size for node in nodes for x in (*node.inputs, *node.outputs) if x}
    return math.prod(jobs[0].input_shape) in sizes


def _name(jobs: Sequence[LoggedJob]) -> str:
    return jobs[-1].operator.upper()


def _convolves(jobs: Sequence[LoggedJob]) -> bool:
    return bool(re.search("CONV(?!ERT)|FULLY", _name(jobs)))


def _multiplies(jobs: Sequence[LoggedJob]) -> bool:
    return _convolves(jobs) or "GEMM" in _name(jobs)


def _transposes(job: LoggedJob, inner: int, outer: int) -> bool:
    """Whether it is a transposition to rows of `inner` values. The driver may fold such a row."""
    *row, rows = _without_ones(job.output_shape) or [1]
    return "TRANS" in _name([job]) and (math.prod(row), rows) == (inner, outer)


def _uses_adder(jobs: Sequence[LoggedJob]) -> bool:
    return "CONVOLUTION_ADD" in jobs[-1].operator


def _moves(jobs: Sequence[LoggedJob]) -> bool:
    return bool(re.search("REORG|TRANS|PAD|SLICE|CONCAT", _name(jobs)))


def _converts(jobs: Sequence[LoggedJob]) -> bool:
    return "TensorCopy" in jobs[-1].operator


def _without_ones(shape: Sequence[int]) -> list[int]:
    return [size for size in shape if size != 1]
