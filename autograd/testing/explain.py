"""From marks to `Mistake`s: gather the evidence, have it diagnosed, and put it into words."""

import numpy as np

from autograd.derivative import grad
from autograd.graph import downstream, order
from autograd.notation import expression, partial
from autograd.testing.answers import Answers, Fault, Key, Question
from autograd.testing.diagnose import Detective, Diagnosis
from autograd.testing.problem import Array, Point
from autograd.testing.report import Edges, Mistake, apart, listing
from autograd.testing.slopes import Slopes
from autograd.value import Value

Sample = tuple[Slopes, Array]  # the right slopes at a point, and the student's block


class Marks:
    """How one hand-derived derivative has fared. Arrays have an entry per slope in its block."""

    def __init__(self, question: Question) -> None:
        self.question = question
        shape = len(question.rows), question.columns.stop - question.columns.start
        self.seen = np.zeros(shape, dtype=int)  # at how many points it was clearly right
        self.wrong = np.zeros(shape, dtype=bool)
        self.nonzero = False
        self.samples: list[Sample] = []
        self.first: Sample | None = None  # the first that was wrong
        self.fault: tuple[Slopes, Array | Fault] | None = None  # the first that was no slope
        self.excused: tuple[Slopes, Array | Fault] | None = None

    @property
    def failed(self) -> bool:
        return bool(self.first or self.fault)


def explain(
    answers: Answers, marked: dict[Key, Marks], reveal: bool
) -> tuple[list[Mistake], Exception | None]:
    """Return a mistake for each wrong derivative, and the error that one of them raised, if any."""
    failed = [marks for marks in marked.values() if marks.failed]
    mistakes: list[Mistake] = []
    cause = None
    for marks in failed:
        if marks.fault:
            mistakes.append(_fault(marks.question, *marks.fault, reveal))
            cause = cause or getattr(marks.fault[1], "error", None)
        else:
            mistakes.append(_wrong(answers, marks, [m.question for m in failed], reveal))
    for mistake in mistakes:  # last, or the sentences would use the label for the expression
        root = mistake._root
        if root.op and not root.label and root in downstream(order(root), [mistake._wrt]):
            name = answers.problem.name
            first = mistake.variable.split(", ")[0]
            root.label = name if answers.order == 1 else partial(name, first)
    return mistakes, cause


def _fault(question: Question, slopes: Slopes, given: Array | Fault, reveal: bool) -> Mistake:
    where = question.problem.where(slopes.run.point)
    if isinstance(given, Fault):
        text = f"{question.title} {given.text}"
        text += f", at {where}." if given.error else "" if text.endswith("?") else "."
        return _mistake(question, given.kind, text, slopes, 0, (), reveal)
    entry = int(np.argmin(np.isfinite(given)))
    text = f"{question.title} is not a finite number. {_numbers(question, slopes, given, entry)}"
    return _mistake(question, "unknown", text, slopes, entry, (), reveal)


def _wrong(answers: Answers, marks: Marks, failed: list[Question], reveal: bool) -> Mistake:
    assert marks.first
    question = marks.question
    found, sample = None, marks.first
    for samples in _evidence(answers, marks):
        if found := _diagnose(question, samples, failed):
            sample = sample if found.shown is None else samples[found.shown]
            break
    slopes, given = sample
    wrong = np.flatnonzero(marks.wrong)
    if not found and wrong.size < marks.wrong.size and _left_at_zero(marks):
        found = Diagnosis("missing-path", "has 0 where the slope is not 0")
    found = found or Diagnosis("unknown", "is wrong, and no single usual mistake explains it")

    text = f"{question.title} {found.text}."
    if wrong.size < marks.wrong.size:
        entries = listing((question.entry(k) for k in wrong[:100]), 8) if wrong.size <= 100 else ""
        text += f" Wrong entries: {entries or f'{wrong.size:,} of {marks.wrong.size:,}'}."
    gap = abs(given - question.block(slopes.jacobian)) * marks.wrong
    entry = int(np.argmax(np.nan_to_num(gap)))
    text += " " + _numbers(question, slopes, given, entry)
    return _mistake(question, found.kind, text, slopes, entry, found.edges, reveal)


