import numpy as np

from tests.support.case import Case, In
from vx import ops

X = (2, 3, 4, 5)
LARGE = In((3, 4), -(2**29), 2**29)

CASES = [
    Case(ops.Add(), [X, In(X, -1, 7)], np.add, exact=["uint8"], quick=["uint8"]),
    Case(ops.Add(), [X, In((5,), const=True)], np.add),
    Case(ops.Add(), [(3, 1, 5), (2, 1, 4, 1)], np.add),
    Case(ops.Add(), [LARGE, LARGE], np.add, ["int32"]),
]
