"""Equations, set out in lines with their equals signs below one another."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from autograd.text.latex import Math

# What stands between two equals signs, in pieces. A line may break before any piece.
Side = list[Math]

EQUALS, TIMES = Math(" = ", " = "), Math(" · ", r" \cdot ")
PLUS, MINUS = Math(" + ", " + "), Math(" − ", " - ")
MOST_LINES = 60
_WIDTH = 60  # characters of text, which typeset are a little narrower than a page


class Equation(NamedTuple):
    """`left` = each of `sides`. Those at the places in `new_lines` start a line if it is long."""

    left: Math
    sides: list[Side]
    new_lines: Sequence[int] = ()
    always_break: bool = False


class Line(NamedTuple):
    """A line, split where it is aligned. `left` is None if it continues an equation."""

    left: Math | None
    right: Math


class TooLong(ValueError):  # noqa: N818
    """A derivation that does not fit on a page."""

    def __init__(self) -> None:
        super().__init__(
            f"this derivation would take more than a page ({MOST_LINES} lines). Take one sample's "
            "loss, a smaller net or a variable nearer the root, or write the model with "
            "autograd.array to get matrix rules. viz.step goes through a larger graph"
        )


def joined(sign: Math, sides: Iterable[Side]) -> Side:
    """Make a sum or a product of several sides."""
    pieces: Side = []
    for side in sides:
        whole = Math("", "").join(side)
        first, *rest = [whole] if len(whole.text) < _WIDTH - 10 else side  # break only long ones
        pieces += [sign + first if pieces else first, *rest]
    return pieces


def lines(equation: Equation) -> Iterator[Line]:
    """Break an equation into lines. A side that repeats the one before it is left out."""
    texts = [equation.left.text, *("".join(x.text for x in side) for side in equation.sides)]
    sides = [(k, side) for k, side in enumerate(equation.sides) if texts[k + 1] != texts[k]]
    is_long = equation.always_break or sum(len(texts[k + 1]) + 3 for k, _ in sides) > _WIDTH
    left: Math | None = equation.left
    right = Math("", "")
    for k, (first, *rest) in sides:
        for piece in [EQUALS + first, *rest]:
            starts = piece.text.startswith(EQUALS.text)
            wanted = starts and ((is_long and k in equation.new_lines) or "\n" in piece.text)
            if right.text and (wanted or _width(right + piece) > _WIDTH):
                yield Line(left, right)
                left, right = None, Math("", "") if starts else Math("  ", r"\quad {}")
            right += piece
    yield Line(left, right)


def _width(math: Math) -> int:
    return max(map(len, math.text.split("\n")))
