"""Einsum, as permutations, sums and matrix products."""

import math
import re
import string
from typing import NamedTuple

from engine.graph.builder import Builder
from engine.importers import shared
from engine.importers.onnx import converts
from engine.operators.common.checks import broadcast_shape
from engine.primitives import Value
from schemas import InvalidRequestError
from schemas.data_type import ALL_INTEGERS
from schemas.errors import quote


class _Term(NamedTuple):
    """A tensor, and a label for each of its axes. Those of an ellipsis are digits, counted from the last."""

    value: Value
    labels: str

    def sizes(self, labels: str) -> list[int]:
        return [self.value.info.shape[self.labels.index(label)] for label in labels]

    def ordered(self, b: Builder, labels: str) -> Value:
        return b.permute(self.value, list(map(self.labels.index, labels)))


@converts("Einsum", in_f32=True)
def einsum(b: Builder, *operands: Value, equation: str) -> Value:
    given, arrow, wanted = equation.replace(" ", "").partition("->")
    parts = given.split(",")
    if len(parts) != len(operands) or not all(
        re.fullmatch(r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*", x) for x in (*parts, wanted)
    ):
        raise InvalidRequestError(f"expected terms for {len(operands)} operands, got {quote(equation)}", "equation")
    terms = [_labelled(x, part) for x, part in zip(operands, parts, strict=True)]
    every = "".join(term.labels for term in terms)
    leading = "".join(sorted(set(filter(str.isdigit, every)), reverse=True))
    if arrow:
        wanted = wanted.replace("...", leading)
    else:
        wanted = leading + "".join(sorted(label for label in every if label.isalpha() and every.count(label) == 1))
    if len(set(wanted)) < len(wanted) or not set(wanted) <= set(every):
        raise InvalidRequestError(
            f"expected distinct labels of the operands in its result, got {quote(equation)}", "equation"
        )

    result, *others = (_with_distinct_labels(b, term) for term in terms)
    for index, term in enumerate(others):
        result = _product(b, result, term, wanted + "".join(later.labels for later in others[index + 1 :]))
    return _summed(b, result, wanted).ordered(b, wanted)


def _labelled(x: Value, part: str) -> _Term:
    unnamed = max(0, x.info.rank - len(part.replace("...", "")))
    labels = part.replace("...", string.digits[:unnamed][::-1])
    if len(labels) != x.info.rank:
        raise InvalidRequestError(f"expected labels for {list(x.info.shape)}, got {quote(part)}", "equation")
    return _Term(x, labels)


def _with_distinct_labels(b: Builder, term: _Term) -> _Term:
    """A label that comes twice takes the diagonal."""
    x, labels = term
    while repeated := next((label for label in labels if labels.count(label) > 1), None):
        pair = labels.index(repeated), labels.rindex(repeated)
        others = [axis for axis in range(len(labels)) if axis not in pair]
        x = b.permute(x, [*others, *pair])
        *outer, rows, columns = x.info.shape
        if rows != columns:
            raise InvalidRequestError(f"expected one size for {repeated}, got {rows} and {columns}", "equation")
        x = b.slice(b.reshape(x, [*outer, rows * columns]), {-1: slice(None, None, columns + 1)})
        labels = "".join(labels[axis] for axis in others) + repeated
    return _Term(x, labels)


def _summed(b: Builder, term: _Term, kept: str) -> _Term:
    axes = [axis for axis, label in enumerate(term.labels) if label not in kept]
    labels = "".join(label for label in term.labels if label in kept)
    return _Term(shared.reduced(b, term.value, "SUM", axes, False), labels)


def _product(b: Builder, first: _Term, second: _Term, kept: str) -> _Term:
    first, second = _summed(b, first, kept + second.labels), _summed(b, second, kept + first.labels)
    common = [label for label in first.labels if label in second.labels]
    batch, depth = ("".join(label for label in common if (label in kept) == stays) for stays in (True, False))
    rows, columns = ("".join(label for label in term.labels if label not in common) for term in (first, second))
    items, terms = (broadcast_shape("1", second.sizes(labels), first.sizes(labels)) for labels in (batch, depth))

    def matrices(term: _Term, lines: str) -> Value:
        x, shape = term.ordered(b, batch + lines + depth), (*items, *term.sizes(lines), *terms)
        x = x if x.info.shape == shape else b("broadcast_to", x, shape=shape)
        return b.reshape(x, [math.prod(items), math.prod(term.sizes(lines)), math.prod(terms)])

    x, w = matrices(first, rows), matrices(second, columns)
    if depth and w.info.size and x.info.data_type not in ALL_INTEGERS:
        y = b("gemm", x, w, transpose_b=True)
    else:
        y = shared.reduced(
            b, b.apply("MUL", shared.unsqueezed(b, x, [2]), shared.unsqueezed(b, w, [1])), "SUM", [3], False
        )
    return _Term(b.reshape(y, [*items, *first.sizes(rows), *second.sizes(columns)]), batch + rows + columns)
