"""The entry points that the core loads by name."""

import logging
import os
from contextlib import closing, suppress
from dataclasses import replace

from vx._backend import Capabilities, Options
from vx._core.errors import DriverError, ModelError, UnsupportedError
from vx._core.locks import new_lock
from vx._core.origin import Origin
from vx._core.program import Executable, Node, Program
from vx._npu.boards import chip_id, describe_chip, target_of_chip
from vx._npu.chips import Target
from vx._npu.kinds import Kind
from vx._npu.modes import MERGE_LIMIT, TRANSFORMS
from vx._npu.nbg import node_params, read_header, within_format
from vx.ffi._cache import CompileCache, cache_key
from vx.ffi._driver import Driver, Facts, open_driver
from vx.ffi._graph import DriverGraph
from vx.ffi._installation import Installation, find_installation
from vx.ffi._isolation import IsolatedGraph, start_worker, worker_for
from vx.ffi._refusal import naming_refused_layer
from vx.ffi._remote import RemoteGraph, on_host
from vx.ffi._viplite import Network, Runtime, check_fits, viplite_runtime
from vx.ffi.sdk import fitting_sdk

CAPABILITIES = Capabilities(
    takes_any_chip=True, finds_chip=True, has_binaries=True, reaches_hosts=True
)

_loading = new_lock()
_loaded: tuple[Installation, Target] | None = None
_chip_ids: dict[Installation, int] = {}


def compile_program(program: Program, options: Options) -> Executable:
    if runtime := viplite_runtime(options):
        fitting = _binary_for(runtime, program, options)
        if not options.host:
            return Network(fitting)
        return RemoteGraph(_as_one_node(program, fitting), replace(options, binary=None))
    if options.host:
        return RemoteGraph(program, options)
    installation = _installation(options)
    if options.binary and _describes(options.binary, program):
        try:
            read_header(options.binary).check_chip(options.target)
            return _compile(installation, _as_one_node(program, options.binary), options)
        except (DriverError, ModelError) as error:
            logging.getLogger("vx").warning(f"The model is compiled again, since {error}")
    cache = CompileCache.from_environment() if options.caches else None
    if not cache or _holds_binary(program):
        return _compile(installation, program, options)
    key = cache_key(program, options.target, installation)
    if binary := cache.load(key):
        with suppress(DriverError):  # if the fault is not the entry's, it comes again below
            return _compile(installation, _as_one_node(program, binary), options)
    graph = _compile(installation, program, options, export=True)
    binary, graph.binary = graph.binary, None
    if binary and _describes(binary, program):
        cache.store(key, binary)
    return graph


def _binary_for(runtime: Runtime, program: Program, options: Options) -> bytes:
    """The program's own, or its model's, or one that this PC compiles for the host."""
    if runtime.chip_id != chip_id(options.target):
        raise DriverError(
            f"the target is {describe_chip(chip_id(options.target))} but the board has "
            f"{describe_chip(runtime.chip_id)}; leave the target out"
        )
    if _holds_binary(program):
        check_fits(own := bytes(program.nodes[0].params["url"]), runtime)
        return own
    with suppress(*[ModelError] * bool(options.host)):
        if options.binary and _describes(options.binary, program):
            check_fits(options.binary, runtime)
            return options.binary
    if not options.host:
        raise UnsupportedError(
            "VIPLite runs only binaries, and the model holds none for this graph; on a PC, run "
            f"`vx compile MODEL --target {options.target.name} -o board.vx`, with any --camera "
            "or cut that you give here"
        )
    return compile_binary(options, program)


def compile_binary(options: Options, program: Program) -> bytes:
    """By the host's driver, or for one with VIPLite by this PC's emulator."""
    if not (runtime := viplite_runtime(options)):
        return _export(options, program)
    if not options.host:
        raise UnsupportedError("VIPLite has no compiler; run `vx compile` on a PC")
    here = replace(options, host=None, sdk=fitting_sdk(runtime.newest_format))
    cache = CompileCache.from_environment() if options.caches else None
    key = cache_key(program, options.target, _installation(here))
    if not (binary := cache and cache.load(key)):
        binary = _export(here, program)
        if cache:
            cache.store(key, binary)
    return within_format(binary, runtime.newest_format)


