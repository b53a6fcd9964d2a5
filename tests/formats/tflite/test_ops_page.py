"""`docs/tflite-ops.md` is written from the table of converters.

To write it again: python -m tests.formats.tflite.test_ops_page
"""

import inspect

from tests.formats.tflite.rows import ROWS
from tests.support.paths import ROOT
from vx._core.files import atomic_write
from vx._formats.tflite.control import CONTROL_OPS
from vx._formats.tflite.converters import CONVERTERS
from vx._formats.tflite.resources import RESOLVED_OPS
from vx._formats.tflite.schema import BUILTINS

PAGE = ROOT / "docs" / "tflite-ops.md"
NOT_OPS = {"CUSTOM", "DELEGATE", "PLACEHOLDER_FOR_GREATER_OP_CODES"}
TEXT = """\
# TFLite ops

<!-- Written by `python -m tests.formats.tflite.test_ops_page`. -->

`vx.load` and the delegate convert the same ops. Where a model has others, `vx.load` lists them all
in one error, and the delegate leaves them to the CPU.

## What a model may hold

- **Shapes** are fixed when the model loads. An open batch is 1; give other open sizes as
  `input_shapes={{"name": (1, 224, 224, 3)}}`. An input that sets a shape, an axis or a padding must
  be constant, or computed from constants and shapes.
- **Signatures.** `vx.load(path, signature="name")` loads that entry point, with the signature's
  names and order for inputs and outputs. Each loaded graph has its own variables.
- **Weights** may be per-tensor, per-channel, float16, 4-bit or sparse. In a dynamic-range model
  they are dequantized once, and the layer runs in float32.
- **int64** is int32 on the NPU. Inputs and outputs stay int64, and an input value that needs more
  than 32 bits is an error.
- **State**, in variable tensors or resource variables, lasts from run to run until
  `graph.reset_state()`. Recurrent ops compute in float32, even in a quantized model.

## The {count} supported ops

The variants are those tested against TFLite's interpreter on a model of that one op;
an op with none is tested within a larger model.
`per_channel` is int8 with a scale for each output channel, and `hybrid` is dynamic-range.

| Op | Tested variants | Limits |
|---|---|---|
{rows}

## Builtins that are not supported

{missing}, and the other `STABLEHLO_` ops.
"""


def render():
    supported = sorted({*CONVERTERS, *CONTROL_OPS, *RESOLVED_OPS})
    functions, rows = CONVERTERS | CONTROL_OPS, []
    for name in supported:
        variants = {variant for row in ROWS if row.name == name for variant in row.variants}
        note = inspect.getdoc(functions[name]) if name in functions else "Through `vx.load` only."
        rows.append(
            f"| `{name}` | {', '.join(sorted(variants))} | {' '.join((note or '').split())} |"
        )
    missing = sorted(set(BUILTINS) - {*supported, *NOT_OPS})
    listed = ", ".join(f"`{name}`" for name in missing if not name.startswith("STABLEHLO_"))
    return TEXT.format(count=len(supported), rows="\n".join(rows), missing=listed)


def test_the_page_is_current():
    assert PAGE.read_text() == render(), "run: python -m tests.formats.tflite.test_ops_page"


if __name__ == "__main__":
    with atomic_write(PAGE) as file:
        file.write(render().encode())
