"""VIPLite, the runtime of Allwinner's images, which only runs network binaries.

The calls are those of versions 1.13 and 2.0, as open sources give them. docs/boards.md says which
parts are unconfirmed, and so all that the library says of a binary is held against its header.
"""

import functools
import os
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cffi
import numpy as np

from vx._backend import Options
from vx._core.errors import DriverError, ModelError
from vx._core.locks import new_lock
from vx._core.spec import TensorSpec
from vx._core.types import Array, DataType
from vx._npu.boards import VIPCORE, describe_chip, target_of_chip
from vx._npu.nbg import TYPE_CODES, read_header
from vx.ffi._installation import check_device_access, find_installation, find_library
from vx.ffi._remote import on_host
from vx.ffi._tensors import packed_form, unpack

ffi: Any = cffi.FFI()
_DECLARATIONS = """
typedef struct {
    uint32_t rank, sizes[6];
    int32_t type, quantization;
    int32_t scale; /* a float, or the fraction bits */
    int32_t zero_point;
    uint32_t memory_type;
} vip_buffer_params;
int vip_init(void);
uint32_t vip_get_version(void);
int vip_query_hardware(int property, uint32_t size, void *value);
int vip_create_network(const void *data, uint32_t size, int kind, void **network);
int vip_query_network(void *network, int property, void *value);
int vip_query_input(void *network, uint32_t index, int property, void *value);
int vip_query_output(void *network, uint32_t index, int property, void *value);
int vip_prepare_network(void *network);
int vip_set_input(void *network, uint32_t index, void *buffer);
int vip_set_output(void *network, uint32_t index, void *buffer);
int vip_run_network(void *network);
int vip_finish_network(void *network);
int vip_destroy_network(void *network);
int vip_create_buffer(vip_buffer_params *params, uint32_t size, void **buffer);
uint32_t vip_get_buffer_size(void *buffer);
void *vip_map_buffer(void *buffer);
int vip_unmap_buffer(void *buffer);
int vip_flush_buffer(void *buffer, int operation);
int vip_destroy_buffer(void *buffer);
"""
_LIBRARIES = {"libNBGlinker.so": "libVIPhal.so", "libVIPlite.so": "libVIPuser.so"}
"""Those of 2.0 and of 1.13, each with the one beneath it."""
_CHIP_ID, _FROM_MEMORY = 0, 2
_COUNTS, _PROFILE = {"input": 1, "output": 2}, 7
_QUANTIZATION, _RANK, _SIZES, _TYPE, _FRACTION_BITS, _SCALE, _ZERO_POINT = range(7)
_FIXED_POINT, _AFFINE = 1, 2
_FLUSH, _INVALIDATE = 1, 2
_REBOOT = "reload the vipcore module, or reboot"
_BUG = "run `vx doctor`, and please report this as a bug in vx"
_STATUSES = {
    -1: f"the NPU gave no answer; {_REBOOT}",
    -2: f"it cannot talk to {VIPCORE}; use the libraries of the kernel module's release",
    -4: "this runtime does not support it; use a newer image",
    -5: "it has run out of resources; close other models",
    -6: "it has run out of NPU memory; close other models, or use a smaller one",
    -7: "it does not take this binary; run `vx compile` for this board again",
    -10: "the binary does not suit this NPU; run `vx compile` for this board again",
    -12: f"the NPU is powered off; {_REBOOT}",
    -13: f"the NPU is stopped; {_REBOOT}",
    -14: "the NPU hung and was reset; run again",
    -15: "the run was cancelled; run again",
    -16: "the model computed NaN or infinity; check its inputs",
}
_lock = new_lock()


@dataclass(frozen=True)
class Runtime:
    version: str
    chip_id: int
    newest_format: int


def find_viplite() -> Path | None:
    """Its library, on a machine that has no ovxlib."""
    try:
        find_installation()
    except DriverError:
        return find_library(_LIBRARIES)
    return None


@on_host
def viplite_runtime(options: Options) -> Runtime | None:
    library = None if options.sdk else find_viplite()
    return _open(library)[1] if library else None


@functools.cache
def _open(library: Path) -> tuple[Any, Runtime]:
    """The runtime is one for the process, and stays."""
    _declare()
    beneath = find_library([_LIBRARIES[library.name.partition(".")[0] + ".so"]])
    try:
        *kept, c = (ffi.dlopen(str(p), ffi.RTLD_GLOBAL) for p in (beneath, library) if p)
    except OSError as error:
        raise DriverError(f"cannot load VIPLite ({error}); install the vendor's package") from None
    _libraries.extend(kept)
    if status := c.vip_init():
        if not os.path.lexists(VIPCORE):
            raise DriverError(
                f"there is no NPU at {VIPCORE}; load the vipcore kernel module, or start the "
                "container with --device"
            )
        check_device_access(VIPCORE)
    _check(status, "start")
    version, chip = c.vip_get_version(), ffi.new("uint32_t *")
    _check(c.vip_query_hardware(_CHIP_ID, 4, chip), "name its chip")
    numbers = version >> 16 & 255, version >> 8 & 255, version & 255
    return c, Runtime(".".join(map(str, numbers)), chip[0], 0x20000 if numbers[0] > 1 else 0x1001E)


_libraries: list[Any] = []


@functools.cache
def _declare() -> None:
    ffi.cdef(_DECLARATIONS)


