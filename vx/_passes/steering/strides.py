"""Stride with a slice, where the driver gets a window's own stride wrong beside other layers.

x ─ POOL(1x1, stride 2) ─ y            becomes     x ─ STRIDED_SLICE ─ y
x ─ GROUPED_CONV2D(stride 1x2) ─ y     becomes     x ─ GROUPED_CONV2D ─ STRIDED_SLICE ─ y
"""

import math
from collections.abc import Sequence
from dataclasses import replace

from vx._core.program import Node, Value
from vx._core.spec import same_encoding
from vx._core.types import Shape
from vx._passes.steering.patterns import (
    WEIGHTED,
    Writers,
    copy,
    is_average_pool,
    is_max_pool,
    is_relabelling,
    transient_like,
)
from vx.ops import StridedSlice

_CONVOLUTIONS = (*WEIGHTED, "GROUPED_CONV2D")


def stride_by_slicing(nodes: Sequence[Node]) -> list[Node]:
    writers = Writers(nodes)
    convolved = {
        writers.source_of(node, across=is_relabelling)
        for node in nodes
        if node.kind in _CONVOLUTIONS
    }
    result = []
    for node in nodes:
        if _only_samples(node) and (node in convolved or node.input(0).spec.size == 1):
            result += _sample(node)
        elif node.kind == "GROUPED_CONV2D" and len(set(node.params["stride"])) > 1:
            result += _stride_evenly(node)
        else:
            result.append(node)
    return result


def _only_samples(node: Node) -> bool:
    is_pool = is_max_pool(node) or is_average_pool(node)
    return is_pool and max(node.params["ksize"]) == 1 and not any(node.params["pad"])


def _sample(pool: Node) -> list[Node]:
    x, y, stride = pool.input(0), pool.output, pool.params["stride"]
    if x.spec.shape == y.spec.shape:
        return [copy(x, y, pool.label)]
    if same_encoding(x.spec, y.spec):
        return [_slice(x, y, stride, pool.label)]
    samples = transient_like(x, y.spec.shape)
    return [_slice(x, samples, stride, pool.label), copy(samples, y, pool.label)]


def _stride_evenly(node: Node) -> list[Node]:
    y, step = node.output, math.gcd(*node.params["stride"])
    pad, sizes, ksize = node.params["pad"], node.input(0).spec.shape, node.input(1).spec.shape
    spans = [(ksize[i] - 1) * max(node.params["dilation"][i], 1) + 1 for i in (0, 1)]
    plane = [(sizes[i] + pad[2 * i] + pad[2 * i + 1] - spans[i]) // step + 1 for i in (0, 1)]
    surplus = transient_like(y, (*plane, *y.spec.shape[2:]))
    even = replace(node, params={**node.params, "stride": (step, step)}, outputs=(surplus,))
    rest = tuple(stride // step for stride in node.params["stride"])
    return [even, _slice(surplus, y, rest, node.label)]


def _slice(x: Value, y: Value, stride: Shape, label: str) -> Node:
    op = StridedSlice((0,) * 4, x.spec.shape, (*stride, 1, 1))
    return Node(op.kind, op.member, op.nn_param(x.spec), (x,), (y,), label)
