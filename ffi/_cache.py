"""Keep compiled graphs as network binaries, since compiling on a board takes minutes.

Nothing that goes wrong here is an error: it costs a recompile.
"""

import hashlib
import logging
import os
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from vx._core.errors import Error, UnsupportedError
from vx._core.files import atomic_write
from vx._core.program import Program
from vx._npu.chips import Target
from vx.ffi._installation import Installation
from vx.ffi.sdk import cache_folder

_VERSION = 2  # of the key and the entry, which is the SHA-256 of key and binary, then the binary
_SUFFIX = ".nbc"
_DEFAULT_MEGABYTES = 512
_ABANDONED_SECONDS = 3600
_COMPILERS = ("libOpenVX.so", "libGAL.so", "libVSC.so", "libCLC.so", "libArchModelSw.so")
# Whoever sets one of these wants to watch the compiler at work.
_TRACING = ("VIV_VX_DEBUG_LEVEL", "NN_EXT_SHOW_PERF")
_log = logging.getLogger("vx")


@dataclass(frozen=True)
class CompileCache:
    folder: Path
    limit: int
    """In bytes."""

    @classmethod
    def from_environment(cls) -> Self | None:
        megabytes = os.environ.get("VX_CACHE_MB") or str(_DEFAULT_MEGABYTES)
        if not megabytes.isdecimal():
            raise UnsupportedError(
                f"VX_CACHE_MB is {megabytes!r}; give a whole number, or 0 to turn the cache off"
            )
        if not int(megabytes) or any(os.environ.get(name, "0") != "0" for name in _TRACING):
            return None
        folder = Path(os.environ.get("VX_CACHE_DIR") or cache_folder() / "compiled")
        return cls(folder, int(megabytes) << 20)

    def load(self, key: str) -> bytes | None:
        path = self.folder / f"{key}{_SUFFIX}"
        try:
            entry = path.read_bytes()
        except OSError:
            return None
        digest, binary = entry[:32], entry[32:]
        if digest != _digest(key, binary):
            _log.info("the compile cache's entry %s is damaged", path)
            return None
        with suppress(OSError):
            os.utime(path)  # the least recently used entry goes first
        _log.info("loaded the compiled graph from %s", path)
        return binary

    def store(self, key: str, binary: bytes) -> None:
        path, digest = self.folder / f"{key}{_SUFFIX}", _digest(key, binary)
        room = self.limit - len(digest) - len(binary)
        if room < 0:
            _log.info("the compiled graph is larger than VX_CACHE_MB, and was not stored")
            return
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            with atomic_write(path) as file:
                file.writelines((digest, binary))
            self._trim(room, keep=path)
        except (OSError, Error) as error:
            _log.info("the compiled graph was not stored: %s", error)
        else:
            _log.info("stored the compiled graph in %s", path)

    def _trim(self, room: int, keep: Path) -> None:
        """Other processes may be deleting too, and the folder may hold files that are not ours."""
        entries = []
        for path in self.folder.glob(f"{'[0-9a-f]' * 64}{_SUFFIX}"):
            with suppress(FileNotFoundError):
                entries.append((path.stat(), path))
        for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime_ns):
            if path != keep and (room := room - status.st_size) < 0:
                path.unlink(missing_ok=True)
        for path in self.folder.glob(f".{'[0-9a-f]' * 16}.partial"):
            with suppress(FileNotFoundError):
                if path.stat().st_mtime < time.time() - _ABANDONED_SECONDS:
                    path.unlink()


def cache_key(program: Program, target: Target, installation: Installation) -> str:
    """A hash of all that the driver's compiler sees. Names and labels do not count."""
    digest = hashlib.sha256()

    def add(*parts: object) -> None:
        digest.update(f"{parts!r}\n".encode())

    add(_VERSION, target.emulator_name, installation.driver_version())
    add(sorted(installation.environment(target).items()))
    for library in filter(None, (installation.library, *map(installation.find, _COMPILERS))):
        add(library.name, library.stat().st_size, library.stat().st_mtime_ns)
    numbers = {value: number for number, value in enumerate(program.values())}
    for value in numbers:
        spec, quantization = value.spec, value.spec.quantization
        add(spec.datatype, spec.shape, spec.attr, quantization and vars(quantization))
        if value.data is not None:
            digest.update(np.ascontiguousarray(value.data).data)
    for node in program.nodes:
        params = {name: np.asarray(field).tolist() for name, field in node.params.items()}
        add(node.kind, node.member, params)
        add(*([value and numbers[value] for value in side] for side in (node.inputs, node.outputs)))
    add(*([numbers[value] for value in side] for side in (program.inputs, program.outputs)))
    return digest.hexdigest()


def _digest(key: str, binary: bytes) -> bytes:
    return hashlib.sha256(key.encode() + binary).digest()
