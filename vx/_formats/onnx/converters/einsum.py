"""Einstein sums, as transposes and products of matrices."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from vx import ops
from vx._formats.common.arithmetic import reduce
from vx._formats.common.layers import matmul
from vx._formats.common.movement import reshape, transpose
from vx._formats.common.refusals import expect_count, refuse_if
from vx._formats.common.values import Expr, dtype_of, rank_of, shape_of
from vx._formats.onnx.converters.table import Call, converts

_ELLIPSIS = "76543210"  # labels that no equation uses, lined up at the innermost axis


@dataclass(frozen=True)
class _Term:
    value: Expr
    labels: str

    def sizes(self, labels: str) -> list[int]:
        return [shape_of(self.value)[self.labels.index(label)] for label in labels]

    def arranged(self, labels: str) -> Expr:
        """With the axes `labels`, summed over the others."""
        others = [axis for axis, label in enumerate(self.labels) if label not in labels]
        kept = _among(self.labels, labels)
        summed = reduce(ops.ReduceSum, self.value, others, keep_dims=False)
        return transpose(summed, [kept.index(label) for label in labels])

    def matrices(self, batch: str, rows: str, columns: str) -> Expr:
        shape = (*self.sizes(batch), math.prod(self.sizes(rows)), math.prod(self.sizes(columns)))
        return reshape(self.arranged(batch + rows + columns), shape)


@converts("Einsum")
def einsum(call: Call, *inputs: Expr, equation: str) -> Expr:
    """On floats, with no diagonals."""
    left, arrow, right = equation.replace(" ", "").partition("->")
    expect_count("inputs", inputs, len(left.split(",")))
    refuse_if(dtype_of(inputs[0]).kind != "f", "it sums integers; vx has it only on floats")
    terms = [_term(x, text) for x, text in zip(inputs, left.split(","), strict=True)]
    used = "".join(term.labels for term in terms)
    if not arrow:
        right = "..." + "".join(sorted(c for c in used if c.isalpha() and used.count(c) == 1))
    output = right.replace("...", _among(_ELLIPSIS, used))
    result, *rest = terms
    for index, term in enumerate(rest, 1):
        result = _contract(result, term, output + "".join(later.labels for later in rest[index:]))
    return result.arranged(output)


def _term(x: Expr, text: str) -> _Term:
    unnamed = rank_of(x) - len(text.replace("...", ""))
    labels = text.replace("...", _ELLIPSIS[len(_ELLIPSIS) - unnamed :])
    refuse_if(len(set(labels)) < len(labels), f"its term {text!r} takes a diagonal")
    refuse_if(len(labels) != rank_of(x), f"its term {text!r} does not fit rank {rank_of(x)}")
    return _Term(x, labels)


def _contract(a: _Term, b: _Term, needed: str) -> _Term:
    shared = _among(a.labels, b.labels)
    batch, inner = _among(shared, needed), _among(shared, set(shared) - set(needed))
    rows, columns = (_among(term.labels, set(needed) - set(shared)) for term in (a, b))
    product = matmul(a.matrices(batch, rows, inner), b.matrices(batch, inner, columns))
    shape = (*shape_of(product)[:-2], *a.sizes(rows), *b.sizes(columns))
    return _Term(reshape(product, shape), batch + rows + columns)


def _among(labels: str, allowed: Iterable[str]) -> str:
    return "".join(label for label in labels if label in allowed)
