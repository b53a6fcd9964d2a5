"""Blocks of real architectures, and random networks made of them."""

import numpy as np

from tests.search import layers as nn
from tests.search.sketch import Sketch
from vx import ops

_CHANNELS = (3, 4, 6, 8, 8, 12, 16, 24)
_SCHEMES = ("uint8",) * 8 + ("int8",) * 4 + ("per_channel",) * 3
_SCHEMES += ("mixed",) * 4 + ("fixed_int8", "fixed_int16", "affine_int16", "float16")


def residual(s, x, act):
    """ResNet's basic and bottleneck blocks, with or without a projection."""
    stride, channels = s.pick(1, 1, 2), s.pick(x.shape[1], x.shape[1], *_CHANNELS)
    if s.chance(0.5):
        y = nn.conv(s, nn.conv(s, x, channels, 3, act, stride), channels, 3)
    else:
        y = nn.conv(s, nn.conv(s, nn.conv(s, x, 4, 1, act), 4, 3, act, stride), channels)
    shortcut = x if y.shape == x.shape else nn.conv(s, x, channels, stride=stride)
    return nn.add(s, y, shortcut, s.pick(act, act, "none"))


def inverted_residual(s, x, act):
    wide = nn.conv(s, x, s.pick(8, 16, 24), 1, act)
    wide = nn.depthwise(s, wide, s.pick(3, 3, 5), act, dilation=s.pick(1, 1, 1, 2, 6))
    wide = squeeze_and_excite(s, wide, "relu") if s.chance(0.3) else wide
    return nn.add(s, nn.conv(s, wide, x.shape[1]), x)


def squeeze_and_excite(s, x, act):
    gate = nn.conv(s, nn.conv(s, nn.global_average(s, x), s.pick(4, 8), 1, act), x.shape[1])
    if s.chance(0.5):
        gate = s.apply(ops.Sigmoid(), gate)
    else:  # MobileNet v3's hard sigmoid
        gate = nn.activated(s, lambda b: nn.with_number(s, ops.Add(), gate, 3, b), "relu6")
        gate = nn.with_number(s, ops.Multiply(), gate, 1 / 6)
    return s.apply(ops.Multiply(), *s.pick((x, gate), (gate, x)))


def c2f(s, x, act):
    half = s.pick(4, 8)
    parts = nn.split(s, nn.conv(s, x, 2 * half, 1, act), 2)
    for _ in range(s.pick(1, 1, 2)):
        y = nn.conv(s, nn.conv(s, parts[-1], half, 3, act), half, 3, act)
        parts.append(nn.add(s, parts[-1], y) if s.chance(0.8) else y)
    return nn.conv(s, nn.concat(s, parts), s.pick(*_CHANNELS), 1, act)


def sppf(s, x, act):
    parts = [nn.conv(s, x, s.pick(4, 8), 1, act)]
    for _ in range(3):
        parts.append(nn.pool(s, parts[-1], "max", 5, 1))
    return nn.conv(s, nn.concat(s, parts), s.pick(*_CHANNELS), 1, act)


def inception(s, x, act):
    pooled = nn.pool(s, x, s.pick("max", "avg", "avg_android"), 3, 1)
    parts = [nn.conv(s, x, 4, 1, act), nn.conv(s, nn.conv(s, x, 4, 1, act), 6, s.pick(3, 5), act)]
    return nn.concat(s, [*parts, nn.conv(s, pooled, 4, 1, act)])


