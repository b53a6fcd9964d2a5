"""The public surface is a promise: a line may be added to `public_names.txt`, but never changed.

python -m tests.project.test_public_names rewrites the file.
"""

import argparse
import dataclasses
import enum
import importlib
import inspect
from pathlib import Path

from vx._cli import build_parser
from vx._core.builder import GraphBuilder

PINNED = Path(__file__).with_name("public_names.txt")
PACKAGES = (
    "vx",
    "vx.ops",
    "vx.sim",
    "vx.testing",
    "vx.tflite",
    "vx.ffi",
    "vx.onnx",
    "vx.paddle",
    "vx.vision",
)


def parameters(function):
    signature = inspect.signature(function)
    bare = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
    return str(inspect.Signature(bare))


def describe(name, item, is_op=False):
    if isinstance(item, enum.EnumType):
        yield from (f"{name}.{member.name}" for member in item)
    elif inspect.isroutine(item):
        yield name + parameters(item)
    elif not inspect.isclass(item):
        yield name
    else:
        yield name + (parameters(item) if dataclasses.is_dataclass(item) else "")
        if item.__name__ in ("Context", "Detector"):
            yield name + parameters(item)
        own = [base for base in item.__mro__ if base is item or base is GraphBuilder]
        for member in () if is_op else [member for base in own for member in vars(base)]:
            if not member.startswith("_"):
                value = getattr(item, member)
                yield f"{name}.{member}{parameters(value) if inspect.isroutine(value) else ''}"


def flags(prefix, parser):
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for name, command in action.choices.items():
                yield from flags(f"{prefix} {name}", command)
        elif not isinstance(action, argparse._HelpAction):
            yield f"{prefix} {'|'.join(action.option_strings) or action.dest.upper()}"


def surface():
    lines = list(flags("$ vx", build_parser()))
    for package in map(importlib.import_module, PACKAGES):
        for name in package.__all__:
            is_op = package.__name__ == "vx.ops"
            lines += describe(f"{package.__name__}.{name}", getattr(package, name), is_op)
    return sorted(set(lines))


def test_the_surface_is_the_pinned_one():
    assert surface() == PINNED.read_text("utf-8").splitlines()


if __name__ == "__main__":
    PINNED.write_text("\n".join(surface()) + "\n", "utf-8")
