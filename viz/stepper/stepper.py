"""`step`: backpropagation one edge at a time, as a page that needs no kernel and no network."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Unpack

from autograd import Value
from autograd.support.files import replace
from autograd.support.floats import decimals
from viz.drawing import scene_of
from viz.render.shapes import visible
from viz.scene.arrays import ArrayScene
from viz.scene.foreign import is_foreign
from viz.scene.scene import Scene
from viz.scene.spec import Entries, Options, read_spec
from viz.stepper import page
from viz.stepper.arrays import play_arrays
from viz.stepper.scalars import play_scalars
from viz.stepper.slides import Slides

_ROWS_IN_REPR = 40


def step(
    root: Value,
    *,
    wrt: Value | Entries | None = None,
    quiz: bool = False,
    **options: Unpack[Options],
) -> "Stepper":
    """Play the forward pass and then the backward pass of `root`, one edge at a time.

    A graph of arrays plays array by array, and shows the scalar sum behind any entry.
    `wrt=w` plays only the edges on the way back to `w`. `quiz=True` asks for each gradient before
    it shows it. The other options are `draw`'s. `.grad` is neither read nor changed.
    """
    if is_foreign(root):
        raise TypeError(
            f"a {type(root).__name__} of your own declares no slopes to step through. "
            "Build the graph from autograd.Value, or call backward() and use viz.draw"
        )
    if options.get("grads") == "stored":
        raise ValueError("the stepper works out each gradient, so it cannot show grads='stored'")
    if options.get("grads", "auto") == "auto":
        options["grads"] = "computed"
    spec = read_spec([root], wrt=wrt, **options)
    if len(spec.roots) > 1:
        raise ValueError(
            f"the stepper follows one value back, but got {len(spec.roots)}. "
            "Give one of them, or their sum"
        )
    return Stepper(scene_of(spec, named=True), quiz)


class Stepper:
    """A backward pass to step through, made by `step`. Printed, it is a table of the steps."""

    def __init__(self, scene: Scene | ArrayScene, quiz: bool) -> None:
        self._title, self._digits, self._quiz = scene.title, scene.spec.digits, quiz
        with decimals(self._digits):
            if isinstance(scene, ArrayScene):
                self._playback = play_arrays(scene, quiz)
            else:
                self._playback = play_scalars(scene, quiz)

    @property
    def html(self) -> str:
        """The stepper as one whole web page."""
        return page.document(self._repr_html_(), self._title)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the stepper to an .html file, which works on its own in any browser."""
        if Path(path).suffix.lower() not in (".html", ".htm"):
            raise ValueError(
                f"a stepper is saved as .html, but got {str(path)!r}. For pictures, use frames()"
            )
        replace(path, self.html.encode())

    def frames(self) -> Sequence[str]:
        """Return an SVG for each step, all of one size and layout. Each is made when asked for."""
        return Slides(self._playback)

    def _repr_html_(self) -> str:
        return page.fragment(self._playback, self._title)

    def _rows(self) -> list[tuple[str, ...]]:
        with decimals(self._digits):
            return [(str(k or "step"), *row) for k, row in enumerate(self._playback.table())]

    def _table(self, rows: list[tuple[str, ...]]) -> str:
        cells = [[visible(cell) for cell in row] for row in rows]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        sides = ">" + self._playback.alignment
        formats = [f"{side}{width}" for side, width in zip(sides, widths, strict=True)]
        return "\n".join("  ".join(map(format, row, formats)).rstrip() for row in cells)

    def __str__(self) -> str:
        return self._table(self._rows())

    def __repr__(self) -> str:
        # A notebook stores this beside the page, so it must be short, and keep a quiz's answers.
        headings, *rows = self._rows()
        if self._quiz or not rows:
            return f"<Stepper. {self._title}>"
        more = len(rows) - _ROWS_IN_REPR
        rest = f"\n… and {more:,} more, which print() shows" if more > 0 else ""
        return self._table([headings, *rows[:_ROWS_IN_REPR]]) + rest
