"""`vx.onnx.InferenceSession` beside ONNX Runtime's."""

import numpy as np
import onnx
import onnxruntime
import pytest

import vx
from tests.formats.onnx.models import noise, parse
from tests.formats.onnx.streams import FIXED, frames, voice_detector

OPEN = """(float[N,4,T] x) => (float[N,3,T] y, int64[N,T] best) {
    y = Conv<pads=[1,1]>(x, w)  best = ArgMax<axis=1, keepdims=0>(y) }"""


@pytest.fixture
def path(tmp_path):
    model = parse(OPEN, w=noise(3, 4, 3))
    onnx.helper.set_model_props(model, {"alphabet": "abc"})
    onnx.save(model, tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


def test_it_answers_as_onnx_runtime_does(path, backend):
    theirs = onnxruntime.InferenceSession(path)
    options = onnxruntime.SessionOptions()
    ours = vx.onnx.InferenceSession(
        path.read_bytes(), options, ["CPUExecutionProvider"], backend=backend
    )
    for ask in ("get_inputs", "get_outputs"):
        a, b = ([(x.name, x.shape, x.type) for x in getattr(s, ask)()] for s in (ours, theirs))
        assert a == b
    assert ours.get_modelmeta().custom_metadata_map == {"alphabet": "abc"}
    with ours:
        for shape, names in [((1, 4, 5), None), ((2, 4, 7), ["best"]), ((1, 4, 5), ["best", "y"])]:
            feed = {"x": noise(*shape)}
            for a, b in zip(ours.run(names, feed), theirs.run(names, feed), strict=True):
                np.testing.assert_allclose(a, b, atol=1e-5, strict=True)


def test_past_the_limit_it_drops_the_oldest_shape_and_says_so(path, caplog):
    session = vx.onnx.InferenceSession(path, max_shapes=2)
    for length in (3, 4, 3, 4):
        session.run(None, {"x": noise(1, 4, length)})
    assert not caplog.messages
    assert [session.run(None, {"x": noise(1, 4, n)})[1].size for n in (5, 3, 4)] == [5, 3, 4]
    (message,) = caplog.messages
    assert "more than 2 shapes" in message


def test_an_input_that_decides_a_branch_needs_no_option(tmp_path):
    path = voice_detector(tmp_path / "vad.onnx")
    ours, theirs = vx.onnx.InferenceSession(path), onnxruntime.InferenceSession(path)
    for rate in (16000, 8000, 16000):
        feed = {"input": frames(1)[0], "state": noise(2, 1, 128), "sr": np.array(rate)}
        np.testing.assert_allclose(ours.run(None, feed)[0], theirs.run(None, feed)[0], atol=1e-5)


def test_a_saved_model_may_be_fed_its_fixed_input(tmp_path):
    path, saved = voice_detector(tmp_path / "vad.onnx"), tmp_path / "vad.vx"
    vx.load(path, **FIXED).save(saved)
    session, (x,) = vx.onnx.InferenceSession(saved), frames(1)
    feed = {"input": x, "state": np.zeros((2, 1, 128), np.float32), "sr": np.array(16000)}
    wanted = onnxruntime.InferenceSession(path).run(["output"], feed)
    del feed["state"]
    np.testing.assert_allclose(session.run(None, feed), wanted, atol=1e-5)
    with pytest.raises(vx.GraphError, match=r"'sr' is fixed at \[16000.0\], and was fed \[8000\]"):
        session.run(None, feed | {"sr": 8000})


@pytest.mark.parametrize(
    ("names", "feed", "message"),
    [
        (["z"], {"x": noise(1, 4, 5)}, "no output 'z'; the outputs are"),
        (None, {}, "the input 'x' is missing"),
        (None, {"x": noise(1, 4, 5), "z": 1}, "no input 'z'; the inputs are"),
        (None, {"x": noise(1, 5, 5)}, r"'x' has the shape \(1, 5, 5\); give \['N', 4, 'T'\]"),
        (None, {"x": np.full((1, 4, 5), "a")}, "'x'"),
    ],
)
def test_bad_feeds(path, names, feed, message):
    with pytest.raises(vx.GraphError, match=message):
        vx.onnx.InferenceSession(path).run(names, feed)
