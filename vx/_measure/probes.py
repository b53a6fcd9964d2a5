"""Small seeded graphs that show a chip's arithmetic."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import replace

import numpy as np

from vx._backend import load_backend
from vx._context import Context, settings_of
from vx._core.graph import Graph
from vx._core.types import Array
from vx._measure import chains, fixed_point, layer_probes, mixed_types, op_probes, per_channel  # noqa: F401
from vx._measure.draw import FAMILIES as FAMILIES
from vx._measure.draw import Draw
from vx._npu.chips import CORE, SHADER, TARGETS, Target
from vx._npu.claims import claimed_arithmetic
from vx._npu.jobs import Arithmetic
from vx._npu.per_channel import Route, route_of
from vx._npu.schedule import schedule
from vx._passes.pipeline import lower


def build(context: Context, name: str, variant: int) -> tuple[Graph, list[Array]]:
    """A probe's graph, and the arrays to call it with."""
    draw = Draw(context.create_graph(), name, variant)
    results = FAMILIES[name][0](draw)
    for result in results if isinstance(results, list) else [results]:
        draw.graph.mark_output(result)
    return draw.graph, draw.data


class Probe:
    def __init__(self, name: str, chip: str) -> None:
        """`name` is the family and the variant, as in "mean-3". Some ops lower by `chip`.

        A chip with two modes for per-channel weights is in "shader", unless "-core" follows.
        """
        family, variant, *mode = name.split("-")
        self._mode = CORE if mode or TARGETS[chip].per_channel_on_core else SHADER
        graph, self._data = build(
            Context("sim", chip, per_channel=self._mode), family, int(variant)
        )
        self._program = lower(graph).program

    def routes(self, target: Target) -> set[Route | None]:
        """How each layer with per-channel weights runs."""
        return {route_of(node, self._in_mode(target)) for node in self._program.nodes} - {None}

    def rules(self, target: Target) -> list[Arithmetic | None]:
        """The arithmetic of each job, or None where the simulator claims nothing."""
        jobs = schedule(self._program, self._in_mode(target)).jobs
        return [claimed_arithmetic(job) for job in jobs]

    def run(self, context: Context) -> Array:
        """All outputs in one array. 8-bit values are widened, so that they can be subtracted."""
        settings = settings_of(context)
        options = replace(settings, target=self._in_mode(settings.target), isolate=True)
        with closing(
            load_backend(context.backend).compile_program(self._program, options)
        ) as executable:
            flat = np.concatenate([array.ravel() for array in executable.run(self._data)])
        return flat.astype("<f4" if flat.dtype.kind == "f" else "<i2")

    def _in_mode(self, target: Target) -> Target:
        return replace(target, per_channel=self._mode)


def find_probes(
    target: Target, families: Iterable[str], variants: slice = slice(None)
) -> Iterator[tuple[str, Probe]]:
    """The probes of which the simulator has a rule for every job, by name."""
    for family in families:
        for variant in FAMILIES[family][1][variants]:
            name = f"{family}-{variant}"
            found = {name: Probe(name, target.name)}
            if not target.per_channel_on_core and found[name].routes(target):
                on_core = Probe(f"{name}-core", target.name)
                # Shaders are slow to compile, and the mode changes nothing in a layer that stays.
                if on_core.routes(target) != {Route.SHADER} or family == "core_threshold":
                    found[f"{name}-core"] = on_core
                if family in per_channel.FOR_THE_CORE:
                    del found[name]
            yield from ((k, each) for k, each in found.items() if None not in each.rules(target))
