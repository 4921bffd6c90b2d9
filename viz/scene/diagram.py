"""What a drawing of arrays shows: words and plain numbers, which keep no graph alive."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from viz.scene.labels import Line


@dataclass(eq=False)
class ArrayBox:
    """An array. Its marks are "leaf", "constant", "added", "dim", "target" and "fault"."""

    id: str
    lines: list[Line]
    shape: str
    grids: dict[str, NDArray[np.float64]]  # "value", "grad" or both
    marks: list[str]
    # The entries to put a ring around in each grid, counting along the rows.
    ringed: dict[str, set[int]] = field(default_factory=lambda: {"value": set(), "grad": set()})


@dataclass(eq=False)
class ArrayArrow:
    """From an operand to its result, with the backward rule. Marks: "dim", "lit", "blamed"."""

    id: str
    tail: ArrayBox
    head: ArrayBox
    lines: list[Line]
    marks: list[str]


@dataclass
class Diagram:
    """A whole drawing, before any layout."""

    title: str
    boxes: list[ArrayBox]
    arrows: list[ArrayArrow]
    caption: list[Line]
    vertical: bool
    digits: int | None
