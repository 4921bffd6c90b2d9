"""A frame: what the stepper says at one moment, and what it changes in the drawing."""

from dataclasses import dataclass, field

Row = tuple[str, str]  # a heading and its text

FULL_DIGITS = 7


@dataclass(frozen=True)
class Question:
    """The answer that a quiz waits for, a number or a shape, and how far off a number may be."""

    answer: float | tuple[int, ...]
    slack: float = 0.0


@dataclass
class Frame:
    """One moment. `changes` gives parts of the drawing, by id, a state and a gradient to show.

    A box is "future", "known", "unreached", "partial" or "final", and "spent" once a folded one
    has been gone through. An arrow is "future", "known" or "done".
    """

    phase: str  # "Forward" or "Backward"
    rows: list[Row]
    changes: dict[str, tuple[str, str]] = field(default_factory=dict)
    target: str = ""  # the box that this frame is about
    source: str = ""  # the box that the gradient comes from
    arrows: list[str] = field(default_factory=list)
    question: Question | None = None


def ask_for_sum(terms: list[float]) -> tuple[Question, int]:
    """Ask for a sum to within 1%, and say how many digits the numbers that are given must have.

    Where the terms nearly cancel, four digits would not settle the answer.
    """
    total, size = sum(terms), sum(map(abs, terms))
    rounding = size * 10.0 ** (1 - FULL_DIGITS)
    digits = 4 if abs(total) >= size / 4 else FULL_DIGITS
    return Question(total, 0.01 * abs(total) + rounding), digits


def closing_frame(caption: list[tuple[str, str]]) -> Frame:
    """End a pass that follows `wrt=` with what the drawing's caption says of its paths."""
    lines = [text for role, text in caption if role != "key"]
    return Frame("Backward", [("" if k else "Paths", line) for k, line in enumerate(lines)])