def check_fits(binary: bytes, runtime: Runtime) -> None:
    header, chip = read_header(binary), target_of_chip(runtime.chip_id).name
    remedy = f"on a PC, run `vx compile MODEL --target {chip} -o board.vx`"
    if header.chip_id != runtime.chip_id:
        raise ModelError(
            f"the binary is for {describe_chip(header.chip_id)}, and this board has "
            f"{describe_chip(runtime.chip_id)}; {remedy}"
        )
    if header.format > runtime.newest_format:
        raise ModelError(
            f"the binary has format {header.format:#x}, and VIPLite {runtime.version} reads up to "
            f"{runtime.newest_format:#x}; {remedy}, with no --sdk"
        )


class Network:
    """A binary that is ready to run."""

    def __init__(self, binary: bytes) -> None:
        library = find_viplite()
        assert library
        with _lock:
            self._c, runtime = _open(library)
            check_fits(binary, runtime)
            header, undo = read_header(binary), list[tuple[Any, Any]]()
            self._undo, self._release = undo, weakref.finalize(self, _release, undo, binary)
            try:
                self._network = self._create("network", binary, len(binary), _FROM_MEMORY)
                self._inputs = self._create_buffers("input", header.inputs)
                self._outputs = self._create_buffers("output", header.outputs)
                self._prepare()
            except BaseException:
                self._release()
                raise

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        with _lock:
            for (buffer, _), array in zip(self._inputs, inputs, strict=True):
                ffi.memmove(self._map(buffer), np.ascontiguousarray(array), array.nbytes)
                self._c.vip_unmap_buffer(buffer)
                _check(self._c.vip_flush_buffer(buffer, _FLUSH), "flush an input")
            _check(self._c.vip_run_network(self._network), "run the network")
            return [self._read(*output) for output in self._outputs]

    def milliseconds(self) -> float:
        """Of the last run, by the driver's own clock."""
        with _lock:
            return float(self._query("network", _PROFILE)[0]) / 1000

    def close(self) -> None:
        self._release()

    def _create(self, kind: str, *arguments: object) -> Any:
        handle = ffi.new("void **")
        _check(getattr(self._c, f"vip_create_{kind}")(*arguments, handle), f"create a {kind}")
        self._undo.insert(0, (getattr(self._c, f"vip_destroy_{kind}"), handle[0]))
        return handle[0]

    def _query(self, subject: str, *arguments: int) -> Any:
        """With room for any answer, in case one is longer than vx expects."""
        words = ffi.new("int32_t[64]")
        ask = getattr(self._c, f"vip_query_{subject}")
        _check(ask(self._network, *arguments, words), f"describe the {subject}")
        return words

    def _create_buffers(
        self, side: str, specs: Sequence[TensorSpec]
    ) -> list[tuple[Any, TensorSpec]]:
        _expect(f"number of {side}s", self._query("network", _COUNTS[side])[0], len(specs))
        return [(self._create_buffer(side, *each), each[1]) for each in enumerate(specs)]

    def _create_buffer(self, side: str, index: int, spec: TensorSpec) -> Any:
        def ask(what: int) -> Any:
            return self._query(side, index, what)

        params = ffi.new("vip_buffer_params *")
        params.rank, params.type = ask(_RANK)[0], ask(_TYPE)[0]
        params.sizes, params.quantization = list(ask(_SIZES))[:6], ask(_QUANTIZATION)[0]
        found = tuple(params.sizes)[: params.rank], params.type
        _expect(f"shape and type of {side} {index}", found, (spec.shape, TYPE_CODES[spec.datatype]))
        if params.quantization == _FIXED_POINT:
            params.scale = ask(_FRACTION_BITS)[0]
        elif params.quantization == _AFFINE:
            params.scale = ask(_SCALE)[0]
            params.zero_point = ask(_ZERO_POINT)[0]
        buffer = self._create("buffer", params, ffi.sizeof("vip_buffer_params"))
        size = np.empty(*packed_form(spec)).nbytes
        _expect(f"size of {side} {index}", min(self._c.vip_get_buffer_size(buffer), size), size)
        return buffer

    def _prepare(self) -> None:
        c, network = self._c, self._network
        _check(c.vip_prepare_network(network), "prepare the network")
        self._undo[:] = [(c.vip_finish_network, network), self._undo[-1], *self._undo[:-1]]
        for bind, buffers in ((c.vip_set_input, self._inputs), (c.vip_set_output, self._outputs)):
            for index, (buffer, _) in enumerate(buffers):
                _check(bind(network, index, buffer), "bind a buffer")

    def _map(self, buffer: Any) -> Any:
        if not (memory := self._c.vip_map_buffer(buffer)):
            raise DriverError(f"VIPLite failed to map a buffer: {_STATUSES[-6]}")
        return memory

    def _read(self, buffer: Any, spec: TensorSpec) -> Array:
        _check(self._c.vip_flush_buffer(buffer, _INVALIDATE), "refresh an output")
        array = np.empty(*packed_form(spec))
        ffi.memmove(array, self._map(buffer), array.nbytes)
        self._c.vip_unmap_buffer(buffer)
        is_packed = spec.datatype is DataType.BOOL8 or spec.datatype.bits == 4
        return unpack(array, spec) if is_packed else array


def _check(status: int, action: str) -> None:
    if status:
        raise DriverError(
            f"VIPLite failed to {action} (status {status}): {_STATUSES.get(status, _BUG)}"
        )


def _expect(what: str, found: object, wanted: object) -> None:
    if found != wanted:
        raise DriverError(
            f"VIPLite gives {found} as the {what}, where the binary has {wanted}. Its interface "
            f"is not the one that vx knows; {_BUG}"
        )


def _release(undo: list[tuple[Any, Any]], binary: bytes) -> None:
    """`binary` lives until now, since the library may read it in place."""
    with _lock:
        for function, handle in undo:
            function(handle)
