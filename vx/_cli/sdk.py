"""`vx sdk`: manage the vendor's SDKs, and the layouts of other builds of ovxlib."""

import argparse
import json
from pathlib import Path
from typing import Any

import vx
from vx._cli.common import Commands, add_command, print_json
from vx._core.files import atomic_write
from vx._core.text import printable
from vx.ffi.sdk import DEFAULT_SDK, RELEASES, install, sdk_root


def register(commands: Commands) -> None:
    parser = commands.add_parser("sdk", help="Manage the vendor's driver and emulator.")
    actions = parser.add_subparsers(required=True, metavar="ACTION")
    parser = add_command(actions, "install", install_sdk)
    parser.add_argument(
        "--version", choices=RELEASES, default=DEFAULT_SDK, help="default: %(default)s"
    )
    parser.add_argument("--wheel", type=Path, help="an acuitylite wheel that you have downloaded")
    add_command(actions, "list", list_sdks)
    parser = add_command(actions, "layout", make_layout)
    parser.add_argument(
        "include", type=Path, nargs="+", help="the folders that hold vsi_nn_pub.h and VX/vx.h"
    )
    parser.add_argument(
        "-D", dest="macros", action="append", default=[], help="a macro that the build defined"
    )


def install_sdk(arguments: argparse.Namespace) -> int:
    """Download the vendor's SDK into your cache. Its own licence applies."""
    version = arguments.version
    root, ovxlib = install(version, arguments.wheel), RELEASES[version].ovxlib
    if arguments.json:
        print_json({"version": version, "ovxlib": ovxlib, "path": str(root)})
    else:
        print(f"SDK {version} (ovxlib {ovxlib}) is in {root}")
    return 0


def list_sdks(arguments: argparse.Namespace) -> int:
    """List the SDKs that vx can install. The first one installed is the default."""
    rows: list[dict[str, Any]] = [
        {
            "version": version,
            "ovxlib": release.ovxlib,
            "format": hex(release.binary_format),
            "path": str(sdk_root(version)) if sdk_root(version).exists() else None,
        }
        for version, release in RELEASES.items()
    ]
    if arguments.json:
        print_json({"sdks": rows})
        return 0
    for row in rows:
        place = row["path"] or "not installed"
        print(f"{row['version']}  ovxlib {row['ovxlib']}  writes format {row['format']}  {place}")
    return 0


def make_layout(arguments: argparse.Namespace) -> int:
    """Teach vx another build of ovxlib, from its headers. This needs a C compiler."""
    from vx.ffi.interface import generate, user_layout_path, version_of

    table = generate(*arguments.include, macros=arguments.macros)
    version = version_of(table)
    path = user_layout_path(version)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise vx.Error(f"{error}; XDG_CACHE_HOME chooses the place") from None
    with atomic_write(path) as file:
        file.write(json.dumps(table, indent=0).encode())
    if arguments.json:
        print_json({"ovxlib": version, "path": str(path)})
    else:
        print(f"The layout of ovxlib {version} is in {printable(str(path))}")
    return 0
