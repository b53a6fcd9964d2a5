"""Steps, which are plain data until the arena exists, and the call that runs some in a row."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from vx._core.types import Array
from vx.sim._engine.library import Library, ffi
from vx.sim._engine.views import View
from vx.sim._threads import for_each

_STRUCTS = {
    "convolve": "convolution",
    "slide": "sliding",
    "map": "mapping",
    "resize": "resizing",
    "reduce": "reduction",
}
_TASKS_FOR_A_THREAD = 8  # with fewer, waking it takes longer than they do


@dataclass(frozen=True)
class Step:
    kernel: str
    fields: Mapping[str, Any]
    """Of the kernel's struct in engine.h. A view stands for its address."""
    tasks: int
    scratch_bytes: int = 0

    @property
    def views(self) -> list[View]:
        return list(_views_in(self.fields))


def pieces(count: int, size: int) -> int:
    return -(-count // size)


class Call:
    """One call into C, during which the GIL is released. `scratch` has a part for each thread."""

    def __init__(self, library: Library, steps: Sequence[Step], scratch: Sequence[Array]) -> None:
        self._run, self._memory = library.c.vx_run, [step.views for step in steps]
        self._jobs = [ffi.new(f"{_STRUCTS[s.kernel]} *", _resolved(s.fields)) for s in steps]
        self._steps = ffi.new(
            "step[]",
            [
                (getattr(library.instruction_set, step.kernel), job, step.tasks)
                for step, job in zip(steps, self._jobs, strict=True)
            ],
        )
        threads = pieces(sum(step.tasks - 1 for step in steps) + 1, _TASKS_FOR_A_THREAD)
        self._scratch = [ffi.from_buffer(part) for part in scratch[:threads]]

    def __call__(self) -> None:
        steps, count, threads = self._steps, len(self._steps), len(self._scratch)
        shared = ffi.new("progress[]", count)
        for_each(
            lambda thread: self._run(steps, count, shared, thread, threads, self._scratch[thread]),
            range(threads),
        )


def _views_in(value: Any) -> Iterator[View]:
    if isinstance(value, View):
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _views_in(each)


def _resolved(value: Any) -> Any:
    if isinstance(value, View):
        return ffi.cast("void *", ffi.from_buffer(value.buffer.memory) + value.offset)
    if isinstance(value, dict):
        return {key: _resolved(each) for key, each in value.items()}
    return list(map(_resolved, value)) if isinstance(value, list) else value
