"""Spread a layer's blocks over the threads that a context allows.

Ctrl-C can strike the caller between any two steps, and again while it cleans up. So the caller
holds no state that a later run trusts: each run first waits until every helper is idle.
"""

import functools
import queue
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from vx._core.locks import new_lock

Block = TypeVar("Block")

_team: ContextVar["Team | None"] = ContextVar("team", default=None)


@dataclass
class _Batch:
    work: Callable[[Any], None]
    blocks: Iterator[Any]
    is_over: bool = False
    error: Exception | None = None

    def drain(self) -> None:
        for block in self.blocks:
            self.work(block)
            if self.is_over:
                return


class _Helper:
    """A thread that holds `busy` while it works, and ends when this object is dropped."""

    def __init__(self) -> None:
        self.batches, self.busy = queue.SimpleQueue[_Batch | None](), threading.Lock()
        weakref.finalize(self, self.batches.put, None)
        self.thread = threading.Thread(
            None, _help, "vx-sim", (self.batches, self.busy), daemon=True
        )
        self.thread.start()


def _help(batches: "queue.SimpleQueue[_Batch | None]", busy: threading.Lock) -> None:
    np.seterr(all="ignore")
    while batch := batches.get():
        with busy:
            try:
                if not batch.is_over:
                    batch.drain()
            except Exception as error:  # noqa: BLE001  (the caller raises it)
                batch.error = error
        del batch  # which would keep a closed graph's memory


class Team:
    """The caller's thread and `size - 1` helpers. BLAS and the C engine release the GIL."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._helpers: list[_Helper] = []
        self._batch: _Batch | None = None

    @contextmanager
    def at_work(self) -> Iterator[None]:
        self._helpers = [helper for helper in self._helpers if helper.thread.is_alive()]  # forked?
        self._settle()
        token = _team.set(self)
        try:
            _BLAS_LIMIT.hold(self)
            yield
        finally:
            _team.reset(token)
            _BLAS_LIMIT.release(self)

    def share(self, work: Callable[[Block], None], blocks: Sequence[Block]) -> None:
        wanted = min(self.size, len(blocks)) - 1
        self._helpers += [_Helper() for _ in range(wanted - len(self._helpers))]
        self._batch = batch = _Batch(work, iter(blocks))
        try:
            for helper in self._helpers[:wanted]:
                helper.batches.put(batch)
            batch.drain()
        finally:
            self._settle()
        if batch.error:
            raise batch.error

    def close(self) -> None:
        self._helpers, self._batch = [], None
        _BLAS_LIMIT.release(self)

    def _settle(self) -> None:
        """Wait until no helper writes, or will, where the next layer does."""
        if self._batch:
            self._batch.is_over = True
            for helper in self._helpers:
                with helper.busy:
                    pass
            self._batch = None


def for_each(work: Callable[[Block], None], blocks: Sequence[Block]) -> None:
    """Blocks do not depend on the team's size, and so neither do results."""
    team = _team.get()
    if team and team.size > 1 and len(blocks) > 1:
        team.share(work, blocks)
    else:
        for block in blocks:
            work(block)


class _BlasLimit:
    """Holds BLAS to one thread, a setting of the whole process, while any graph is running."""

    def __init__(self) -> None:
        self._lock = new_lock()
        self._holders = weakref.WeakSet[Team]()
        self._before: list[int] = []

    @functools.cached_property
    def _libraries(self) -> list[Any]:
        return list(ThreadpoolController().select(user_api="blas").lib_controllers)

    def hold(self, team: Team) -> None:
        with self._lock:
            self._holders.add(team)
            self._before = self._before or [each.get_num_threads() for each in self._libraries]
            for library in self._libraries:
                library.set_num_threads(1)

    def release(self, team: Team) -> None:
        with self._lock:
            self._holders.discard(team)
            if self._before and not self._holders:
                for library, count in zip(self._libraries, self._before, strict=True):
                    library.set_num_threads(count)
                self._before = []


_BLAS_LIMIT = _BlasLimit()
