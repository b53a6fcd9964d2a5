"""What the driver's compiler says of a program: its hardware jobs, and their predicted cost."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from vx._backend import Options
from vx._core.program import Program
from vx.ffi._installation import Installation, find_installation
from vx.ffi._isolation import Worker, compile_in_worker
from vx.ffi._refusal import naming_refused_layer
from vx.ffi._remote import on_host
from vx.ffi._viplite import viplite_runtime

CPU = "SW"
"""The log's name for the engine of a job that the driver computes itself."""
REPORTING = {"VIV_VX_DEBUG_LEVEL": "1", "NN_EXT_SHOW_PERF": "1"}
_SIZES = r"\s*(\d+\s+\d+\s+\d+\s+\d+),"
_JOB = re.compile(
    rf"^ *(\d+) +(?:\( *(\d+)\) +)?([A-Z]+) +\[\({_SIZES}.*?->{_SIZES}"
    r"(?:.*? k\(([\d ]*),)?.*?\](?: P\[([\d ,]*)\])?",
    re.MULTILINE,
)
_PREDICTION = re.compile(r"\*Show Perf\*(.*?)\*Show Perf End\*", re.DOTALL)
_FIRST_TABLE = "= Initial Groups Info ="
_FIELD = re.compile(r"(\w+): *(\S+)")


@dataclass(frozen=True)
class LoggedJob:
    """One command for one engine. A figure is None where the driver gives none."""

    number: int
    group: str
    """The same for all jobs of one of the driver's own layers."""
    engine: str
    operator: str
    """The driver's names for the layer and the operation."""
    input_shape: tuple[int, ...]
    output_shape: tuple[int, ...]
    kernel_shape: tuple[int, ...]
    parents: tuple[int, ...]
    cycles: int | None
    read_bytes: int | None
    written_bytes: int | None


@dataclass(frozen=True)
class Listing:
    jobs: list[LoggedJob]
    binary_bytes: int | None
    """None if the graph fits no network binary, or none was asked for."""


def list_jobs(options: Options, program: Program, export: bool) -> Listing:
    """Compile `program` without the cache, and run nothing. For VIPLite, this PC does."""
    return _list_jobs(
        replace(options, host=None) if viplite_runtime(options) else options, program, export
    )


@on_host
def _list_jobs(options: Options, program: Program, export: bool) -> Listing:
    reporting = find_installation(options.sdk).with_variables(REPORTING)
    with (
        naming_refused_layer(reporting, program, options, export=export),
        compile_and_list(reporting, program, options, export) as (_, _, listing),
    ):
        return listing


@contextmanager
def compile_and_list(
    installation: Installation, program: Program, options: Options, export: bool = False
) -> Iterator[tuple[Worker, int, Listing]]:
    """The worker, the graph's number in it, and its jobs. `installation` has `REPORTING` set."""
    worker, number, binary, log = compile_in_worker(
        installation, program, options, export, clean_log=True
    )
    try:
        yield worker, number, Listing(parse_jobs(log), len(binary) if binary else None)
    finally:
        worker.dropped.append(number)
        if worker.is_alive:
            worker.release_dropped(options.timeout)


@on_host
def is_board(options: Options) -> bool:
    return bool(viplite_runtime(options)) or not find_installation(options.sdk).is_emulator


def parse_jobs(log: str) -> list[LoggedJob]:
    """A job that is cut into tiles has a prediction for each."""
    log = log.rpartition(_FIRST_TABLE)[2]  # a graph that fits no binary is compiled twice
    tiles: defaultdict[str, list[dict[str, str]]] = defaultdict(list)
    for block in _PREDICTION.findall(log):
        fields = dict(_FIELD.findall(block))
        tiles[fields.get("abs_op_id", "")].append(fields)
    rows = {row[0]: row for row in _JOB.findall(log)}  # the table comes again once it is final
    return [_job(row, tiles[number]) for number, row in rows.items()]


def _job(row: tuple[str, ...], tiles: list[dict[str, str]]) -> LoggedJob:
    number, group, engine, input_shape, output_shape, kernel_shape, parents = row
    first = tiles[0] if tiles else {}

    def total(field: str) -> int | None:
        figures = [tile.get(field, "") for tile in tiles]
        return sum(map(int, figures)) if figures and all(map(str.isdecimal, figures)) else None

    return LoggedJob(
        number=int(number),
        group=group or first.get("layer_id", f"job {number}"),
        engine=engine,
        operator=f"{first.get('layer_name', '')} {first.get('operation_name', '')}".strip(),
        input_shape=_numbers(input_shape),
        output_shape=_numbers(output_shape),
        kernel_shape=_numbers(kernel_shape),
        parents=_numbers(parents),
        cycles=total("CycleCount"),
        read_bytes=total("ReadBW"),
        written_bytes=total("WriteBW"),
    )


def _numbers(text: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", text)))
