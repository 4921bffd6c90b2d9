"""From marks to `Mistake`s: gather the evidence, have it diagnosed, and put it into words."""

from collections.abc import Iterator

import numpy as np

from autograd.derivative import grad
from autograd.graph import downstream, order
from autograd.testing.diagnosis.diagnose import Detective, Diagnosis
from autograd.testing.diagnosis.words import in_full
from autograd.testing.inputs.arguments import Floats
from autograd.testing.inputs.questions import Fault, Question
from autograd.testing.inputs.variables import Point
from autograd.testing.numerics.marking import Marks, Sample
from autograd.testing.numerics.slopes import Slopes
from autograd.testing.report import Edges, Mistake, apart, listing
from autograd.text.notation import partial
from autograd.value import Value

# A second derivative's edges are in the first's formula, which may be another exercise's answer.
_WITHOUT_FORMULA = {
    "sign": "gets a sign wrong",
    "missing-path": "leaves out a path",
    "missing-factor": "leaves out a factor",
    "constant-factor": "gets a constant factor wrong",
    "wrong-rule": "uses a wrong rule",
}


def explain(
    marked: list[Marks], reveal: bool, locate: bool = True
) -> tuple[list[Mistake], Exception | None]:
    """Return a mistake for each wrong derivative, and the error that one of them raised, if any."""
    failed = [marks for marks in marked if marks.failed]
    mistakes: list[Mistake] = []
    cause = None
    for marks in failed:
        if marks.fault:
            mistakes.append(_fault(marks.question, *marks.fault, reveal))
            cause = cause or getattr(marks.fault[1], "error", None)
        else:
            mistakes.append(_wrong(marks, [m.question for m in failed], reveal))
    for mistake in mistakes:  # last, or the sentences would use the label for the expression
        root = mistake._root
        if root.op and not root.label and root in downstream(order(root), [mistake._wrt]):
            name = failed[0].question.problem.name
            first = mistake.variable.split(", ")[0]
            root.label = name if len(failed[0].question.key) == 1 else partial(name, first)
    return mistakes, cause


def _fault(question: Question, slopes: Slopes, given: Floats | Fault, reveal: bool) -> Mistake:
    where = question.problem.where(slopes.run.point)
    if isinstance(given, Fault):
        text = _sentence(question, given.text) + (
            f"\n  That was at {where}." if given.error else ""
        )
        return _mistake(question, given.kind, text, slopes, 0, (), reveal)
    entry = int(np.argmin(np.isfinite(given)))
    text = f"{question.title} is not a finite number.{_numbers(question, slopes, given, entry)}"
    return _mistake(question, "unknown", text, slopes, entry, (), reveal)


def _wrong(marks: Marks, failed: list[Question], reveal: bool) -> Mistake:
    assert marks.first
    question = marks.question
    found, sample = None, marks.first
    for samples in _evidence(marks):
        if found := _diagnose(question, samples, failed, reveal):
            sample = sample if found.shown is None else samples[found.shown]
            break
    slopes, given = sample
    wrong = np.flatnonzero(marks.wrong)
    if not found and wrong.size < marks.wrong.size and _left_at_zero(marks):
        found = Diagnosis("missing-path", "has 0 where the slope is not 0")
    found = found or Diagnosis("unknown", _unexplained(marks))

    if len(question.key) == 2 and found.edges and not reveal:
        found.text = _WITHOUT_FORMULA[found.kind] + " in differentiating the first derivative"

    text = _sentence(question, found.text)
    if wrong.size < marks.wrong.size:
        text += f" Wrong entries: {listing(map(question.entry, wrong.tolist()), 8)}."
    gap = abs(given - question.block(slopes.jacobian)) * marks.wrong
    entry = int(np.argmax(np.nan_to_num(gap)))
    text += _numbers(question, slopes, given, entry)
    return _mistake(question, found.kind, text, slopes, entry, found.edges, reveal)


def _sentence(question: Question, text: str) -> str:
    return f"{question.title} {text}" + ("" if text.endswith(("?", ".")) else ".")


def _unexplained(marks: Marks) -> str:
    """With no diagnosis, say what can still be seen from the numbers."""
    right = near = total = 0
    for slopes, given in marks.samples:
        block = marks.question.block
        if block(slopes.clear).all() and not slopes.saturated:
            gap, size = abs(given - block(slopes.jacobian)).max(), block(slopes.magnitude).max()
            right, near, total = (
                right + (gap <= 1e-9 * size),
                near + (gap <= 1e-3 * size),
                total + 1,
            )
    text = "is wrong, and no single usual mistake explains it"
    if total >= 8 and near >= 0.9 * total and right < total / 5:
        return f"{text}. It is very close: is a number rounded, or in float32?"
    if total >= 8 and total / 5 <= right < total:
        return f"{text}. It is right at {right} of {total} points: is a case missing?"
    return text


