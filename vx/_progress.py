"""Progress, on standard error. Bars show only if that is a terminal."""

from __future__ import annotations

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

from tqdm import tqdm

_PATIENCE_SECONDS = 10


def progress_bar(shown: bool, total: int, unit: str, title: str = "") -> tqdm[NoReturn]:
    return tqdm(desc=title, total=total, unit=unit, leave=False, disable=None if shown else True)


@contextmanager
def waiting(title: str) -> Iterator[None]:
    """Count the time of work that reports none. A log gets one line, if the work is long."""
    done = threading.Event()

    def tick() -> None:
        with tqdm(desc=title, bar_format="{desc}: {elapsed}", leave=False, disable=None) as bar:
            if bar.disable and not done.wait(_PATIENCE_SECONDS):
                print(f"{title}; this can take minutes", file=sys.stderr, flush=True)
            while not done.wait(1):
                bar.refresh()

    ticker = threading.Thread(target=tick, daemon=True)
    ticker.start()
    try:
        yield
    finally:
        done.set()
        ticker.join()
