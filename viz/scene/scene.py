"""A scene: the boxes, arrows and caption of a drawing, before any layout."""

from collections.abc import Iterable, Sized
from dataclasses import dataclass, field

from autograd import Value
from autograd.derivative import Derivative
from autograd.graph import downstream, is_constant, output, scope_of
from autograd.support.floats import decimals, show
from autograd.text.notation import counted, partial
from viz.scene.folding import Group, Unit, members
from viz.scene.labels import Labels, Line, paragraphs
from viz.scene.numbers import Numbers, closed_relu
from viz.scene.partition import choose_partition, too_large
from viz.scene.paths import explain_paths
from viz.scene.spec import Spec

MAX_ARROWS = 1000


@dataclass(eq=False)
class Box:
    """A value or a folded group. Its marks are "leaf", "folded", "added", "dim" and so on."""

    id: str
    lines: list[Line]
    marks: list[str]


@dataclass(eq=False)
class Arrow:
    """An edge from an operand's box to its user's, or all the edges between two boxes."""

    id: str
    tail: Box
    head: Box
    edges: list[tuple[Value, int]] = field(default_factory=list)  # each a node and a position
    label: str = ""
    marks: list[str] = field(default_factory=list)


def describe(roots: Iterable[str], boxes: Sized, arrows: Sized) -> str:
    """Say in a few words what a scene shows, for those who cannot see it."""
    count = "1 box" if len(boxes) == 1 else f"{len(boxes)} boxes"
    return f"Graph of {', '.join(roots)}: {count}, {counted(len(arrows), 'arrow')}"


class Scene:
    """What a spec comes to. With `named`, all that a formula may mention has a name."""

    def __init__(self, spec: Spec, *, named: bool = False) -> None:
        self.spec = spec
        self.partition = choose_partition(spec)
        self.numbers = Numbers(spec.roots, spec.nodes, spec.grads)
        self.lit = None if spec.wrt is None else downstream(spec.nodes, [spec.wrt])
        self._of_derivatives = all(root in spec.holds for root in spec.roots)
        with decimals(spec.digits):
            self.labels = Labels(spec, self.partition, self.numbers, named)
            units = enumerate(self.partition.units)
            self.boxes = {unit: self._box(f"n{k}", unit) for k, unit in units}
            self.arrows = self._arrows()
            self.caption = self._caption()
        self.title = describe(map(self.labels.name, spec.roots[:3]), self.boxes, self.arrows)

    def _box(self, id_: str, unit: Unit) -> Box:
        nodes, lines = members(unit), self.labels.lines(unit)
        last = nodes[-1]
        added = isinstance(scope_of(last), Derivative)
        newest = any(scope_of(last) is scope_of(root) for root in self.spec.roots)
        marks = {
            "folded": isinstance(unit, Group),
            "neuron": isinstance(unit, Group) and any(s.kind == "neuron" for s in unit.path[-1:]),
            "leaf": last.op is None,
            "added": added and (newest or not self._of_derivatives),
            "earlier": added and not newest and self._of_derivatives,
            "closed": unit is last and closed_relu(last),
            "fault": lines[-1][0] == "alarm",
            "dim": self.lit is not None and self.lit.isdisjoint(nodes),
            "target": unit is self.spec.wrt,
        }
        return Box(id_, lines, [mark for mark, holds in marks.items() if holds])

    def _arrows(self) -> list[Arrow]:
        arrows: dict[object, Arrow] = {}
        groups = self.partition.groups
        for unit, head in self.boxes.items():
            hidden = set()
            for node in members(unit):
                for i, x in enumerate(node.operands):
                    if is_constant(x) or (source := groups.get(x, x)) is unit:
                        continue
                    if source not in self.boxes:
                        hidden.add(source)
                        continue
                    key = (node, i) if source is x and unit is node else (source, unit)
                    if key not in arrows:
                        arrows[key] = Arrow(f"e{len(arrows)}", self.boxes[source], head)
                    arrows[key].edges.append((node, i))
                if len(arrows) > MAX_ARROWS:
                    raise too_large(f"more than {MAX_ARROWS:,} arrows")
            if hidden:
                head.lines.append(("note", f"{counted(len(hidden), 'operand')} not shown"))
        for arrow in arrows.values():
            self._mark(arrow)
        return list(arrows.values())

    def _mark(self, arrow: Arrow) -> None:
        node, i = arrow.edges[0]
        # A slope into a folded box would be that of a node that is not shown.
        if len(arrow.edges) == 1 and "folded" not in arrow.head.marks:
            if node in self.numbers.slopes:
                arrow.label = f"× {show(self.numbers.slopes[node][i])}"
            arrow.marks += ["closed"] * self.numbers.closed(node, i)
        arrow.marks += ["bundle"] * (len(arrow.edges) > 1)
        arrow.marks += ["added"] * ("added" in arrow.head.marks and not self.spec.grads)
        if self.lit is not None:
            on_path = any(node.operands[i] in self.lit for node, i in arrow.edges)
            arrow.marks.append("dim" if not on_path else "path" if self.spec.blamed else "lit")
        if self.spec.blamed and not self.spec.blamed.isdisjoint(arrow.edges):
            arrow.marks.append("blamed")
            arrow.label = "✗ look here"

    def _caption(self) -> list[Line]:
        spec, roots, labels = self.spec, self.spec.roots, self.labels
        top = " + ".join(map(labels.name, roots)) if len(roots) <= 3 else "sum of the roots"
        lines: list[Line] = []
        if spec.verdict:
            lines = paragraphs(spec.verdict)
        elif spec.wrt is not None and self.lit:
            title = partial(top, labels.name(spec.wrt))
            heading, *rest = explain_paths(self.numbers, spec.wrt, self.lit, title, labels.stop)
            lines = [("heading", heading), *(("text", line) for line in rest)]
        elif self._of_derivatives:
            results = [f"{labels.derivative(root)} = {show(output(root))}" for root in roots[:4]]
            lines = [("heading", ",   ".join(results + ["…"] * (len(roots) > 4)))]
        if len(roots) > 1 and spec.grads == "computed" and spec.wrt is None:
            lines.append(("key", f"∇ is the gradient of {'the ' * (len(roots) > 3)}{top}"))
        marks = {mark for box in self.boxes.values() for mark in box.marks}
        if "added" in marks:
            key = "Round boxes: the forward pass.   Square boxes: added by backprop"
            lines.append(("key", key + ", the pale ones by an earlier pass" * ("earlier" in marks)))
        return lines