def _left_at_zero(marks: Marks) -> bool:
    return len(marks.samples) > 0 and not any(
        given[marks.wrong].any() for _, given in marks.samples
    )


def _evidence(answers: Answers, marks: Marks) -> list[list[Sample]]:
    """Choose the samples to diagnose from: those at which rounding plays no part.

    With x fixed at 2, a missing x looks just like a missing 2, so points nearby are added. If that
    finds nothing, the formula may hold only for the fixed values, and we try with fewer moved.
    """
    question, problem = marks.question, answers.problem
    rng = np.random.default_rng(0)
    fixed, own = np.zeros((2, len(problem.labels)), dtype=bool)
    for name in problem.at[0].keys() & problem.spans.keys():
        fixed[problem.spans[name]] = True
    own[question.columns] = True

    def near(point: Point, which: Array) -> list[Sample]:
        step = rng.uniform(-0.3, 0.3, len(which)) * np.where(point.x, abs(point.x), 1.0)
        try:
            slopes = Slopes(problem.run(point.moved(which * step)))
        except (ArithmeticError, ValueError):
            return []
        given = question.read(answers(slopes.run.point)[question.key])
        if isinstance(given, Fault) or not np.isfinite([*given.flat, *slopes.run.values]).all():
            return []
        return [(slopes, given)]

    def clear(samples: list[Sample]) -> list[Sample]:
        block = question.block
        kept = [x for x in samples if block(x[0].noise).sum() <= 1e-5 * block(x[0].bulk).sum()]
        calm = [x for x in kept if not x[0].saturated]
        return calm if len(calm) >= 8 else kept

    assert marks.first
    point = marks.first[0].run.point
    moves = [fixed, fixed & own] if (fixed & ~own).any() else [fixed]
    sets = (
        clear(marks.samples + [x for _ in range(12 * which.any()) for x in near(point, which)])
        for which in moves
    )
    return [samples for samples in sets if samples]


def _diagnose(
    question: Question, samples: list[Sample], failed: list[Question]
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
                return Diagnosis("swapped", f"is swapped: what was given is {other.title}")
        return None

    if question.shape[1:] and question.shape == question.shape[::-1] and matches(question, True):
        return Diagnosis("swapped", "is transposed: its rows should be its columns")
    problem = question.problem
    # For (y − a)², ∂/∂y is −∂/∂a. Unless both are wrong, the simpler story is a lost sign.
    found = swaps(failed) or Detective(question, samples).diagnose()
    if found is None or found.kind == "wrong-rule":
        return swaps([Question(problem, (*question.key[:-1], x)) for x in problem.shapes]) or found
    return found


def _numbers(question: Question, slopes: Slopes, given: Array, entry: int) -> str:
    yours, right = apart(given.flat[entry], question.block(slopes.jacobian).flat[entry])
    subject = f"entry {question.entry(entry)}" if question.shape else "it"
    where = question.problem.where(slopes.run.point)
    return f"At {where}, {subject} is {yours} but should be {right}."


def _mistake(
    question: Question, kind: str, text: str, slopes: Slopes, entry: int, edges: Edges, reveal: bool
) -> Mistake:
    """Make the mistake, with the graph of the one entry that its text quotes."""
    leaves = slopes.run.leaves[question.columns]
    row, column = divmod(entry, len(leaves))
    root: Value = slopes.run.outputs[question.rows[row]]
    on_paths = downstream(order(root), [leaves[column]])
    edges = tuple((n, i) for n, i in edges if n in on_paths and n.operands[i] in on_paths)
    if reveal:
        right = expression(grad(root, leaves[column]), width=400)
        text += f" The right formula is {question.title}{question.entry(entry)} = {right}."
    return Mistake(question.variable, kind, text, root, leaves[column], edges)
