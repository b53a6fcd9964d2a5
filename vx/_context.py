"""The choice of backend and chip."""

import copy
import importlib
import logging
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self, cast

from vx._backend import (
    DRIVER,
    SIMULATOR,
    Options,
    capabilities_of,
    check_backend,
    load_backend,
    options_of,
)
from vx._core.errors import UnsupportedError
from vx._core.exactness import LayerExactness
from vx._core.fingerprint import binaries_of
from vx._core.graph import Graph, GraphContext, Lowered, metadata_of
from vx._core.program import Executable
from vx._npu.chips import DEFAULT_TARGET, TARGETS, Target, check_simulated, find_target
from vx._npu.modes import check_mode, with_mode
from vx._npu.nbg import with_names
from vx._npu.per_channel import check_biases
from vx._passes.binary import check_fits_binary, with_int32_ends
from vx._passes.pipeline import lower
from vx._passes.segments import assess_segments, compile_in_segments
from vx._passes.workarounds import check_ids


class Context:
    """Where graphs run.

    Args:
        backend: "sim" or "driver". The default is `$VX_BACKEND`, then "sim".
        target: The chip, by vx's name or the emulator's. The default is `$VX_TARGET`, then on a
            board's driver the chip found, and otherwise "imx8mp".
        isolate: Whether the driver lives in a worker process, where its crash is only an
            exception. By default it does on the emulator, and does not on a board.
        timeout: Seconds after which an isolated driver counts as hung.
        threads: How many cores the simulator may use for one graph. Results do not depend on it.
        disable_workarounds: The ids of workarounds to leave out, for a driver that lacks their
            faults. The default is `$VX_DISABLE_WORKAROUNDS`, with commas between the ids.
        per_channel: "core" or "shader": where the driver runs per-channel weights, which changes
            their results. The default is `$VX_PER_CHANNEL`, then the `-pcq` flag in the driver's
            own `$VIV_VX_ENABLE_GRAPH_TRANSFORM`, then what the chip's vendor ships.
        host: A machine whose driver to use, as `ssh` names it: "user@board". It implies the driver
            backend. With that backend, the default is `$VX_HOST`.
        sdk: The version of an installed SDK, whose emulator the driver backend then uses.
    """

    def __init__(
        self,
        backend: str | None = None,
        target: str | None = None,
        *,
        isolate: bool | None = None,
        timeout: float = 1800.0,
        threads: int = 1,
        disable_workarounds: Iterable[str] | None = None,
        per_channel: str | None = None,
        host: str | None = None,
        sdk: str | None = None,
    ) -> None:
        if not 0 < timeout <= 1e6:
            raise UnsupportedError(
                f"timeout must be above 0 and at most 1e6 seconds, not {timeout}"
            )
        if threads not in range(1, 1025):
            raise UnsupportedError(f"threads must be an integer from 1 to 1024, not {threads!r}")
        default = DRIVER if host else os.environ.get("VX_BACKEND") or SIMULATOR
        self._backend = check_backend(backend or default)
        host = _check_host(host, self._backend)
        if host and sdk:
            raise UnsupportedError("a host has its own driver; leave out the SDK, or the host")
        self._is_target_inherited = not target
        target = target or os.environ.get("VX_TARGET")
        chip = find_target(target or DEFAULT_TARGET)
        if not chip.is_listed and not load_backend(self._backend).CAPABILITIES.takes_any_chip:
            check_simulated(chip)
        if disable_workarounds is None:
            disable_workarounds = os.environ.get("VX_DISABLE_WORKAROUNDS", "")
        if isinstance(disable_workarounds, str):
            disable_workarounds = disable_workarounds.replace(",", " ").split()
        if per_channel is None:
            per_channel = os.environ.get("VX_PER_CHANNEL") or None
        self._per_channel = None if per_channel is None else check_mode(per_channel)
        self._preferred: Target | None = None
        chip = self._in_mode(chip)
        self._has_target = bool(target)
        disabled = check_ids(disable_workarounds)
        self._settings = Options(chip, isolate, timeout, threads, disabled, host, sdk)

    @property
    def backend(self) -> str:
        return self._backend

    @property
    def target(self) -> str:
        return self._options.target.name

    @property
    def per_channel(self) -> str:
        return self._options.target.per_channel

    def create_graph(self) -> Graph:
        return Graph(self)

    @cached_property
    def _options(self) -> Options:
        """The settings, with a board's own chip. Asking for that loads the driver, so it waits."""
        backend = load_backend(self._backend)
        asks_chip = backend.CAPABILITIES.finds_chip and not self._has_target
        chip = backend.find_chip(self._settings) if asks_chip else None
        if not chip:
            return self._settings
        return replace(self._settings, target=self._in_mode(chip))

    def _lower(self, graph: Graph) -> Lowered:
        lowered = lower(graph)
        check_biases(lowered.program, self._options.target)
        return lowered

    def _compile(self, graph: Graph) -> tuple[Lowered, Executable]:
        lowered = self._lower(graph)
        backend = load_backend(self._backend)
        options = replace(self._options, buffers=lowered.buffers())
        binaries = usable_binaries(graph)
        return lowered, compile_in_segments(lowered.program, backend, options, binaries)

    def _compile_to_binary(self, graph: Graph) -> bytes:
        backend = load_backend(self._backend)
        if not backend.CAPABILITIES.has_binaries:
            raise UnsupportedError("only the driver makes network binaries; use backend 'driver'")
        lowered = with_int32_ends(self._lower(graph))
        check_fits_binary(graph, lowered)
        binary = backend.compile_binary(self._options, lowered.program)
        return with_names(binary, [x.name for x in (*lowered.inputs, *lowered.outputs)])

    def _exactness(self, graph: Graph) -> tuple[LayerExactness, ...]:
        return tuple(assess_segments(lower(graph).program, self._options.target).values())

    def _save(self, graph: Graph, path: Path) -> None:
        importlib.import_module("vx._formats.save").save(graph, path)  # it builds on the front ends

    def _with(self, backend: str | None, target: str | None, **settings: Any) -> Self:
        changed = copy.copy(self)
        vars(changed).pop("_options", None)
        if target:
            settings["target"] = self._in_mode(find_target(target))
        vars(changed).update(
            _backend=check_backend(backend or self._backend),
            _is_target_inherited=self._is_target_inherited and not target,
            _has_target=self._has_target or bool(target),
            _settings=replace(self._settings, **settings),
        )
        return changed

    def _in_mode(self, chip: Target) -> Target:
        is_preferred = self._preferred is not None and self._preferred.name == chip.name
        return with_mode(
            self._preferred if self._preferred and is_preferred else chip, self._per_channel
        )

    def _preferring(self, saved: Target) -> Self:
        named = self._settings.target
        if self._has_target and self._is_target_inherited and named.name != saved.name:
            logging.getLogger("vx").warning(
                f"VX_TARGET runs the model as {named.name}; it was saved for {saved.name}."
            )
        preferring = self._with(None, None)
        vars(preferring)["_preferred"] = saved
        chip = preferring._in_mode(named if self._has_target else saved)  # noqa: SLF001
        vars(preferring)["_settings"] = replace(self._settings, target=chip)
        return preferring

    def __repr__(self) -> str:
        return f"Context(backend={self.backend!r}, target={self.target!r})"


