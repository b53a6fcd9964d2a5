"""The verdict in a task's terms, against what NumPy counts."""

import numpy as np
import pytest

import vx
from tests.vision import heads
from vx import ops

RANDOM = np.random.default_rng(0)
KERNEL = np.float32(RANDOM.normal(0, 0.3, (100, 64)))
NOISE = np.float32(RANDOM.normal(0, 0.3, KERNEL.shape))
INPUTS = np.float32(RANDOM.normal(0, 1, (4000, 1, 64)))


def dense(kernel, then=None):
    graph = vx.Context().create_graph()
    x = graph.create_tensor(vx.TensorSpec("float32", (64, 1), "input"))
    y = ops.FullyConnected()(x, kernel)
    graph.mark_output(then(y) if then else y)
    return graph


@pytest.mark.parametrize("noise", [0.01, 0.03, 0.15, 0.3, 1, 10])
def test_the_top_class_is_estimated_from_few_samples(noise):
    spoilt = KERNEL + noise * NOISE
    same = np.mean((INPUTS @ KERNEL.T).argmax(-1) == (INPUTS @ spoilt.T).argmax(-1))
    source, model = dense(KERNEL, ops.Softmax()), dense(spoilt, ops.Softmax())
    report = vx.compare(model, against=source, samples=INPUTS[:64])
    (score,) = report["tasks"]
    assert (report["task"], report["passed"]) == ("classification", same > 0.9)
    assert abs(score["score"] - same) < 2 * score["error"]


@pytest.mark.parametrize("noise", [0.05, 0.3])
def test_an_embedding_has_its_cosine(noise):
    a, b = (INPUTS[:16, 0] @ kernel.T for kernel in (KERNEL, KERNEL + noise * NOISE))
    cosine = np.mean((a * b).sum(1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1))
    report = vx.compare(dense(KERNEL + noise * NOISE), against=dense(KERNEL), samples=INPUTS[:16])
    assert (report["task"], report["passed"]) == ("embedding", cosine > 0.99)
    assert report["tasks"][0]["score"] == pytest.approx(cosine)


def test_a_sequence_of_letters_is_judged_by_its_top_class():
    """It has too few to look like an image classifier's, and the unused ones lie far below."""

    def letters(kernel):
        graph = vx.Context().create_graph()
        x = graph.create_tensor(vx.TensorSpec("float32", (32, 20), "input"))
        graph.mark_output(ops.FullyConnected()(x, kernel, np.float32([0] * 28 + [-20] * 4)))
        return graph

    noise, kernel = INPUTS[:320, 0, :32].reshape(16, 20, 32), np.eye(32, dtype=np.float32)
    frames = noise + 3 * kernel[np.arange(320).reshape(16, 20) % 28]
    spoilt = kernel + NOISE[:32, :32] / 3
    assert np.mean(frames[..., :28].argmax(-1) == (frames @ spoilt.T)[..., :28].argmax(-1)) < 0.85
    report = vx.compare(letters(spoilt), against=letters(kernel), samples=frames)
    assert (report["task"], report["passed"]) == ("classification", False)
    assert report["outputs"][0]["snr_db"] > 10
    assert vx.compare(letters(kernel), against=letters(kernel), samples=noise)["task"] is None


WORDS = 3 * INPUTS[:, 0]
SENTENCES = np.random.default_rng(0).integers(0, len(WORDS), (4000, 32), np.int32)
TEXT_HEADS = {  # the bias, and which logits compete
    "tags": ([14, 0, 0, 0, 0], np.s_[:, :]),
    "class": ([0, 0, 0, 0, 0], np.s_[:1, :]),
    "place": ([0, 0], np.s_[:, :1]),
}


def text_model(kernel, bias, part):
    graph = vx.Context().create_graph()
    ids = graph.create_tensor(vx.TensorSpec("int32", (32,), "input"))
    y = ops.FullyConnected()(ops.Gather(1)(graph.create_constant(WORDS), ids), kernel, bias)
    sizes = np.empty(y.spec.array_shape)[part].shape[::-1]
    y = ops.Slice(2, (0, 0), sizes)(y)
    graph.mark_output(ops.Reshape(tuple(size for size in sizes if size > 1))(y))
    return graph


@pytest.mark.parametrize("noise", [0.02, 0.25])
@pytest.mark.parametrize("head", TEXT_HEADS)
def test_a_text_model_is_judged_by_its_answers(head, noise):
    bias, part = TEXT_HEADS[head]
    bias, kernel = np.float32(bias), KERNEL[: len(bias)]
    spoilt = kernel + noise * NOISE[: len(bias)]
    ours, theirs = (
        (WORDS[SENTENCES] @ each.T + bias)[:, *part].squeeze().argmax(-1)
        for each in (spoilt, kernel)
    )
    kept = np.mean((ours == theirs)[(ours + theirs > 0) | (head != "tags")])
    model, source = (text_model(each, bias, part) for each in (spoilt, kernel))
    report = vx.compare(model, against=source, samples=SENTENCES[:256])
    assert report["outputs"][0]["snr_db"] > 10
    assert report["passed"] == (kept > 0.9) == (noise < 0.1)
    (score,) = report["tasks"]
    if head == "class":  # by margins, fitted to real networks and too wary of Gaussian logits
        assert score["score"] <= kept
    else:
        assert score["score"] == pytest.approx(kept, abs=0.05)


