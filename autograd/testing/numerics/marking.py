"""Marking: at each point, is the hand-derived slope right, wrong, or too close to call?"""

import numpy as np

from autograd import graph
from autograd.support.floats import show
from autograd.testing.inputs.answers import Answer, Fault, Key, Question
from autograd.testing.inputs.arguments import Floats, Mask
from autograd.testing.inputs.problem import Point, Problem, Run
from autograd.testing.numerics.differences import blame, near_kink, one_sided, scale, second_opinion
from autograd.testing.numerics.slopes import Slopes
from autograd.testing.report import apart
from autograd.text.notation import counted
from autograd.value import Value

RELATIVE = 1e-6  # the error that any answer is allowed, besides rounding
ENOUGH = 8  # sampled points at which each slope must be seen to be right

Sample = tuple[Slopes, Floats]  # the right slopes at a point, and the student's block


class Marks:
    """How one hand-derived derivative has fared. Arrays have an entry per slope in its block."""

    def __init__(self, question: Question, answer: Answer) -> None:
        self.question, self.answer = question, answer
        shape = len(question.rows), question.columns.stop - question.columns.start
        self.seen = np.zeros(shape, dtype=int)  # at how many points it was clearly right
        self.wrong = np.zeros(shape, dtype=bool)
        self.nonzero = False
        self.excused = False  # it overflowed at a point where a right formula may
        self.samples: list[Sample] = []
        self.first: Sample | None = None  # the first that was wrong
        self.fault: tuple[Slopes, Floats | Fault] | None = None  # the first that was no slope

    @property
    def failed(self) -> bool:
        return bool(self.first or self.fault)

    def claim(self, point: Point, edited: object = None) -> Floats | Fault:
        """Return the block that the answer gives at a point, or that an edited copy of it does."""
        return self.question.read(self.answer(point, edited)[self.question.key])

    def tolerance(self, slopes: Slopes) -> Floats:
        """Return how far each slope in the block may be off."""
        block = self.question.block
        return RELATIVE * abs(block(slopes.jacobian)) + block(slopes.noise) + 1e-300

    def agrees(self, slopes: Slopes, given: Floats) -> Mask:
        """Tell which of these slopes are right."""
        return abs(given - self.question.block(slopes.jacobian)) <= self.tolerance(slopes)


def _overflowed(given: Floats | Fault) -> bool:
    """Where NumPy gives inf or nan, `math` raises one of these."""
    return not isinstance(given, Fault) or isinstance(given.error, ArithmeticError | ValueError)


def _outline(node: Value) -> tuple[object, ...]:
    return node.op or str(node.label), *(x for x in node.operands if graph.is_constant(x))


