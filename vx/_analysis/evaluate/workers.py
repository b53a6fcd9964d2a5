"""Share out the files of an evaluation among processes, or the workers of a Dask cluster."""

import multiprocessing
import os
import pickle
import threading
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import (
    FIRST_COMPLETED,
    BrokenExecutor,
    Executor,
    Future,
    ProcessPoolExecutor,
    wait,
)
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Protocol, TypedDict, runtime_checkable

from vx._analysis.evaluate.scoring import PictureFile, Tally, Task, install, score, score_with
from vx._backend import load_backend
from vx._core.errors import Error
from vx._progress import progress_bar

_BATCH = 8
_LARGEST_FILE = 64 << 20


@runtime_checkable
class Client(Protocol):
    """What is needed of a Dask client, which unlike an executor can reach every worker."""

    def run(self, function: Callable[..., object], /, *arguments: object) -> object: ...

    def nthreads(self) -> Mapping[str, int]: ...

    def get_executor(self, *, pure: bool) -> Executor: ...


class Unreadable(TypedDict):
    path: str
    reason: str


def check_jobs(jobs: int | None) -> None:
    if jobs is not None and jobs < 1:
        raise Error(f"jobs is {jobs}; give 1 or more")


def score_files(
    task: Task,
    files: Iterable[tuple[Path, int]],
    count: int,
    executor: Executor | Client | None,
    jobs: int | None,
    progress: bool,
) -> Tally:
    """Score `count` files, each with its class or its id. They are read as they are needed."""
    total = Tally()
    batches = _batches(_read_samples(files, total))
    with progress_bar(progress, count, "image") as bar:
        for tally in _score_all(task, batches, executor, jobs, count):
            total.add(tally)
            bar.update(total.images + len(total.unreadable) - bar.n)
    return total


def unreadable_in(total: Tally, folder: object, remedy: str) -> list[Unreadable]:
    unreadable = sorted(total.unreadable)
    if not total.images:
        example = " ({}: {})".format(*unreadable[0]) if unreadable else ""
        raise Error(f"{folder} has no readable image{example}; {remedy}")
    return [{"path": path, "reason": reason} for path, reason in unreadable]


def _read_samples(files: Iterable[tuple[Path, int]], total: Tally) -> Iterator[PictureFile]:
    for path, label in files:
        try:
            if not path.is_file():
                raise OSError(0, "it is not a file")
            if path.stat().st_size > _LARGEST_FILE:
                raise OSError(0, f"it is larger than {_LARGEST_FILE >> 20} MiB")
            yield PictureFile(str(path), label, path.read_bytes())
        except OSError as error:
            total.unreadable.append((str(path), str(error.strerror)))


def _batches(samples: Iterator[PictureFile]) -> Iterator[list[PictureFile]]:
    while batch := list(islice(samples, _BATCH)):
        yield batch


def _score_all(
    task: Task,
    batches: Iterable[list[PictureFile]],
    executor: Executor | Client | None,
    jobs: int | None,
    files: int,
) -> Iterator[Tally]:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    if executor is None:
        in_parallel = load_backend(task.model.backend).CAPABILITIES.runs_in_parallel
        jobs = jobs or (cores if in_parallel and files > _BATCH else 1)
        if jobs == 1:
            with closing(task.start()) as scorer:
                yield from map(scorer.score, batches)
            return
    key, model = uuid.uuid4().hex, pickle.dumps(task)
    if executor is None:
        # A fork would copy the threads of BLAS and of the caller in mid-step.
        spawn = multiprocessing.get_context("spawn")
        with ProcessPoolExecutor(jobs, spawn, _start_worker, (key, model)) as pool:
            yield from _distribute(pool, jobs, key, model, batches)
    elif isinstance(executor, Client):
        executor.run(install, key, model)
        threads = jobs or sum(executor.nthreads().values())
        yield from _distribute(executor.get_executor(pure=False), threads, key, model, batches)
    else:
        yield from _distribute(executor, jobs or cores, key, model, batches)


def _start_worker(key: str, model: bytes) -> None:
    def end_with_parent() -> None:  # which a signal ends with no chance to stop its pool
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=end_with_parent, daemon=True).start()
    install(key, model)


def _distribute(
    executor: Executor,
    jobs: int | None,
    key: str,
    model: bytes,
    batches: Iterable[list[PictureFile]],
) -> Iterator[Tally]:
    """Two batches a worker are under way. A worker that lacks the model turns its batch back.

    An executor cannot address one worker, so then the others drain and the model goes out with a
    single batch. It goes out again only if a batch comes back after that.
    """
    batches, window = iter(batches), 2 * (jobs or 1)
    running: dict[Future[Tally | None], list[PictureFile]] = {}
    turned_back: list[list[PictureFile]] = []
    try:
        while True:
            if turned_back and not running:
                yield executor.submit(score_with, key, turned_back.pop(), model).result()
                running = {executor.submit(score, key, batch): batch for batch in turned_back}
                turned_back = []
            for batch in islice(batches, 0 if turned_back else window - len(running)):
                running[executor.submit(score, key, batch)] = batch
            if not running:
                return
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                batch, tally = running.pop(future), future.result()
                if tally:
                    yield tally
                else:
                    turned_back.append(batch)
    except BrokenExecutor:
        raise Error(
            "a worker died. If memory ran out, use fewer jobs; in a script, call vx.evaluate "
            'under `if __name__ == "__main__":`'
        ) from None
    finally:
        for future in running:
            future.cancel()
