"""Workarounds: rewrites that keep the driver from what it accepts and then gets wrong.

Both backends get them, so the simulator runs what the chip runs. docs/limits.md lists them.
"""

import functools
import importlib
from collections.abc import Iterable
from typing import NamedTuple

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
    apply_rewrites(ir, [_enabled(ir).early])


def apply_op_workarounds(ir: IR) -> None:
    """Replace each op that the driver gets wrong on its own, and widen what int16 is left.

    x ─ Resize(bilinear, on a batch) ─ y     becomes     x ─ Reshape ─ Resize ─ Reshape ─ y
    """
    rewrites = _enabled(ir).of_ops
    apply_rewrites(ir, rewrites, then=(*LEGALIZATIONS, *rewrites))


def apply_pattern_workarounds(ir: IR) -> None:
    """Part the ops that the driver fuses wrongly. Each workaround sweeps the graph in turn.

    CONV2D ─ ADD(constant)     becomes     CONV2D ─ barrier ─ ADD(constant)
    """
    enabled = _enabled(ir)
    then, nodes, built = (*LEGALIZATIONS, *enabled.of_ops), ir.nodes, ir.checkpoint()
    for entry in enabled.between_ops:
        if ir.checkpoint() != built:
            nodes, built = ir.nodes, ir.checkpoint()
        apply_rewrites(ir, [entry.apply], then, [n for n in nodes if n.kind in entry.on])


class _Enabled(NamedTuple):
    early: Rewrite
    of_ops: tuple[Rewrite, ...]
    between_ops: list[Workaround]


def _enabled(ir: IR) -> _Enabled:
    return _all_but(options_of(ir).disabled_workarounds, ir.context.backend == SIMULATOR)


@functools.lru_cache
def _all_but(disabled: frozenset[str], simulates: bool) -> _Enabled:
    kept = [e for e in all_workarounds() if e.id not in disabled or (simulates and e.is_simulated)]
    return _Enabled(
        first_match([(e.on, e.apply) for e in kept if e.is_early]),
        (first_match([(e.on, e.apply) for e in kept if not e.is_between_ops]), convert_apart),
        [e for e in kept if e.is_between_ops],
    )
