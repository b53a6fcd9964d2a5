"""Checks of an installation that need no driver loaded."""

import os
import re
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from vx._backend import Options
from vx._core.errors import DriverError
from vx._npu.boards import GALCORE, VIPCORE
from vx.ffi._installation import (
    SHADER_HEADER,
    Installation,
    check_device_access,
    find_installation,
    library_path,
)
from vx.ffi._remote import on_host
from vx.ffi._viplite import find_viplite

_KERNEL_VERSION = Path("/sys/kernel/debug/gc/version")
_VERSION = (
    r"(\d+\.\d+\.\d+)(?:\.p?\d{1,3}\b)*(?:[.:](\d{4,}))?"  # 6.4.3.p4.398061: release, and build
)
_SHADER_COMPILER = "libCLC.so"
_LOADED_LATER = ("libOpenVX.so", "libGAL.so", "libVSC.so", _SHADER_COMPILER)


@dataclass(frozen=True)
class Finding:
    check: str
    status: Literal["ok", "skip", "warn", "fail"]
    detail: str
    """What was found and, where something is wrong, how to fix it."""


def check_device(device: str) -> Finding:
    try:
        check_device_access(device)
    except DriverError as error:
        return Finding("device", "fail", str(error))
    return Finding("device", "ok", f"{device} is readable and writable")


def check_libraries(installation: Installation) -> Finding:
    missing = [name for name in ("libOpenVX.so", "libGAL.so") if not installation.find(name)]
    missing = missing or _missing_dependencies(installation)
    if missing:
        return Finding(
            "libraries",
            "fail",
            f"found {installation.library} but no {' or '.join(missing)}; install the vendor's "
            "NPU packages, or add their folder to LD_LIBRARY_PATH",
        )
    kind = "the vendor's emulator" if installation.is_emulator else "the board's driver"
    return Finding("libraries", "ok", f"{installation.library} ({kind})")


def _missing_dependencies(installation: Installation) -> list[str]:
    """What the vendor's libraries need and the loader cannot find, such as libdrm."""
    files = filter(None, (installation.library, *map(installation.find, _LOADED_LATER)))
    folders = os.pathsep.join([str(installation.library.parent), *library_path()])
    environment = os.environ | {"LD_LIBRARY_PATH": folders}
    try:
        listed = subprocess.run(["ldd", *files], env=environment, capture_output=True, check=False)
    except OSError:
        return []  # some images have no ldd; loading the driver will then name the first
    return sorted(set(re.findall(r"(\S+) => not found", listed.stdout.decode(errors="replace"))))


def check_versions(installation: Installation) -> Finding:
    user = installation.driver_version() or "unknown"
    if installation.is_emulator:
        return Finding("versions", "ok", f"user space {user}; the emulator has no kernel driver")
    ours, theirs = re.search(_VERSION, user), re.search(_VERSION, _kernel_version())
    if not (ours and theirs):
        return Finding(
            "versions",
            "skip",
            f"user space {user}; to compare the kernel's, run this as root outside a container",
        )
    both = f"user space {user}, kernel {theirs[0]}"
    # A VIM3's kernel names no build: 6.4.8.7.1.1.1.
    if ours[1] != theirs[1] or len({ours[2], theirs[2]} - {None}) > 1:
        remedy = "install the libraries and the galcore module from one release of the vendor's"
        return Finding("versions", "fail", f"{both}; {remedy}")
    return Finding("versions", "ok", both)


def check_shader_files(installation: Installation) -> Finding:
    if not installation.find(_SHADER_COMPILER):
        detail = (
            f"there is no {_SHADER_COMPILER}, the shader compiler; install it from the vendor's "
            "SDK of the same release"
        )
    elif not (installation.root and (installation.root / SHADER_HEADER).exists()):
        detail = (
            f"there is no {SHADER_HEADER}; install the vendor's headers, and set "
            "VIVANTE_SDK_DIR to the folder that holds include/"
        )
    else:
        return Finding("shader header", "ok", str(installation.root / SHADER_HEADER))
    # Some vendors ship their shaders compiled, so only running one can tell.
    return Finding("shader header", "warn", detail)


def _kernel_version() -> str:
    with suppress(OSError):
        return _KERNEL_VERSION.read_text()
    with suppress(OSError):
        log = subprocess.run(["dmesg"], capture_output=True, errors="replace", check=False).stdout
        if lines := re.findall(r"Galcore version.*", log):
            return str(lines[-1])
    return ""


@on_host
def check_installation(options: Options, wants_driver: bool) -> list[Finding]:
    """The device and the vendor's files. A PC without them is healthy, unless `wants_driver`."""
    on_board = Path(GALCORE).exists()
    findings = [check_device(each) for each in (GALCORE, VIPCORE) if Path(each).exists()]
    if not options.sdk and (library := find_viplite()):
        return [Finding("libraries", "ok", f"{library} (VIPLite)"), *findings]
    try:
        installation = find_installation(options.sdk)
    except DriverError as error:
        expected = wants_driver or findings or os.environ.get("VIVANTE_SDK_DIR")
        return [*findings, Finding("libraries", "fail" if expected else "skip", str(error))]
    if not (on_board or installation.is_emulator):
        remedy = "load the galcore module, or start the container with --device"
        findings.append(Finding("device", "fail", f"there is no {GALCORE}; {remedy}"))
    checks = (check_libraries, check_versions, check_shader_files)
    return [*findings, *(check(installation) for check in checks)]
