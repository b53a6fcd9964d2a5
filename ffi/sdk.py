"""Install the vendor's SDK, which holds the real driver on top of an NPU emulator."""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
import tarfile
import zipfile
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO

from vx._core.errors import DriverError
from vx._npu.nbg import oldest_format


@dataclass(frozen=True)
class Release:
    """A wheel of VeriSilicon's `acuitylite`, which carries the SDK as one archive."""

    python: str
    sha256: str
    ovxlib: str
    binary_format: int
    """The format of the network binaries that it writes."""


RELEASES = {
    "6.54.0": Release(
        "3.12",
        "33439ec8424db351077840f7f9abbebea7aa68e81e2a6d64a8180bb2d204aaad",
        "1.2.30",
        0x20005,
    ),
    "6.33.0": Release(
        "3.10",
        "79651eba337fcd8d6dd05d7239e2c1391e844da6390fa87b33ef54410aae4410",
        "1.1.92",
        0x10020,
    ),
}
DEFAULT_SDK = "6.54.0"
_ARCHIVE = "acuitylib/vsi_sdk.tar.gz"
_ROOT = PurePosixPath("vsi_sdk/prebuilt-sdk/x86_64_linux")
_LICENCE = PurePosixPath("vsi_sdk/licence.txt")


def fitting_sdk(newest: int) -> str | None:
    """The newest SDK whose binaries a runtime loads, if it reads formats up to `newest`."""
    fitting = (v for v, sdk in RELEASES.items() if oldest_format(sdk.binary_format) <= newest)
    return next(fitting, None)


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "vx"


def sdk_root(version: str) -> Path:
    """Where an SDK is installed. The folder appears by one rename, so it is whole or absent."""
    return cache_folder() / "sdk" / version


def install(version: str = DEFAULT_SDK, wheel: Path | None = None) -> Path:
    """Install an SDK unless it is there already. `wheel` stands in for the download."""
    root = sdk_root(version)
    if root.exists():
        return root
    staging = root.with_name(f".{version}.partial")
    try:
        root.parent.mkdir(parents=True, exist_ok=True)
        with root.with_name(f".{version}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not root.exists():
                _install_through(staging, root, version, wheel)
    except OSError as error:
        raise DriverError(
            f"cannot install the SDK in {root.parent}: {error}; XDG_CACHE_HOME chooses the place"
        ) from None
    return root


def _install_through(staging: Path, root: Path, version: str, wheel: Path | None) -> None:
    shutil.rmtree(staging, ignore_errors=True)  # left by an install that was killed
    staging.mkdir()
    try:
        wheel = wheel or _download(version, staging)
        with wheel.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
            if digest != RELEASES[version].sha256:
                raise DriverError(
                    f"{wheel.name} has SHA-256 {digest}, but acuitylite {version} has "
                    f"{RELEASES[version].sha256}; download it again"
                )
            with zipfile.ZipFile(file) as package, package.open(_ARCHIVE) as archive:
                _unpack(archive, staging / "sdk")
        (staging / "sdk").rename(root)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def _download(version: str, folder: Path) -> Path:
    command = [sys.executable, "-m", "pip", "download", f"acuitylite=={version}", "--no-deps"]
    command += ["--only-binary=:all:", "--platform=manylinux2010_x86_64", "--progress-bar=on"]
    command += [f"--python-version={RELEASES[version].python}", f"--dest={folder}"]
    command += ["--disable-pip-version-check", "--no-cache-dir"]
    # Progress belongs on standard error.
    if subprocess.run(command, stdout=2, check=False).returncode:
        raise DriverError(
            f"pip could not download acuitylite {version}; check the network, or fetch the "
            "wheel elsewhere and pass it with --wheel"
        )
    return next(folder.glob("*.whl"))


def _unpack(archive: IO[bytes], folder: Path) -> None:
    """Take plain files, and links to a sibling, from under the SDK's root."""
    with tarfile.open(fileobj=archive, mode="r|gz") as tar:
        for member in tar:
            name = PurePosixPath(member.name)
            if name == _LICENCE:
                name = _ROOT / name.name
            if member.isdir() or not name.is_relative_to(_ROOT):
                continue
            is_sibling_link = (
                member.issym() and member.linkname[:1] != "." and "/" not in member.linkname
            )
            if ".." in name.parts or not (member.isfile() or is_sibling_link):
                raise DriverError(f"the SDK's archive has an unsafe entry, {member.name!r}")
            path = folder / name.relative_to(_ROOT)
            path.parent.mkdir(parents=True, exist_ok=True)
            if member.issym():
                path.symlink_to(member.linkname)
            elif contents := tar.extractfile(member):
                with path.open("xb") as file:
                    shutil.copyfileobj(contents, file)
