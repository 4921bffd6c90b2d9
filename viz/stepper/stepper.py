"""`step`: backpropagation one edge at a time, as a page that needs no kernel and no network."""

import json
import os
from collections.abc import Sequence
from copy import deepcopy
from functools import cached_property
from html import escape
from importlib.resources import files
from pathlib import Path
from typing import Any, Unpack
from xml.etree.ElementTree import Element, SubElement

from autograd import Value, steps
from autograd.support.floats import show
from autograd.text.steps import Step
from viz.drawing import describe
from viz.render.dot import to_digraph, visible
from viz.render.layout import render
from viz.render.palette import DARK, LIGHT, fill_in, recolour
from viz.render.svg import image, tidy, write
from viz.scene.scene import Scene
from viz.scene.spec import Options, read_spec
from viz.stepper.script import Frame, write_script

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
        taken = steps(scene.spec.roots[0]) if scene.spec.grads else None
        self._scene, self._quiz = scene, quiz
        self._taken = [s for s in taken or () if scene.lit is None or s.operand in scene.lit]
        self._script = write_script(scene, taken, quiz)
        self._title = describe(scene)
        room: dict[str, int] = {}
        for frame in self._script:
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
        return (
            '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
            '<meta name="viewport" content="width=device-width, initial-scale=1">'
            f'<meta name="color-scheme" content="light dark"><title>{escape(visible(self._title))}'
            f'</title></head><body data-stepgrad-page="true">{self._repr_html_()}</body></html>\n'
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the stepper to an .html file, which works on its own in any browser."""
        if Path(path).suffix.lower() not in (".html", ".htm"):
            raise ValueError(
                f"a stepper is saved as .html, but got {str(path)!r}. For pictures, use frames()"
            )
        Path(path).write_bytes(self.html.encode())

    def frames(self) -> Sequence[str]:
        """Return an SVG for each step, all of one size and layout. Each is made when asked for."""
        return _Frames(self)

    def _picture(self, index: int) -> Element:
        """Return the drawing as it stands at one frame. stepper.js does the same in the page."""
        svg, now = deepcopy(self._layout), self._script[index]
        states = {k: x for frame in self._script[: index + 1] for k, x in frame.changes.items()}
        roles = {now.source: "source", now.target: "active"} | dict.fromkeys(now.arrows, "active")
        for group in svg.iter("g"):
            if (part := group.get("id", "")) in states:
                state, text = states[part]
                group.set("data-state", state)
                if part in roles:
                    group.set("data-role", roles[part])
                for line in group.findall("text[@class='grad']"):
                    line.text = text
        svg.set("data-phase", now.phase)
        SubElement(svg, "style").text = fill_in(LIGHT, _asset("states.css"))
        return svg

    def _slide(self, index: int) -> str:
        """Return a frame's picture with its words beneath."""
        svg, frame = self._picture(index), self._script[index]
        width, height = map(float, svg.attrib["viewBox"].split()[2:])
        longest = max(len(text) for frame in self._script for _, text in frame.rows)
        full_width = round(max(width, 100 + 7.5 * longest))
        full_height = round(height + 40 + 22 * max(len(frame.rows) for frame in self._script))
        svg.attrib |= {"width": f"{full_width}pt", "height": f"{full_height}pt"}
        svg.set("viewBox", f"0 0 {full_width} {full_height}")
        svg.insert(0, Element("rect", width="100%", height="100%", fill=LIGHT["paper"]))
        heading = (frame.phase, f"step {index + 1} of {len(self._script)}")
        for k, row in enumerate([heading, *frame.rows]):
            for x, text, colour in zip(("12", "88"), row, ("soft", "ink"), strict=True):
                place = {"x": x, "y": f"{height + 20 + 22 * k:.0f}", "font-size": "14"}
                place["xml:space"] = "preserve"
                SubElement(svg, "text", place, fill=LIGHT[colour]).text = text and visible(text)
        return write(svg)

    def _repr_html_(self) -> str:
        # Where scripts are stripped, this picture remains. Where they run, they draw from it.
        script, states = self._script, _asset("states.css")
        asked = next((k for k, frame in enumerate(script) if frame.answer), len(script) - 1)
        svg = write(self._picture(asked))
        colours = "".join(f"--{name}:light-dark({LIGHT[name]},{DARK[name]});" for name in LIGHT)
        themed = recolour({name: f"var(--{name})" for name in LIGHT}, svg)
        css = f":host{{{colours}}}{themed}{states}{_asset('stepper.css')}"
        data = {
            "controls": f"<style>{css}</style>{_asset('stepper.html')}",
            "frames": [_plain(frame) for frame in script],
        }
        text = json.dumps(data, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c")
        return (
            '<div class="stepgrad-stepper tex2jax_ignore mathjax_ignore" '
            f'data-lm-suppress-shortcuts="true">{image(svg, self._title, states)}'
            "<p><small>To step through this graph, run the cell or trust the notebook.</small></p>"
            f"<script>{{{_asset('stepper.js')}\nstart(document.currentScript.parentElement,{text})}}"
            "</script></div>"
        )

    def _table(self, taken: list[Step]) -> str:
        name = self._scene.labels.name
        rows: list[tuple[str, ...]] = [_COLUMNS]
        for k, step in enumerate(taken, 1):
            names = (visible(name(node)) for node in (step.node, step.operand))
            numbers = map(show, (step.upstream, step.local, step.contribution))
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


class _Frames(Sequence[str]):
    """All the pictures at once would take memory that grows as the square of the graph."""

    def __init__(self, stepper: Stepper) -> None:
        self._stepper = stepper

    def __len__(self) -> int:
        return len(self._stepper._script)

    def __getitem__(self, index: Any) -> Any:
        chosen = range(len(self))[index]
        slide = self._stepper._slide
        return list(map(slide, chosen)) if isinstance(chosen, range) else slide(chosen)

    def __repr__(self) -> str:
        return f"<{len(self)} SVG frames>"


def _plain(frame: Frame) -> dict[str, Any]:
    rows = [(label, visible(text)) for label, text in frame.rows]
    return {key: x for key, x in vars(frame).items() if x} | {"rows": rows}


def _asset(name: str) -> str:
    """Read a file of this package, less the indents and comments that each output would repeat."""
    lines = (
        line.strip() for line in files("viz.stepper").joinpath(name).read_text("utf-8").splitlines()
    )
    return "\n".join(line for line in lines if line and not line.startswith(("//", "/*")))
