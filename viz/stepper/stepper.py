"""`step`: backpropagation one edge at a time, as a page that needs no kernel and no network."""

import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Unpack
from xml.etree.ElementTree import Element

from autograd import Value, steps
from autograd.support.files import replace
from autograd.support.floats import decimals, show
from autograd.text.steps import Step
from viz.render.dot import to_digraph
from viz.render.layout import render
from viz.render.shapes import visible
from viz.render.svg import tidy
from viz.scene.scene import Scene
from viz.scene.spec import Options, read_spec
from viz.stepper import page
from viz.stepper.scalars import scalar_frames
from viz.stepper.slides import Slides

MAX_EDGES = 100_000
_ROWS_IN_REPR = 40
_COLUMNS = "step", "from", "to", "upstream", "× local", "= contribution", "gradient"


def step(
    root: Value, *, wrt: Value | None = None, quiz: bool = False, **options: Unpack[Options]
) -> "Stepper":
    """Play the forward pass and then the backward pass of `root`, one edge at a time.

    `wrt=w` plays only the edges on the way back to `w`. `quiz=True` asks for each gradient before
    it shows it. The other options are `draw`'s. `.grad` is neither read nor changed.
    """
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
    if sum(len(node.operands) for node in spec.nodes) > MAX_EDGES:
        raise ValueError(
            f"this graph has more than {MAX_EDGES:,} edges, too many to step through. "
            "Take one sample's loss, or use viz.draw"
        )
    return Stepper(Scene(spec, named=True), quiz)


class Stepper:
    """A backward pass to step through, made by `step`. Printed, it is a table of the steps."""

    def __init__(self, scene: Scene, quiz: bool) -> None:
        taken = steps(scene.spec.roots[0]) if scene.spec.grads else []
        self._scene, self._quiz = scene, quiz
        self._taken = [s for s in taken if scene.lit is None or s.operand in scene.lit]
        with decimals(scene.spec.digits):
            self._frames = scalar_frames(scene, taken, quiz)
        self._title = scene.title
        room: dict[str, int] = {}
        for frame in self._frames:
            for part, (_, text) in frame.changes.items():
                room[part] = max(room.get(part, 0), len(text))
        self._source = to_digraph(scene, caption=False, room=room).source

    @cached_property
    def _layout(self) -> Element:
        lines = {box.id: box.lines for box in self._scene.boxes.values()}
        return tidy(render([self._source], "svg")[0], lines, self._title)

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
        return Slides(lambda: self._layout, self._frames)

    def _repr_html_(self) -> str:
        return page.fragment(self._layout, self._frames, self._title)

    def _table(self, taken: list[Step]) -> str:
        name = self._scene.labels.name
        rows: list[tuple[str, ...]] = [_COLUMNS]
        for k, step in enumerate(taken, 1):
            names = (visible(name(node)) for node in (step.node, step.operand))
            with decimals(self._scene.spec.digits):
                numbers = [show(x) for x in (step.upstream, step.local, step.contribution)]
                rows.append((str(k), *names, *numbers, f"{show(step.before)} → {show(step.after)}"))
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return "\n".join(
            "  ".join(map("{:{}{}}".format, row, "><<>>><", widths)).rstrip() for row in rows
        )

    def __str__(self) -> str:
        return self._table(self._taken)

    def __repr__(self) -> str:
        # A notebook stores this beside the page, so it must be short, and keep a quiz's answers.
        if self._quiz or not self._taken:
            return f"<Stepper. {self._title}>"
        more = len(self._taken) - _ROWS_IN_REPR
        rest = f"\n… and {more:,} more, which print() shows" if more > 0 else ""
        return self._table(self._taken[:_ROWS_IN_REPR]) + rest