def _check_host(host: str | None, backend: str) -> str | None:
    if not (host or os.environ.get("VX_HOST")):
        return None
    if not load_backend(backend).CAPABILITIES.reaches_hosts:
        if host:
            raise UnsupportedError("the simulator runs here; with a host, use backend 'driver'")
        return None
    host = host or os.environ["VX_HOST"]
    # ssh would put the name into a ProxyCommand's shell.
    if not re.fullmatch(r"[\w\[][\w@.:%/+\[\]-]*", host):
        raise UnsupportedError(f"{host!r} is no host's name; give one such as user@board")
    return host


def usable_binaries(graph: Graph) -> Sequence[bytes]:
    """Those that its file carries, if its context would have compiled the same."""
    options = options_of(graph)
    is_as_compiled = metadata_of(graph).binary_mode == options.target.per_channel
    is_usable = capabilities_of(graph).has_binaries and not options.disabled_workarounds
    return binaries_of(graph) if is_as_compiled and is_usable else ()


def settings_of(context: Context) -> Options:
    """As they were given: unlike a graph's options, without asking a driver for its chip."""
    return context._settings  # noqa: SLF001


def with_settings(
    context: GraphContext, backend: str | None = None, target: str | None = None, **settings: Any
) -> Context:
    """The context with another backend or chip, or with other fields of `Options`."""
    return cast("Context", context)._with(backend, target, **settings)  # noqa: SLF001


def prefer_target(context: Context, target: str, per_channel: str | None) -> Context:
    """The context with a file's chip and mode as its defaults. Those named or found still win."""
    if not (chip := TARGETS.get(target)):
        return context
    is_choice = per_channel and not chip.per_channel_on_core
    saved = replace(chip, per_channel=check_mode(str(per_channel))) if is_choice else chip
    return context._preferring(saved)  # noqa: SLF001
