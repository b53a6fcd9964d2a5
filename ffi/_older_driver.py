"""Check a program on the PC against the ovxlib of a board, which may be older than the SDK's.

`older_types.json` is written by tools/older_types.py.
"""

import json
import re
from collections.abc import Iterator
from importlib import resources

from vx._core.errors import DriverError, Error, UnsupportedError
from vx._core.program import Node, Program
from vx._npu.predicates import type_name
from vx.ffi._layout import Layout, ffi

_NODE_BYTES = 4096


def find_refused(program: Program, version: str) -> Iterator[tuple[Node, str]]:
    """The nodes that ovxlib `version` cannot take, each with the reason."""
    if not re.fullmatch(r"\d{1,3}\.\d{1,3}\.\d{1,3}", version):
        raise Error(
            f"{version!r} is no version of ovxlib; give one such as 1.1.36, from `vx doctor`"
        )
    try:
        layout = Layout.for_version(version)
    except DriverError as error:
        raise UnsupportedError(str(error)) from None
    lacking = json.loads(resources.files("vx.ffi").joinpath("older_types.json").read_text())
    for node in (node for node in program.nodes if not node.on_host):
        try:
            layout.constant(f"VSI_NN_OP_{node.kind}")
            layout.fill(ffi.new("char[]", _NODE_BYTES), f"node.nn_param.{node.member}", node.params)
        except UnsupportedError as error:
            yield node, str(error)
            continue
        types = [type_name(x.spec) for x in (*node.inputs[:2], node.outputs[0]) if x]
        last = lacking.get(node.kind, {}).get(" ".join(types), "0")
        if _numbers(version) <= _numbers(last):
            *inputs, output = types
            yield (
                node,
                (
                    f"up to ovxlib {last}, {node.kind} does not list {' and '.join(inputs)} to "
                    f"{output}; quantize the model with `vx quantize`, or use a newer driver"
                ),
            )


def _numbers(version: str) -> list[int]:
    return list(map(int, version.split(".")))
