"""The frames for a graph of arrays: one for each line going forward, and each link going back."""

from collections import Counter
from collections.abc import Iterator
from xml.etree.ElementTree import Element

import numpy as np

from autograd.arrays import Link, Variable, shape_text
from autograd.support.floats import show
from autograd.text.notation import partial
from viz.render.arrays import picture
from viz.render.grid import grid
from viz.render.palette import LIGHT
from viz.render.shapes import Rectangle, element, label
from viz.render.svg import write
from viz.scene.arrays import ArrayScene
from viz.scene.labels import clip
from viz.stepper.frames import (
    Frame,
    Playback,
    Question,
    Row,
    ask_for_sum,
    closing_frame,
    listed,
    progress,
)
from viz.stepper.sums import Floats, Index, Sums

_FEW = 6  # entries that are written out in a line
_BY_HAND = 4  # terms that a quiz may ask a student to add up


def play_arrays(scene: ArrayScene, quiz: bool) -> Playback:
    """Write the forward pass, and then the backward pass unless the scene has no gradients."""
    layout, frames = picture(scene, caption=False, scrolls=True), list(_forward(scene))
    table = [("from", "to", "rule", "shapes")]
    if not scene.spec.grads:
        return Playback(frames, lambda: layout, lambda: table, "<<<<")

    backward, sums = _Backward(scene, layout), Sums(scene)
    frames.append(backward.start())
    for k, link in enumerate(backward.links):
        if quiz and (question := backward.question(link, for_shape=k % 2 == 0)):
            frames.append(question)
        frames.append(backward.play(link))
        sums.add(link, len(frames) - 1, backward.so_far[link.source])
        table.append((_name(link.target), _name(link.source), backward.rule(link), _shapes(link)))
    if scene.wrt is not None:
        frames.append(closing_frame(scene.caption))
    return Playback(frames, lambda: layout, lambda: table, "<<<<", sums.packed())


def _forward(scene: ArrayScene) -> Iterator[Frame]:
    changes = {box.id: ("future" if x.links else "known", "") for x, box in scene.boxes.items()}
    changes |= {arrow.id: ("future", "") for arrow in scene.arrows.values()}
    start = "The data and the weights hold their numbers. Each step runs one line."
    yield Frame("Forward", [("Start", start)], changes)
    for variable, box in scene.boxes.items():
        if variable.links:
            arrows = [scene.arrows[link].id for link in variable.links if link in scene.arrows]
            operands = listed([_sized(link.source) for link in variable.links], _FEW)
            rows = [
                _line(variable),
                ("Shapes", f"{operands}   →   {_sized(variable)}"),
                ("Result", f"{_name(variable)} {_described(variable.values)}"),
            ]
            changes = dict.fromkeys([box.id, *arrows], ("known", ""))
            yield Frame("Forward", rows, changes, box.id, arrows=arrows)


