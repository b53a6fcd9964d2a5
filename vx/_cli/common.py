"""Options and output that commands share."""

import argparse
import json
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import vx
from vx._core.backend import BACKENDS
from vx._core.targets import TARGETS

if TYPE_CHECKING:
    Commands: TypeAlias = argparse._SubParsersAction[argparse.ArgumentParser]
else:
    Commands = Any


def add_command(
    commands: Commands, name: str, execute: Callable[[argparse.Namespace], int]
) -> argparse.ArgumentParser:
    """A command that `execute`'s docstring describes."""
    parser = commands.add_parser(name, help=execute.__doc__, description=execute.__doc__)
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    parser.set_defaults(execute=execute)
    return parser


def add_model_options(parser: argparse.ArgumentParser, *, backend: bool = True) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL")
    if backend:
        parser.add_argument("--backend", choices=BACKENDS, help="default: $VX_BACKEND, then sim")
    parser.add_argument("--target", help=f"{', '.join(TARGETS)}; default: $VX_TARGET, then imx8mp")
    parser.add_argument(
        "--input-shape",
        action="append",
        type=_named_shape,
        default=[],
        metavar="NAME=1,224,224,3",
        help="fix an input's shape, in the model's own axis order",
    )


def load_model(arguments: argparse.Namespace) -> vx.Graph:
    shapes = dict(arguments.input_shape)
    return vx.load(arguments.model, arguments.backend, arguments.target, input_shapes=shapes)


def _named_shape(text: str) -> tuple[str, tuple[int, ...]]:
    name, _, sizes = text.rpartition("=")
    if not name or not all(size.strip().isdecimal() for size in sizes.split(",")):
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form NAME=1,224,224,3")
    return name, tuple(map(int, sizes.split(",")))


def printable(text: str) -> str:
    """Text from a file, with the control characters that a terminal would obey spelt out."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def print_json(result: object) -> None:
    print(json.dumps(result, indent=2, allow_nan=False))
