"""Input past a stated limit is refused under a cap on memory and CPU time."""

import struct

import numpy as np
import onnx
import pytest

import vx
from tests.formats.fuzz.trial import capped
from tests.formats.onnx import models
from tests.formats.tflite.sketch import Sketch
from tests.formats.tflite.writer import load
from tests.support.build import add_input
from vx import ops
from vx._core.limits import MAX_OPS
from vx._formats.common import importer
from vx._formats.tflite.flatbuffer import Table

MIB = 2**20


def refused(error, message, action, *arguments):
    with capped(seconds=5, extra_memory=256 * MIB), pytest.raises(error, match=message):
        action(*arguments)


def one_op(name, *constants, shape=None, dtype="float32"):
    sketch = Sketch()
    inputs = [] if shape is None else [sketch.input(shape)]
    inputs += [sketch.constant(np.asarray(data)) for data in constants]
    return sketch.finish(sketch.op(name, inputs, sketch.tensor((), dtype)))


def with_table_repeated(model, slot, count):
    """The first subgraph lists its first tensor (slot 0) or op (slot 3) `count` times."""
    subgraph = Table.root(model).tables(2)[0]
    first, field = subgraph.tables(slot)[0]._position, subgraph._field(slot)
    # Offsets only lead forwards, so the table is taken from a second copy of the file.
    target = len(model) + 4 + 4 * count + first
    offsets = target - (len(model) + 4 + 4 * np.arange(count))
    head = bytearray(model)
    struct.pack_into("<I", head, field, len(model) - field)
    return bytes(head) + struct.pack("<I", count) + offsets.astype("<u4").tobytes() + model


def test_file_size(tmp_path):
    with (tmp_path / "huge.tflite").open("wb") as file:
        file.truncate(2**31 + 1)  # a hole, which takes no room
    refused(vx.ModelError, r"huge\.tflite: .*2 GiB a file", vx.load, tmp_path / "huge.tflite")


@pytest.mark.parametrize(
    ("shape", "message"), [((1, 2**15, 2**15), "2 GiB a tensor"), ((1,) * 9, "more than 8 axes")]
)
def test_one_tensor(shape, message, tmp_path):
    refused(vx.ModelError, message, load, one_op("RELU", shape=shape), tmp_path)
    model = models.parse(f"(float{list(shape)} x) => (y) {{ y = Relu(x) }}")
    refused(vx.ModelError, message, models.load, model)


def test_tensors_count_only_while_they_live(graph):
    y = x = add_input(graph, (2**14, 2**14))  # 1 GiB
    for _ in range(8):
        y = ops.Sin()(y)
    graph.mark_output(y)
    graph.exactness()
    graph.mark_output(ops.AddN(3)(*(ops.Sin()(x) for _ in range(3))))
    refused(vx.UnsupportedError, "Sin .*past the limit of 4 GiB at once", graph.compile)


def test_ops_in_a_file(tmp_path):
    model = with_table_repeated(one_op("RELU", shape=(1,)), 3, MAX_OPS + 1)
    refused(vx.ModelError, "limit of 200000 ops", load, model, tmp_path)
    model = models.parse("(float[1] x) => (y) { y = Relu(x) }")
    model.graph.MergeFromString(
        onnx.GraphProto(node=model.graph.node).SerializeToString() * MAX_OPS
    )
    refused(vx.ModelError, "limit of 200000 ops", models.load, model)


def test_functions_that_double_at_each_level():
    header = '<domain: "local", opset_import: ["local": 1, "": 19]>'
    text = f"(float[1] x) => (y) {{ y = local.F25(x) }} {header} F0 (a) => (b) {{ b = Relu(a) }}"
    for n in range(25):
        text += f" {header} F{n + 1} (a) => (c) {{ b = local.F{n}(a) c = local.F{n}(b) }}"
    refused(vx.ModelError, "limit of 200000 ops", models.load, models.parse(text))


def test_ops_in_a_graph(graph):
    graph.mark_output(ops.Relu()(add_input(graph, (1,))))
    graph._operations *= MAX_OPS + 1
    refused(vx.UnsupportedError, "limit of 200000 ops", graph.compile)


