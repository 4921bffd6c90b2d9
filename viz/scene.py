"""A scene: the boxes, arrows and caption of a drawing, in words, before any layout."""

import re
from collections import Counter
from dataclasses import dataclass, field
from math import hypot
from os.path import commonprefix
from textwrap import wrap

from autograd import Value
from autograd.derivative import Derivative
from autograd.floats import show
from autograd.graph import downstream
from autograd.notation import expression, name_of, partial
from viz.folding import Group, Unit, choose_view, is_weight, lineage, members, too_large
from viz.naming import derivative_name, known, spare_names
from viz.request import Request
from viz.routes import explain_paths
from viz.survey import Survey, closed_relu

MAX_ARROWS = 1000
_INLINE = 16  # a longer expression gets a name, so that its users need not repeat it
_LINE = 24  # characters in a line of a box

Line = tuple[str, str]  # its role ("title", "value", "grad", "note"...) and its text
Edge = tuple[Value, int]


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
    edges: list[Edge] = field(default_factory=list)
    label: str = ""
    marks: list[str] = field(default_factory=list)


class Scene:
    """What a request comes to. With `named`, the root has a name even if the user gave none."""

    def __init__(self, request: Request, *, named: bool = False) -> None:
        self.request, self.names = request, dict(request.names)
        self.view = choose_view(request, request.nodes)
        self.survey = Survey(request.roots, request.nodes, request.grads)
        wrt = request.wrt
        self.lit = None if wrt is None else downstream(request.nodes, [wrt])
        self.titles = self._title_groups()
        self._name_nodes(named or wrt is not None)
        self.boxes = {unit: self._box(f"n{k}", unit) for k, unit in enumerate(self.view.units)}
        self.arrows = self._arrows()
        self.caption = self._caption()

    def name(self, node: Value) -> str:
        """Return what to call a node in a formula."""
        return name_of(node, self.names, width=_LINE)

    def _title_groups(self) -> dict[Group, str]:
        """Call a group after its scope, and number the calls of one part of a model."""
        groups = [unit for unit in self.view.units if isinstance(unit, Group)]
        paths = {g: (g.backprop, *(s.name for s in lineage(g.scope))) for g in groups}
        calls, so_far = Counter(paths.values()), Counter[object]()
        titles = {}
        for group, path in paths.items():
            so_far[path] += 1
            if group.scope is None:
                titles[group] = self._family(group.nodes)
            else:
                title = f"back through {group.scope.name}" if group.backprop else group.scope.name
                titles[group] = f"{title} #{so_far[path]}" if calls[path] > 1 else str(title)
        return titles

    def _family(self, leaves: list[Value]) -> str:
        """Call w0[0,0], w0[0,1]... and b0[0] "w0, b0"."""
        names = [known(leaf, self.names) for leaf in leaves]
        stems = list(dict.fromkeys(name.partition("[")[0] for name in names))
        if all(stems) and len(stems) <= 4:
            return ", ".join(stems)
        return f"{commonprefix(names)}…" if all(names) and commonprefix(names) else "leaves"

    def _name_nodes(self, root_too: bool) -> None:
        names, request = self.names, self.request
        shown = [n for u in self.view.units for n in (u.outputs if isinstance(u, Group) else [u])]
        spare = spare_names({known(node, names) for node in shown})
        self.stems: dict[Group, str] = {}
        for unit in self.view.units:
            if isinstance(unit, Group):
                unnamed = [node for node in unit.outputs if not known(node, names)]
                stem = self.stems[unit] = next(spare) if unnamed else ""
                for k, node in enumerate(unit.outputs):
                    if not known(node, names):
                        names[node] = f"{stem}[{k}]" if len(unit.outputs) > 1 else stem
            elif known(unit, names):
                continue
            elif unit in request.holds:
                names[unit] = self._derivative(unit)
            elif unit in request.roots:
                if root_too and len(request.roots) == 1:
                    names[unit] = "out"
            elif unit.op is None or len(expression(unit, names, width=_LINE * 3)) > _INLINE:
                names[unit] = next(spare)
            if not isinstance(unit, Group) and unit in request.originals and unit in names:
                names[request.originals[unit]] = names[unit]

    def _derivative(self, node: Value) -> str:
        return derivative_name(self.request.originals.get(node, node), self.names)

    def _box(self, id_: str, unit: Unit) -> Box:
        nodes = members(unit)
        lines = self._group_lines(unit) if isinstance(unit, Group) else self._node_lines(unit)
        marks = ["folded"] * isinstance(unit, Group) + ["leaf"] * (nodes[-1].op is None)
        if isinstance(nodes[-1]._scope, Derivative):
            newest = any(nodes[-1]._scope is root._scope for root in self.request.roots)
            marks.append("added" if newest or not self._is_derivative() else "earlier")
        if closed := sum(map(closed_relu, nodes)):
            whole = not isinstance(unit, Group)
            lines.append(("note", "closed" if whole else counted(closed, "closed ReLU")))
            marks += ["closed"] * whole
        if fault := next(filter(None, map(self.survey.fault, nodes + _weights(unit))), ""):
            lines.append(("alarm", f"⚠ {fault}"))
            marks.append("fault")
        if self.lit is not None and self.lit.isdisjoint(nodes):
            marks.append("dim")
        if unit is self.request.wrt:
            marks.append("target")
        return Box(id_, lines, marks)

    def _node_lines(self, node: Value) -> list[Line]:
        name = known(node, self.names)
        parts = [_clip(name)] if name else []
        if node in self.request.holds and name != self._derivative(node):
            parts = [f"{parts[0]} = {_clip(self._derivative(node))}"]
        if node.op and (formula := expression(node, self.names, width=_LINE * 3)) != name:
            parts.append(_clip(formula))
        if len(parts) == 2 and len(" = ".join(parts)) > _INLINE:
            lines = [("title", parts[0]), *(("formula", x) for x in _wrap(f"= {parts[1]}"))]
        else:
            lines = [("title", x) for x in _wrap(" = ".join(parts))]
        lines.append(("value", show(self.survey.value(node))))
        return lines + [("grad", gradient_text([node], self.survey.grads))] * bool(
            self.survey.grads
        )

    def _group_lines(self, group: Group) -> list[Line]:
        outputs, grads = group.outputs, self.survey.grads
        lines = [("title", _clip(self.titles[group]))]
        if group.scope and group.scope.kind == "neuron" and (layer := group.scope._parent):
            lines.append(("formula", f"in {_clip(str(layer.name))}"))
        if group.scope is None:
            noun = "weight" if is_weight(outputs[0]) else "value"
            lines.append(("value", counted(len(outputs), noun)))
        elif len(outputs) == 1:
            name = _clip(self.name(outputs[0]))
            lines.append(("value", f"{name} = {show(self.survey.value(outputs[0]))}"))
        else:
            stem = self.stems[group] or self._family(outputs)
            lines.append(("value", f"{_clip(stem)}: {len(outputs):,} outputs"))
        lines += [("grad", gradient_text(outputs, grads))] * bool(grads)
        if group.weights:
            size = f", {gradient_text(group.weights, grads)}" if grads else ""
            lines.append(("weights", counted(len(group.weights), "weight") + size))
        return lines + [("note", counted(len(group.nodes), "node"))] * bool(group.scope)

    def _arrows(self) -> list[Arrow]:
        arrows: dict[object, Arrow] = {}
        groups = self.view.groups
        for unit, head in self.boxes.items():
            hidden = set()
            for node in members(unit):
                for i, x in enumerate(node.operands):
                    if type(x) is float or (source := groups.get(x, x)) is unit:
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
                head.lines.append(("note", f"⋯ {counted(len(hidden), 'operand')} not shown"))
        for arrow in arrows.values():
            self._mark(arrow)
        return list(arrows.values())

    def _mark(self, arrow: Arrow) -> None:
        node, i = arrow.edges[0]
        # A slope into a folded box would be that of a node that is not shown.
        if len(arrow.edges) == 1 and "folded" not in arrow.head.marks:
            if node in self.survey.slopes:
                arrow.label = f"× {show(self.survey.slopes[node][i])}"
            arrow.marks += ["closed"] * self.survey.closed(node, i)
        arrow.marks += ["bundle"] * (len(arrow.edges) > 1)
        arrow.marks += ["added"] * ("added" in arrow.head.marks)
        if self.lit is not None:
            on_path = any(node.operands[i] in self.lit for node, i in arrow.edges)
            arrow.marks.append("dim" if not on_path else "path" if self.request.blamed else "lit")
        if self.request.blamed and not self.request.blamed.isdisjoint(arrow.edges):
            arrow.marks.append("blamed")
            arrow.label = "✗ look here"

    def _is_derivative(self) -> bool:
        return all(root in self.request.holds for root in self.request.roots)

    def _caption(self) -> list[Line]:
        request, roots = self.request, self.request.roots
        top = " + ".join(map(self.name, roots)) if len(roots) <= 3 else "the sum of the roots"
        lines: list[Line] = []
        if request.verdict:
            lines = [("text", line) for line in wrap(request.verdict, 100)]
        elif request.wrt is not None and self.lit:
            title = partial(_clip(top), _clip(self.name(request.wrt)))
            heading, *rest = explain_paths(self.survey, request.wrt, self.lit, title, self._stop)
            lines = [("heading", heading), *(("text", line) for line in rest)]
        elif self._is_derivative():
            results = (f"{self._derivative(root)} = {show(root._out)}" for root in roots[:4])
            lines = [("heading", ",   ".join(results))]
        elif len(roots) > 1 and request.grads == "computed":
            lines = [("key", f"∇ is the gradient of {_clip(top)}")]
        marks = {mark for box in self.boxes.values() for mark in box.marks}
        if "added" in marks:
            key = "Round boxes: the forward pass.   Square boxes: added by backprop"
            lines.append(("key", key + ", the pale ones by an earlier pass" * ("earlier" in marks)))
        return lines

    def _stop(self, node: Value) -> str:
        """Name a node on a path, by its box, and inside a folded one by its neuron too."""
        unit = self.view.unit(node)
        if not isinstance(unit, Group):
            return _clip(self.name(node) if unit in self.boxes else known(node, self.names))
        if unit not in self.titles or not unit.scope or not node._scope:
            return ""
        outer, inner = unit.scope._parent, node._scope
        if unit.scope.kind == "neuron" and outer:
            return _clip(f"{outer.name} / {self.titles[unit]}")
        return _clip(self.titles[unit] + f" / {inner.name}" * (inner is not unit.scope))


def gradient_text(nodes: list[Value], grads: dict[Value, float]) -> str:
    """Write one node's gradient, or the norm of several. One that is missing counts as 0."""
    if len(nodes) == 1:
        return f"∇ {show(grads.get(nodes[0], 0.0))}"
    return f"‖∇‖ {show(hypot(*(grads.get(node, 0.0) for node in nodes)))}"


def counted(n: int, noun: str) -> str:
    """Write "1 node" or "2 nodes"."""
    return f"{n:,} {noun}{'s' * (n != 1)}"


def _weights(unit: Unit) -> list[Value]:
    return unit.weights if isinstance(unit, Group) else []


def _clip(text: str) -> str:
    return text if len(text) <= 100 else text[:99] + "…"


def _wrap(text: str) -> list[str]:
    """Break a long sum before a sign."""
    lines: list[str] = []
    for term in re.split(r"(?= [+−] )", text):
        if lines and len(lines[-1] + term) <= _LINE:
            lines[-1] += term
        else:
            lines.append(term.lstrip() if lines else term)
    return lines
