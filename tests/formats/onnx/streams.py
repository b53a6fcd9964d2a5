"""Small models with the inputs and outputs of a voice detector and of a sentence encoder."""

import numpy as np
import onnx
import onnxruntime

from tests.formats.onnx.models import noise, parse

SHAPES = {"input": (1, 576), "state": (2, 1, 128)}
FIXED = {"input_shapes": SHAPES, "input_values": {"sr": 16000}, "state": {"state": "stateN"}}


def voice_detector(path):
    """It says whether the sound has been loud of late."""
    text = """(float[N,T] input, float[2,N,128] state, int64 sr)
        => (float[N,1] output, float[2,N,128] stateN) {
        is_fast = Equal(sr, rate)
        bands = If<then_branch = a () => (float[N,128] p) { p = MatMul(input, fast) },
                   else_branch = b () => (float[N,128] q) { q = MatMul(input, slow) }>(is_fast)
        loud = Relu(bands)  kept = Mul(state, decay)  stateN = Add(kept, loud)
        last = Gather(stateN, first)  logit = Gemm(last, mix, bias)  output = Sigmoid(logit) }"""
    weights = {"fast": noise(576, 128) / 24, "slow": noise(576, 128, seed=1) / 24}
    rest = {"decay": 0.5, "first": 0, "mix": np.full((128, 1), 0.5), "bias": [-10.0]}
    onnx.save(parse(text, rate=16000, **weights, **rest), path)
    return path


def sound(count):
    """Bursts of noise, for that many frames."""
    return noise(count * 512) * np.float32(np.arange(count) // 5 % 2 * 0.4 + 0.02).repeat(512)


def frames(count):
    padded = np.pad(sound(count), (64, 0))
    return np.lib.stride_tricks.sliding_window_view(padded, 576)[::512, None].copy()


def listen(path, stream):
    """ONNX Runtime's outputs, with the state fed back by hand."""
    session, state, found = onnxruntime.InferenceSession(path), np.zeros((2, 1, 128), "f"), []
    for x in stream:
        y, state = session.run(None, {"input": x, "state": state, "sr": np.array(16000)})
        found.append(y)
    return np.stack(found)


def sentence_encoder(path):
    text = """(int64[N,T] input_ids, int64[N,T] attention_mask, int64[N,T] token_type_ids)
        => (float[N,T,64] hidden) {
        w = Gather(words, input_ids)  k = Gather(kinds, token_type_ids)  x = Add(w, k)
        real = Cast<to=1>(attention_mask)  mask = Unsqueeze(real, last)  kept = Mul(x, mask)
        hidden = MatMul(kept, dense) }"""
    tables = {"words": noise(50, 64), "kinds": noise(2, 64), "dense": noise(64, 64) / 8}
    onnx.save(parse(text, last=[2], **tables), path)
    return path