def _left_at_zero(marks: Marks) -> bool:
    return len(marks.samples) > 0 and not any(
        given[marks.wrong].any() for _, given in marks.samples
    )


def _evidence(marks: Marks) -> Iterator[list[Sample]]:
    """Choose the samples to diagnose from: those at which rounding plays no part.

    With x fixed at 2, a missing x looks just like a missing 2, so points nearby are added. If that
    finds nothing, the formula may hold only for the fixed values, and we try with fewer moved.
    """
    question, problem = marks.question, marks.question.problem
    rng = np.random.default_rng(0)
    fixed, own = problem.mask(problem.at[0]), problem.mask(question.key)

    def near(point: Point, which: Floats) -> list[Sample]:
        step = rng.uniform(-0.3, 0.3, len(which)) * np.where(point.x, abs(point.x), 1.0)
        try:
            slopes = Slopes(problem.run(point.moved(which * step)))
        except (ArithmeticError, ValueError):
            return []
        given = marks.claim(slopes.run.point)
        if isinstance(given, Fault) or not np.isfinite([*given.flat, *slopes.run.values]).all():
            return []
        return [(slopes, given)]

    def clear(samples: list[Sample]) -> list[Sample]:
        block = question.block
        kept = [x for x in samples if block(x[0].noise).sum() <= 1e-5 * block(x[0].magnitude).sum()]
        calm = [x for x in kept if not x[0].saturated]
        return calm if len(calm) >= 8 else kept

    assert marks.first
    point = marks.first[0].run.point
    for which in [fixed, fixed & own] if (fixed & ~own).any() else [fixed]:
        nearby = [x for _ in range(12) for x in near(point, which)] if which.any() else []
        if samples := clear(marks.samples + nearby):
            yield samples


def _diagnose(
    question: Question, samples: list[Sample], failed: list[Question], reveal: bool
) -> Diagnosis | None:
    """Look for the right numbers in the wrong place, and else for a slip in the chain rule."""

    def matches(other: Question, transposed: bool = False) -> bool:
        for slopes, given in samples:
            right, noise = other.block(slopes.jacobian), other.block(slopes.noise)
            given = given.reshape(question.shape).T.reshape(given.shape) if transposed else given
            if not (abs(given - right) <= 1e-6 * abs(right) + 10 * noise).all():
                return False
        return any(given.any() for _, given in samples)

    def swaps(others: list[Question]) -> Diagnosis | None:
        for other in others:
            if other.key != question.key and other.shape == question.shape and matches(other):
                return Diagnosis("swapped", f"is mixed up: what was given is {other.title}")
        return None

    if question.shape[1:] and question.shape == question.shape[::-1] and matches(question, True):
        return Diagnosis("swapped", "is transposed: its rows should be its columns")
    problem = question.problem
    if len(question.key) == 2:
        failed = [*failed, Question(problem, question.key[:1])]  # differentiated only once
    # For (y − a)², ∂/∂y is −∂/∂a. Unless both are wrong, the simpler story is a lost sign.
    found = swaps(failed) or Detective(question, samples, reveal).diagnose()
    if found is None or found.kind == "wrong-rule":
        return swaps([Question(problem, (*question.key[:-1], x)) for x in problem.shapes]) or found
    return found


def _numbers(question: Question, slopes: Slopes, given: Floats, entry: int) -> str:
    yours, right = apart(given.flat[entry], question.block(slopes.jacobian).flat[entry])
    subject = f"Entry {question.entry(entry)}" if question.shape else "It"
    where = question.problem.where(slopes.run.point)
    return f"\n  {subject} is {yours} but should be {right}, at {where}."


def _mistake(
    question: Question, kind: str, text: str, slopes: Slopes, entry: int, edges: Edges, reveal: bool
) -> Mistake:
    """Make the mistake, with the graph of the one entry that its text quotes."""
    leaves = slopes.run.leaves[question.columns]
    row, column = divmod(entry, len(leaves))
    root: Value = slopes.run.outputs[question.rows[row]]
    on_paths = downstream(order(root), [leaves[column]])
    edges = tuple((n, i) for n, i in edges if n in on_paths and n.operands[i] in on_paths)
    answer = ""
    if reveal:
        right = in_full(grad(root, leaves[column]))
        answer = f"\n  The right formula is {question.title}{question.entry(entry)} = {right}."
        problem = question.problem
        if len(problem.graphs) > 1 or not problem.free:  # f branches, or may do so unseen
            answer += f"\n  It holds on the branch that {problem.name} takes there."
    return Mistake(question.variable, kind, text, root, leaves[column], edges, answer)
