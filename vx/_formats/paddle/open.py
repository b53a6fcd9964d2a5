"""Find a model's program and parameters, given either of them or their folder."""

import contextlib
import os
from pathlib import Path

from vx._context import Context
from vx._core.errors import ModelError, blame
from vx._core.graph import Graph
from vx._core.types import Array
from vx._formats.common.files import read_file
from vx._formats.common.given import Given
from vx._formats.paddle.json_program import read_json_program
from vx._formats.paddle.parameters import read_combined, read_separate
from vx._formats.paddle.program import ProgramDesc
from vx._formats.paddle.protobuf_program import read_protobuf_program

_PROGRAM_SUFFIXES = (".pdmodel", ".json")
_OLD_PROGRAMS = ("__model__", "model")
_OLD_PARAMETERS = ("__params__", "params", "__parameters__")


def is_paddle(path: Path) -> bool:
    suffixes = (*_PROGRAM_SUFFIXES, ".pdiparams", ".pdparams")
    return path.suffix.lower() in suffixes or path.name == "__model__" or os.path.isdir(path)  # noqa: PTH112


def load_paddle(path: Path, context: Context, given: Given) -> Graph:
    from vx._formats.paddle.convert import convert  # every model's load asks `is_paddle`

    try:
        file = _find_program(path)
    except OSError as error:
        raise ModelError(f"{error.strerror}; give the path of a model file") from None
    with contextlib.nullcontext() if file == path else blame(file.name):
        program = _read_program(file)
    return convert(program, _read_parameters(file, program), context, given)


def _find_program(path: Path) -> Path:
    if path.suffix.lower() == ".pdparams":
        raise ModelError(
            "this is a pickled checkpoint with no program; export the model with paddle.jit.save"
        )
    if path.suffix.lower() == ".pdiparams":
        found = [file for end in _PROGRAM_SUFFIXES if (file := _beside(path, end)).is_file()]
    elif path.is_dir():
        found = [file for file in sorted(path.iterdir()) if _is_program(file)]
    else:
        return path
    if not found:
        place = "it is a folder with" if path.is_dir() else "beside it is"
        raise ModelError(
            f"{place} no Paddle program (.pdmodel, .json or __model__); "
            "give the path of a model file"
        )
    if len({file.stem for file in found}) > 1:
        raise ModelError(f"it holds several models, {[file.name for file in found]}; name one")
    return found[0]


def _beside(file: Path, suffix: str) -> Path:
    capitals = file.with_suffix(suffix.upper())
    return capitals if os.path.isfile(capitals) else file.with_suffix(suffix)  # noqa: PTH113


def _is_program(file: Path) -> bool:
    if file.suffix.lower() == ".json":
        return _beside(file, ".pdiparams").is_file()
    return (file.suffix.lower() == ".pdmodel" or file.name in _OLD_PROGRAMS) and file.is_file()


def _read_program(file: Path) -> ProgramDesc:
    read = read_json_program if file.suffix.lower() == ".json" else read_protobuf_program
    return read(read_file(file))


def _read_parameters(file: Path, program: ProgramDesc) -> dict[str, Array]:
    if not program.parameters:
        return {}
    if file.suffix:
        return read_combined(_beside(file, ".pdiparams"), program.parameters)
    for combined in map(file.with_name, _OLD_PARAMETERS):
        if combined.is_file():
            return read_combined(combined, program.parameters)
    return read_separate(file.parent, program.parameters)
