"""Every field of LiteRT's schema is read, refused, or known to change no result."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

import vx
from tests.formats.tflite.writer import Writer, _options_table, load, record, run_tflite
from vx._formats.tflite.converters import CONVERTERS
from vx._formats.tflite.schema import OPTIONS

REPEATED_BY_TENSORS = "inDataType outDataType outType outputType quantizedBiasType numSplits"
# They choose how TFLite's own kernels round, or what those check.
FOR_TFLITES_KERNELS = "potScaleInt16 asymmetricQuantizeInputs validateIndices"


def test_no_option_is_overlooked():
    unread = {
        field
        for op in CONVERTERS
        if (table := _options_table(op))
        for field in list(vars(record(table)))[len(OPTIONS.get(op, ())) :]
    }
    assert unread <= {*REPEATED_BY_TENSORS.split(), *FOR_TFLITES_KERNELS.split()}


def fully_connected(details=None, **options):
    writer = Writer()
    weights = writer.constant(np.ones((2, 32), np.int8))
    if details:
        writer.subgraph.tensors[weights].quantization = record(
            "QuantizationParameters",
            details_type=getattr(schema.QuantizationDetails, details),
            details=record(details),
        )
    inputs = [writer.input((1, 32)), weights, -1]
    return writer.finish(writer.op("FULLY_CONNECTED", inputs, writer.tensor((1, 2)), **options))


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (fully_connected("BlockwiseQuantization"), "quantized in blocks"),
        (fully_connected("MultiAxisQuantization"), "along several axes"),
        (fully_connected("CustomQuantization"), "a form of its own"),
        (fully_connected(quant_spec=[1]), "quant_spec"),
    ],
    ids=range(4),
)
def test_other_quantizations_are_refused(model, cause, tmp_path):
    with pytest.raises(vx.UnsupportedError, match=cause):
        load(model, tmp_path)


@pytest.mark.parametrize("dtype", ["uint8", "int8", "int16"])
def test_a_cast_keeps_the_low_bits(dtype, tmp_path):
    writer, x = Writer(), np.int32([300, -1, 70_000, -200])
    model = writer.finish(
        writer.op("CAST", [writer.input((4,), "int32")], writer.tensor((4,), dtype))
    )
    np.testing.assert_array_equal(load(model, tmp_path)(x), run_tflite(model, [x])[0])
