"""The stepper's script: what each frame says, and what it changes in the drawing."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from math import isfinite

from autograd import Value, ops
from autograd.support.floats import show
from autograd.text.notation import counted, in_numbers, partial, signed, slope_text
from autograd.text.steps import Step
from viz.scene.folding import Group, Unit, members
from viz.scene.labels import gradient_text
from viz.scene.scene import Arrow, Scene

_LISTED = 3  # edges of a bundle that are written out
_UNREACHED = "∇ ?"

Row = tuple[str, str]


@dataclass
class Frame:
    """One step. `changes` gives parts of the drawing, by id, a state and a gradient's text.

    A box is "future", "known", "unreached", "partial" or "final", and "spent" once a folded one
    has been gone through. An arrow is "future", "known" or "done".
    """

    phase: str
    rows: list[Row]
    changes: dict[str, tuple[str, str]] = field(default_factory=dict)
    target: str = ""  # the box that this step is about
    source: str = ""
    arrows: list[str] = field(default_factory=list)
    answer: tuple[float, float] | None = None  # to a question, and how far off one may be


def write_script(scene: Scene, taken: list[Step] | None, quiz: bool) -> list[Frame]:
    """Write the forward pass, and then the backward pass if its steps are given."""
    frames = list(_forward(scene))
    return frames if taken is None else frames + list(_Backward(scene, taken, quiz).frames())


def _forward(scene: Scene) -> Iterator[Frame]:
    changes = {arrow.id: ("future", "") for arrow in scene.arrows}
    for unit, box in scene.boxes.items():
        changes[box.id] = ("future" if members(unit)[-1].op else "known", "")
    rows = [
        ("Start", "The leaves hold their numbers. Each step computes one box from its operands.")
    ]
    yield Frame("Forward", rows, changes)
    for unit, box in scene.boxes.items():
        if members(unit)[-1].op:
            arrows = [arrow.id for arrow in scene.arrows if arrow.head is box]
            changes = dict.fromkeys([box.id, *arrows], ("known", ""))
            yield Frame("Forward", _computed(scene, unit), changes, box.id, arrows=arrows)


def _computed(scene: Scene, unit: Unit) -> list[Row]:
    labels = scene.labels
    if isinstance(unit, Group):
        results = [f"{labels.name(node)} = {show(node._out)}" for node in unit.outputs[:6]]
        return [
            ("Compute", f"{labels.titles[unit]}, which has {counted(len(unit.nodes), 'node')}"),
            ("Numbers", ",   ".join(results + ["…"] * (len(unit.outputs) > 6))),
        ]
    rule = " = ".join(dict.fromkeys([labels.name(unit), labels.formula(unit)]))
    return [("Compute", rule), ("Numbers", f"{in_numbers(unit)} = {show(unit._out)}")]


class _Backward:
    """Sorts the steps by the arrow that each belongs to, and tells them box by box."""

    def __init__(self, scene: Scene, taken: list[Step], quiz: bool) -> None:
        self.scene, self.quiz, self.name = scene, quiz, scene.labels.name
        [self.root] = scene.spec.roots
        self.final = {self.root: 1.0} | {step.operand: step.after for step in taken}
        self.held = {self.root: 1.0}
        self.to_come = Counter(step.operand for step in taken)
        by_edge = {edge: arrow for arrow in scene.arrows for edge in arrow.edges}
        self.along: dict[Arrow, list[Step]] = defaultdict(list)
        self.inside: dict[Unit, list[Step]] = defaultdict(list)
        self.unseen: dict[Unit, list[Step]] = defaultdict(list)  # from users that depth= cut off
        for step in taken:
            unit = scene.partition.unit(step.operand)
            if arrow := by_edge.get((step.node, step.position)):
                if "dim" not in arrow.marks:
                    self.along[arrow].append(step)
            elif unit in scene.boxes and "dim" not in scene.boxes[unit].marks:
                within = unit is scene.partition.unit(step.node)
                (self.inside if within else self.unseen)[unit].append(step)
        self.units = {box: unit for unit, box in scene.boxes.items()}
        self.awaited = Counter([self.units[arrow.tail] for arrow in self.along] + [*self.unseen])

    def frames(self) -> Iterator[Frame]:
        yield self._seed()
        for unit, box in reversed(self.scene.boxes.items()):
            if unit in self.unseen:
                yield self._bundle(unit, self.unseen[unit], "from boxes that are not shown")
            if isinstance(unit, Group) and unit in self.inside:
                yield self._through(unit)
            for arrow in self.scene.arrows:
                if arrow.head is box and arrow in self.along:
                    yield from self._arrow(arrow)
        if self.scene.spec.wrt is not None:
            lines = [text for role, text in self.scene.caption if role != "key"]
            yield Frame("Backward", [("" if k else "Paths", x) for k, x in enumerate(lines)])

    def _of(self, node: Value) -> str:
        return partial(self.name(self.root), self.name(node))

    def _seed(self) -> Frame:
        boxes = self.scene.boxes
        changes = {b.id: ("unreached", _UNREACHED) for b in boxes.values() if "dim" not in b.marks}
        rows = [
            (
                "Start",
                f"{self._of(self.root)} = 1. The gradient flows back from here, edge by edge.",
            ),
            ("Key", "∇ ? is not reached yet.   ∇ 2 + … is a partial sum.   ∇ 2 is final."),
        ]
        if (top := self.scene.partition.unit(self.root)) not in boxes:
            return Frame("Backward", rows, changes)
        changes[boxes[top].id] = ("final", gradient_text(_outputs(top), self.final))
        return Frame("Backward", rows, changes, boxes[top].id)

    def _arrow(self, arrow: Arrow) -> Iterator[Frame]:
        unit, along = self.units[arrow.tail], self.along[arrow]
        if len(along) > 1:
            user = self.units[arrow.head]
            title = self.scene.labels.titles[user] if isinstance(user, Group) else self.name(user)
            frame = self._bundle(unit, along, f"from {title}")
        else:
            if self.quiz and isfinite(along[0].after):
                yield self._question(arrow, along[0])
            frame = self._edge(unit, along[0])
        frame.source, frame.arrows = arrow.head.id, [arrow.id]
        frame.changes[arrow.id] = ("done", "")
        yield frame

    def _rule(self, step: Step) -> Row:
        node = step.node
        local = partial(self.name(node), self.name(step.operand))
        slope = slope_text(node, step.position, self.scene.labels.names)
        rule = f"{self._of(step.operand)} += {self._of(node)} × {local},   where {local} = {slope}"
        if sum(x is step.operand for x in node.operands) > 1:
            rule += f" for its use as operand {step.position + 1}"
        return "Rule", rule

    def _question(self, arrow: Arrow, step: Step) -> Frame:
        before, node = self.held.get(step.operand, 0.0), step.node
        count, i = len(node.operands), step.position
        # Of many operands, a slope needs its own, or in a dot the one that it is multiplied by.
        needed = [(i + count // 2) % (count - 1) if node.op is ops.dot and i < count - 1 else i]
        places = range(count) if count <= 5 else needed
        given = {node: node._out} | {node.operands[k]: node._inputs[k] for k in places}
        # More digits than the boxes have, or 1 − h² could not be worked out for an h near 1.
        facts = [f"{self.name(x)} = {show(v, 7)}" for x, v in given.items() if type(x) is not float]
        facts.insert(0, f"{self._of(node)} = {show(step.upstream)}")
        so_far = f" It is {show(before)} so far." * (step.operand in self.held)
        rows = [
            self._rule(step),
            ("Given", ",   ".join(facts)),
            ("Question", f"What is {self._of(step.operand)} after this step?{so_far}"),
        ]
        after = before + step.contribution
        answer = after, 0.01 * abs(after) + 0.001 * abs(before)
        return Frame("Backward", rows, {}, arrow.tail.id, arrow.head.id, [arrow.id], answer)

    def _edge(self, unit: Unit, step: Step) -> Frame:
        x = step.operand
        old = show(self.held.get(x, 0.0))
        frame, state = self._arrive(unit, [step])
        numbers = (
            f"upstream {show(step.upstream)} × local {signed(step.local)}"
            f" = contribution {show(step.contribution)}"
        )
        numbers += ": the gate is closed" * self.scene.numbers.closed(step.node, step.position)
        if unit is not x:  # the box's other outputs may still be waiting
            state = "a partial sum" if self.to_come[x] else "final"
        change = f"{self._of(x)}:  {old} → {show(self.held[x])}   ({state})"
        frame.rows = [self._rule(step), ("Numbers", numbers), ("Gradient", change)]
        return frame

    def _bundle(self, unit: Unit, along: list[Step], whence: str) -> Frame:
        outputs = _outputs(unit)
        old = gradient_text(outputs, self.held)
        frame, state = self._arrive(unit, along)
        rule = f"{counted(len(along), 'edge')} {whence}: each adds upstream × local to a gradient"
        change = f"{old} → {frame.changes[frame.target][1].split()[1]}   ({state})"
        frame.rows = [("Rule", rule), self._sample(along), ("Gradient", change)]
        return frame

    def _through(self, group: Group) -> Frame:
        inside, box = self.inside[group], self.scene.boxes[group]
        title = self.scene.labels.titles[group]
        rule = f"{counted(len(inside), 'edge')} inside {title}: each adds upstream × local"
        rows = [("Rule", rule), self._sample(inside)]
        if group.weights:
            size = gradient_text(group.weights, self.final)
            rows.append(("Gradient", f"{size} for its {counted(len(group.weights), 'weight')}"))
        changes = {box.id: ("spent", gradient_text(group.outputs, self.final))}
        return Frame("Backward", rows, changes, box.id)

    def _sample(self, along: list[Step]) -> Row:
        largest = sorted(along, key=lambda step: -abs(step.contribution))[:_LISTED]
        products = [
            f"{show(step.upstream)} × {signed(step.local)} = {show(step.contribution)}"
            for step in largest
        ]
        return "Numbers", ",   ".join(products + ["…"] * (len(along) > _LISTED))

    def _arrive(self, unit: Unit, along: list[Step]) -> tuple[Frame, str]:
        """Add the contributions to a box, and say whether more are to come."""
        for step in along:
            self.to_come[step.operand] -= 1
            self.held[step.operand] = self.held.get(step.operand, 0.0) + step.contribution
        self.awaited[unit] -= 1
        box, more = self.scene.boxes[unit], self.awaited[unit]
        if not more:
            self.held |= {x: self.final[x] for x in _outputs(unit) if not self.to_come[x]}
        text = gradient_text(_outputs(unit), self.held if more else self.final)
        tail = " + …" if len(_outputs(unit)) == 1 else " so far"  # norms do not add up
        change = ("partial", text + tail) if more else ("final", text)
        state = f"a partial sum: {more} more to come" if more else "final"
        return Frame("Backward", [], {box.id: change}, box.id), state


def _outputs(unit: Unit) -> list[Value]:
    return unit.outputs if isinstance(unit, Group) else [unit]
