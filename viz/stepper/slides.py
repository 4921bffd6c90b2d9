"""Still pictures of a stepper's frames. web/picture.js paints the same states in the page."""

from collections.abc import Sequence
from copy import deepcopy
from importlib.resources import files
from typing import overload
from xml.etree.ElementTree import Element, SubElement, fromstring

from viz.render.palette import LIGHT, fill_in
from viz.render.shapes import visible
from viz.render.svg import write
from viz.stepper.frames import Frame, Playback

_ROW_HEIGHT, _TEXT_LEFT, _LETTER_WIDTH = 22, 88, 7.5


def web_file(name: str) -> str:
    """Read a file in web/, less the indents and comments that each output would repeat."""
    text = files("viz.stepper").joinpath("web", name).read_text("utf-8")
    lines = [line.strip() for line in text.splitlines()]
    return "\n".join(line for line in lines if line and not line.startswith(("//", "/*")))


def paint(layout: Element, frames: Sequence[Frame]) -> Element:
    """Return the drawing as it stands after these frames."""
    svg, now = deepcopy(layout), frames[-1]
    states = {part: state for frame in frames for part, state in frame.changes.items()}
    roles = {now.source: "source", now.target: "active"} | dict.fromkeys(now.arrows, "active")
    for group in list(svg.iter("g")):
        if (part := group.get("id", "")) in states:
            state, gradient = states[part]
            group.set("data-state", state)
            if part in roles:
                group.set("data-role", roles[part])
            for line in group.findall("text[@class='grad']"):
                line.text = gradient
            if gradient and group.find("g[@class='grid grad']") is not None:
                group.append(fromstring(gradient))
    svg.set("data-phase", now.phase)
    SubElement(svg, "style").text = fill_in(LIGHT, web_file("states.css"))
    return svg


class Slides(Sequence[str]):
    """Each frame's picture with its words beneath, made when it is asked for.

    All of them at once would take memory that grows as the square of the graph.
    """

    def __init__(self, playback: Playback) -> None:
        self._layout, self._frames = playback.layout, playback.frames
        self._longest = max(len(text) for frame in self._frames for _, text in frame.rows)
        self._most_rows = max(len(frame.rows) for frame in self._frames)

    def __len__(self) -> int:
        return len(self._frames)

    @overload
    def __getitem__(self, index: int) -> str: ...
    @overload
    def __getitem__(self, index: slice) -> list[str]: ...
    def __getitem__(self, index: int | slice) -> str | list[str]:
        chosen = range(len(self))[index]
        return list(map(self._slide, chosen)) if isinstance(chosen, range) else self._slide(chosen)

    def __repr__(self) -> str:
        return f"<{len(self)} SVG frames>"

    def _slide(self, index: int) -> str:
        svg, frame = paint(self._layout(), self._frames[: index + 1]), self._frames[index]
        right, bottom = map(float, svg.attrib["viewBox"].split()[2:])
        width = round(max(right, _TEXT_LEFT + _LETTER_WIDTH * (self._longest + 2)))
        height = round(bottom + _ROW_HEIGHT * (self._most_rows + 2))
        unit = svg.attrib["width"].lstrip("0123456789.")
        svg.attrib |= {"width": f"{width}{unit}", "height": f"{height}{unit}"}
        svg.set("viewBox", f"0 0 {width} {height}")
        svg.insert(0, Element("rect", width="100%", height="100%", fill=LIGHT["paper"]))
        rows = [(frame.phase, f"step {index + 1} of {len(self)}"), *frame.rows]
        for k, (heading, text) in enumerate(rows, 1):
            style = {"y": f"{bottom + _ROW_HEIGHT * k:.0f}", "font-size": "14"}
            style["xml:space"] = "preserve"
            SubElement(svg, "text", style, x="12", fill=LIGHT["soft"]).text = heading
            SubElement(svg, "text", style, x=str(_TEXT_LEFT), fill=LIGHT["ink"]).text = visible(
                text
            )
        return write(svg)