def ghost(s, x, act):
    def module(x, half, act):
        primary = nn.conv(s, x, half, 1, act)
        return nn.concat(s, [primary, nn.depthwise(s, primary, 3, act)])

    x = nn.conv(s, x, 8, 3, act) if x.shape[1] % 2 else x
    return nn.add(s, module(module(x, s.pick(4, 6), act), x.shape[1] // 2, "none"), x)


def shuffle_unit(s, x, act):
    kept, y = nn.split(s, nn.conv(s, x, s.pick(8, 12), 1, act), 2)
    y = nn.conv(s, nn.depthwise(s, nn.conv(s, y, y.shape[1], 1, act)), y.shape[1], 1, act)
    n, c, h, w = y.shape
    pairs = nn.reshape(s, nn.concat(s, [kept, y]), n, 2, c, h * w)
    return nn.reshape(s, nn.transpose(s, pairs, 0, 2, 1, 3), n, 2 * c, h, w)


def resnext(s, x, act):
    stride = s.pick((1, 1), (1, 1), (2, 2), (1, 2), (2, 1))
    op = ops.GroupedConv2d(strides=stride, group_number=2, pad=(1,) * 4)
    y = nn.activate(s, s.weighted(op, nn.conv(s, x, 8, 1, act), (8, 4, 3, 3)), act)
    y = nn.conv(s, y, x.shape[1])
    return nn.add(s, y, x, act) if y.shape == x.shape else y


def u_net(s, x, act):
    skip = nn.conv(s, x, 8, 3, act)
    down = nn.pool(s, skip, s.pick("max", "avg"), 2, 2) if s.chance(0.6) else skip
    up = nn.upsample(s, nn.conv(s, down, 8, 3, act, stride=2 if down is skip else 1))
    for axis in (2, 3):  # the larger of the two is cropped
        size = min(up.shape[axis], skip.shape[axis])
        up, skip = (
            y if y.shape[axis] == size else nn.take(s, y, axis, 0, size) for y in (up, skip)
        )
    is_sum = up.shape == skip.shape and s.chance(0.4)
    return nn.conv(
        s, nn.add(s, up, skip) if is_sum else nn.concat(s, [up, skip]), 4, s.pick(1, 3), act
    )


def attention(s, x, act):
    """YOLO11's attention over an image's pixels."""
    (n, _, h, w), heads, depth = x.shape, s.pick(1, 2), s.pick(4, 8, 12)
    qkv = nn.reshape(s, nn.conv(s, x, 3 * heads * depth), n, heads, 3 * depth, h * w)
    q, k, v = nn.split(s, qkv, 3, axis=2)
    q = nn.transpose(s, q, 0, 1, 3, 2)
    if s.chance(0.5):
        scores = s.apply(ops.Matmul(transpose_b=True), q, nn.transpose(s, k, 0, 1, 3, 2))
    else:
        scores = s.apply(ops.Matmul(), q, k)
    scores = nn.with_number(s, ops.Multiply(), scores, 3 / np.abs(scores.real).max())
    mixed = s.apply(ops.Matmul(transpose_b=True), v, s.apply(ops.Softmax(), scores))
    return nn.add(s, nn.conv(s, nn.reshape(s, mixed, n, -1, h, w), x.shape[1]), x)


def feed_forward(s, x, act):
    """A transformer's, on an image's pixels as tokens."""
    n, c, h, w = x.shape
    tokens = nn.transpose(s, nn.reshape(s, x, n, c, h * w), 0, 2, 1)
    y = nn.layer_norm(s, tokens) if s.chance(0.5) else tokens
    y = nn.dense(s, nn.dense(s, y, s.pick(8, 20), s.pick("gelu", "relu")), c)
    return nn.reshape(s, nn.transpose(s, nn.add(s, y, tokens), 0, 2, 1), n, c, h, w)


def conv_lstm(s, x, act):
    depth = s.pick(4, 8)
    hidden, cell = (s.input((x.shape[0], depth, *x.shape[2:])) for _ in range(2))
    joined = nn.depthwise(s, nn.concat(s, [x, hidden]), 3)
    admit, forget, show, new = nn.split(s, nn.conv(s, joined, 4 * depth), 4)
    kept = s.apply(ops.Multiply(), s.apply(ops.Sigmoid(), forget), cell)
    fresh = s.apply(ops.Multiply(), s.apply(ops.Sigmoid(), admit), nn.activate(s, new, "relu6"))
    s.outputs.append(cell := nn.add(s, kept, fresh))
    shown = nn.activate(s, cell, s.pick("relu6", "tanh"))
    return s.apply(ops.Multiply(), s.apply(ops.Sigmoid(), show), shown)


def stem(s, x, act):
    if x.shape[2] % 2 == x.shape[3] % 2 == 0 and s.chance(0.3):
        return nn.conv(s, s.move(ops.SpaceToDepth((2, 2)), x), 8, 3, act, s.pick(1, 1, 2))
    y = nn.conv(s, x, s.pick(8, 16), s.pick(3, 3, 5, 7), act, stride=2)
    if s.chance(0.3):  # a batch norm that the converter left apart
        for op, low in ((ops.Multiply(), 0.5), (ops.Add(), -1)):
            y = s.apply(op, y, s.constant(s.rng.uniform(low, 1, (1, y.shape[1], 1, 1))))
    if s.chance(0.2):  # a Relu6 that an exporter spelt out
        y = nn.with_number(s, ops.Minimum(), nn.with_number(s, ops.Maximum(), y, 0), y.real.max())
    return nn.pool(s, y, "max", s.pick(2, 3), 2) if s.chance(0.5) else y


def vocoder(s, x, act):
    """HiFi-GAN's residual block, along one row or column."""
    y = nn.conv1d(s, nn.activate(s, x, act), x.shape[1], s.pick(3, 5, 7), dilation=s.pick(1, 3, 5))
    y = nn.conv1d(s, nn.activate(s, y, act), x.shape[1], 3) if s.chance(0.5) else y
    return nn.add(s, y, x, s.pick("none", "none", act))


def audio_encoder(s, x, act):
    y = nn.conv1d(s, x, s.pick(2, 4), s.pick(3, 4, 10), act, stride=s.pick(1, 2, 2, 5))
    y = nn.pool1d(s, y, s.pick("max", "avg")) if s.chance(0.4) else y
    return nn.transpose(s, y, 0, 3, 2, 1) if s.chance(0.3) else y


def audio_decoder(s, x, act):
    stride = nn.along_row(x, s.pick(2, 2, 3))
    y = s.weighted(ops.DeConv2d(stride=stride), x, (2, x.shape[1], *stride[::-1]))
    return nn.conv1d(s, nn.activate(s, y, act), s.pick(1, 2), 7, s.pick("tanh", "none"))


def _sound(s, act):
    """A network on a row that is about as long as the core can address, or longer."""
    length = s.pick(*range(8186, 8196), 4000, 8064, 8200, 9000, 16_380, 16_400)
    x = s.input((1, s.pick(1, 2, 4), *s.pick((1, length), (1, length), (length, 1))))
    x = nn.conv1d(s, x, s.pick(2, 4), 3, act) if s.chance(0.5) else x
    x = vocoder(s, x, act) if s.chance(0.5) else x
    s.outputs.append(s.pick(vocoder, audio_encoder, audio_decoder)(s, x, act))
    return s.quantized()


def dfl(s, x, act):
    """YOLOv8's head: boxes as distributions over bins, and scores."""
    (n, _, h, w), bins = x.shape, s.pick(4, 16)
    flat = nn.reshape(s, nn.conv(s, x, 4 * bins + 3), n, -1, h * w)
    boxes, scores = nn.take(s, flat, 1, 0, 4 * bins), nn.take(s, flat, 1, 4 * bins, 4 * bins + 3)
    spread = nn.transpose(s, nn.reshape(s, boxes, n, 4, bins, h * w), 0, 2, 1, 3)
    sides = nn.reshape(s, nn.conv(s, s.apply(ops.Softmax(axis=2), spread), 1), n, 4, h * w)
    anchors = s.constant(s.rng.uniform(0, 2, (1, 2, h * w)))
    before, after = nn.split(s, sides, 2)
    low, high = s.apply(ops.Sub(), anchors, before), s.apply(ops.Add(), anchors, after)
    centres = nn.with_number(s, ops.Multiply(), s.apply(ops.Add(), low, high), 0.5)
    return nn.concat(s, [centres, s.apply(ops.Sub(), high, low), s.apply(ops.Sigmoid(), scores)])


def classifier(s, x, act):
    x = nn.global_average(s, x) if s.chance(0.7) else x
    logits = nn.dense(s, nn.dense(s, x, 12, "relu", axis=2), s.pick(2, 10))
    return s.apply(ops.Softmax(), logits) if s.chance(0.3) else logits


def ssd_head(s, x, act):
    def boxes(x):
        return nn.reshape(
            s, nn.transpose(s, nn.conv(s, x, 8, s.pick(1, 3)), 0, 2, 3, 1), len(x.real), -1, 4
        )

    return nn.concat(s, [boxes(x), boxes(nn.conv(s, x, 8, 3, act, stride=2))])


BLOCKS = (
    *(residual, residual, inverted_residual, c2f, c2f, sppf, inception, ghost, shuffle_unit),
    *(squeeze_and_excite, resnext, u_net, attention, feed_forward, conv_lstm, stem),
)
HEADS = (dfl, classifier, classifier, ssd_head)


def draw(seed, blocks=BLOCKS, heads=HEADS, schemes=_SCHEMES, activations=nn.ACTIVATIONS):
    """A quantized network of one or two blocks, and at times a head. A few are for sound."""
    rng = np.random.default_rng(seed)
    s = Sketch(rng, schemes[rng.integers(len(schemes))])
    act, height = s.pick(activations[0], *activations), s.pick(4, 5, 7, 8, 8, 12, 13, 14, 16)
    if blocks is BLOCKS and s.chance(0.05):
        return _sound(s, act)
    width = s.pick(height, height, 4, 7, 8, 10, 17)
    x = s.input((s.pick(1, 1, 1, 1, 2, 3), s.pick(*_CHANNELS), height, width))
    if s.chance(0.6):  # in a real network, a block's input is transient
        x = nn.conv(s, x, s.pick(*_CHANNELS), s.pick(1, 3), act)
    for _ in range(s.pick(1, 1, 2)):
        if x.op and s.chance(0.15):
            s.outputs.append(x)
        block = s.pick(*blocks)
        is_too_large = block is attention and x.shape[2] * x.shape[3] > 100
        x = block(s, nn.pool(s, x, "max", 2, 2) if is_too_large else x, act)
    if heads and s.chance(0.2):
        x = s.pick(*heads)(s, x, act)
    if s.is_affine and s.chance(0.12):
        x = s.apply(s.pick(ops.DataConvert(), ops.DataConvert(), ops.Relu()), x)
        x.scheme = s.pick("float32", "float16", "uint8", "int8")
    s.outputs.append(x)
    return s.quantized()
