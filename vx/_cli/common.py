"""Options and output that commands share."""

import argparse
import json
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import vx
from vx._backend import BACKENDS, SIMULATOR
from vx._core.errors import blame
from vx._core.graph import with_metadata
from vx._core.recipe import Recipe
from vx._core.types import Array
from vx._data.dataset import files_in
from vx._data.inputs import open_array, read_inputs
from vx._data.preprocessing import picture_inputs
from vx._data.samples import has_pictures, list_sample_files
from vx._npu.chips import PER_CHANNEL_MODES, TARGETS

if TYPE_CHECKING:
    Commands: TypeAlias = argparse._SubParsersAction[argparse.ArgumentParser]  # noqa: SLF001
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
        add_host_option(parser)
    parser.add_argument("--target", help=f"{', '.join(TARGETS)}; default: $VX_TARGET, then imx8mp")
    parser.add_argument(
        "--input-shape",
        action="append",
        type=_named_shape,
        default=[],
        metavar="NAME=1,224,224,3",
        help="fix an input's shape, in the model's own axis order",
    )
    parser.add_argument(
        "--input-value",
        action="append",
        type=_named_value,
        default=[],
        metavar="NAME=16000",
        help="make an input a constant: numbers with commas, or a .npy file",
    )
    parser.add_argument(
        "--state",
        action="append",
        type=lambda text: _named(text, "INPUT=OUTPUT"),
        default=[],
        metavar="INPUT=OUTPUT",
        help="feed that output to that input on the next run",
    )
    parser.add_argument(
        "--fallback", choices=["cpu"], help="let ONNX Runtime run the nodes that vx cannot"
    )
    parser.add_argument("--seed", type=int, help="for a model that draws random numbers")
    for side in ("inputs", "outputs"):
        parser.add_argument(
            f"--{side}",
            type=lambda text: text.split(","),
            nargs="+",
            action=_Joined,
            dest=f"cut_{side}",
            metavar="TENSOR",
            help=f"cut the model, so that these tensors are its {side}",
        )
    parser.add_argument(
        "--disable-workaround",
        action="append",
        dest="disable_workarounds",
        metavar="ID",
        help="for a driver without that fault; default: $VX_DISABLE_WORKAROUNDS",
    )
    parser.add_argument(
        "--per-channel",
        choices=PER_CHANNEL_MODES,
        help="where per-channel weights run; default: $VX_PER_CHANNEL, then the vendor's choice",
    )


def add_host_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--host",
        metavar="USER@BOARD",
        help="use that machine's driver, over ssh; default: $VX_HOST",
    )


def add_image_options(parser: argparse.ArgumentParser) -> None:
    helps = {"--mean": "subtract from pixels of 0 to 255", "--std": "then divide by this"}
    for option, text in helps.items():
        add_numbers(parser, option, text)
    parser.add_argument("--fit", help="stretch, crop, crop:0.875, letterbox or corner")
    parser.add_argument(
        "--bgr", action="store_true", default=None, help="the model takes blue first"
    )


def picture_options(arguments: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(arguments, name) for name in ("mean", "std", "fit", "bgr")}


def add_numbers(parser: Any, option: str, text: str) -> None:
    parser.add_argument(option, type=_numbers, nargs="+", action=_Joined, help=text)


def _numbers(text: str) -> list[float]:
    try:
        return [float(number) for number in text.replace(",", " ").split()]
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a number; put this option after the files"
        ) from None


class _Joined(argparse.Action):
    """`1 2 3` and `1,2,3` give the same list."""

    def __call__(self, parser: object, namespace: object, values: Any, name: object = None) -> None:
        earlier = getattr(namespace, self.dest) if self.dest.startswith("cut_") else None
        setattr(namespace, self.dest, [*(earlier or ()), *(x for group in values for x in group)])


