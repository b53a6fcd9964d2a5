"""Examine this machine: the simulator, and the driver from its files up to real graphs."""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from vx import ops
from vx._analysis.models import open_graph
from vx._backend import SIMULATOR, Options, options_of
from vx._context import Context, settings_of, with_settings
from vx._core.errors import DriverError, Error
from vx._core.quantization import Quantization
from vx._core.spec import TensorSpec
from vx._data.inputs import random_input
from vx._npu.boards import describe_chip
from vx.ffi.interface import Finding, check_installation, link_to, read_facts
from vx.sim.interface import find_library

_TIMEOUT = 300.0  # seconds for one tiny graph
_MODEL_TIMEOUT = 1800.0
_NEAR = 0.1  # of an output's deviation
_RUN_REMEDY = "Install all of the vendor's libraries from the release of the kernel's driver."
_SHADER_REMEDY = (
    "Shaders need the vendor's libCLC.so, and include/CL/cl_viv_vx_ext.h under VIVANTE_SDK_DIR."
)


def examine(context: Context, wants_driver: bool, model: Path | None = None) -> Iterator[Finding]:
    """A PC without a driver is healthy, unless `wants_driver`."""
    # In a worker, a driver that crashes is one more finding. A cached graph would hide it.
    context = with_settings(context, isolate=True, timeout=_TIMEOUT, caches=False)
    options = settings_of(context)
    yield (
        first := _attempt("host", lambda: _log_in(options)) if options.host else _check_simulator()
    )
    if options.host and first.status != "ok":
        return
    yield from (findings := check_installation(options, wants_driver or bool(options.host)))
    if findings[-1].check == "libraries" and findings[-1].status != "ok":  # there are none
        return
    yield (loaded := _attempt("driver", lambda: _describe_driver(context)))
    if loaded.status != "ok":
        return
    if options.host or not read_facts(options_of(context.create_graph())).viplite:
        yield _attempt("convolution", lambda: _convolve(context), _RUN_REMEDY)
        yield _attempt("shader op", lambda: _add(context), _SHADER_REMEDY)
    elif not model:
        remedy = "add --model board.vx, or on a PC run `vx doctor --host`"
        yield Finding("convolution", "skip", f"VIPLite cannot compile one; {remedy}")
    if model:
        yield _attempt("model", lambda: _run_model(context, model), _RUN_REMEDY)


def _run_model(context: Context, path: Path) -> str:
    """An older compiler rounds a few ops otherwise, while a wrong interface gives garbage."""
    with open_graph(path, context=with_settings(context, timeout=_MODEL_TIMEOUT)) as graph:
        generator = np.random.default_rng(0)
        inputs = [random_input(x.spec, generator) for x in graph.inputs]
        simulated = open_graph(graph, context=Context(SIMULATOR), target=graph.context.target)
        pairs = list(zip(graph(*inputs), simulated(*inputs), strict=True))
    if all(np.array_equal(*pair) for pair in pairs):
        return "on noise it gives the simulator's bits"
    is_near = all(np.abs(a - np.float64(b)).mean() <= _NEAR * np.float64(b).std() for a, b in pairs)
    return _verdict("on noise the model", is_near) + ", though not to the bit"


def _log_in(options: Options) -> str:
    link_to(options)
    return f"{options.host} has the same vx, and the checks below ran there"


def _check_simulator() -> Finding:
    finding = _attempt("simulator", lambda: _convolve(Context("sim", "imx8mp")), "Reinstall vx.")
    if finding.status != "ok":
        return finding
    if library := find_library():
        return Finding("simulator", "ok", f"{finding.detail}, with instruction set {library.name}")
    detail = "it runs on NumPy alone, slower but as exactly; reinstall vx with a C compiler"
    return Finding("simulator", "warn", detail)


def _attempt(check: str, action: Callable[[], str], remedy: str = "") -> Finding:
    try:
        return Finding(check, "ok", action())
    except Error as error:
        return Finding(check, "fail", f"{error}\n{remedy}".rstrip())


def _describe_driver(context: Context) -> str:
    facts = read_facts(options_of(context.create_graph()))
    name = (
        f"VIPLite {facts.viplite}"
        if facts.viplite
        else f"ovxlib {facts.ovxlib} with {facts.layout}"
    )
    return f"{name}, on {describe_chip(facts.chip_id)}"


def _convolve(context: Context) -> str:
    image = np.arange(48, dtype=np.uint8).reshape(1, 1, 6, 8) % 25
    one = Quantization.asymmetric(1.0)
    with context.create_graph() as graph:
        x = graph.create_tensor(TensorSpec("uint8", image.shape[::-1], "input", one))
        kernel = graph.create_constant(np.ones((1, 1, 3, 3), np.uint8), one)
        graph.mark_output(ops.Conv2d()(x, kernel, out=one))
        windows = np.lib.stride_tricks.sliding_window_view(image, (3, 3), axis=(2, 3))
        return _verdict("a convolution", np.array_equal(graph(image)[0], windows.sum((4, 5))))


def _add(context: Context) -> str:
    """The driver adds these in a shader that it compiles on the spot, with the header."""
    data = np.arange(8, dtype=np.float16)
    with context.create_graph() as graph:
        x, y = (graph.create_tensor(TensorSpec("float16", data.shape, "input")) for _ in "xy")
        graph.mark_output(ops.Add()(x, y))
        return _verdict("a float16 Add", np.array_equal(graph(data, data / 2)[0], 1.5 * data))


def _verdict(what: str, is_right: bool) -> str:
    if not is_right:
        raise DriverError(f"{what} ran but gave wrong values")
    return f"{what} gives the right values"
