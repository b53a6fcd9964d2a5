"""Workarounds: rewrites that keep the driver from what it accepts and then gets wrong.

Both backends get them, so the simulator runs what the chip runs. docs/limits.md lists them.
"""

import functools
import importlib
from collections.abc import Iterable

from vx._backend import SIMULATOR, options_of
from vx._core.errors import UnsupportedError
from vx._core.ir import IR
from vx._passes.legalize import LEGALIZATIONS
from vx._passes.legalize.retyping import convert_apart
from vx._passes.rewriter import Rewrite, apply_rewrites, first_match
from vx._passes.workarounds.registry import REGISTRY, Workaround

_MODULES = (
    # Faults of one op. The first match wins, so a particular op comes before its family.
    "mixed_types",
    "extremes",
    "shaders",
    "conversions",
    "layers",
    "convolutions",
    "long_rows",
    "resizes",
    "slices",
    "elementwise",
    "along_axis",
    "oversized",
    "precision",
    "moves",
    "joins",
    "indexing",
    # Faults between ops. First those that change which nodes there are,
    "per_channel",
    "rectifiers",
    "pools",
    "pads",
    # then the barriers between the nodes that remain.
    "lost_operands",
    "merges",
    "activations",
    "fusions",
    "saturation",
    "rounding",
    # These read the schedule, which all the others change.
    "close_scales",
    "sums",
    # Last, since the others make slices.
    "in_place",
)


@functools.cache
def all_workarounds() -> tuple[Workaround, ...]:
    """Every workaround, in order: by module as listed above, then as written."""
    modules = [importlib.import_module(f"{__name__}.{name}") for name in _MODULES]
    return tuple(entry for module in modules for entry in REGISTRY[module.__name__])


def check_ids(ids: Iterable[str]) -> frozenset[str]:
    chosen = frozenset(ids)
    if unknown := chosen and chosen - {entry.id for entry in all_workarounds()}:
        raise UnsupportedError(
            f"there is no workaround {min(unknown, key=str)!r}; `vx inspect` gives the ids of "
            "those that a model gets, and docs/limits.md lists them all"
        )
    return chosen


def apply_early_workarounds(ir: IR) -> None:
    """Replace the layers that the driver gets wrong, while their weights are still as given.

    x ─ DeConv2d ─ float32     becomes     x ─ DataConvert ─ DeConv2d in float32
    """
    apply_rewrites(ir, [first_match([(e.on, e.apply) for e in _enabled(ir) if e.is_early])])


def apply_op_workarounds(ir: IR) -> None:
    """Replace each op that the driver gets wrong on its own, and widen what int16 is left.

    x ─ Resize(bilinear, on a batch) ─ y     becomes     x ─ Reshape ─ Resize ─ Reshape ─ y
    """
    rewrites = _op_rewrites(ir)
    apply_rewrites(ir, rewrites, then=(*LEGALIZATIONS, *rewrites))


def apply_pattern_workarounds(ir: IR) -> None:
    """Part the ops that the driver fuses wrongly. Each workaround sweeps the graph in turn.

    CONV2D ─ ADD(constant)     becomes     CONV2D ─ barrier ─ ADD(constant)
    """
    then, nodes, built = (*LEGALIZATIONS, *_op_rewrites(ir)), ir.nodes, ir.checkpoint()
    for entry in (entry for entry in _enabled(ir) if entry.is_between_ops):
        if ir.checkpoint() != built:
            nodes, built = ir.nodes, ir.checkpoint()
        apply_rewrites(ir, [entry.apply], then, [n for n in nodes if n.kind in entry.on])


def _enabled(ir: IR) -> list[Workaround]:
    disabled, simulates = options_of(ir).disabled_workarounds, ir.context.backend == SIMULATOR
    return [e for e in all_workarounds() if e.id not in disabled or (simulates and e.is_simulated)]


def _op_rewrites(ir: IR) -> tuple[Rewrite, ...]:
    rules = [(entry.on, entry.apply) for entry in _enabled(ir) if not entry.is_between_ops]
    return first_match(rules), convert_apart
