import numpy as np

from tests.support.case import USUAL, Case
from vx import ops

X = [(2, 3, 4, 5)]

CASES = [
    Case(ops.DataConvert(), X, np.copy, out="uint8", quick=["int8"]),
    *(
        Case(ops.DataConvert(), X, np.copy, out=out, quick=["uint8"])
        for out in USUAL
        if out != "uint8"
    ),
]
CASES += [Case(ops.Cast(), X, np.trunc, ["float32", "float16"], out="int32")]
