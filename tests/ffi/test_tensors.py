"""Data on its way into and out of the driver."""

import numpy as np
import pytest

import vx
from tests.support.build import add_input

pytestmark = pytest.mark.emulator


@pytest.mark.parametrize(("narrow", "wide"), [("uint4", "uint8"), ("int4", "int8")])
def test_4_bit_rows_of_odd_length_go_in_and_out(narrow, wide):
    one = vx.Quantization.asymmetric(1.0)
    data = (np.arange(15).reshape(3, 5) + vx.DataType(narrow).limits[0]).astype(wide)
    for source, result in ((narrow, wide), (wide, narrow)):
        with vx.Context("driver").create_graph() as graph:
            x = add_input(graph, (5, 3), source, one)
            vx.ops.DataConvert()(x, out=vx.TensorSpec(result, (5, 3), "output", one))
            np.testing.assert_array_equal(graph(data)[0], data)
