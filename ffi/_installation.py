"""Find the driver that this machine has: a board's own, or the vendor's SDK."""

import os
import platform
from dataclasses import dataclass
from pathlib import Path

from vx._core.errors import DriverError
from vx._core.targets import Target
from vx.ffi._sdk import DEFAULT_SDK, sdk_root

_DEVICE = Path("/dev/galcore")
_LIBRARY = "libovxlib.so"
_EMULATOR_MEMORY = 0x20000000  # left unset, the emulator takes 4 GB and 7 s to load


@dataclass(frozen=True)
class Installation:
    library: str
    root: Path | None
    """The folder that holds `lib/` and `include/`, where that is not the system's."""

    @property
    def is_emulator(self) -> bool:
        return self.root is not None and (self.root / "lib" / "libEmulator.so").exists()

    def environment(self, target: Target) -> dict[str, str]:
        """The variables that must be set before the library loads."""
        variables = {"VIVANTE_SDK_DIR": str(self.root)} if self.root else {}
        if not self.is_emulator:
            return variables | {"USE_GPU_INFERENCE": "0"}  # or NXP's 3D GPU may run the graph
        memory = os.environ.get("VSIMULATOR_CONTIGUOUS_SIZE", hex(_EMULATOR_MEMORY))
        return variables | {
            "VSIMULATOR_CONFIG": target.emulator_name,
            "VSIMULATOR_CONTIGUOUS_SIZE": memory,
        }


def find_installation() -> Installation:
    if chosen := os.environ.get("VIVANTE_SDK_DIR"):
        root = Path(chosen).resolve()
        if (root / "lib" / _LIBRARY).exists():
            return Installation(str(root / "lib" / _LIBRARY), root)
        if not _DEVICE.exists():
            raise DriverError(
                f"VIVANTE_SDK_DIR is {chosen}, which has no lib/{_LIBRARY}; point it at the "
                "folder that holds lib/ and include/, or unset it and run `vx sdk install`"
            )
    if _DEVICE.exists():
        return Installation(_LIBRARY, None)
    root = sdk_root(DEFAULT_SDK)
    if root.exists():
        return Installation(str(root / "lib" / _LIBRARY), root)
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        raise DriverError(
            f"there is no NPU at {_DEVICE}, and the vendor's emulator runs only on x86-64 Linux; "
            "use backend 'sim'"
        )
    raise DriverError(
        f"there is no NPU at {_DEVICE} and no emulator; run `vx sdk install`, "
        "or set VIVANTE_SDK_DIR to an SDK of your own"
    )
