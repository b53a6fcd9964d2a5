"""Types that the driver refuses are refused at compile(), on both backends."""

import json
import subprocess
import sys
from typing import ClassVar

import numpy as np
import pytest

import vx
from tests.support.build import add_input, run_op
from tests.support.paths import ROOT
from vx import ops
from vx._formats.common.importer import Importer
from vx._passes.pipeline import lower

QUANT = vx.Quantization.asymmetric(0.5, 3)


def test_a_refusal_names_the_op_the_types_and_the_remedy(backend):
    graph = vx.Context(backend).create_graph()
    x = add_input(graph, (3,), "uint8", QUANT)
    graph.mark_output(ops.Sin(name="wave")(x, out=vx.TensorSpec("float32")))
    with pytest.raises(vx.UnsupportedError) as refusal:
        graph.compile()
    assert str(refusal.value) == (
        "Sin (wave): the driver's SIN does not take input 0 uint8:asymmetric, output 0 float32; "
        "with the types before it, output 0 may be float16, int8:asymmetric, uint8, "
        "uint8:asymmetric. Declare one of those, or add a DataConvert to or from one"
    )


def test_the_remedy_works(graph):
    x = add_input(graph, (3,), "uint8", QUANT)
    half = ops.Sin()(x, out=vx.TensorSpec("float16"))
    graph.mark_output(ops.DataConvert()(half, out=vx.TensorSpec("float32")))
    np.testing.assert_allclose(graph(np.uint8([3, 4, 9]))[0], np.sin([0, 0.5, 3]), atol=1e-3)


@pytest.mark.parametrize("datatype", ["int64", "uint16", "uint32"])
@pytest.mark.parametrize(
    ("op", "out"),
    [
        (ops.Reshape([6]), None),
        (ops.Transpose([1, 0]), None),
        (ops.Reverse([0]), None),
        (ops.DataConvert(), vx.TensorSpec("float32")),
        (ops.Cast(), vx.TensorSpec("int32")),
    ],
    ids=str,
)
def test_moves_and_conversions_of_rare_integers(op, out, datatype, backend):
    with pytest.raises(vx.UnsupportedError, match=f"does not take input 0 {datatype},"):
        run_op(op, np.ones((2, 3), datatype), backend=backend, out=out)


def test_an_int64_fill(graph):
    y = graph.create_tensor(vx.TensorSpec("int64", (3,), "output"))
    ops.FillConstant([3], 7, "int64")(out=y)
    with pytest.raises(vx.UnsupportedError, match=r"FillConstant.*int64"):
        graph.compile()


def test_a_four_bit_maximum(graph):
    a, b = (add_input(graph, (4,), "uint4", QUANT) for _ in range(2))
    graph.mark_output(ops.Maximum()(a, b, out=QUANT))
    with pytest.raises(vx.UnsupportedError, match=r"MAXIMUM does not take.*input 0 may be float16"):
        graph.compile()


@pytest.mark.parametrize(
    "backend", ["sim", pytest.param("driver", marks=[pytest.mark.emulator, pytest.mark.slow])]
)
def test_int16_with_a_free_scale_goes_through_float32_where_it_must(backend):
    graph, steps = vx.Context(backend).create_graph(), vx.Quantization.asymmetric(3e-4)
    graph.mark_output(ops.Sin()(add_input(graph, (3,), "int16", steps), out=steps))
    x = np.int16([-9000, 700, 30000])
    np.testing.assert_allclose(graph(x)[0], np.sin(x * 3e-4) / 3e-4, atol=1)


@pytest.mark.parametrize("op", [ops.Add(), ops.FullyConnected()], ids=str)
def test_arithmetic_does_not_write_booleans(op):
    x = np.ones((2, 2), np.float32)
    with pytest.raises(vx.UnsupportedError, match="bool"):
        run_op(op, x, x, out=vx.TensorSpec("bool"))


def test_booleans_are_not_averaged():
    with pytest.raises(vx.GraphError, match="use NEAREST_NEIGHBOR"):
        run_op(ops.Resize("bilinear", 2), np.ones((1, 1, 2, 2), bool))


def test_a_node_that_no_output_needs_is_not_checked(graph):
    ops.Transpose([1, 0])(add_input(graph, (2, 3), "int64"))
    graph.mark_output(ops.Relu()(add_input(graph, (2,))))
    assert [node.kind for node in lower(graph).program.nodes] == ["RELU"]


def test_folded_constants_may_have_any_type():
    importer = Importer(vx.Context("sim"))
    data = np.int64([[1, 2**40, 3], [4, 5, 6]])
    (folded,) = importer.add_op(
        "TRANSPOSE",
        "node 0",
        lambda _, inputs: [ops.Transpose([1, 0])(*inputs)],
        [importer.ir.create_constant(data)],
    )
    np.testing.assert_array_equal(folded.copy_data_from_tensor(), data.T)


class FromTheFuture(vx.DirectMapOp):
    kind: ClassVar[str] = "FUTURE"

    def infer(self, x):
        return x.shape


class PadFromTheFuture(ops.Pad):
    def nn_param(self):
        return {"front_size": self.front_size, "back_size": self.back_size, "future": 1}


def test_a_kind_that_was_never_measured_is_not_checked(graph):
    graph.mark_output(FromTheFuture()(add_input(graph, (3,), "uint32")))
    assert [node.kind for node in lower(graph).program.nodes] == ["FUTURE"]


@pytest.mark.emulator
@pytest.mark.parametrize(
    ("op", "lack"), [(FromTheFuture(), "VSI_NN_OP_FUTURE"), (PadFromTheFuture([1], [1]), "field")]
)
def test_what_ovxlib_lacks_is_refused_with_its_version(op, lack):
    with pytest.raises(vx.UnsupportedError, match=rf"Future.*ovxlib 1\.\d+\.\d+ has no {lack}"):
        run_op(op, np.ones(3, np.float32), backend="driver")


def test_every_kind_has_a_rule():
    rules = json.loads((ROOT / "vx/_passes/type_rules.json").read_text())
    classes = [getattr(ops, name) for name in ops.__all__]
    kinds = {cls.kind for cls in classes if issubclass(cls, vx.DirectMapOp)}
    assert kinds - {name.split()[0] for name in rules} == {"NBG"}
    assert all(rule["takes"] for rule in rules.values())


@pytest.mark.slow
@pytest.mark.emulator
def test_the_rules_are_the_drivers():
    command = [sys.executable, "-m", "tools.type_rules", "--check"]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=3600)
    assert result.returncode == 0, result.stderr