class Marker:
    """Goes from point to point, and marks each answer right, wrong or too close to call."""

    def __init__(self, problem: Problem, answers: list[Answer], seed: int) -> None:
        self.problem, self.answers, self.seed = problem, answers, seed
        self.rng = np.random.default_rng(seed)
        self.marks: dict[Key, Marks] = {}
        self.used = self.skipped = 0
        self.kinks: list[str] = []
        self.needed = ENOUGH if problem.free else 1

    def sample(self) -> None:
        problem, wanted = self.problem, 0
        for run in problem.runs(self.seed):
            if run is None:
                self.skipped += 1
                continue
            slopes = Slopes(run) if self.used else self.begin(run)
            # Small graphs are cheap, so they get more points, to reach rarely taken branches.
            cost = len(slopes.nodes) * min(2, len(slopes.run.outputs))
            wanted = wanted or max(len(problem.at), min(64, max(24, 800 // cost)))
            self.mark(slopes)
            self.used += 1
            failed = any(marks.failed for marks in self.marks.values())
            if problem.free and self.used >= wanted and (failed or not self.doubt()):
                break

    def begin(self, run: Run) -> Slopes:
        """Set the questions, now that the shape of f's result is known."""
        problem, point, values = self.problem, run.point, run.values
        self.start = point
        for answer in self.answers:
            answer.settle(point)
        asked = {key: answer for answer in self.answers for key in answer.keys}
        firsts = dict.fromkeys(key[0] for key in asked if len(key) == 2)
        problem.twice = [k for name in firsts for k in range(len(point.x))[problem.spans[name]]]
        self.marks = {key: Marks(Question(problem, key), answer) for key, answer in asked.items()}
        self.checked = problem.mask(name for key in self.marks for name in key)
        slopes = Slopes(problem.run(point))
        if not np.array_equal(slopes.run.values[: len(values)], values):
            raise ValueError(f"{problem.name} gave two results at one point: fix its randomness")
        return slopes

    def mark(self, slopes: Slopes) -> None:
        for node in filter(graph.is_home_made, slopes.nodes):
            graph.slopes(node)  # raises, and says how to declare the op
        self.problem.graphs.add(hash(tuple(map(_outline, slopes.nodes))))
        point = slopes.run.point
        low, high = self.bounds(slopes)
        smooth = low is high
        due = self.used < 8 or self.used % 3 == 0 or not self.problem.free
        if due and smooth and not slopes.extreme:
            self.verify_f(slopes, self.checked * self.rng.uniform(0.5, 1.5, len(point.x)))
        for key, answer in (item for each in self.answers for item in each(point).items()):
            marks = self.marks[key]
            block = marks.question.block
            given, clear = marks.question.read(answer), block(slopes.clear)
            if isinstance(given, Fault) or not np.isfinite(given).all():
                if _overflowed(given) and (slopes.saturated or not (smooth and clear.any())):
                    marks.excused = True
                else:
                    marks.fault = marks.fault or (slopes, given)
                continue
            right = block(slopes.jacobian)
            gap = np.maximum(block(low) - given, given - block(high))
            agrees = gap <= marks.tolerance(slopes)
            marks.seen += agrees & clear
            marks.nonzero |= bool(right.any())
            if smooth:
                marks.samples.append((slopes, given))
            if (~agrees & ~marks.wrong).any():
                self.confirm(marks, slopes, given, np.where(agrees, 0, gap), smooth)

    def confirm(
        self, marks: Marks, slopes: Slopes, given: Floats, gap: Floats, smooth: bool
    ) -> None:
        """Before calling a gap a mistake, rule out the student's rounding, and a fault of f's."""
        question, point = marks.question, slopes.run.point
        if slopes.extreme:  # a part of a right formula may have overflowed, and left anything
            return
        allowed = 2 * question.block(slopes.wide_noise)  # so that all digits may be lost
        # A formula that loses digits gives other numbers when its input is nudged.
        for size in (1e-14, -1e-14, 1e-13, -1e-12) if smooth else ():
            step = size * point.x * self.checked * self.rng.uniform(0.5, 1.5, len(point.x))
            nearby = marks.claim(point.moved(step))
            if not isinstance(nearby, Fault):
                allowed += 10 * np.minimum(abs(nearby - given), 1e-9 * abs(given) + 1e-9)
        wrong = gap > allowed
        if wrong.any() and not marks.failed:
            entry = int(np.argmax(np.where(wrong, gap, 0)))
            column = question.columns.start + entry % given.shape[1]
            if smooth:
                self.verify_f(slopes, np.arange(len(point.x)) == column)
            marks.first = slopes, given
        marks.wrong |= wrong

    def verify_f(self, slopes: Slopes, weights: Floats) -> None:
        """Make sure that the engine's answer is f's slope, before holding anyone to it."""
        problem, point = self.problem, slopes.run.point
        if not second_opinion(problem, slopes, weights * scale(point.x)).differs.any():
            return
        for column in np.flatnonzero(weights):
            size = scale(point.x[column])
            opinion = second_opinion(problem, slopes, size * (np.arange(len(point.x)) == column))
            for row in np.flatnonzero(opinion.differs):
                engine, measured = apart(slopes.jacobian[row, column], opinion.slope[row] / size)
                raise ValueError(
                    f"the fault is in {problem.name}, not in the derivative: "
                    f"{blame(slopes.nodes)[0]}. At {problem.where(point)}, its graph gives a slope "
                    f"of {engine} for {problem.labels[column]}, but finite differences give "
                    f"{measured}"
                )

    def bounds(self, slopes: Slopes) -> tuple[Floats, Floats]:
        """Return the least and greatest right answers: one and the same, except at a kink."""
        problem, point = self.problem, slopes.run.point
        low = high = slopes.jacobian
        # A sampled number never lands on a kink, so only the fixed ones need a look.
        columns = np.flatnonzero(problem.mask(point.fixed) & self.checked)
        if not columns.size or not near_kink(problem, slopes, columns):
            return low, high
        for column in columns.tolist():
            left, right = one_sided(problem, slopes, column)
            for row in np.flatnonzero(~np.isnan(left)):
                if low is high:
                    low, high = low.copy(), high.copy()
                low[row, column], high[row, column] = sorted((left[row], right[row]))
                sides = [show(round(side[row], 9)) for side in (left, right)]
                if sides[0] != sides[1] and len(self.kinks) < 5:
                    self.kinks.append(
                        f"There is a kink at {problem.where(point)}: the slope for "
                        f"{problem.labels[column]} is {sides[0]} from the left and {sides[1]} "
                        "from the right. Either one passes, as does anything between."
                    )
        return low, high

    def doubt(self) -> str:
        """Say why there is not evidence enough for a pass, if there is not."""
        name = self.problem.name
        if self.used < self.needed:
            tried = counted(self.used + self.skipped, "point")
            return (
                f"{name} is finite at {self.used} of {tried}. "
                "Say where it is defined with domain= or at="
            )
        for marks in self.marks.values():
            if (least := int(marks.seen.min())) < self.needed:
                what = marks.question.title + marks.question.entry(int(marks.seen.argmin()))
                why = "it is infinite or lost in rounding, as in a saturated unit"
                if marks.excused:
                    why += ", or the hand-derived function overflows"
                return (
                    f"{what} could be judged at {least} of {counted(self.used, 'point')}. "
                    f"At the rest, {why}. Choose other points with domain= or at="
                )
        return ""
