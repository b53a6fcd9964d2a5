"""Well-known detectors, from their papers' tables. Each function returns its outputs.

The YOLOs end before their boxes are decoded, as the published files do.
"""

from functools import partial

from benchmarks.latency.networks import mobilenet_v1_stages, mobilenet_v2_stages, resnet50_stages
from vx import ops


def _anchors(net, maps, lengths):
    """For each length, a row for each anchor. `maps` pairs a tensor with the anchors of a cell."""
    parts = ([net.rows(net.conv(x, count * n), n) for x, count in maps] for n in lengths)
    return [net.apply(ops.Concat(1), *rows) for rows in parts]


def ssd_mobilenet_v1(net, classes, size=300, width=1.0):
    *_, fine, x = mobilenet_v1_stages(net, size, width)
    maps = [(fine, 3), (x, 6)]
    for channels in (512, 256, 256, 128):
        x = net.conv(net.conv(x, int(channels * width) // 2), int(channels * width), 3, 2)
        maps.append((x, 6))
    boxes, scores = _anchors(net, maps, (4, classes))
    return [boxes, net.apply(ops.Sigmoid(), scores)]


def ssd_fpn_lite(net):
    def separable(x, stride=1):
        return net.conv(net.depthwise(x, stride), 32)

    stages = list(mobilenet_v2_stages(net, 256, 0.35))
    maps = [net.conv(stages[-2], 32)]
    for lateral in (stages[3], stages[1]):
        maps.insert(0, separable(net.add(net.upsample(maps[0]), net.conv(lateral, 32))))
    for _ in range(2):
        maps.append(separable(maps[-1], 2))
    return _anchors(net, [(separable(separable(x)), 6) for x in maps], (4, 2))


def blazeface(net):
    x, maps = net.conv(net.input(128), 24, 5, 2), []
    for channels in (24, 28, 32, 36, 42, 48, 56, 64, 72, 80, 88, *[96] * 5):
        stride = 2 if channels in (32, 48, 96) and channels > x.shape[2] else 1
        y = net.conv(net.depthwise(x, stride), channels)
        maps.append(x := net.apply(ops.Relu(), net.add(y, net.shortcut(x, channels, stride))))
    return _anchors(net, [(maps[10], 2), (x, 6)], (16, 1))


def retinaface(net):
    def context(x):
        y = net.conv(x, 64, 3)
        deep = net.conv(net.conv(y, 64, 3), 64, 3)
        return net.concat(net.conv(x, 128, 3), net.conv(y, 64, 3), deep)

    p3, p4, p5 = (net.conv(x, 256) for x in list(resnet50_stages(net, 320))[1:])
    p4 = net.conv(net.add(p4, net.upsample(p5)), 256, 3)
    p3 = net.conv(net.add(p3, net.upsample(p4)), 256, 3)
    return _anchors(net, [(context(x), 2) for x in (p3, p4, p5)], (4, 2, 10))


def yolov3_tiny(net, classes):
    x, depth = net.input(416), 3 * (5 + classes)
    for channels in (16, 32, 64, 128, 256):
        fine = net.leaky(x, channels, 3)
        x = net.pool(fine, 2, 2)
    x = net.leaky(net.leaky(net.pool(net.leaky(x, 512, 3), 2, 1), 1024, 3), 256)
    fine = net.concat(net.upsample(net.leaky(x, 128)), fine)
    return [net.conv(net.leaky(x, 512, 3), depth), net.conv(net.leaky(fine, 256, 3), depth)]


def yolov3(net):
    x, maps, outputs = net.leaky(net.input(416), 32, 3), [], []
    for repeats in (1, 2, 8, 8, 4):
        x = net.leaky(x, channels := 2 * x.shape[2], 3, 2)
        for _ in range(repeats):
            x = net.add(x, net.leaky(net.leaky(x, channels // 2), channels, 3))
        maps.append(x)
    for fine in maps[:1:-1]:
        channels = fine.shape[2] // 2
        x = net.concat(net.upsample(net.leaky(x, channels)), fine) if outputs else x
        for _ in range(3):
            middle = net.leaky(x, channels)
            x = net.leaky(middle, 2 * channels, 3)
        outputs.append(net.conv(x, 255))
        x = middle
    return outputs


def _pyramid_pool(net, x):
    parts = [net.silu(x, x.shape[2] // 2)]
    for _ in range(3):
        parts.append(net.pool(parts[-1], 5, 1))
    return net.silu(net.concat(*parts), x.shape[2])


def _backbone(net, x, block, repeats):
    maps = []
    for count in repeats:
        x = net.silu(x, 2 * x.shape[2], 3, 2)
        maps.append(x := block(x, x.shape[2], count, residual=True))
    return maps[1], maps[2], _pyramid_pool(net, x)


def _c3(net, x, channels, repeats=1, residual=False, size=1):
    y = net.silu(x, channels // 2)
    for _ in range(repeats):
        z = net.silu(net.silu(y, channels // 2, size), channels // 2, 3)
        y = net.add(y, z) if residual else z
    return net.silu(net.concat(y, net.silu(x, channels // 2)), channels)


def _v5_maps(net, stem, repeats):
    c3 = partial(_c3, net)
    p3, p4, p5 = _backbone(net, stem, c3, repeats)
    p5 = net.silu(p5, 256)
    p4 = net.silu(c3(net.concat(net.upsample(p5), p4), 256), 128)
    p3 = c3(net.concat(net.upsample(p4), p3), 128)
    p4 = c3(net.concat(net.silu(p3, 128, 3, 2), p4), 256)
    return p3, p4, c3(net.concat(net.silu(p4, 256, 3, 2), p5), 512)


def yolov5s(net):
    stem = net.silu(net.input(640), 32, 6, 2)
    return [net.conv(x, 255) for x in _v5_maps(net, stem, (1, 2, 3, 1))]


def yolox_s(net):
    stem, outputs = net.silu(ops.SpaceToDepth((2, 2))(net.input(640)), 32, 3), []
    for x in _v5_maps(net, stem, (1, 3, 3, 1)):
        x = net.silu(x, 128)
        boxes, classes = (net.silu(net.silu(x, 128, 3), 128, 3) for _ in range(2))
        scores = (net.apply(ops.Sigmoid(), net.conv(*each)) for each in ((boxes, 1), (classes, 80)))
        outputs.append(net.concat(net.conv(boxes, 4), *scores))
    return outputs


def _neck(net, maps, width, block):
    p3, p4, p5 = maps
    p4 = block(net.concat(net.upsample(p5), p4), 8 * width)
    p3 = block(net.concat(net.upsample(p4), p3), 4 * width)
    p4 = block(net.concat(net.silu(p3, 4 * width, 3, 2), p4), 8 * width)
    return p3, p4, block(net.concat(net.silu(p4, 8 * width, 3, 2), p5), 16 * width)


def _heads(net, maps, task, is_separable=False, bins=16):
    def branch(x, hidden, channels, is_separable=False):
        for _ in range(2):
            y = net.apply(ops.Swish(), net.depthwise(x)) if is_separable else x
            x = net.silu(y, hidden, 1 if is_separable else 3)
        return net.conv(x, channels)

    fine, classes = maps[0].shape[2], 1 if task == "pose" else 80
    outputs = [branch(x, max(4 * bins, fine // 4), 4 * bins) for x in maps]
    outputs += [branch(x, max(fine, classes), classes, is_separable) for x in maps]
    if extra := {"pose": 51, "masks": 32}.get(task):
        outputs += [branch(x, extra, extra) for x in maps]
    if task == "masks":
        doubled = ops.DepthToSpace(2)(net.conv(net.silu(maps[0], fine, 3), 4 * fine))
        outputs.append(net.silu(net.silu(doubled, fine, 3), 32))
    return outputs


def yolov8(net, width, task="boxes"):
    def c2f(x, channels, repeats=1, residual=False):
        half = channels // 2
        parts = list(ops.Split(2, (half, half))(net.silu(x, channels)))
        for _ in range(repeats):
            y = net.silu(net.silu(parts[-1], half, 3), half, 3)
            parts.append(net.add(parts[-1], y) if residual else y)
        return net.silu(net.concat(*parts), channels)

    maps = _backbone(net, net.silu(net.input(640), width, 3, 2), c2f, (1, 2, 2, 1))
    return _heads(net, _neck(net, maps, width, c2f), task)


def _attend(net, x):
    """YOLO11's attention, with heads of 64 channels."""
    channels, cells = x.shape[2], x.shape[0] * x.shape[1]
    rows = ops.Reshape((cells, 128, channels // 64, 1))(net.conv(x, 2 * channels))
    queries, keys, values = ops.Split(1, (32, 32, 64))(rows)
    scores = net.apply(ops.Matmul(transpose_a=True), queries, keys)
    y = net.apply(ops.Matmul(transpose_b=True), values, net.apply(ops.Softmax(axis=0), scores))
    y, values = (ops.Reshape(x.shape)(each) for each in (y, values))
    x = net.add(x, net.conv(net.add(y, net.depthwise(values)), channels))
    return net.add(x, net.conv(net.silu(x, 2 * channels), channels))


def yolo11s(net, task="boxes", version=11):
    """YOLO26 has deeper blocks in its neck, and no bins for its boxes."""

    def c3k2(x, channels, is_deep=None, share=2):
        half = channels // share
        a, b = ops.Split(2, (half, half))(net.silu(x, 2 * half))
        if (version == 26 or channels == 512) if is_deep is None else is_deep:
            y = _c3(net, b, half, 2, residual=True, size=3)
        else:
            y = net.add(b, net.silu(net.silu(b, half // 2, 3), half, 3))
        return net.silu(net.concat(a, b, y), channels)

    x = c3k2(net.silu(net.silu(net.input(640), 32, 3, 2), 64, 3, 2), 128, False, 4)
    p3 = c3k2(net.silu(x, 128, 3, 2), 256, False, 4)
    p4 = c3k2(net.silu(p3, 256, 3, 2), 256, True)
    x = _pyramid_pool(net, c3k2(net.silu(p4, 512, 3, 2), 512, True))
    a, b = ops.Split(2, (256, 256))(net.silu(x, 512))
    maps = _neck(net, (p3, p4, net.silu(net.concat(a, _attend(net, b)), 512)), 32, c3k2)
    return _heads(net, maps, task, is_separable=True, bins=1 if version == 26 else 16)
