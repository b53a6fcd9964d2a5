"""How DataConvert and Cast round and saturate."""

import numpy as np
import pytest

import vx
from tests.support.build import add_input
from vx import Quantization, TensorSpec, ops

HALVES = Quantization.asymmetric(0.5, 10)
ODD = Quantization.asymmetric(1.0, 3)
FLOATS = [-300, -2.5, -1.5, -0.6, 0, 0.5, 1.5, 2.7, 300]
CONVERT, CAST = ops.DataConvert(), ops.Cast()

ROWS = [
    (CONVERT, ("float32", None), FLOATS, ("int8", None), [-128, -2, -2, -1, 0, 0, 2, 3, 127]),
    (CONVERT, ("float32", None), FLOATS, ("uint8", ODD), [0, 0, 2, 2, 3, 4, 4, 6, 255]),
    (CONVERT, ("float32", None), FLOATS, ("int4", ODD), [-8, 0, 2, 2, 3, 4, 4, 6, 7]),
    (CONVERT, ("float32", None), [-0.25, 0, 7], ("bool", None), [1, 0, 1]),
    (CONVERT, ("uint8", HALVES), [0, 9, 11, 255], ("uint8", ODD), [0, 2, 4, 126]),
    (CONVERT, ("uint8", HALVES), [0, 9, 13, 255], ("int32", None), [-5, 0, 2, 122]),
    (CONVERT, ("uint8", HALVES), [0, 10, 11], ("bool", None), [1, 0, 1]),
    (CONVERT, ("uint4", HALVES), [0, 9, 15], ("float32", None), [-5, -0.5, 2.5]),
    (CONVERT, ("int16", HALVES), [-32768, 9, 32767], ("float32", None), [-16389, -0.5, 16378.5]),
    (CONVERT, ("float32", None), [-1e6, 0.3, 9000.5], ("int16", HALVES), [-32768, 11, 18011]),
    (CONVERT, ("int16", HALVES), [-900, 14, 900], ("int8", ODD), [-128, 5, 127]),
    (CONVERT, ("int32", None), [-70000, 3], ("float16", None), [-65504, 3]),
    (CONVERT, ("int32", None), [-9, -1, 0, 1, 300], ("uint8", ODD), [0, 2, 3, 4, 255]),
    (CONVERT, ("int32", None), [-900, -1, 0, 1], ("int8", HALVES), [-128, 8, 10, 12]),
    (CONVERT, ("int16", None), [-9, -1, 0, 1, 300], ("uint8", ODD), [0, 2, 3, 4, 255]),
    (CONVERT, ("int32", None), [-9, 0, 1, 2, 3, 300], ("uint8", None), [0, 0, 1, 2, 3, 255]),
    (CONVERT, ("bool", None), [0, 1], ("float32", None), [0, 1]),
    (CAST, ("float32", None), FLOATS, ("int8", None), [-128, -2, -1, 0, 0, 0, 1, 2, 127]),
    (CAST, ("float16", None), FLOATS, ("int8", None), [-128, -2, -1, 0, 0, 0, 1, 2, 127]),
    (CAST, ("float32", None), FLOATS, ("uint8", ODD), [0, 0, 0, 0, 0, 0, 1, 2, 255]),
    (CAST, ("float32", None), [0.6, 2.7], ("float16", None), [0.6, 2.7]),
    (CAST, ("uint8", HALVES), [0, 10, 255], ("float32", None), [0, 10, 255]),
    (CAST, ("uint8", HALVES), [0, 10, 255], ("bool", None), [0, 1, 1]),
    (CAST, ("int8", ODD), [-128, 3, 127], ("float32", None), [-128, 3, 127]),
    (CAST, ("float32", None), FLOATS, ("int8", ODD), [-128, -2, -1, 0, 0, 0, 1, 2, 127]),
    (CAST, ("int4", ODD), [-8, 3, 7], ("int32", None), [-8, 3, 7]),
    (CAST, ("int32", None), [-300, 3, 2**24 + 1], ("uint8", None), [0, 3, 255]),
]


@pytest.mark.parametrize(("op", "source", "stored", "target", "expected"), ROWS)
def test_stored_values(backend, op, source, stored, target, expected):
    with vx.Context(backend).create_graph() as graph:
        x = add_input(graph, (len(stored),), *source)
        y = graph.mark_output(op(x, out=TensorSpec(target[0], quantization=target[1])))
        (result,) = graph(np.array(stored, x.spec.dtype))
    np.testing.assert_array_equal(result, np.array(expected, y.spec.dtype))


def test_plain_4_bit_data_is_refused(graph):
    graph.mark_output(CONVERT(add_input(graph, (4,), "int4"), out=TensorSpec("int8")))
    with pytest.raises(vx.UnsupportedError, match="int4 only quantized"):
        graph.compile()


@pytest.mark.parametrize(
    "backend", ["sim", pytest.param("driver", marks=[pytest.mark.emulator, pytest.mark.slow])]
)
@pytest.mark.parametrize(("datatype", "most"), [("uint8", 253), ("int8", 125)])
def test_a_round_trip_inside_a_graph_rounds_and_saturates(datatype, most, backend):
    graph = vx.Context(backend).create_graph()
    x = graph.create_tensor(vx.TensorSpec("float32", (3,), "input"))
    narrow = vx.TensorSpec(datatype, quantization=vx.Quantization.asymmetric(1.0, 2))
    stored = vx.ops.DataConvert()(vx.ops.Add()(x, x), out=narrow)
    graph.mark_output(vx.ops.Add()(vx.ops.DataConvert()(stored, out=vx.TensorSpec("float32")), x))
    assert graph(np.float32([0.125, 1.375, 300]))[0].tolist() == [0.125, 4.375, most + 300]
