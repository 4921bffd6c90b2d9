"""A frame: what the stepper says at one moment, and what it changes in the drawing."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from xml.etree.ElementTree import Element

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
    has been gone through. An arrow is "future", "known" or "done". The gradient is a line of text,
    or for an array the SVG of a grid to show in place of the final one.
    """

    phase: str  # "Forward" or "Backward"
    rows: list[Row]
    changes: dict[str, tuple[str, str]] = field(default_factory=dict)
    target: str = ""  # the box that this frame is about
    source: str = ""  # the box that the gradient comes from
    arrows: list[str] = field(default_factory=list)
    question: Question | None = None
    entry: int | None = None  # the entry of the target's gradient to mark, counting along the rows


@dataclass
class Playback:
    """A whole pass: its frames, the drawing that they change, and its steps as a table."""

    frames: list[Frame]
    layout: Callable[[], Element]
    table: Callable[[], Iterable[tuple[str, ...]]]  # the headings, and then a row for each step
    alignment: str  # "<" or ">" for each column
    sums: str = ""  # for arrays, the scalar sum behind each entry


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


def listed(items: list[str], most: int) -> str:
    """Write the first few items in one line."""
    return ",   ".join(items if len(items) <= most else [*items[:most], "…"])


def progress(more: int) -> str:
    """Say whether a gradient is complete."""
    return f"a partial sum: {more} more to come" if more else "final"
