"""The `vx` command. Exit status: 0 fine, 1 a check failed, 2 bad input."""

import argparse
import errno
import importlib
import io
import os
import sys
from collections.abc import Sequence

import vx
from vx._core.errors import enough_memory
from vx._core.text import printable

_COMMANDS = (
    "run",
    "inspect",
    "quantize",
    "compare",
    "eval",
    "profile",
    "compile",
    "doctor",
    "measure",
    "sdk",
    "worker",
)
_NO_ROOM = (errno.ENOSPC, errno.EFBIG, errno.EDQUOT)


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="vx", description="Run models on Vivante NPUs.")
    parser.add_argument("--version", action="version", version=f"vx {vx.__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for command in _COMMANDS:
        importlib.import_module(f"vx._cli.{command}").register(commands)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a label may have letters that the locale lacks
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        arguments = build_parser().parse_args(argv)  # NumPy loads here, so Ctrl-C may come
        with enough_memory():
            status: int = arguments.execute(arguments)
        sys.stdout.flush()
    except vx.Error as error:
        print("vx: " + "\n".join(map(printable, str(error).split("\n"))), file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    except OSError as error:
        if not isinstance(error, BrokenPipeError) and error.errno not in _NO_ROOM:
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes at exit
        if isinstance(error, BrokenPipeError):  # the reader, such as `head`, has seen enough
            return 141
        print(f"vx: cannot write: {error.strerror}; make room, or write elsewhere", file=sys.stderr)
        return 2
    return status