@on_host
def _export(options: Options, program: Program) -> bytes:
    if _holds_binary(program):
        raise UnsupportedError("the graph holds a network binary already; compile its source")
    with closing(_compile(_installation(options), program, options, export=True)) as graph:
        if not graph.binary or not _describes(graph.binary, program):
            raise UnsupportedError(
                "the driver cannot write this graph as a network binary, as happens when it runs "
                "an op on the CPU; run the model itself, or change the op's types"
            )
        return graph.binary


def find_chip(options: Options) -> Target | None:
    """The chip of the board that this is, if it is one."""
    runtime = viplite_runtime(options)
    number = runtime.chip_id if runtime else _board_chip_id(options)
    return target_of_chip(abs(number)) if number else None


@on_host
def _board_chip_id(options: Options) -> int | None:
    try:
        installation = _installation(options)
    except DriverError:
        return None  # compiling will say why
    return None if installation.is_emulator else _ask_chip_id(installation, options)


def _ask_chip_id(installation: Installation, options: Options) -> int:
    """Loading the driver fixes its mode, whose default depends on the chip. So a worker asks."""
    if _loaded and _loaded[0] == installation:
        return open_driver(installation).facts.chip_id
    if installation not in _chip_ids:
        worker = start_worker(installation, options.target)
        try:
            _chip_ids[installation] = worker.request("facts", timeout=options.timeout).chip_id
        finally:
            worker.stop()
    return _chip_ids[installation]


@on_host
def read_facts(options: Options) -> Facts:
    if runtime := viplite_runtime(options):
        return Facts(None, None, runtime.chip_id, runtime.version)
    installation = _installation(options)
    if not _isolates(installation, options):
        return _load_here(installation, options.target).facts
    facts: Facts = worker_for(installation, options).request("facts", timeout=options.timeout)
    return facts


def _compile(
    installation: Installation, program: Program, options: Options, *, export: bool = False
) -> DriverGraph | IsolatedGraph:
    if _isolates(installation, options):
        with naming_refused_layer(installation, program, options, export=export):
            return IsolatedGraph(installation, program, options, export=export)
    driver = _load_here(installation, options.target)
    return driver.compile(program, options.target, options.buffers, export=export)


def _installation(options: Options) -> Installation:
    """Loading a driver sets VIVANTE_SDK_DIR, which must not lead the next search elsewhere."""
    if _loaded and not options.sdk and os.environ.get("VIVANTE_SDK_DIR") == str(_loaded[0].root):
        return _loaded[0]
    return find_installation(options.sdk)


def _isolates(installation: Installation, options: Options) -> bool:
    return installation.is_emulator if options.isolate is None else options.isolate


def _load_here(installation: Installation, target: Target) -> Driver:
    """A process gets one driver, one mode and one emulated chip, for good."""
    global _loaded
    with _loading:
        first, chip = _loaded or (installation, target)
        if first != installation or (installation.is_emulator and chip.name != target.name):
            raise DriverError(
                f"this process already runs {first.library} as {chip.name}; "
                f"pass isolate=True to use {target.name} beside it"
            )
        if _loaded and open_driver(installation).facts.chip_id != chip_id(target):
            return open_driver(installation)  # compiling will say that the board has another chip
        if (chip.per_channel, chip.merge_limit) != (target.per_channel, target.merge_limit):
            raise DriverError(
                f"this process already runs the driver with per_channel={chip.per_channel!r} and "
                f"{MERGE_LIMIT}={chip.merge_limit:g}; pass isolate=True to use other settings"
            )
        installation.check_reachable(target)
        for name, value in installation.environment(target).items():
            if name in (TRANSFORMS, MERGE_LIMIT):
                os.putenv(name, value)  # in `os.environ` it would pass for the user's own choice
            else:
                os.environ[name] = value
        driver = open_driver(installation)
        _loaded = (installation, target)
        return driver


def _holds_binary(program: Program) -> bool:
    return any(node.kind == Kind.NBG for node in program.nodes)


def _as_one_node(program: Program, binary: bytes) -> Program:
    ends = program.inputs, program.outputs
    node = Node(Kind.NBG, "nbg", node_params(binary), *ends, Origin("the cache", ""))
    return Program((node,), program.inputs, program.outputs)


def _describes(binary: bytes, program: Program) -> bool:
    """Whether the binary has just the program's inputs and outputs."""
    try:
        header = read_header(binary)
    except ModelError:
        return False
    specs = [value.spec for value in (*program.inputs, *program.outputs)]
    return specs == [*header.inputs, *header.outputs]