def test_a_stride_that_the_pad_hides(graph):
    x, kernel = add_input(graph, (2, 2, 4, 1)), graph.create_constant(np.ones((3, 4, 4, 4), "f"))
    op = ops.DeConv2d(stride=(2, 1 << 24), pad=(0, 0, 0, 1 << 24))
    refused(vx.GraphError, "product of the strides", op, x, kernel)


def test_a_filter_for_a_very_long_axis():
    body = '(float[1,1,4,4] x) => (y) { y = Resize <mode="cubic"> (x, , scales) }'
    model = models.parse(body, scales=np.float32([1, 1, 1, 1e6]))
    refused(vx.UnsupportedError, "resized axis reaches 4,000,000", models.load, model)


def test_many_tensors_that_share_one_long_list(tmp_path):
    model = with_table_repeated(one_op("RELU", shape=(1,) * 50_000), 0, 50_000)
    refused(vx.ModelError, "its lists overlap", load, model, tmp_path)


@pytest.mark.parametrize(
    "model",
    [
        one_op("FILL", np.int32([20_000, 20_000]), np.float32(1)),
        one_op("RANGE", *np.float32([0, 4e8, 1])),
        one_op("BROADCAST_TO", np.float32([1]), np.int32([20_000, 20_000])),
        one_op("ZEROS_LIKE", shape=(20_000, 20_000)),
        one_op("MATRIX_DIAG", shape=(20_000,)),
    ],
    ids=["fill", "range", "folded", "zeros", "diagonal"],
)
def test_one_computed_constant(model, tmp_path):
    refused(vx.UnsupportedError, "past the limit of 67108864 elements", load, model, tmp_path)


def test_all_constants_together(tmp_path, monkeypatch):
    monkeypatch.setattr(importer, "MAX_CONSTANT_BYTES", 16 * MIB)
    sketch = Sketch()
    inputs = [sketch.constant(np.int32([MIB])), sketch.constant(np.array(1, np.float32))]
    model = sketch.finish(*(sketch.op("FILL", inputs, sketch.tensor(())) for _ in range(500)))
    refused(vx.ModelError, "its constants are past the limit", load, model, tmp_path)
    body = " ".join(
        f"y{index} = Expand(one, size) z{index} = Neg(y{index})" for index in range(500)
    )
    model = models.parse(f"() => (z0) {{ {body} }}", one=1.0, size=[MIB])
    refused(vx.ModelError, "its constants are past the limit", models.load, model)


def test_state_takes_no_memory_before_the_first_run(graph):
    with capped(extra_memory=64 * MIB):
        state = graph.create_tensor(vx.TensorSpec("float32", (2**14, 2**14), "variable"))
    assert state.spec.size == 2**28


def test_steps_of_a_sequence(graph):
    refused(vx.GraphError, "limit of 10000", ops.Unstack(0), add_input(graph, (10**8,)))


def test_padding(graph):
    conv, kernel = ops.Conv2d("same", dilation=(50_000, 50_000)), np.ones((1, 1, 2, 2), np.float32)
    refused(vx.GraphError, "added positions", conv, add_input(graph, (4, 4, 1, 1)), kernel)


def test_a_machine_with_too_little_memory(graph):
    column, row = add_input(graph, (1, 2**14)), add_input(graph, (2**14, 1))
    graph.mark_output(ops.Add()(column, row))
    refused(vx.UnsupportedError, "not enough memory", graph, *np.ones((2, 2**14), np.float32))


class Endless(vx.CompositeOp):
    def infer(self, x):
        return x.shape

    def expand(self, inputs, outputs):
        self(ops.Relu()(*inputs), out=outputs[0])


def test_an_op_that_expands_into_itself(graph):
    graph.mark_output(Endless()(add_input(graph, (1,))))
    refused(vx.UnsupportedError, "without end", graph.compile)


def test_a_remainder_as_bool_is_refused_for_its_type(graph):
    x = add_input(graph, (3,), "int32")
    graph.mark_output(ops.Mod()(x, x, out=vx.TensorSpec("bool")))
    refused(vx.UnsupportedError, "MOD does not take", graph.compile)
