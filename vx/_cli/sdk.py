"""`vx sdk`: manage the vendor's SDK."""

import argparse
from pathlib import Path

from vx._cli.common import Commands, add_command, print_json
from vx.ffi._sdk import DEFAULT_SDK, RELEASES, install


def register(commands: Commands) -> None:
    parser = commands.add_parser("sdk", help="Manage the vendor's driver and emulator.")
    actions = parser.add_subparsers(required=True, metavar="ACTION")
    parser = add_command(actions, "install", install_sdk)
    parser.add_argument("--wheel", type=Path, help="an acuitylite wheel that you have downloaded")


def install_sdk(arguments: argparse.Namespace) -> int:
    """Download the vendor's SDK into your cache. Its own licence applies."""
    root, ovxlib = install(DEFAULT_SDK, arguments.wheel), RELEASES[DEFAULT_SDK].ovxlib
    if arguments.json:
        print_json({"version": DEFAULT_SDK, "ovxlib": ovxlib, "path": str(root)})
    else:
        print(f"SDK {DEFAULT_SDK} (ovxlib {ovxlib}) is in {root}")
    return 0
