"""`vx compile`: write a model as a network binary, bare or with what runs it."""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path

import vx
from vx._backend import options_of
from vx._cli.common import (
    Commands,
    add_command,
    add_host_option,
    add_image_options,
    add_model_options,
    check_output,
    load_model,
    picture_options,
    print_json,
)
from vx._cli.vision import add_camera_options, add_family_options, as_options, with_given_camera
from vx._core.files import atomic_write
from vx._core.graph import metadata_of, with_metadata
from vx._core.recipe import Recipe
from vx._core.text import printable
from vx._formats.common.description import describe_recipe
from vx._npu.boards import BOARDS, GALCORE
from vx._npu.nbg import read_header, within_format
from vx._progress import waiting
from vx.ffi.sdk import DEFAULT_SDK, RELEASES, fitting_sdk


def register(commands: Commands) -> None:
    parser = add_command(commands, "compile", compile_model)
    add_model_options(parser, backend=False)
    add_host_option(parser)
    parser.set_defaults(backend="driver")
    forms = parser.add_mutually_exclusive_group(required=True)
    forms.add_argument(
        "-o",
        "--output",
        type=Path,
        help="a .nb file, or a .vx that holds the model and its binaries",
    )
    forms.add_argument(
        "--c-project", type=Path, metavar="DIR", help="the binary, with C sources that run it"
    )
    add_camera_options(parser)
    add_image_options(parser)
    parser.add_argument("--labels", type=Path, help="class names, one a line, for the file to keep")
    add_family_options(parser)
    parser.add_argument(
        "--sdk", choices=RELEASES, help="default: the one whose format the board loads"
    )
    parser.add_argument(
        "--no-check",
        action="store_false",
        dest="check",
        help="do not run the model on an older SDK's emulator, which can take minutes",
    )


def compile_model(arguments: argparse.Namespace) -> int:
    """Compile a model with the driver, into a network binary for one chip."""
    # Late, so that `vx --help` stays quick.
    from vx._analysis.compare.implementations import find_wrong_layer
    from vx._analysis.jobs.surprises import warn_of_surprises
    from vx._context import with_settings
    from vx._deploy import c_project

    path = arguments.output or arguments.c_project
    keeps_model = bool(arguments.c_project) or path.suffix.lower() == ".vx"
    if arguments.c_project:
        c_project.check_folder(path)
    else:
        check_output(path, [arguments.model])
    with with_given_camera(arguments, load_model(arguments)) as model:
        feeding = (
            _keep_feeding(arguments, model) if keeps_model else _feeding_notes(arguments, model)
        )
        target, sdk = model.context.target, arguments.sdk
        newest = BOARDS[target].newest_format if target in BOARDS else None
        is_free = not (sdk or options_of(model).host or Path(GALCORE).exists())
        if is_free and newest and not (sdk := fitting_sdk(newest)):
            print(f"vx: {_too_new(target, newest)} No file was written.", file=sys.stderr)
            return 1
        model.context = with_settings(model.context, sdk=sdk)
        with waiting(f"compiling for {target}"):
            binaries, write = _compile(arguments, model, newest)
        if sdk not in (None, DEFAULT_SDK) and arguments.check:
            with waiting(f"checking the results of SDK {sdk}; --no-check skips this"):
                wrong = find_wrong_layer(model)
            if wrong:
                problem = f"SDK {sdk} computes {printable(wrong)}; change that layer"
                print(f"vx: {problem}. No file was written.", file=sys.stderr)
                return 1
        with waiting("checking the driver's jobs"):
            warnings = warn_of_surprises(model)
        write()
    header, size = read_header(binaries[0]), sum(map(len, binaries))
    notes = [*_notes(target, header.format), *feeding, *warnings]
    notes += [
        f"{x.name!r} is int32 in the binary, since the NPU has no int64."
        for x in (*model.inputs, *model.outputs)
        if x.datatype is vx.DataType.INT64 and path.suffix.lower() != ".vx"
    ]
    if arguments.json:
        report = {"path": str(path), "bytes": size, "target": target}
        ids = {"chip_id": hex(header.chip_id), "format": hex(header.format)}
        print_json(report | ids | {"notes": notes})
        return 0
    print(
        f"{printable(str(path))}: {size} bytes for {target} "
        f"(chip {header.chip_id:#x}), format {header.format:#x}",
        *map(printable, notes),
        sep="\n",
    )
    return 0


def _compile(
    arguments: argparse.Namespace, model: vx.Graph, newest: int | None
) -> tuple[list[bytes], Callable[[], None]]:
    """The binaries, and what writes them once they have passed their check."""
    from vx._deploy import c_project
    from vx._deploy.binaries import add_binaries

    if folder := arguments.c_project:
        lowered = c_project.lower_for_c(model)
        binary = c_project.compile_for_c(model, lowered, newest)
        return [binary], lambda: c_project.write_project(folder, model, lowered, binary)
    if arguments.output.suffix.lower() == ".vx":
        if not (binaries := add_binaries(model, newest)):
            raise vx.Error("no layer of the model runs on the NPU; run it as it is")
        return binaries, lambda: model.save(arguments.output)
    binary = model.compile_to_binary()
    binary = within_format(binary, newest) if newest else binary

    def write() -> None:
        with atomic_write(arguments.output) as file:
            file.write(binary)

    return [binary], write


def _keep_feeding(arguments: argparse.Namespace, model: vx.Graph) -> list[str]:
    from vx.vision._recipes import describe_feeding

    given = Recipe() if arguments.camera else Recipe.of(**picture_options(arguments))
    if given != Recipe() or arguments.labels or arguments.family:
        options = given, arguments.labels, arguments.family, arguments.anchors
        with_metadata(model, describe_feeding(model, *options, takes_pictures=False))
    return []


def _feeding_notes(arguments: argparse.Namespace, model: vx.Graph) -> list[str]:
    """A binary holds no recipe, so whoever runs it must know."""
    if arguments.labels or arguments.family or arguments.anchors:
        raise vx.Error("a .nb file holds no labels, family or anchors; give -o a .vx file")
    given, notes = Recipe.of(**picture_options(arguments)), []
    saved = {x.name: metadata_of(model).recipe(x.name) for x in model.inputs}
    if given != Recipe() and not any(recipe.fit for recipe in saved.values()):
        raise vx.Error(
            "--mean, --std, --fit and --bgr describe a camera's front; give --camera too"
        )
    for name, recipe in saved.items():
        if recipe.fit and not recipe.agreeing(given).camera:
            options = as_options(describe_recipe(recipe))
            notes.append(f"The binary does not hold how {name!r} is fed: {options}.")
    return notes


def _too_new(target: str, newest: int) -> str:
    if sdk := fitting_sdk(newest):
        remedy = f"compile with --sdk {sdk}"
    elif BOARDS[target].device == GALCORE:
        remedy = "no SDK writes one that old, so compile on the board, as with --host"
    else:
        remedy = "no SDK writes one that old; for an image with a newer runtime, give --sdk"
    return (
        f"The stock image for {target} is known to load only formats up to {newest:#x}; {remedy}."
    )


def _notes(target: str, written: int) -> list[str]:
    board, notes = BOARDS.get(target), []
    if board and board.newest_format and written > board.newest_format:
        notes.append(_too_new(target, board.newest_format))
    return notes
