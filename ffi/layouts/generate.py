"""Derive a layout from ovxlib's headers. Only this step needs a C compiler.

python -m vx.ffi.layouts.generate SDK/include > ffi/layouts/VERSION.json
"""

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from pycparser import CParser, c_ast

from vx._core.errors import DriverError

_STRUCTS = {"tensor": "vsi_nn_tensor_t", "node": "vsi_nn_node_t"}
_CONSTANTS = re.compile(r"VSI_NN_|VX_(NN_|CONVERT_POLICY_|ROUND_POLICY_|CONVOLUTIONAL_NETWORK_)")
_MACROS = re.compile(r"^#define (VX_CONVOLUTIONAL_NETWORK_\w+|VSI_NN_VERSION_[A-Z]+) ", re.M)
_PRIVATE = re.compile(r"local|lcl")  # state that ovxlib keeps among an op's parameters
_NO_GNU = ["-D__attribute__(x)=", "-D__extension__=", "-D__restrict=", "-D__asm__(x)="]
_NO_GNU += ["-D__inline=inline", "-D__builtin_va_list=void*", "-U__GNUC__", "-w"]
_NO_GNU += ["-D__builtin_offsetof(type,field)=0"]
_SCALARS = ["float", "double"] + [f"{u}int{bits}_t" for bits in (8, 16, 32, 64) for u in ("", "u")]
_PRELUDE = f"""
#include <stddef.h>
#include <stdio.h>
#include "vsi_nn_pub.h"
#define TYPE(x) _Generic((x), {", ".join(f'{t}: "{t}"' for t in _SCALARS)}, default: "")
#define AT(type, path) (((type *)0)->path)
#define SHOW(name, type, path, element, suffix, count) printf("fields %s %zu %s" suffix "\\n", \\
    name, offsetof(type, path), element, (size_t)(count))
"""


def generate(*includes: Path, macros: Sequence[str] = ()) -> dict[str, Any]:
    """The layout of the ovxlib whose headers, and OpenVX's, are under `includes`."""
    flags = [f"-I{include / folder}" for include in includes for folder in ("", "ovxlib", "OVXLIB")]
    flags += [f"-D{macro}" for macro in macros]
    header = '#include "vsi_nn_pub.h"\n'
    types = _Types(CParser().parse(_cc(["-E", "-P", *_NO_GNU, *flags], header)))
    defined = _MACROS.findall(_cc(["-E", "-dM", *flags], header))
    lines = ['printf("sizes tensor_attr %zu\\n", sizeof(vsi_nn_tensor_attr_t));']
    for name in sorted({*filter(_CONSTANTS.match, types.enumerators), *defined}):
        lines.append(f'printf("constants {name} %lld\\n", (long long){name});')
    for prefix, struct in _STRUCTS.items():
        for path, node in types.fields(types.typedefs[struct]):
            lines.append(_probe(f"{prefix}.{path}", struct, path, node, types))
    with tempfile.TemporaryDirectory() as folder:
        probe = Path(folder, "probe")
        _cc(["-w", *flags, "-o", str(probe)], f"{_PRELUDE}int main() {{{''.join(lines)}}}")
        output = subprocess.run([probe], capture_output=True, text=True, check=True).stdout
    layout: dict[str, Any] = {"sizes": {}, "constants": {}, "fields": {}}
    for line in output.splitlines():
        section, name, number, *ctype = line.split()
        if section != "fields":
            layout[section][name] = int(number)
        elif ctype and ctype[0][0].isalpha():
            layout[section][name] = f"{number} {ctype[0]}"
    return layout


def version_of(layout: dict[str, Any]) -> str:
    parts = (layout["constants"][f"VSI_NN_VERSION_{part}"] for part in ("MAJOR", "MINOR", "PATCH"))
    return ".".join(map(str, parts))


def _probe(name: str, struct: str, path: str, node: Any, types: "_Types") -> str:
    """A C statement that prints one field's offset and type, such as `8 uint32_t[2]`."""
    at = f"AT({struct}, {path})"
    if isinstance(node, c_ast.ArrayDecl):
        element, suffix, count = f"TYPE({at}[0])", "[%zu]", f"sizeof {at} / sizeof {at}[0]"
    elif isinstance(node, c_ast.PtrDecl):
        pointee = types.resolve(node.type)
        if not isinstance(pointee, c_ast.IdentifierType | c_ast.Enum):
            return ""
        is_bytes = getattr(pointee, "names", None) in (["void"], ["char"])
        element, suffix, count = '"char"' if is_bytes else f"TYPE({at}[0])", "*", "0"
    else:
        element, suffix, count = f"TYPE({at})", "", "0"
    return f'SHOW("{name}", {struct}, {path}, {element}, "{suffix}", {count});\n'


class _Types:
    """The declarations of a preprocessed header."""

    def __init__(self, unit: Any) -> None:
        self.typedefs: dict[str, Any] = {}
        self.enumerators: list[str] = []
        self._tagged: dict[str, Any] = {}
        pending = [unit]
        while pending:
            node = pending.pop()
            pending += [child for _, child in node.children()]
            if isinstance(node, c_ast.Typedef):
                self.typedefs[node.name] = node.type
            elif isinstance(node, c_ast.Enumerator):
                self.enumerators.append(node.name)
            elif isinstance(node, c_ast.Struct | c_ast.Union) and node.name and node.decls:
                self._tagged[node.name] = node

    def resolve(self, node: Any) -> Any:
        """Look through typedefs and struct tags."""
        if isinstance(node, c_ast.TypeDecl):
            return self.resolve(node.type)
        if isinstance(node, c_ast.IdentifierType) and node.names[0] in self.typedefs:
            return self.resolve(self.typedefs[node.names[0]])
        if isinstance(node, c_ast.Struct | c_ast.Union):
            return self._tagged.get(node.name, node)
        return node

    def fields(self, struct: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
        """The dotted path and the type of each field that is not itself a struct."""
        for field in self.resolve(struct).decls or ():
            node = self.resolve(field.type)
            if field.bitsize or _PRIVATE.match(field.name or ""):
                continue
            if isinstance(node, c_ast.Struct | c_ast.Union):
                yield from self.fields(node, f"{prefix}{field.name}." if field.name else prefix)
            else:
                yield prefix + field.name, node


def _cc(arguments: list[str], source: str) -> str:
    command = [*shlex.split(os.environ.get("CC") or "cc"), "-x", "c", "-", *arguments]
    try:
        result = subprocess.run(command, input=source, capture_output=True, text=True, check=False)
    except OSError as error:
        raise DriverError(f"{error}; install a C compiler, or name one in CC") from None
    if result.returncode:
        raise DriverError(
            f"ovxlib's headers do not compile; give the folders that hold vsi_nn_pub.h and "
            f"VX/vx.h:\n{result.stderr[-2000:]}"
        )
    return result.stdout


if __name__ == "__main__":
    print(json.dumps(generate(Path(sys.argv[1])), indent=0))
