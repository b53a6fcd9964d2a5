"""Find the driver that this machine has: a board's own, or the vendor's SDK."""

import difflib
import os
import platform
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from vx._core.errors import DriverError, UnsupportedError
from vx._npu.boards import GALCORE, VIPCORE
from vx._npu.chips import TARGETS, Target
from vx._npu.modes import driver_variables
from vx.ffi.sdk import RELEASES, sdk_root

SHADER_HEADER = "include/CL/cl_viv_vx_ext.h"
_LIBRARIES = ("libovxlib.so", "libtim-vx.so")  # the second has ovxlib linked in
_SYSTEM_FOLDERS = (
    "/usr/lib",
    "/usr/lib64",
    f"/usr/lib/{platform.machine()}-linux-gnu",
    "/usr/local/lib",
    "/vendor/lib",
    "/vendor/lib64",
    "/lib",
)
_EMULATOR = "libEmulator.so"
_EMULATOR_MEMORY = 0x20000000  # left unset, the emulator takes 4 GB and 7 s to load
_DRIVER_VARIABLES = ("VIV_", "VSI_", "NN_", "USE_GPU_INFERENCE")


@dataclass(frozen=True)
class Installation:
    library: Path
    """The file that exports ovxlib's functions."""
    root: Path | None
    """The folder that holds `include/`, if there is one."""
    variables: tuple[tuple[str, str], ...] = ()

    def with_variables(self, variables: Mapping[str, str]) -> Self:
        """The driver reads its variables as it loads, so this gets a worker of its own."""
        return replace(self, variables=tuple(variables.items()))

    @property
    def is_emulator(self) -> bool:
        return self.library.with_name(_EMULATOR).exists()

    def find(self, name: str) -> Path | None:
        """Another of the vendor's libraries."""
        return _find_library([name], [self.library.parent, *_search_path()])

    def driver_version(self) -> str | None:
        """The version of the user-space driver under ovxlib, such as `6.4.11.p2:745085`."""
        path = self.find("libGAL.so")
        found = path and re.search(rb"\$VERSION\$([\w.:]+)\$", path.read_bytes())
        return found[1].decode() if found else None

    def environment(self, target: Target) -> dict[str, str]:
        """The variables that steer the driver. They must be set before the library loads."""
        variables = {k: v for k, v in os.environ.items() if k.startswith(_DRIVER_VARIABLES)}
        # It would take two kernels of the same bytes for one, whatever their shapes or signs.
        variables["VIV_VX_ENABLE_WB_SHARE"] = "0"
        variables |= driver_variables(target) | dict(self.variables)
        if self.root:
            variables["VIVANTE_SDK_DIR"] = str(self.root)
        if not self.is_emulator:
            return variables | {"USE_GPU_INFERENCE": "0"}  # or NXP's 3D GPU may run the graph
        memory = os.environ.get("VSIMULATOR_CONTIGUOUS_SIZE", hex(_EMULATOR_MEMORY))
        return variables | {
            "VSIMULATOR_CONFIG": target.emulator_name,
            "VSIMULATOR_CONTIGUOUS_SIZE": memory,
        }

    def check_reachable(self, target: Target) -> None:
        """Refuse what the driver would not: it takes any name, and exits on a locked device."""
        if self.is_emulator and target.name not in TARGETS:
            self._check_emulator_name(target.emulator_name)
        if not self.is_emulator and Path(GALCORE).exists():
            check_device_access(GALCORE)

    def _check_emulator_name(self, name: str) -> None:
        words = re.findall(rb"\w{8,}", self.library.with_name(_EMULATOR).read_bytes())
        names = [word.decode() for word in words if b"_PID0X" in word]
        if name not in names:
            nearest = difflib.get_close_matches(name, names, cutoff=0)
            raise UnsupportedError(
                f"the emulator has no chip {name}; the nearest names are {', '.join(nearest)}"
            )


def check_device_access(device: str) -> None:
    if not os.access(device, os.R_OK | os.W_OK):
        group = Path(device).stat().st_gid
        raise DriverError(
            f"this user may not read and write {device}; make it writable for its group "
            f"({group}) and join that group, in a container with --group-add {group}"
        )


def find_installation(sdk: str | None = None) -> Installation:
    """The installed SDK of that version. Without one, the user's choice, or the board's driver."""
    if sdk:
        if sdk not in RELEASES:
            raise UnsupportedError(f"there is no SDK {sdk!r}; use {' or '.join(RELEASES)}")
        if not sdk_root(sdk).exists():
            raise DriverError(f"SDK {sdk} is not installed; run `vx sdk install --version {sdk}`")
        return Installation(sdk_root(sdk) / "lib" / _LIBRARIES[0], sdk_root(sdk))
    on_board = Path(GALCORE).exists()
    chosen = os.environ.get("VIVANTE_SDK_DIR")
    root = Path(chosen).resolve() if chosen else None
    if root and (library := _find_library(_LIBRARIES, [root / "lib"])):
        return Installation(library, root)
    if on_board:
        return _board_installation(root)
    if root:
        raise DriverError(
            f"VIVANTE_SDK_DIR is {chosen}, which has no lib/{' or lib/'.join(_LIBRARIES)}; point "
            "it at the folder that holds lib/ and include/, or unset it and run `vx sdk install`"
        )
    if installed := [version for version in RELEASES if sdk_root(version).exists()]:
        return find_installation(installed[0])
    raise DriverError(_why_no_driver())


def _board_installation(root: Path | None) -> Installation:
    folders = _search_path()
    library = _find_library(_LIBRARIES, folders)
    if not library:
        raise DriverError(
            f"{GALCORE} exists, but {' and '.join(_LIBRARIES)} are in none of "
            f"{', '.join(map(str, folders))}; install the vendor's NPU packages, or add their "
            "folder to LD_LIBRARY_PATH"
        )
    with_header = (p for p in (*library.parents, Path("/usr")) if (p / SHADER_HEADER).exists())
    return Installation(library, root or next(with_header, None))


def _why_no_driver() -> str:
    if Path(VIPCORE).exists():
        return (
            f"{VIPCORE} exists, but VIPLite's libNBGlinker.so and libVIPlite.so are in none of "
            f"{', '.join(map(str, _search_path()))}; add their folder to LD_LIBRARY_PATH"
        )
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        return (
            f"there is no NPU at {GALCORE}, and the vendor's emulator runs only on x86-64 Linux; "
            "use backend 'sim', or on a board load the galcore kernel module"
        )
    return (
        f"there is no NPU at {GALCORE} and no emulator; run `vx sdk install`, "
        "or set VIVANTE_SDK_DIR to an SDK of your own"
    )


def library_path() -> list[str]:
    folders = os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep)
    return [str(Path(folder).absolute()) for folder in folders if folder]


def find_library(names: Iterable[str]) -> Path | None:
    """Under VIVANTE_SDK_DIR, or where the loader looks."""
    root = os.environ.get("VIVANTE_SDK_DIR")
    return _find_library(names, [*([Path(root, "lib")] if root else []), *_search_path()])


def _search_path() -> list[Path]:
    return [Path(folder) for folder in (*library_path(), *_SYSTEM_FOLDERS)]


def _find_library(names: Iterable[str], folders: list[Path]) -> Path | None:
    """Packages for run time often have only the name with a version, such as `libGAL.so.1`."""
    for name in names:
        for folder in folders:
            for path in (folder / name, *sorted(folder.glob(f"{name}.[0-9]*"))):
                if os.access(path, os.R_OK):
                    return path
    return None
