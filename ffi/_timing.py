"""Time a program where the driver runs: as a whole, and each job by the driver's own counters."""

import re
import statistics
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass

from vx._backend import Options
from vx._core.program import Program
from vx._core.types import Array
from vx.ffi._backend import compile_binary, compile_program
from vx.ffi._installation import find_installation
from vx.ffi._profile import REPORTING, compile_and_list, is_board
from vx.ffi._remote import on_host
from vx.ffi._viplite import Network, viplite_runtime

_TIMED_RUNS = 10
_JOB_TIME = re.compile(r"abs_op_id: *(\d+)(?:(?!abs_op_id).)*?execution time: *(\d+) us", re.DOTALL)


@dataclass(frozen=True)
class MeasuredTime:
    milliseconds: float
    jobs: dict[str, float]
    """Milliseconds by a job's number. Empty if the driver counts none."""


def time_program(options: Options, program: Program, inputs: list[Array]) -> MeasuredTime:
    if viplite_runtime(options):
        return _time_binary(options, compile_binary(options, program), inputs)
    return _time_program(options, program, inputs)


@on_host
def _time_binary(options: Options, binary: bytes, inputs: list[Array]) -> MeasuredTime:
    with closing(Network(binary)) as network:
        times = [(network.run(inputs), network.milliseconds())[1] for _ in range(1 + _TIMED_RUNS)]
    return MeasuredTime(statistics.median(times[1:]), {})


@on_host
def _time_program(options: Options, program: Program, inputs: list[Array]) -> MeasuredTime:
    seconds = []
    with closing(compile_program(program, options)) as executable:
        for _ in range(1 + _TIMED_RUNS if is_board(options) else 1):  # an emulator takes minutes
            start = time.perf_counter()
            executable.run(inputs)
            seconds.append(time.perf_counter() - start)
    whole = 1000 * statistics.median(seconds[1:] or seconds)  # the first run warms up
    return MeasuredTime(whole, _time_jobs(program, inputs, options))


def _time_jobs(program: Program, inputs: Sequence[Array], options: Options) -> dict[str, float]:
    """The driver then waits after each job, so the times add up to more than a run's."""
    timing = find_installation(options.sdk).with_variables(REPORTING | {"CNN_PERF": "1"})
    with compile_and_list(timing, program, options) as (worker, number, _):
        for _run in range(2 if is_board(options) else 1):
            _, log = worker.request_with_log("run", number, list(inputs), timeout=options.timeout)
    times: defaultdict[str, float] = defaultdict(float)
    for job, microseconds in _JOB_TIME.findall(log):
        times[job] += int(microseconds) / 1000
    return dict(times)
