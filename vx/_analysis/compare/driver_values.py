"""Get a program's inner values from the driver, by the best way that leaves its outputs alone."""

from collections.abc import Callable, Collection, Mapping, Sequence

from vx._analysis.compare.dump_pairing import pair_dump
from vx._analysis.difference import Difference, measure
from vx._analysis.taps import run_on_driver, safe_to_expose, simulate
from vx._backend import Options
from vx._core.cutting import Segment, cut, first_failing
from vx._core.errors import DriverError
from vx._core.program import Program, Value
from vx._core.types import Array
from vx._passes.segments import run_on_host, split
from vx.ffi.interface import run_with_dump

Passes = Callable[[Value, Difference], bool]
"""Whether a value may be so far off."""


def ask_driver(
    program: Program,
    feeds: Sequence[Array],
    options: Options,
    wanted: Collection[Value],
    notes: list[str],
    advance: Callable[[], object],
) -> tuple[dict[Value, Array], bool]:
    """The outputs and some of `wanted`, and whether there was a way to read inner values.

    The untouched program is the one that users run, so it vouches for the other runs.
    """
    untouched = run_on_driver(program, feeds, options)
    advance()

    def agrees(seen: Mapping[Value, Array]) -> bool:
        return all(array.tobytes() == seen[value].tobytes() for value, array in untouched.items())

    try:
        if agrees(seen := _read_dump(program, feeds, options, wanted)):
            return seen, True
        problem = "it changed the outputs"
    except DriverError as error:
        problem = str(error).splitlines()[0]
    finally:
        advance()
    notes.append(f"The driver's layer dump is of no use ({problem}), so fewer layers have a row.")
    exposed = safe_to_expose(program, list(wanted), options.target)
    if exposed and agrees(seen := run_on_driver(program, feeds, options, exposed)):
        return seen, True
    return untouched, False


def _read_dump(
    program: Program, feeds: Sequence[Array], options: Options, wanted: Collection[Value]
) -> dict[Value, Array]:
    stored: dict[Value | None, Array] = dict(zip(program.inputs, feeds, strict=True))
    for part in split(program):
        if not isinstance(part, Segment):
            stored |= run_on_host(part, stored)
            continue
        inputs = [stored[value] for value in part.inputs]
        dump = run_with_dump(part.program, inputs, options)
        if not dump.tensors:
            raise DriverError("this driver writes none")
        outer = dict(zip(part.program.outputs, part.outputs, strict=True))
        found = pair_dump(part.program, inputs, options.target, dump, wanted)
        stored |= {outer.get(value, value): array for value, array in found.items()}
    return {value: stored[value] for value in (*wanted, *program.outputs) if value in stored}


def find_first_wrong(
    program: Program,
    feeds: Sequence[Array],
    options: Options,
    ends: Collection[Value],
    passes: Passes,
) -> dict[Value, Difference]:
    """The outputs that are off in the shortest cut of `program` that has any.

    A cut ends at one of `ends`. Cutting changes fusions, so the simulator runs the same cut.
    """
    stored = dict(zip(program.inputs, feeds, strict=True))
    wrong: dict[int, dict[Value, Difference]] = {}

    def fails(count: int) -> bool:
        part = cut(program, count)
        inputs = [stored[value] for value in part.inputs]
        theirs = run_on_driver(part.program, inputs, options)
        ours: dict[Value, Array] = {}
        simulate(part.program, inputs, options.target, ours.setdefault)
        differences = {
            outer: measure(ours[y].reshape(theirs[y].shape), theirs[y], y.spec)
            for y, outer in zip(part.program.outputs, part.outputs, strict=True)
        }
        wrong[count] = {y: d for y, d in differences.items() if y in ends and not passes(y, d)}
        return bool(wrong[count])

    counts = [n for n, node in enumerate(program.nodes[:-1], 1) if node.outputs[0] in ends]
    return wrong.get(first_failing([*counts, len(program.nodes)], fails), {})
