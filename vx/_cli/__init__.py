"""The `vx` command. Exit status: 0 fine, 1 a check failed, 2 bad input."""

import argparse
import io
import os
import sys
from collections.abc import Sequence

import vx
from vx._cli import compare, compile, doctor, eval, inspect, profile, run, sdk
from vx._cli.common import printable

_COMMANDS = (run, inspect, compare, eval, profile, compile, doctor, sdk)


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="vx", description="Run models on Vivante NPUs.")
    parser.add_argument("--version", action="version", version=f"vx {vx.__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for command in _COMMANDS:
        command.register(commands)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    arguments = build_parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a label may have letters that the locale lacks
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        status: int = arguments.execute(arguments)
        sys.stdout.flush()
    except vx.Error as error:
        print("vx: " + "\n".join(map(printable, str(error).split("\n"))), file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes at exit
        return 141
    return status
