"""Give vx one model, and say whether it behaved."""

import resource
import signal
import traceback
import warnings
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import numpy as np

import vx

_CPU_SECONDS = 3
_EXTRA_MEMORY = 3 << 29
_MOST_ELEMENTS_RUN = 1 << 20
"""A model that honestly asks for more is slow by right, so it is only loaded."""


class Hang(BaseException):
    pass


@contextmanager
def capped(seconds=_CPU_SECONDS, extra_memory=_EXTRA_MEMORY):
    """Raise `Hang` after so much CPU time, and `MemoryError` past so many more bytes."""

    def expire(*_):
        raise Hang

    limits = resource.getrlimit(resource.RLIMIT_AS)
    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    handler = signal.signal(signal.SIGPROF, expire)
    resource.setrlimit(resource.RLIMIT_AS, (used + extra_memory, limits[1]))
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        resource.setrlimit(resource.RLIMIT_AS, limits)
        signal.signal(signal.SIGPROF, handler)


class Campaign:
    """Counts outcomes, and keeps the first model that shows each fault."""

    def __init__(self, folder):
        self.folder, self.outcomes, self.faults = folder, Counter(), {}

    def attempt(self, files):
        """`files` maps names to contents. The first is the one to load."""
        for name, data in files.items():
            (self.folder / name).write_bytes(data)
        try:
            with warnings.catch_warnings(), capped():
                warnings.simplefilter("error", RuntimeWarning)
                outcome = _load_and_run(self.folder / next(iter(files)))
        except (Exception, Hang) as error:  # noqa: BLE001
            outcome = "fault"
            self.faults.setdefault(_signature(error), (traceback.format_exc(), files))
        self.outcomes[outcome] += 1


def _load_and_run(path):
    try:
        graph = vx.load(path, "sim")
    except (vx.ModelError, vx.UnsupportedError) as error:
        if not str(error).startswith(str(path)) or isinstance(error.__context__, MemoryError):
            raise
        if type(error.__cause__) in (IndexError, KeyError):  # a check is missing, or a key is wrong
            raise error.__cause__ from None
        return type(error).__name__
    if sum(tensor.spec.size for tensor in graph._tensors) > _MOST_ELEMENTS_RUN:
        return "loaded"
    try:
        with graph:
            results = graph(*(np.ones(x.spec.array_shape, x.spec.dtype) for x in graph.inputs))
    except vx.Error as error:
        if isinstance(error.__context__, MemoryError):
            raise
        return "loaded, then refused"
    assert [y.shape for y in results] == [y.spec.array_shape for y in graph.outputs]
    return "ran"


def _signature(error):
    frames = traceback.extract_tb(error.__traceback__)
    package = str(Path(vx.__file__).parent)
    last = [frame for frame in frames if frame.filename.startswith(package)] or frames
    return f"{type(error).__name__}-{Path(last[-1].filename).stem}-{last[-1].name}"