def test_a_language_model_is_judged_by_its_next_token():
    kernel, noise = np.float32(np.random.default_rng(1).normal(0, 0.3, (2, 5000, 64)))
    spoilt, words = kernel + 0.2 * noise, WORDS[SENTENCES[:8]]
    assert np.mean((words @ kernel.T).argmax(-1) == (words @ spoilt.T).argmax(-1)) < 0.8
    model, source = (
        text_model(each, np.zeros(5000, np.float32), np.s_[:, :]) for each in (spoilt, kernel)
    )
    report = vx.compare(model, against=source, samples=SENTENCES[:8])
    assert report["outputs"][0]["snr_db"] > 10
    assert (report["task"], report["passed"]) == ("classification", False)


def test_padding_tokens_do_not_count():
    def tokens(gains):
        graph = vx.Context().create_graph()
        x = graph.create_tensor(vx.TensorSpec("float32", (64, 4, 1), "input"))
        graph.create_tensor(vx.TensorSpec("int32", (4, 1), "input"))
        graph.mark_output(ops.Multiply()(x, np.float32(gains)[None, :, None]))
        return graph

    rows = INPUTS[:32].reshape(8, 1, 4, 64)
    for mask, cosine in (([1, 1, 1, 0], 1), ([1, 1, 1, 1], 0.75)):
        given = [(x, np.int32([mask])) for x in rows]
        report = vx.compare(tokens([1, 1, 1, 0]), against=tokens([1] * 4), samples=given)
        assert report["tasks"][0]["score"] == pytest.approx(cosine)


def test_coordinates_and_few_samples_are_judged_in_decibels():
    placed = dense(KERNEL, lambda y: ops.Add()(y, np.float32([100])))
    assert vx.compare(placed, against=placed, samples=INPUTS[:16])["task"] is None
    assert vx.compare(dense(KERNEL), against=dense(KERNEL), samples=INPUTS[:4])["task"] is None


@pytest.mark.parametrize("shift", [0.01, 0.4])
def test_a_map_is_judged_outside_its_background(shift):
    def segmenter(threshold):
        graph = vx.Context().create_graph()
        x = graph.create_tensor(vx.TensorSpec("float32", (32, 32, 1, 1), "input"))
        graph.mark_output(ops.Sigmoid()(ops.Sub()(x, np.float32([threshold]))))
        return graph

    maps = INPUTS[:160].reshape(10, 1, 1, 32, 32)
    kept = (maps > 2 + shift).sum() / (maps > 2).sum()
    report = vx.compare(segmenter(2 + shift), against=segmenter(2), samples=maps)
    assert (report["task"], report["passed"]) == ("segmentation", kept > 0.9)
    assert report["tasks"][0]["score"] == pytest.approx(kept)


BLANKS = [np.zeros((heads.HEIGHT, heads.WIDTH, 3), np.uint8)] * 8


def test_a_detector_that_changes_its_classes_fails():
    source, swapped = heads.yolov8(), heads.yolov8()
    swapped[:, 4:] = np.roll(swapped[:, 4:], 1, axis=1)
    for outputs, passed in ((source, True), (swapped, False)):
        report = vx.compare(heads.planted(outputs), against=heads.planted(source), samples=BLANKS)
        assert (report["task"], report["passed"]) == ("detection", passed)
        assert report["tasks"][0]["score"] == passed


def test_samples_with_nothing_to_detect_are_an_error():
    outputs = heads.yolov8()
    outputs[:, 4:] *= 0.1
    with pytest.raises(vx.Error, match="detects nothing in these 8 samples"):
        vx.quantize(heads.planted(outputs), BLANKS)


def test_a_ruined_layer_is_not_matched_with_a_likelier_one():
    def chain(sign):
        graph = vx.Context().create_graph()
        x = graph.create_tensor(vx.TensorSpec("float32", (64, 1), "input"))
        y = ops.Multiply(name="flip")(ops.Tanh()(x), np.float32([sign]))
        graph.mark_output(ops.Abs()(y))
        return graph

    rows = vx.compare(chain(1), against=chain(-1), samples=INPUTS[:4])["layers"]
    assert [row["layer"] for row in rows if row["snr_db"] < 0] == ["flip"]


@pytest.mark.parametrize("classes", [1, 2])
def test_a_table_of_anchors_is_judged_in_decibels(classes):
    graph = vx.Context().create_graph()
    x = graph.create_tensor(vx.TensorSpec("float32", (classes, 64, 1), "input"))
    graph.mark_output(
        ops.Softmax()(ops.Add()(x, np.float32([5, 0]))) if classes > 1 else ops.Neg()(x)
    )
    given = INPUTS[: 8 * classes].reshape(8, 1, 64, classes)
    assert vx.compare(graph, against=graph, samples=given)["task"] is None


def test_a_quantized_source_is_judged_by_its_task_too():
    source = vx.quantize(dense(KERNEL, ops.Softmax()), INPUTS[:16], types={"*": "uint8"})
    report = vx.compare(dense(KERNEL, ops.Softmax()), against=source, samples=INPUTS[:16])
    assert [row["task"] for row in report["outputs"]] == ["classification"]