def read_given_inputs(arguments: argparse.Namespace, model: vx.Graph) -> list[Array]:
    from vx.vision._recipes import describe_feeding  # late, so that `vx --help` stays quick

    given = Recipe.of(**picture_options(arguments))
    if picture_inputs(model) and has_pictures(arguments.inputs):  # a detector has its own defaults
        with_metadata(model, describe_feeding(model, given, None, None, None, takes_pictures=True))
    return read_inputs(arguments.inputs, model, given)


def check_output(output: Path, sources: Sequence[Path | None]) -> None:
    """Before long work, refuse a file that cannot be written, or that would replace a source."""
    try:
        existing = output.stat()
    except (FileNotFoundError, NotADirectoryError):
        existing = None
    except OSError as error:
        raise vx.Error(f"cannot write {output}: {error.strerror}; give another name") from None
    if not output.parent.is_dir():
        raise vx.Error(f"there is no folder {output.parent}; create it first")
    files = [file for source in sources if source for file in _files_behind(source)]
    is_source = os.path.realpath(output) in map(os.path.realpath, files)
    if is_source or (existing and output.is_dir()):
        raise vx.Error(f"{output} is a folder, an input or the model itself; give another name")


def _files_behind(source: Path) -> list[Path]:
    """A folder's samples, or a file and the weights that may lie beside it."""
    if os.path.isdir(source):  # noqa: PTH112  (this one takes any bad name for "no")
        with suppress(vx.Error):  # a folder without samples may be a Paddle model
            return list_sample_files([source])[0]
        return [
            file for file in files_in(source) if file.suffix in (".pdmodel", ".pdiparams", ".json")
        ]
    return [source, Path(f"{source}.data"), Path(f"{os.path.splitext(source)[0]}.pdiparams")]  # noqa: PTH122


def context_of(arguments: argparse.Namespace, backend: str | None = None) -> vx.Context:
    """The context that the command's options ask for."""
    given = vars(arguments)
    backend = backend or given.get("backend")
    if given.get("host") and backend == SIMULATOR:
        raise vx.Error("the simulator runs here; leave out --host, or --backend sim")
    names = ("target", "host", "sdk", "per_channel", "disable_workarounds")
    return vx.Context(backend, **{name: given[name] for name in names if name in given})


def load_model(arguments: argparse.Namespace, backend: str | None = None) -> vx.Graph:
    return vx.load(arguments.model, **loading_options(arguments, backend))


def loading_options(arguments: argparse.Namespace, backend: str | None = None) -> dict[str, Any]:
    """The keywords that open a model, as `vx.load` and the tools take them."""
    cut = {"inputs": arguments.cut_inputs, "outputs": arguments.cut_outputs}
    return {"context": context_of(arguments, backend), **source_options(arguments), **cut}


def source_options(arguments: argparse.Namespace) -> dict[str, Any]:
    values = {
        name: _read_value(value) if isinstance(value, Path) else value
        for name, value in arguments.input_value
    }
    return {
        "input_shapes": dict(arguments.input_shape),
        "input_values": values,
        "state": dict(arguments.state),
        "fallback": arguments.fallback,
        "seed": arguments.seed,
    }


def _read_value(path: Path) -> Array:
    with blame(path):
        return open_array(path)


def _named(text: str, form: str) -> tuple[str, str]:
    name, _, value = text.partition("=")
    if not (name and value):
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form {form}")
    return name, value


def _named_value(text: str) -> tuple[str, Any]:
    name, value = _named(text, "NAME=16000")
    if value.lower().endswith(".npy"):
        return name, Path(value)
    try:
        numbers = json.loads(f"[{value.lower()}]")  # which keeps integers whole, and takes true
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"{value!r} is neither numbers, such as 0.5,1, nor a .npy file"
        ) from None
    return name, numbers if len(numbers) > 1 else numbers[0]


def _named_shape(text: str) -> tuple[str, tuple[int, ...]]:
    name, _, sizes = text.rpartition("=")
    if not name or not all(size.strip().isdecimal() for size in sizes.split(",")):
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form NAME=1,224,224,3")
    return name, tuple(map(int, sizes.split(",")))


def print_json(result: object) -> None:
    print(json.dumps(result, indent=2, allow_nan=False))
