"""`vx worker`: what `--host` starts on a board."""

import argparse

from vx._cli.common import Commands


def register(commands: Commands) -> None:
    commands.add_parser("worker", help=worker.__doc__).set_defaults(execute=worker)


def worker(arguments: argparse.Namespace) -> int:
    """Serve a PC over standard input and output. --host starts this on the board."""
    from vx.ffi.interface import serve

    serve()
