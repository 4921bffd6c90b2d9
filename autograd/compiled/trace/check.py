"""The check of a trace: an eager run on other rows must do what the traced graph does.

Most often it makes the very same graph, which proves that values and gradients agree for any
weights. If not, that row is traced too. The two traces must be the same graph, and the second must
have the eager run's values and gradients.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from itertools import cycle, islice, repeat
from typing import Any

import numpy as np

from autograd import ops
from autograd.arrays import wrap
from autograd.arrays.groups import watching
from autograd.compiled.tables import Lookup
from autograd.compiled.trace.noise import drawing_from
from autograd.compiled.trace.refusal import Line, TraceError, raised_at, refuse
from autograd.compiled.trace.tracer import Function, Sample, Trace, flatten, numbers
from autograd.compiled.trace.variables import Variables
from autograd.graph import dot_parts, downstream, is_home_made, order, slopes
from autograd.op import Term
from autograd.support.floats import quiet, warn
from autograd.support.hook import tracer
from autograd.value import Value

Result = tuple[tuple[int, ...], list[Term]]  # a shape, and the items in one list

_RESET = "If it keeps state, reset that first, as it was called to trace it"


def checked_trace(
    function: Function, samples: Sequence[Sample], parameters: Sequence[Value], *, gradient: bool
) -> Trace:
    """Trace `function` on the first sample, and hold that against eager runs on the others."""
    trace = _trace(function, samples[0], parameters, seed=0)
    if gradient and len(trace.outputs) != 1:
        raise ValueError(f"a loss must be one number, but it has the shape {trace.shape}")
    if not trace.outputs:
        raise ValueError("the function gave no numbers")

    variables = Variables(function)  # after the first call, which may set things up
    rows = enumerate(cycle([*samples[1:], samples[0]]), start=1)  # each with a seed for its noise

    def check(*, budget: int, fewest: int, most: int) -> None:
        """Check on as many rows as a budget of edges pays for."""
        calls = min(max(budget // (trace.size + 1), fewest), most)
        for seed, sample in islice(rows, calls):
            _check(trace, function, sample, seed)

    with _shifted_grads([*parameters, *trace.captured] if gradient else []):
        check(budget=5_000, fewest=1, most=6)
        changed = [variable for variable in variables.found if variable.has_changed()]
        for variable in changed:
            if variable.is_generator:
                cause = "it draws random numbers, which would be the same for every sample"
                refuse(
                    f"{cause}; use nn.Dropout, or pass them as data", variables.line_of(variable)
                )
        if changed:  # it may only keep a log, or its state may show late
            check(budget=200_000, fewest=10, most=1_000)
        elif any(variable.makes_generators for variable in variables.found):  # maybe unseeded
            check(budget=0, fewest=10, most=10)
    if changed:
        warn(
            f"this function changes `{changed[0].name}` when it is called, but compiled code calls "
            "it only to trace and check it. For one call a row, pass compiled=False"
        )
    return trace


def _check(trace: Trace, function: Function, sample: Sample, seed: int) -> None:
    """Raise `TraceError` unless the trace holds for this sample, with noise from this seed."""
    shape, eager = run_eagerly(function, sample, seed)
    if shape == trace.shape and not _flaw(trace) and _made_again(trace, eager, sample, seed):
        return

    second = _trace(function, sample, trace.parameters, seed, locate=True)
    if flaw := _flaw(second):
        refuse(flaw[1], _line_of(second, flaw[0]))
    for kept in filter(trace.varies, second.captured):
        refuse(f"it keeps a number from one row for the next. {_RESET}", _line_of(second, kept))
    known = dict(zip(second.inputs, trace.inputs, strict=False))
    differing = _difference(second, trace.outputs, known, trace.detached)
    if (
        differing is not None
        or second.shape != trace.shape
        or len(second.inputs) != len(trace.inputs)
    ):
        refuse(
            "another call gave another result than the traced graph does, so it keeps state, draws "
            f"random numbers or reads a .grad. {_RESET}",
            _line_of(second, differing),
        )
    behind = order(*_values(eager))
    agrees = shape == second.shape and _are_close(numbers(second.outputs), numbers(eager))
    agrees = agrees and trace.of_inputs.isdisjoint(behind)  # or else it kept the traced sample
    if agrees and trace.parameters:
        agrees = _has_gradient(second, eager) or _has_gradient(
            second,  # at a tie, `np.maximum` and the like share the gradient only on an `Array`
            _call(function, _as_arrays(sample), seed)[1],
        )
    if not agrees:
        held = {x for node in behind for x in numbers([node, *node.operands])}
        computed = (node for node in second.nodes if node not in second.of_inputs)
        refuse(
            f"an eager run on plain numbers gave another result than its graph does. {_RESET}",
            _line_of(second, next((node for node in computed if node.data not in held), None)),
        )


def _trace(
    function: Function, sample: Sample, weights: Sequence[Value], seed: int, *, locate: bool = False
) -> Trace:
    try:
        with drawing_from(np.random.default_rng(seed)):
            return Trace(function, sample, weights, locate=locate)
    except (TraceError, MemoryError):
        raise
    except Exception as error:
        failure = error
    run_eagerly(function, sample, seed)  # if this fails too, its error is the one to show
    try:
        refuse(
            f"it works on plain numbers but not on Values ({type(failure).__name__}: {failure})",
            raised_at(failure),
        )
    except TraceError as error:
        raise error from failure


def run_eagerly(function: Function, sample: Sample, seed: int) -> Result:
    """Run the function on floats, as `compiled=False` does, or if need be on `Array`s of them."""
    try:
        return _call(function, [np.copy(x) if np.ndim(x) else x for x in sample], seed)
    except Exception:
        with suppress(Exception):
            return _call(function, _as_arrays(sample), seed)
        raise


def _as_arrays(sample: Sample) -> Sample:
    """With these, NumPy's calls on plain arrays of `Value`s go by our rules, as in a trace."""
    return [wrap(x.astype(object)) if np.ndim(x) else x for x in sample]


