"""`check_derivative`: hold a derivative worked out by hand against the engine's."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from autograd.support.floats import quiet
from autograd.testing.diagnosis.explain import explain
from autograd.testing.inputs.answers import answers_of, keys_of
from autograd.testing.inputs.arguments import Shape
from autograd.testing.inputs.problem import Problem
from autograd.testing.numerics.marking import Marker
from autograd.testing.report import DerivativeError, Report, listing
from autograd.text.notation import counted


def check_derivative(
    f: Callable[..., Any],
    derivative: Callable[..., Any] | Mapping[Any, Any] | Sequence[Any],
    *,
    at: Mapping[str, Any] | Sequence[Mapping[str, Any]] | None = None,
    domain: Mapping[str, tuple[float, float]] | None = None,
    shapes: Mapping[str, int | Shape] | None = None,
    order: int = 1,
    reveal: bool = False,
    seed: int = 0,
) -> Report:
    """Check a hand-derived derivative of `f` at many points, and say what is wrong with it.

        check_derivative(lambda x: x * sin(x), lambda x: sin(x) + x * cos(x))
        check_derivative(loss, {"w": my_dw, "b": my_db})

    `f` receives `Value`s. `derivative` receives the same arguments as floats, and returns one
    slope for each; or it is a dict with a function for each variable to check.

    `at` fixes some or all of the arguments, `domain` gives others a (low, high) range, and `shapes`
    makes them arrays. `order=2` checks second derivatives. `reveal=True` adds the right formula to
    the message.

    Returns a `Report`. Raises `DerivativeError` for a wrong derivative, and `ValueError` if the
    check was inconclusive or `f` itself is at fault.
    """
    __tracebackhide__ = True  # pytest and IPython then show the caller's line, not this one
    if order not in (1, 2):
        raise ValueError(f"order must be 1 or 2, but got {order!r}")
    keys = keys_of(derivative, order) if isinstance(derivative, Mapping) else {}
    with quiet(), np.errstate(all="ignore"):
        problem = Problem(f, at, domain, shapes, [name for key in keys for name in key])
        marker = Marker(problem, answers_of(problem, derivative, order), seed)
        marker.sample()
        mistakes, cause = explain([m for m in marker.marks.values() if m.failed], reveal)
    if mistakes:
        raise DerivativeError("\n".join(map(str, mistakes)), mistakes) from cause
    if doubt := marker.doubt():
        raise ValueError(f"the check was inconclusive: {doubt}")
    return _report(marker)


def _report(marker: Marker) -> Report:
    problem, marks = marker.problem, list(marker.marks.values())
    where = counted(marker.used, "point")
    if marker.used == 1:
        where = problem.where(marker.start)
    titles = listing(m.question.title for m in marks)
    lines = [f"✓ {titles} {'is' if len(marks) == 1 else 'are'} right at {where}."]
    if marker.skipped:
        lines.append(f"Skipped {counted(marker.skipped, 'point')} outside the function's domain.")
    if lost := marker.used - min(int(m.seen.min()) for m in marks):
        why = "a slope was lost in rounding"
        if any(m.excused for m in marks):
            why += ", or the hand-derived function overflowed"
        lines[0] = lines[0][:-1] + f" ({lost} did not count: {why})."
    if problem.free and (flat := [m.question.title for m in marks if not m.nonzero]):
        lines.append(f"Note: {listing(flat)} {'was' if len(flat) == 1 else 'were'} 0 everywhere.")
    variables = tuple(m.question.variable for m in marks)
    return Report(variables, marker.used, marker.skipped, tuple(marker.kinks), tuple(lines))
