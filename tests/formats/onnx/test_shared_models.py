"""Published models against ONNX Runtime."""

import numpy as np
import onnx
import pytest
from PIL import Image

import vx
from tests.formats.onnx.models import load, node_kinds, op_names, reference
from tests.support.paths import MODELS, SAMPLES

pytestmark = pytest.mark.shared

MOBILENET, SHUFFLENET = "mobilenet_v2_1.0_224_qdq.onnx", "shufflenet_v2_qlinear.onnx"
ULTRAFACE, YUNET = "ultraface_rfb_320_float32.onnx", "yunet_n_320_float32.onnx"
PICTURES = ["bird.bmp", "cat.bmp", "dragonfly.bmp", "grace_hopper.bmp", "hot_dog.jpg", "parrot.jpg"]


def picture(model, name):
    size = {ULTRAFACE: (320, 240), YUNET: (320, 320)}.get(model, (224, 224))
    rgb = np.asarray(Image.open(SAMPLES / name).convert("RGB").resize(size, Image.BILINEAR))[None]
    if model == MOBILENET:
        return rgb
    real = {
        SHUFFLENET: (rgb / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225],
        ULTRAFACE: rgb / 128 - 127 / 128,
        YUNET: rgb[..., ::-1],
    }[model]
    return real.transpose(0, 3, 1, 2).astype(np.float32)


@pytest.mark.parametrize("name", [ULTRAFACE, YUNET])
def test_float_detector_matches(name):
    x = picture(name, "grace_hopper.bmp")
    graph, model = vx.load(MODELS / name), onnx.load(MODELS / name)
    assert [y.name for y in graph.outputs] == [y.name for y in model.graph.output]
    assert "BatchNorm" not in op_names(graph)
    for result, wanted in zip(graph(x), reference(model, x), strict=True):
        np.testing.assert_allclose(result, wanted, rtol=0, atol=1e-3 * np.ptp(wanted))


@pytest.mark.parametrize("name", [MOBILENET, SHUFFLENET])
def test_quantized_classifier_is_quantized_throughout_and_picks_the_same_class(name):
    context = vx.Context(per_channel="shader")  # in the other mode the driver changes weights
    graph, model = vx.load(MODELS / name, context=context), onnx.load(MODELS / name)
    floats = [y for op in graph.operations for y in op.outputs if not y.quantization]
    assert floats == list(graph.outputs)
    for sample in PICTURES:
        x = picture(name, sample)
        assert graph(x)[0].argmax() == reference(model, x)[0].argmax(), sample


@pytest.mark.parametrize("name", [MOBILENET, SHUFFLENET])
def test_each_quantized_layer_differs_only_by_rounding(name):
    """Each op gets ONNX Runtime's own inputs, so that differences do not pile up."""
    graph, model = vx.load(MODELS / name), onnx.load(MODELS / name)
    written = {output for node in model.graph.node for output in node.output}
    layers = [y for op in graph.operations for y in op.outputs if y.quantization]
    names = [y.name for y in layers if y.name in written]
    assert len(names) > 80
    del model.graph.output[:]
    model.graph.output.extend(onnx.ValueInfoProto(name=layer) for layer in names)
    x = picture(name, "cat.bmp")
    expected = dict(zip(names, reference(model, x), strict=True))

    values = {graph.inputs[0]: x}
    for op in graph.operations:
        for y, result in zip(op.outputs, run_alone(op, values), strict=True):
            values[y] = expected.get(y.name, result)
            steps = np.abs(result.astype(float) - values[y])
            assert steps.max() <= 1, y.name
            assert steps.mean() < 0.05, y.name


def run_alone(op, values):
    graph = vx.Context("sim").create_graph()
    inputs = [
        graph.create_tensor_placeholder()
        if x.is_placeholder
        else graph.create_tensor(x.spec, x.copy_data_from_tensor())
        if x.is_const_tensor
        else graph.create_tensor(vx.TensorSpec(x.datatype, x.shape, "input", x.quantization))
        for x in op.inputs
    ]
    for y in op.apply(*inputs, out=[y.spec.as_transient_spec() for y in op.outputs]):
        graph.mark_output(y)
    return graph(*(values[x] for x in op.inputs if x in values))


def test_an_nhwc_model_keeps_one_transpose():
    assert node_kinds(vx.load(MODELS / MOBILENET))["PERMUTE"] == 1


@pytest.mark.emulator
@pytest.mark.slow
def test_mobilenet_on_the_emulator():
    model, x = onnx.load(MODELS / MOBILENET), picture(MOBILENET, "parrot.jpg")
    with load(model, backend="driver") as graph:
        (scores,) = graph(x)
    assert scores.argmax() == reference(model, x)[0].argmax()
    np.testing.assert_allclose(scores, load(model)(x)[0], rtol=0, atol=1 / 256)
