import numpy as np

from tests.support.case import FLOATS, USUAL, Case, In
from vx import ops

X = [(2, 3, 4, 5)]
WIDE = [In((3, 7), -300, 300)]
FOUR_BIT = ("uint4", "int4")

CASES = [
    Case(ops.DataConvert(), X, np.copy, out="uint8", quick=["int8"]),
    *(
        Case(ops.DataConvert(), X, np.copy, out=out, quick=["uint8"])
        for out in USUAL
        if out != "uint8"
    ),
    *(Case(ops.DataConvert(), X, np.copy, (*USUAL, *FOUR_BIT), out=out) for out in FOUR_BIT),
    *(Case(ops.DataConvert(), [(7,)], np.copy, FOUR_BIT, out=out) for out in ("float32", "int8")),
    Case(ops.DataConvert(), WIDE, np.rint, FLOATS, out="int32"),
    Case(ops.DataConvert(), WIDE, np.float32, ["int32", "bool"], out="float32"),
    Case(ops.Cast(), WIDE, np.trunc, FLOATS, out="int32"),
    Case(ops.Cast(), WIDE, np.float32, ["int32", "bool", "float16"], out="float32"),
    Case(ops.Cast(), [In(data=[-3, 0, 1, 256])], lambda x: x != 0, [*FLOATS, "int32"], out="bool"),
]
