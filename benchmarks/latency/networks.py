"""Well-known networks, from their papers' tables. Each function returns its outputs."""

import numpy as np

from vx import ops


def mobilenet_v1_stages(net, size, width):
    x = net.conv(net.input(size), int(32 * width), 3, 2)
    for channels, stride, repeats in (
        (64, 1, 1),
        (128, 2, 2),
        (256, 2, 2),
        (512, 2, 6),
        (1024, 2, 2),
    ):
        for repeat in range(repeats):
            x = net.conv(net.depthwise(x, 1 if repeat else stride), int(channels * width))
        yield x


def mobilenet_v1(net, size=224, width=1.0, classes=1001):
    *_, x = mobilenet_v1_stages(net, size, width)
    return [net.softmax(net.conv(net.average(x), classes))]


def mobilenet_v2_stages(net, size, width, last_stride=2):
    def scaled(channels):
        rounded = max(8, int(channels * width + 4) // 8 * 8)
        return rounded + 8 * (rounded < 0.9 * channels * width)

    x = net.conv(net.depthwise(net.conv(net.input(size), scaled(32), 3, 2)), scaled(16))
    stages = (24, 2, 2), (32, 2, 3), (64, 2, 4), (96, 1, 3), (160, last_stride, 3), (320, 1, 1)
    for channels, stride, repeats in stages:
        for repeat in range(repeats):
            y = net.depthwise(net.conv(x, 6 * x.shape[2]), 1 if repeat else stride)
            y = net.conv(y, scaled(channels))
            x = net.add(x, y) if repeat else y
        yield x
    yield net.conv(x, 1280)


def mobilenet_v2(net, size=224, width=1.0, classes=1000):
    *_, x = mobilenet_v2_stages(net, size, width)
    return [net.softmax(net.dense(net.average(x), classes))]


def movenet(net, size, width=1.0, heads=(13,)):
    """With one head, ST's model of heat maps. The published decoding is left out."""
    stages = list(mobilenet_v2_stages(net, size, width))
    x = net.conv(stages[-1], 64)
    for lateral, channels in zip(stages[2::-1], (32, 24, 24), strict=True):
        x = net.enlarge(x, 2 * x.shape[0])
        x = net.conv(net.depthwise(net.add(x, net.conv(lateral, x.shape[2]))), channels)
    maps = [net.conv(net.conv(net.depthwise(x), 96), channels) for channels in heads]
    return [net.rows(net.apply(ops.Sigmoid(), y), y.shape[2]) for y in maps]


def deeplab_v3(net, size):
    """On half a MobileNet v2. ST's has dilated branches, and Google's smaller one has none."""
    *_, coarse, _, x, _ = mobilenet_v2_stages(net, size, 0.5, last_stride=1)
    x, rates = (net.conv(coarse, 288), (6, 12, 18)) if size == 512 else (x, ())
    dilated = [net.conv(x, 256, 3, dilation=rate) for rate in rates]
    pooled = net.enlarge(net.conv(net.average(x), 256), x.shape[0])
    scores = net.conv(net.conv(net.concat(net.conv(x, 256), *dilated, pooled), 256), 21)
    return [net.rows(net.enlarge(scores, size), 21)]


def pp_liteseg(net):
    """The smaller one, on STDC1, with 19 classes."""

    def stdc(x, channels, stride):
        parts = [net.conv(x, channels // 2)]
        x = net.depthwise(parts[0], 2) if stride > 1 else parts[0]
        parts[0] = net.pool(parts[0], 3, 2, kind="avg") if stride > 1 else x
        for share in (4, 8, 8):
            parts.append(x := net.conv(x, channels // share, 3))
        return net.concat(*parts)

    x, maps = net.conv(net.conv(net.input(512), 32, 3, 2), 64, 3, 2), []
    for channels in (256, 512, 1024):
        maps.append(x := stdc(stdc(x, channels, 2), channels, 1))
    bins = (net.pool(x, side, side, "valid", "avg") for side in (16, 8, 4))
    a, b, c = (net.enlarge(net.conv(each, 128), 16) for each in bins)
    x = net.conv(net.add(net.add(a, b), c), 128, 3)
    for fine, channels in zip(maps[::-1], (128, 64, 32), strict=True):
        x, fine = net.enlarge(x, fine.shape[0]), net.conv(fine, x.shape[2], 3)
        reductions = (op([2], keep_dims=True) for op in (ops.ReduceMean, ops.ReduceMax))
        summary = net.concat(*(net.apply(op, y) for op in reductions for y in (x, fine)))
        gate = net.apply(ops.Sigmoid(), net.conv(net.conv(summary, 2, 3), 1, 3))
        x = net.add(*(net.apply(ops.Multiply(), y, gate) for y in (x, fine)))
        x = net.conv(x, channels, 3)
    return [net.enlarge(net.conv(net.conv(x, 32, 3), 19), 512)]


def face_landmarks(net):
    """MediaPipe's, of 478 points."""
    x = net.prelu(net.conv(net.input(256), 16, 3, 2))
    for stage, channels in enumerate((16, 32, 64, 128, 128, 128, 128)):
        for stride in (2, 1, 1, 1, 1)[stage == 0 :]:
            y = net.depthwise(net.prelu(net.conv(x, channels // 2, stride, stride)))
            x = net.prelu(net.add(net.conv(y, channels), net.shortcut(x, channels, stride)))
    return [net.conv(x, channels, 2, 1, "valid") for channels in (1434, 1, 1)]


def deit_tiny(net):
    """Its author wrote each Gelu as a tanh of a cubic."""

    def gelu(x):
        def with_number(op, y):
            return net.apply(
                op, y, net.graph.create_constant(np.full(1, 9, net.datatype), net.range())
            )

        z = with_number(ops.Multiply(), x)
        cube = net.apply(ops.Multiply(), net.apply(ops.Multiply(), z, z), z)
        y = net.apply(ops.Tanh(), net.add(*(with_number(ops.Multiply(), y) for y in (z, cube))))
        return with_number(ops.Multiply(), net.apply(ops.Multiply(), x, with_number(ops.Add(), y)))

    def heads(x, perm):
        return ops.Transpose(perm)(ops.Reshape((64, 3, 196, 1))(net.linear(x, 192)))

    x = net.rows(net.conv(net.input(224), 192, 16, 16), 192)
    for _ in range(12):
        y = net.layer_norm(x)
        scores = net.apply(ops.Matmul(), heads(y, (0, 2, 1, 3)), heads(y, (2, 0, 1, 3)))
        y = net.apply(ops.Matmul(), net.apply(ops.Softmax(axis=0), scores), heads(y, (0, 2, 1, 3)))
        x = net.add(x, net.linear(ops.Reshape(x.shape)(ops.Transpose((0, 2, 1, 3))(y)), 192))
        x = net.add(x, net.linear(gelu(net.linear(net.layer_norm(x), 768)), 192))
    return [net.dense(ops.Slice(2, (0, 0), (192, 1))(net.layer_norm(x)), 1000)]


def resnet8(net):
    x = net.conv(net.input(32), 16, 3)
    for channels, stride in ((16, 1), (32, 2), (64, 2)):
        y = net.conv(net.conv(x, channels, 3, stride), channels, 3)
        x = net.add(y, x if stride == 1 else net.conv(x, channels, 1, stride))
    return [net.softmax(net.dense(net.average(x), 10))]


def resnet50_stages(net, size, normalizes_first=False):
    x = net.pool(net.conv(net.input(size), 64, 7, 2), 3, 2)
    for channels, stride, repeats in ((64, 1, 3), (128, 2, 4), (256, 2, 6), (512, 2, 3)):
        for repeat in range(repeats):
            y = net.batch_norm(x) if normalizes_first else x
            shortcut = x if repeat else net.conv(y, 4 * channels, 1, stride)
            y = net.conv(net.conv(y, channels), channels, 3, 1 if repeat else stride)
            x = net.add(shortcut, net.conv(y, 4 * channels))
        yield x


def resnet50(net, version=1):
    *_, x = resnet50_stages(net, 224, normalizes_first=version == 2)
    return [net.softmax(net.dense(net.average(x), 1000))]


def densenet121(net):
    x = net.pool(net.conv(net.input(224), 64, 7, 2), 3, 2)
    for block, repeats in enumerate((6, 12, 24, 16)):
        if block:
            x = net.pool(net.conv(net.batch_norm(x), x.shape[2] // 2), 2, 2, kind="avg")
        for _ in range(repeats):
            x = net.concat(x, net.conv(net.conv(net.batch_norm(x), 128), 32, 3))
    return [net.softmax(net.dense(net.average(net.batch_norm(x)), 1000))]


def squeezenet(net, version):
    channels, size, pools = {"1.0": (96, 7, (0, 3, 7)), "1.1": (64, 3, (0, 2, 4))}[version]
    x = net.conv(net.input(227), channels, size, 2, "valid")
    for fire in range(8):
        x = net.pool(x, 3, 2, "valid") if fire in pools else x
        width = 16 * (1 + fire // 2)
        x = net.conv(x, width)
        x = net.concat(net.conv(x, 4 * width), net.conv(x, 4 * width, 3))
    return [net.average(net.conv(x, 1000))]


def inception_v3(net):
    def chain(x, *layers):
        for channels, size, *stride in layers:
            x = net.conv(x, channels, size, *stride, padding="valid" if stride else "same")
        return x

    def pooled(x, channels):
        return net.conv(net.pool(x, 3, 1, kind="avg"), channels)

    def forked(x):
        return net.conv(x, 384, (1, 3)), net.conv(x, 384, (3, 1))

    x = net.pool(chain(net.input(299), (32, 3, 2), (32, 3, 1), (64, 3)), 3, 2, "valid")
    x = net.pool(chain(x, (80, 1), (192, 3, 1)), 3, 2, "valid")
    for channels in (32, 64, 64):
        branches = [(64, 1)], [(48, 1), (64, 5)], [(64, 1), (96, 3), (96, 3)]
        x = net.concat(*(chain(x, *layers) for layers in branches), pooled(x, channels))
    branches = [(384, 3, 2)], [(64, 1), (96, 3), (96, 3, 2)]
    x = net.concat(*(chain(x, *layers) for layers in branches), net.pool(x, 3, 2, "valid"))
    row, column = (1, 7), (7, 1)
    for c in (128, 160, 160, 192):
        branches = (
            [(192, 1)],
            [(c, 1), (c, row), (192, column)],
            [(c, 1), (c, column), (c, row), (c, column), (192, row)],
        )
        x = net.concat(*(chain(x, *layers) for layers in branches), pooled(x, 192))
    branches = [(192, 1), (320, 3, 2)], [(192, 1), (192, row), (192, column), (192, 3, 2)]
    x = net.concat(*(chain(x, *layers) for layers in branches), net.pool(x, 3, 2, "valid"))
    for _ in range(2):
        short, long = chain(x, (384, 1)), chain(x, (448, 1), (384, 3))
        x = net.concat(net.conv(x, 320), *forked(short), *forked(long), pooled(x, 192))
    return [net.softmax(net.conv(net.average(x), 1001))]


def lenet(net):
    x = net.input(28, channels=1)
    for channels in (20, 50):
        x = net.pool(net.conv(x, channels, 5, 1, "valid"), 2, 2)
    return [net.softmax(net.dense(net.dense(x, 500), 10))]


def autoencoder(net):
    """MLPerf Tiny's model for anomalies in sound."""
    x = net.input(1, channels=640)
    for features in (*[128] * 4, 8, *[128] * 4, 640):
        x = net.dense(x, features)
    return [x]
