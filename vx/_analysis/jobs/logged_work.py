"""The work in the jobs that the driver's compiler lists.

Its predictions know the tiling and what stays in the chip's own memory. They take one bandwidth
for every board, and count only the bytes that a shader moves.
"""

import math
from dataclasses import replace

from vx._analysis.jobs.matching import Match
from vx._core.program import Node
from vx._npu.chips import Target
from vx._npu.jobs import Engine
from vx._npu.kinds import Kind
from vx._npu.timing import UNITS, Work
from vx._npu.work import arithmetic_of
from vx.ffi.interface import CPU, LoggedJob

_ASSUMED_BYTES_PER_CYCLE = 3.8
_ENGINES = {"SH": Engine.SHADER, "TP": Engine.TENSOR_PROCESSOR, "SP": Engine.STREAM}
"""The others are the core's parts."""


def work_of(match: Match, target: Target) -> Work:
    """The node's MACs go to its costliest job on the core, or else to its last."""
    jobs = [job for job in match.jobs if job.engine != CPU]
    on_core = [job for job in jobs if job.engine not in _ENGINES]
    main = max(on_core, key=lambda job: job.cycles or 0) if on_core else match.jobs[-1]
    if match.node.kind == Kind.RESIZE:  # whose copies may outweigh it
        main = next((job for job in jobs if job.engine == "SH"), main)
    node = None if match.is_extra or len(jobs) < len(match.jobs) else match.node
    return sum((_job_work(job, node if job is main else None, target) for job in jobs), Work())


def _job_work(job: LoggedJob, node: Node | None, target: Target) -> Work:
    engine = _ENGINES.get(job.engine, Engine.CORE)
    # Each tensor processor is charged with the whole job. A real board's counters show a share.
    sharers = UNITS[target.name].tensor_processors if engine is Engine.TENSOR_PROCESSOR else 1
    moved = ((job.read_bytes or 0) + (job.written_bytes or 0)) / sharers
    computing = (job.cycles or 0) / sharers - moved / _ASSUMED_BYTES_PER_CYCLE
    least = arithmetic_of(engine, math.prod(job.output_shape), node, target)
    stalls = max(computing - least.core_cycles, 0) if engine is Engine.CORE else 0
    if job.engine == "NNSP":  # the core hands its results to the stream processor
        least += arithmetic_of(Engine.STREAM, math.prod(job.output_shape), None, target)
    return replace(least, jobs=1, memory_bytes=moved, stall_cycles=stalls)
