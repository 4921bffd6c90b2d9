"""Comparing a trace with another run of its function: node by node, or by the numbers."""

from __future__ import annotations

import math
import operator
from collections.abc import Mapping, Sequence
from functools import cache
from itertools import repeat
from typing import Any

import numpy as np

from autograd import ops
from autograd.compiled.tables import Lookup
from autograd.compiled.trace.tracer import Sample, Trace, numbers
from autograd.graph import dot_parts, order, slopes
from autograd.op import Term
from autograd.support.floats import quiet
from autograd.value import Value


def made_again(trace: Trace, eager: list[Term], sample: Sample, seed: int) -> bool:
    """Tell whether an eager run made the traced graph, with floats for what the inputs decide."""
    row = [x for part in sample for x in np.ravel(part).tolist()]
    row += np.random.default_rng(seed).random(len(trace.inputs) - len(row)).tolist()
    known: dict[Any, Term] = dict(zip(trace.inputs, row, strict=True))
    with quiet():
        for node in trace.nodes:
            if node.op and node in trace.of_inputs:
                known[node] = node.op(*map(known.get, node.operands, node.operands))
            elif isinstance(node.op, Lookup) and node.operands[1] in trace.of_inputs:
                _, index, column = numbers([known.get(x, x) for x in node.operands])
                known[node] = node.op.table[int(index), int(column)]
    return difference(trace, eager, known, {}) is None


def difference(
    trace: Trace,
    outputs: Sequence[Term],
    known: Mapping[Value, Term],
    detached: Mapping[Value, Value],
) -> Term | None:
    """Find where a trace differs from the graph behind `outputs`, by giving each node its twin.

    `known` holds twins to begin with, and `detached` the sources of the other graph's leaves.
    """
    fixed: list[Term] = [*trace.parameters, *trace.constants]
    twins = dict(zip(fixed, fixed, strict=True))
    twins.update(known.items())

    def pair_up(ours: Sequence[Term], theirs: Sequence[Term]) -> bool:
        expected = tuple(map(twins.setdefault, ours, theirs))
        if len(ours) != len(theirs):
            return False
        return expected == tuple(theirs) or all(map(_is_same, expected, theirs))

    @cache  # the dots of a layer share their lists
    def pair_up_once(ours: Sequence[Term], theirs: Sequence[Term]) -> bool:
        return pair_up(ours, theirs)

    if not pair_up(trace.outputs, outputs):
        return trace.outputs[0]
    for node in reversed(trace.nodes):
        if node in known or node not in twins:
            continue
        twin = twins[node]
        if not isinstance(twin, Value) or (twin is node and trace.varies(node)):  # kept since then
            return node
        if node.op is twin.op is ops.dot:
            (w, x, b), (twin_w, twin_x, twin_b) = dot_parts(node), dot_parts(twin)
            same = pair_up_once(w, twin_w) and pair_up_once(x, twin_x) and pair_up([b], [twin_b])
        elif isinstance(node.op, Lookup):  # its first operand is the entry that this row chose
            same = isinstance(twin.op, Lookup) and twin.op.table is node.op.table
            same = same and pair_up(node.operands[1:], twin.operands[1:])
        else:
            theirs = (detached[twin],) if twin in detached else twin.operands
            same = twin.op is node.op and pair_up(trace.below(node), theirs)
        if not same:
            return node

    # A captured Value may also be one that each call makes anew, with the same number.
    fresh = [x for x in trace.captured if twins.get(x, x) is not x]
    weights = set(trace.parameters) if fresh else set()
    for node in fresh:
        twin = twins[node]
        if twin in weights or twin in detached or not _is_same(*numbers([node, twin])):
            return node
        if isinstance(twin, Value) and twin.op is not node.op:
            return node
    return None


def _is_same(a: Term, b: Term) -> bool:
    if isinstance(a, Value) or isinstance(b, Value):
        return a is b
    return math.isclose(a, b, rel_tol=1e-13) or (math.isnan(a) and math.isnan(b))


def has_gradient(trace: Trace, eager: list[Term]) -> bool:
    """Tell whether a trace has an eager result's gradient, judging by one random direction."""
    moves = np.random.default_rng(0).normal(size=len(trace.parameters)).tolist()
    direction = dict(zip(trace.parameters, moves, strict=True))
    return are_close(
        _derivatives(trace.nodes, trace.outputs, direction),
        _derivatives(order(*values_in(eager)), eager, direction),
    )


def _derivatives(
    nodes: list[Value], outputs: list[Term], direction: dict[Value, float]
) -> list[float]:
    """Return the outputs' directional derivatives. Forward mode needs no loop over the edges."""
    tangents: dict[Any, float] = direction.copy()
    for node in nodes:
        if node.op:
            moves, factors = [*map(tangents.get, node.operands, repeat(0.0))], slopes(node)
            tangent = sum(map(operator.mul, moves, factors))
            if math.isnan(tangent):  # a closed gate or a constant passes nothing, not even 0 × inf
                tangent = sum(a * b for a, b in zip(moves, factors, strict=True) if a and b)
            tangents[node] = tangent
    return [tangents.get(x, 0.0) for x in outputs]


def are_close(ours: list[float], theirs: list[float]) -> bool:
    """Tell whether numbers agree but for rounding."""
    scale = np.abs(np.nan_to_num(theirs, posinf=0, neginf=0)).max(initial=1)
    return np.allclose(ours, theirs, rtol=1e-9, atol=1e-13 * scale, equal_nan=True)


def values_in(items: Sequence[Term]) -> list[Value]:
    return [x for x in items if isinstance(x, Value)]
