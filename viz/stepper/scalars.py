"""The frames for a graph of scalars: one for each box going forward, and each arrow going back."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cache
from math import isfinite
from xml.etree.ElementTree import Element

from autograd import Value, ops
from autograd.graph import dot_parts, inputs, is_closed, is_constant, output
from autograd.support.floats import show
from autograd.text.notation import counted, in_numbers, partial, slope_text
from autograd.text.steps import Step, steps
from viz.render.dot import to_digraph
from viz.render.layout import render
from viz.render.svg import tidy
from viz.scene.folding import Group, Unit, members
from viz.scene.labels import gradient_text
from viz.scene.scene import Arrow, Scene
from viz.stepper.frames import (
    FULL_DIGITS,
    Frame,
    Playback,
    Row,
    ask_for_sum,
    closing_frame,
    listed,
    progress,
)

MAX_EDGES = 100_000
_LISTED = 3  # steps of a bundle that are written out


def play_scalars(scene: Scene, quiz: bool) -> Playback:
    """Write the forward pass, and then the backward pass unless the scene has no gradients."""
    if sum(len(node.operands) for node in scene.spec.nodes) > MAX_EDGES:
        raise ValueError(
            f"this graph has more than {MAX_EDGES:,} edges, too many to step through. "
            "Take one sample's loss, or use viz.draw"
        )
    frames, taken = list(_forward(scene)), []
    if scene.spec.grads:
        taken = steps(scene.spec.roots[0])
        frames += _Backward(scene, taken, quiz).frames()

    room: dict[str, int] = {}  # each box must hold its longest gradient
    for frame in frames:
        for part, (_, text) in frame.changes.items():
            room[part] = max(room.get(part, 0), len(text))
    source = to_digraph(scene, caption=False, room=room).source

    @cache
    def layout() -> Element:
        lines = {box.id: box.lines for box in scene.boxes.values()}
        return tidy(render([source], "svg")[0], lines, scene.title)

    return Playback(frames, layout, lambda: _table(scene, taken), "<<>>><")


def _table(scene: Scene, taken: list[Step]) -> Iterator[tuple[str, ...]]:
    yield "from", "to", "upstream", "× local", "= contribution", "gradient"
    for step in taken:
        if scene.lit is None or step.operand in scene.lit:
            names = map(scene.labels.name, (step.node, step.operand))
            numbers = map(show, (step.upstream, step.local, step.contribution))
            yield *names, *numbers, f"{show(step.before)} → {show(step.after)}"


def _forward(scene: Scene) -> Iterator[Frame]:
    computed = {unit: box for unit, box in scene.boxes.items() if members(unit)[-1].op}
    changes = {box.id: ("known", "") for box in scene.boxes.values()}
    changes |= {part.id: ("future", "") for part in computed.values()}
    changes |= {arrow.id: ("future", "") for arrow in scene.arrows}
    start = "The leaves hold their numbers. Each step computes one box from its operands."
    yield Frame("Forward", [("Start", start)], changes)
    for unit, box in computed.items():
        arrows = [arrow.id for arrow in scene.arrows if arrow.head is box]
        changes = dict.fromkeys([box.id, *arrows], ("known", ""))
        yield Frame("Forward", _computation(scene, unit), changes, box.id, arrows=arrows)


def _computation(scene: Scene, unit: Unit) -> list[Row]:
    labels = scene.labels
    if isinstance(unit, Group):
        results = [f"{labels.name(node)} = {show(output(node))}" for node in unit.outputs]
        return [
            ("Compute", f"{labels.titles[unit]}, which has {counted(len(unit.nodes), 'node')}"),
            ("Numbers", listed(results, 6)),
        ]
    rule = " = ".join(dict.fromkeys([labels.name(unit), labels.formula(unit)]))
    return [("Compute", rule), ("Numbers", f"{in_numbers(unit)} = {show(output(unit))}")]


class _Backward:
    """Sorts the steps by the arrow that each belongs to, and tells them box by box."""

    def __init__(self, scene: Scene, taken: list[Step], quiz: bool) -> None:
        self.scene, self.quiz, self.name = scene, quiz, scene.labels.name
        [self.root] = scene.spec.roots
        self.final = {self.root: 1.0} | {step.operand: step.after for step in taken}
        self.so_far = {self.root: 1.0}
        self.steps_to_come = Counter(step.operand for step in taken)

        self.along: dict[Arrow, list[Step]] = defaultdict(list)
        self.inside: dict[Unit, list[Step]] = defaultdict(list)
        self.unseen: dict[Unit, list[Step]] = defaultdict(list)  # from users that depth= cut off
        arrows = {edge: arrow for arrow in scene.arrows for edge in arrow.edges}
        for step in taken:
            unit = scene.partition.unit(step.operand)
            if arrow := arrows.get((step.node, step.position)):
                if "dim" not in arrow.marks:
                    self.along[arrow].append(step)
            elif unit in scene.boxes and "dim" not in scene.boxes[unit].marks:
                within = unit is scene.partition.unit(step.node)
                (self.inside if within else self.unseen)[unit].append(step)

        self.units = {box: unit for unit, box in scene.boxes.items()}
        self.frames_to_come = Counter(self.units[arrow.tail] for arrow in self.along)
        self.frames_to_come.update(self.unseen.keys())
        # One output of a folded box may feed another, and is then not final until that is played.
        self.feeds_itself = {
            unit
            for unit, inside in self.inside.items()
            if not set(_outputs(unit)).isdisjoint(step.operand for step in inside)
        }
        self.frames_to_come.update(self.feeds_itself)

    def frames(self) -> Iterator[Frame]:
        yield self._start()
        for unit, box in reversed(self.scene.boxes.items()):
            if unit in self.unseen:
                yield self._bundle(unit, self.unseen[unit], "boxes that are not shown")
            if isinstance(unit, Group) and unit in self.inside:
                yield self._through(unit)
            for arrow in self.scene.arrows:
                if arrow.head is box and arrow in self.along:
                    yield from self._arrow(arrow)
        if self.scene.spec.wrt is not None:
            yield closing_frame(self.scene.caption)

    def _start(self) -> Frame:
        boxes = self.scene.boxes
        changes = {box.id: ("unreached", "∇ ?") for box in boxes.values() if "dim" not in box.marks}
        start = f"{self._gradient(self.root)} = 1. The gradient flows back from here, edge by edge."
        key = "∇ ? is not reached yet.   ∇ 2 + … is a partial sum.   ∇ 2 is final."
        frame = Frame("Backward", [("Start", start), ("Key", key)], changes)
        if (top := self.scene.partition.unit(self.root)) in boxes:
            frame.target = boxes[top].id
            changes[frame.target] = self._state(top)
        return frame

    def _arrow(self, arrow: Arrow) -> Iterator[Frame]:
        unit, taken = self.units[arrow.tail], self.along[arrow]
        if len(taken) > 1:
            user = self.units[arrow.head]
            title = self.scene.labels.titles[user] if isinstance(user, Group) else self.name(user)
            frame = self._bundle(unit, taken, title)
        else:
            if self.quiz and isfinite(taken[0].after):
                yield self._question(arrow, taken[0])
            frame = self._step(unit, taken[0])
        frame.source, frame.arrows = arrow.head.id, [arrow.id]
        frame.changes[arrow.id] = ("done", "")
        yield frame

    def _step(self, unit: Unit, step: Step) -> Frame:
        x = step.operand
        before = show(self.so_far.get(x, 0.0))
        frame, status = self._add(unit, [step])
        numbers = (
            f"upstream {show(step.upstream)} × local {_factor(step.local)}"
            f" = contribution {show(step.contribution)}"
        )
        if is_closed(step.node, step.local):
            numbers += ": the gate is closed"
        if unit is not x:  # the box's other outputs may still be waiting
            status = "a partial sum" if self.steps_to_come[x] else "final"
        change = f"{self._gradient(x)}:  {before} → {show(self.so_far[x])}   ({status})"
        frame.rows = [self._rule(step), ("Numbers", numbers), ("Gradient", change)]
        return frame

    def _bundle(self, unit: Unit, taken: list[Step], origin: str) -> Frame:
        before = self._text(unit)
        frame, status = self._add(unit, taken)
        edges = f"{counted(len(taken), 'edge')} from {origin}"
        frame.rows = [
            ("Rule", f"{edges}: each adds upstream × local to a gradient"),
            self._largest(taken),
            ("Gradient", f"{before} → {self._text(unit).split()[1]}   ({status})"),
        ]
        return frame

    def _through(self, group: Group) -> Frame:
        taken, box = self.inside[group], self.scene.boxes[group]
        edges = f"{counted(len(taken), 'edge')} inside {self.scene.labels.titles[group]}"
        rows = [("Rule", f"{edges}: each adds upstream × local"), self._largest(taken)]
        if group in self.feeds_itself:
            before = self._text(group)
            _, status = self._add(group, taken)
            rows.append(("Gradient", f"{before} → {self._text(group).split()[1]}   ({status})"))
        if group.weights:
            norm = gradient_text(group.weights, self.final)
            rows.append(("Gradient", f"{norm} for its {counted(len(group.weights), 'weight')}"))
        state, text = self._state(group)
        changes = {box.id: ("spent" if state == "final" else state, text)}
        return Frame("Backward", rows, changes, box.id)

    def _question(self, arrow: Arrow, step: Step) -> Frame:
        node, x = step.node, step.operand
        before = self.so_far.get(x, 0.0)
        question, digits = ask_for_sum([before, step.contribution])
        facts = [f"{self._gradient(node)} = {show(step.upstream, digits)}"]
        for y, number in _needed_for_slope(step).items():
            # Enough digits to work out 1 − h² for an h near 1.
            near_one = abs(abs(number) - 1) < 1e-4
            facts.append(f"{self.name(y)} = {show(number, 15 if near_one else FULL_DIGITS)}")
        asked = f"What is {self._gradient(x)} after this step?"
        if x in self.so_far:
            asked += f" It is {show(before, digits)} so far."
        rows = [self._rule(step), ("Given", ",   ".join(facts)), ("Question", asked)]
        return Frame("Backward", rows, {}, arrow.tail.id, arrow.head.id, [arrow.id], question)

    def _add(self, unit: Unit, taken: list[Step]) -> tuple[Frame, str]:
        """Add the steps' contributions to a box, and say whether more are to come."""
        for step in taken:
            self.steps_to_come[step.operand] -= 1
            self.so_far[step.operand] = self.so_far.get(step.operand, 0.0) + step.contribution
        self.frames_to_come[unit] -= 1
        box, more = self.scene.boxes[unit], self.frames_to_come[unit]
        if not more:  # backward's own sums: ours add in another order, and leave out dim arrows
            self.so_far |= {x: self.final[x] for x in _outputs(unit)}
        return Frame("Backward", [], {box.id: self._state(unit)}, box.id), progress(more)

    def _state(self, unit: Unit) -> tuple[str, str]:
        if not self.frames_to_come[unit]:
            return "final", gradient_text(_outputs(unit), self.final)
        rest = " + …" if len(_outputs(unit)) == 1 else " so far"  # norms do not add up
        return "partial", self._text(unit) + rest

    def _text(self, unit: Unit) -> str:
        return gradient_text(_outputs(unit), self.so_far)

    def _gradient(self, node: Value) -> str:
        return partial(self.name(self.root), self.name(node))

    def _rule(self, step: Step) -> Row:
        node, x = step.node, step.operand
        repeated = sum(operand is x for operand in node.operands) > 1
        # ∂node/∂x would stand for the sum over several edges, or be spelt like the gradient itself.
        unclear = repeated or node is self.root
        slope = "local slope" if unclear else partial(self.name(node), self.name(x))
        formula = slope_text(node, step.position, self.scene.labels.names)
        rule = f"{self._gradient(x)} += {self._gradient(node)} × {slope}"
        rule += f",   where {slope} = {formula}"
        if repeated:
            rule += f" for its use as operand {step.position + 1}"
        return "Rule", rule

    def _largest(self, taken: list[Step]) -> Row:
        largest = sorted(taken, key=lambda step: -abs(step.contribution))[: _LISTED + 1]
        products = [
            f"{show(step.upstream)} × {_factor(step.local)} = {show(step.contribution)}"
            for step in largest
        ]
        return "Numbers", listed(products, _LISTED)


def _needed_for_slope(step: Step) -> dict[Value, float]:
    """Return the numbers of a step's node and of its operands. Of many, a slope needs just one."""
    node, position = step.node, step.position
    places = list(range(len(node.operands)))
    if len(places) > 5:
        weights, xs, bias = dot_parts(places)
        partners = [*xs, *weights, bias]  # in a dot, the slope is the other factor
        places = [partners[position] if node.op is ops.dot else position]
    operands = [(node.operands[k], inputs(node)[k]) for k in places]
    return {node: output(node)} | {x: seen for x, seen in operands if not is_constant(x)}


def _factor(x: float) -> str:
    return f"({show(x)})" if x < 0 else show(x)


def _outputs(unit: Unit) -> list[Value]:
    return unit.outputs if isinstance(unit, Group) else [unit]
