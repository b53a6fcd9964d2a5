"""`vx compile`: write a model as a network binary."""

import argparse
import sys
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
from vx._cli.vision import add_camera_options, as_options, with_given_camera
from vx._core.files import atomic_write
from vx._core.graph import metadata_of
from vx._core.recipe import Recipe
from vx._core.text import printable
from vx._formats.common.description import describe_recipe
from vx._npu.boards import BOARDS, GALCORE, VIPCORE
from vx._npu.nbg import oldest_format, read_header, within_format
from vx._progress import waiting
from vx.ffi.sdk import DEFAULT_SDK, RELEASES


def register(commands: Commands) -> None:
    parser = add_command(commands, "compile", compile_model)
    add_model_options(parser, backend=False)
    add_host_option(parser)
    parser.set_defaults(backend="driver")
    parser.add_argument("-o", "--output", type=Path, required=True, help="the .nb file to write")
    add_camera_options(parser)
    add_image_options(parser)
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

    check_output(arguments.output, [arguments.model])
    with with_given_camera(arguments, load_model(arguments)) as model:
        feeding = _feeding_notes(arguments, model)
        target, sdk = model.context.target, arguments.sdk
        newest = BOARDS[target].newest_format if target in BOARDS else None
        is_free = not (sdk or options_of(model).host or Path(GALCORE).exists())
        if is_free and newest and not (sdk := _fitting_sdk(newest)):
            print(f"vx: {_too_new(target, newest)} No file was written.", file=sys.stderr)
            return 1
        model.context = with_settings(model.context, sdk=sdk)
        with waiting(f"compiling for {target}"):
            binary = model.compile_to_binary()
        if sdk not in (None, DEFAULT_SDK) and arguments.check:
            with waiting(f"checking the results of SDK {sdk}; --no-check skips this"):
                wrong = find_wrong_layer(model)
            if wrong:
                problem = f"SDK {sdk} computes {printable(wrong)}; change that layer"
                print(f"vx: {problem}. No file was written.", file=sys.stderr)
                return 1
        with waiting("checking the driver's jobs"):
            warnings = warn_of_surprises(model)
    binary = within_format(binary, newest) if newest else binary
    with atomic_write(arguments.output) as file:
        file.write(binary)
    header = read_header(binary)
    notes = [*_notes(target, header.format), *feeding, *warnings]
    notes += [
        f"{x.name!r} is int32 in the binary, since the NPU has no int64."
        for x in (*model.inputs, *model.outputs)
        if x.datatype is vx.DataType.INT64
    ]
    if arguments.json:
        report = {"path": str(arguments.output), "bytes": len(binary), "target": target}
        ids = {"chip_id": hex(header.chip_id), "format": hex(header.format)}
        print_json(report | ids | {"notes": notes})
        return 0
    print(
        f"{printable(str(arguments.output))}: {len(binary)} bytes for {target} "
        f"(chip {header.chip_id:#x}), format {header.format:#x}",
        *map(printable, notes),
        sep="\n",
    )
    return 0


def _feeding_notes(arguments: argparse.Namespace, model: vx.Graph) -> list[str]:
    """A binary holds no recipe, so whoever runs it must know."""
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


def _fitting_sdk(newest: int) -> str | None:
    """The newest SDK whose binaries a stock image loads, if it reads formats up to `newest`."""
    fitting = (v for v, sdk in RELEASES.items() if oldest_format(sdk.binary_format) <= newest)
    return next(fitting, None)


def _too_new(target: str, newest: int) -> str:
    if sdk := _fitting_sdk(newest):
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
    if board and board.device == VIPCORE:
        notes.append(f"Stock images for {target} run this file only through the vendor's runner.")
    return notes
