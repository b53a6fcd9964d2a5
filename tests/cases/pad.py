from functools import partial

import numpy as np

from tests.support.case import USUAL, Case, In
from vx import ops

WIDTHS = [(0, 0), (1, 0), (0, 3), (2, 1)]
FRONT, BACK = [2, 0, 1, 0], [1, 3, 0, 0]
X = [(2, 3, 4, 5)]
BOTH = ("float32", "uint8")


def padded(widths=WIDTHS, **how):
    return partial(np.pad, pad_width=widths, **how)


CASES = [
    Case(ops.Pad(FRONT, BACK, 2), X, padded(constant_values=2), steps=0, exact=USUAL, quick=BOTH),
    *(
        Case(ops.Pad(FRONT, BACK, 0, mode), X, padded(mode=mode), steps=0, exact=USUAL, quick=BOTH)
        for mode in ("edge", "symmetric", "reflect")
    ),
    Case(ops.Pad([1], [2], -1), [(5,)], padded((1, 2), constant_values=-1), steps=0),
    Case(ops.Pad([0, 0, 0, 1], [0, 1, 0, 2]), X, padded([(1, 2), (0, 0), (0, 1), (0, 0)]), steps=0),
    Case(ops.Pad(FRONT, BACK, 1), X, padded(constant_values=1), ["uint8"], out="int8"),
    Case(
        ops.Pad([1, 0], [0, 1], 7),
        [In((2, 3), -(2**30), 2**30)],
        padded([(0, 1), (1, 0)], constant_values=7),
        ["int32"],
    ),
    Case(ops.PadV2(FRONT, BACK, 1.25), X, padded(constant_values=1.25), exact=USUAL, quick=BOTH),
    Case(ops.PadV2(FRONT, BACK, 0, "reflect"), X, padded(mode="reflect"), steps=0),
    Case(ops.PadGrad(FRONT, BACK), X, lambda x: x[:, 1:, :1, 2:4], steps=0, exact=USUAL),
    *(
        Case(
            ops.Pad([1, 0, 0, 0, 1], [0, 0, 2, 0, 0], 0, mode),
            [(2, 3, 4, 5, 6)],
            padded([(1, 0), (0, 0), (0, 2), (0, 0), (1, 0)], mode=mode),
            steps=0,
        )
        for mode in ("constant", "reflect")
    ),
]