def _call(function: Function, arguments: Sample, seed: int) -> Result:
    token = tracer.set(None)  # a traced function may itself compile another
    try:
        noise = drawing_from(np.random.default_rng(seed))
        with quiet(), np.errstate(all="ignore"), noise, watching(None):  # nothing will be drawn
            return flatten(function(*arguments))
    finally:
        tracer.reset(token)


@contextmanager
def _shifted_grads(leaves: Sequence[Value]) -> Iterator[None]:
    """Change each `.grad` for a while, as training does, to show a function that reads one."""
    grads = [leaf.grad for leaf in leaves]
    for leaf, grad in zip(leaves, grads, strict=True):
        leaf.grad = grad + 1.0
    try:
        yield
    finally:
        for leaf, grad in zip(leaves, grads, strict=True):
            leaf.grad = grad


def _flaw(trace: Trace) -> tuple[Value, str] | None:
    """Find a node that no compiled graph may hold, and say why."""
    old = [node for node in trace.captured if node.op]
    behind = order(*old)
    for node in *trace.nodes, *behind:
        if is_home_made(node):
            return node, "it has a node with a home-made _backward; declare the rule with Op"
    varying = downstream(behind, [*trace.parameters, *trace.inputs]) if old else set()
    for node in varying.intersection(old):
        return node, f"it uses a Value that was computed from a parameter before the call. {_RESET}"
    return None


def _made_again(trace: Trace, eager: list[Term], sample: Sample, seed: int) -> bool:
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
    return _difference(trace, eager, known, {}) is None


def _difference(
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


def _has_gradient(trace: Trace, eager: list[Term]) -> bool:
    """Tell whether a trace has an eager result's gradient, judging by one random direction."""
    moves = np.random.default_rng(0).normal(size=len(trace.parameters)).tolist()
    direction = dict(zip(trace.parameters, moves, strict=True))
    return _are_close(
        _derivatives(trace.nodes, trace.outputs, direction),
        _derivatives(order(*_values(eager)), eager, direction),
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


def _are_close(ours: list[float], theirs: list[float]) -> bool:
    """Tell whether numbers agree but for rounding."""
    scale = np.abs(np.nan_to_num(theirs, posinf=0, neginf=0)).max(initial=1)
    return np.allclose(ours, theirs, rtol=1e-9, atol=1e-13 * scale, equal_nan=True)


def _values(items: Sequence[Term]) -> list[Value]:
    return [x for x in items if isinstance(x, Value)]


def _line_of(trace: Trace, x: Term | None) -> Line | None:
    """Return the line that made a node, or else first used it, or else made the last node."""
    if isinstance(x, Value) and x in trace.lines:
        return trace.lines[x]
    users = (node for node in trace.nodes if any(operand is x for operand in node.operands))
    return next(map(trace.lines.get, [*users, *trace.made[-1:]]), None)