class _Backward:
    """Plays the links in backprop's order, and keeps each gradient's partial sum."""

    def __init__(self, scene: ArrayScene, layout: Element) -> None:
        self.scene = scene
        self.places = _gradient_places(layout)
        self.reached = [
            variable
            for variable, box in scene.boxes.items()
            if variable.gradient is not None and "dim" not in box.marks
        ]
        self.links = [link for link in scene.graph.links if link.source in self.reached]
        self.uses = Counter(link.source for link in self.links)
        self.to_come = self.uses.copy()
        self.so_far: dict[Variable, Floats] = {}

    def start(self) -> Frame:
        root, boxes = self.scene.root, self.scene.boxes
        ids = [boxes[variable].id for variable in self.reached]
        changes = {id_: ("unreached", _blank(self.places[id_])) for id_ in ids}
        rows = [
            ("Start", f"{self._gradient(root)} = 1. The gradient flows back, array by array."),
            ("Key", "Under ∇, ? is not reached yet, and a dashed frame holds a partial sum."),
        ]
        frame = Frame("Backward", rows, changes)
        if root in boxes:
            frame.target = boxes[root].id
            changes[frame.target] = ("final", "")
        return frame

    def play(self, link: Link) -> Frame:
        source = link.source
        before = self.so_far.get(source)
        with np.errstate(all="ignore"):
            after = link.contribution if before is None else before + link.contribution
        self.so_far[source] = after
        self.to_come[source] -= 1

        result = _described(after)
        if before is not None and after.size <= _FEW:
            result = f"= {_numbers(before)} + {_numbers(link.contribution)} {result}"
        result = f"{self._gradient(source)} {result}   ({progress(self.to_come[source])})"
        rows = [("Rule", self.rule(link)), ("Shapes", _shapes(link)), ("Gradient", result)]
        frame = self._frame(link, rows)
        frame.entry = self._example(link)
        frame.changes = dict.fromkeys(frame.arrows, ("done", ""))
        if self.to_come[source]:
            stand_in = _partial_sum(after, self.places[frame.target], self.scene.spec.digits)
            frame.changes[frame.target] = ("partial", stand_in)
        else:
            frame.changes[frame.target] = ("final", "")
        return frame

    def rule(self, link: Link) -> str:
        upstream = self._gradient(link.target)
        if link.rule:
            formula = link.rule.text(upstream)
        else:
            formula = f"Σ slope · {upstream}, entry by entry: this line has no matrix rule"
        sign = "+=" if self.uses[link.source] > 1 else "="
        return f"{self._gradient(link.source)} {sign} {formula}"

    def question(self, link: Link, for_shape: bool) -> Frame | None:
        """Ask for the gradient's shape, or for an entry if that can be worked out by hand."""
        source, place = link.source, self._example(link)
        for_entry = place is not None and not (for_shape and source.shape)
        if for_entry and (frame := self._ask_for_entry(link, place or 0)):
            return frame
        if not source.shape:
            return None
        rows = [
            ("Rule", self.rule(link)),
            ("Question", f"What is the shape of {self._gradient(source)}?"),
        ]
        return self._frame(link, rows, Question(source.shape))

    def _ask_for_entry(self, link: Link, place: int) -> Frame | None:
        source, target = link.source, link.target
        index = tuple(map(int, np.unravel_index(place, source.shape)))
        terms, upstream = link.terms(index), np.asarray(target.gradient)
        before = float(self.so_far[source][index]) if source in self.so_far else 0.0
        products = [slope * float(upstream[at]) for at, slope, _ in terms]
        if len(terms) > _BY_HAND or not np.isfinite([before, *products]).all():
            return None
        question, digits = ask_for_sum([before, *products])
        facts = []
        for at, slope, factor in terms:
            gradient = self._gradient(target) + _subscript(at)
            facts.append(f"{gradient} = {show(upstream[at], digits)}")
            if factor:
                facts.append(f"{_name(factor[0])}{_subscript(factor[1])} = {show(slope, digits)}")
            elif slope != 1:
                facts[-1] += f" with slope {show(slope, digits)}"
        asked = f"What is {self._gradient(source)}{_subscript(index)} after this step?"
        if source in self.so_far:
            asked += f" It is {show(before, digits)} so far."
        given = ",   ".join(sorted(set(facts)))  # sorted, so as not to show what goes with what
        rows = [("Rule", self.rule(link)), ("Given", given), ("Question", asked)]
        frame = self._frame(link, rows, question)
        frame.entry = place
        return frame

    def _frame(self, link: Link, rows: list[Row], question: Question | None = None) -> Frame:
        boxes, arrows = self.scene.boxes, self.scene.arrows
        frame = Frame("Backward", [_line(link.target), *rows], question=question)
        frame.target = boxes[link.source].id
        if link in arrows:  # else depth= has cut it off
            frame.source, frame.arrows = boxes[link.target].id, [arrows[link].id]
        return frame

    def _example(self, link: Link) -> int | None:
        """Choose an entry to explain: the one that `wrt=` names, or else the most affected."""
        if ringed := self.scene.boxes[link.source].ringed["grad"]:
            return min(ringed)
        return int(np.abs(link.contribution).argmax()) if link.contribution.size else None

    def _gradient(self, variable: Variable) -> str:
        return partial(_name(self.scene.root), _name(variable))


def _name(variable: Variable) -> str:
    return clip(variable.name)


def _line(variable: Variable) -> Row:
    operands = listed([_name(link.source) for link in variable.links], _FEW).replace("   ", " ")
    heading = f"Line {variable.line}" if variable.source and variable.line else "Line"
    return heading, variable.source or f"{_name(variable)} is computed from {operands}"


def _sized(variable: Variable) -> str:
    return f"{_name(variable)} ({shape_text(variable.shape)})"


def _shapes(link: Link) -> str:
    result = f"({shape_text(link.source.shape)})"
    if not link.rule:
        return f"{result} from ({shape_text(link.target.shape)})"
    return f"{result} = {link.rule.shapes()}" + (f",   {link.note}" if link.note else "")


def _subscript(index: Index) -> str:
    return f"[{','.join(map(str, index))}]" if index else ""


def _numbers(numbers: Floats) -> str:
    return f"[{', '.join(map(_numbers, numbers))}]" if np.ndim(numbers) else show(float(numbers))


def _described(numbers: Floats) -> str:
    """Write a few numbers in full, and of many their range."""
    if numbers.size <= _FEW:
        return f"= {_numbers(numbers)}"
    return f"has {numbers.size:,} entries, from {show(numbers.min())} to {show(numbers.max())}"


def _gradient_places(layout: Element) -> dict[str, Rectangle]:
    """Find where the gradient's grid lies in each box."""
    places = {}
    for box in layout.iter("g"):
        for gradient in box.findall("g[@class='grid grad']"):
            x, y, width, height, *_ = map(float, gradient.attrib["data-grid"].split())
            places[box.attrib["id"]] = x, y, width, height
    return places


def _blank(place: Rectangle) -> str:
    x, y, width, height = place
    mark = label("?", (x + width / 2, y + height / 2 + 4.5), 13, "faint")
    return _stand_in(place, mark, stroke=LIGHT["ghost"])


def _partial_sum(numbers: Floats, place: Rectangle, digits: int | None) -> str:
    cells = grid(numbers, "grad", place, digits)
    cells.set("class", "so-far")  # not to be taken for the final grid
    return _stand_in(place, cells, stroke=LIGHT["blue"], stroke_dasharray="4 2")


def _stand_in(place: Rectangle, content: Element, **look: str) -> str:
    x, y, width, height = place
    outline = {"x": x - 1, "y": y - 1, "width": width + 2, "height": height + 2, "rx": 2}
    group = element("g", class_="stand-in")
    group.extend([content, element("rect", **outline, fill="none", **look)])
    return write(group)
