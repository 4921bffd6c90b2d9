"""A scene of arrays: a box for each array that the user named, and a rule on each arrow."""

import re
from collections.abc import Iterable

import numpy as np

from autograd import Array, Value
from autograd.arrays import ArrayGraph, Link, Variable, array_graph, shape_text, uses_arrays
from autograd.graph import downstream, is_constant, scope_of, scopes_of
from autograd.support.floats import decimals, show
from viz.scene.chain import Entry, explain_entry, explain_rules
from viz.scene.diagram import ArrayArrow, ArrayBox, Diagram
from viz.scene.labels import Line, break_code, clip, paragraphs
from viz.scene.partition import too_large, within
from viz.scene.scene import describe
from viz.scene.spec import Spec

MAX_ARRAYS, MAX_LINKS = 100, 250
_ROOMY = 40  # with more arrays, a fold by layer or by time step shows more
_TITLE, _SOURCE, _RULE = 18, 25, 24  # characters in a line


def arrays_of(spec: Spec) -> ArrayGraph | None:
    """Return the graph of arrays, if that was asked for or saves many boxes."""
    asked = "array" in (spec.fold or ()) or spec.wrt_array is not None
    if asked and (spec.originals or spec.fold not in (None, ("array",))):
        raise ValueError(
            'a drawing of arrays (fold="array", or wrt= an array) goes with no other fold= and '
            "not with open_dots. For the scalars, take one entry, as in wrt=W[0, 1]"
        )
    free = spec.fold is None and not spec.originals and not spec.holds
    arrays = uses_arrays(spec.nodes) or isinstance(spec.root_array, Array)
    if not (asked or (free and arrays and not _has_time_steps(spec.nodes))):
        return None
    graph = array_graph(spec.roots if spec.root_array is None else spec.root_array, spec.variables)
    helps = len(graph.variables) <= min(len(spec.nodes) / 2, _ROOMY)
    wanted = [] if spec.depth is None or spec.centre is spec.roots else spec.centre
    found = all(map(graph.find, [*wanted, *([] if spec.wrt is None else [spec.wrt])]))
    return graph if asked or (helps and found) else None


class ArrayScene:
    """What a spec comes to at the level of arrays. `diagram` is the part that is painted."""

    def __init__(self, spec: Spec, graph: ArrayGraph) -> None:
        self.spec, self.graph = spec, graph
        self.root = graph.variables[-1]
        self.wrt, index = self._target()
        self.lit = None if self.wrt is None else arrays_after(graph, self.wrt)
        shown = graph.variables
        if spec.depth is not None:
            centre = [self.root] if spec.centre is spec.roots else self._holders(spec.centre)
            kept = within(spec.depth, centre, shown, _operands)
            shown = [variable for variable in shown if variable in kept]
        if len(shown) > MAX_ARRAYS or sum(len(v.links) for v in shown) > MAX_LINKS:
            raise too_large(f"more than {MAX_ARRAYS} arrays or {MAX_LINKS} arrows")

        self._blamed, self._faulty = self._at_fault()
        with decimals(spec.digits):
            self.boxes = {v: self._box(f"n{k}", v, shown) for k, v in enumerate(shown)}
            links = [link for v in shown for link in v.links if link.source in self.boxes]
            self.arrows = {link: self._arrow(f"e{k}", link) for k, link in enumerate(links)}
            self.caption = self._caption(index)
        self.title = describe([clip(self.root.name)], shown, links)
        parts = list(self.boxes.values()), list(self.arrows.values())
        self.diagram = Diagram(self.title, *parts, self.caption, spec.vertical, spec.digits)

    def _holders(self, values: Iterable[Value]) -> list[Variable]:
        found = [self.graph.find(value) for value in values]
        if not all(found):
            raise ValueError(
                "this value is in none of the drawing's arrays. Give its array a name, or draw "
                "the scalars with fold=False"
            )
        return list(dict.fromkeys(pair[0] for pair in found if pair))

    def _target(self) -> tuple[Variable | None, tuple[int, ...] | None]:
        """Return the array of `wrt`, and the index if that is one of its entries."""
        spec = self.spec
        if spec.wrt is not None:
            [variable], found = self._holders([spec.wrt]), self.graph.find(spec.wrt)
            return variable, (found[1] or ()) if found else None
        if spec.wrt_array is None:
            return None, None
        found = self.graph.find(spec.wrt_array)
        if not found or found[0].entries.size != spec.wrt_array.size:
            raise ValueError(
                "wrt must be a whole array that has a box in the drawing, such as W, or one entry, "
                f"such as W[0, 1], but got another array of shape {spec.wrt_array.shape}"
            )
        return found[0], None

    def _at_fault(self) -> tuple[set[tuple[Variable, Variable]], Variable | None]:
        """Place a mistake: on arrows, each a (result, operand), or failing that in one box."""
        spec, graph = self.spec, self.graph
        edges = [(node, node.operands[i]) for node, i in spec.blamed]
        pairs = [map(graph.find, pair) for pair in spec.blamed_entries or edges]
        found = {(result[0], operand[0]) for result, operand in pairs if result and operand}
        arrows = found & {(link.target, link.source) for link in graph.links}
        if arrows or not spec.verdict:
            return arrows, None
        # A node inside a line belongs to the first array that is computed from it.
        after = downstream(spec.nodes, [node for node, _ in edges])
        holders = (v for v in graph.variables if not after.isdisjoint(v.entries.flat))
        return set(), next(holders, self.wrt)

    def _box(self, id_: str, variable: Variable, shown: list[Variable]) -> ArrayBox:
        grids = {"value": np.array(variable.values)}
        if variable.gradient is not None and self.spec.grads == "computed":
            grids["grad"] = np.array(variable.gradient)
        elif variable.gradient is not None and self.spec.grads == "stored":
            stored = [0.0 if is_constant(x) else x.grad for x in variable.entries.flat]
            grids["grad"] = np.reshape(stored, variable.shape)
        lines = heading(variable.name, variable.source or _made_by(variable))
        if hidden := sum(operand not in shown for operand in _operands(variable)):
            lines.append(("note", f"{hidden} not shown"))
        fault = _birth(variable, computed=self.spec.grads == "computed")
        lines += [("alarm", f"⚠ {fault} born here")] * bool(fault)
        lines += [("alarm", "✗ look here")] * (variable is self._faulty)
        marks = {
            "constant": variable.gradient is None,
            "leaf": variable.gradient is not None and not variable.links,
            "dim": self.lit is not None and variable not in self.lit,
            "target": variable is self.wrt,
            "fault": bool(fault) or variable is self._faulty,
        }
        shape = shape_label(variable)
        return ArrayBox(id_, lines, shape, grids, [mark for mark in marks if marks[mark]])

    def _arrow(self, id_: str, link: Link) -> ArrayArrow:
        lines: list[Line] = []
        marks = ["constant"] * (link.source.gradient is None)
        if self.lit is not None:
            marks += [
                "dim" if link.source not in self.lit else "path" if self.spec.verdict else "lit"
            ]
        if (link.target, link.source) in self._blamed:
            marks.append("blamed")
            lines.append(("rule", "✗ look here"))
        if link.rule and self.spec.grads and not self.spec.secret:
            lines += [("rule", x) for x in break_code(clip(link.rule.text()), _RULE)]
        return ArrayArrow(id_, self.boxes[link.source], self.boxes[link.target], lines, marks)

    def _caption(self, index: tuple[int, ...] | None) -> list[Line]:
        spec, lines = self.spec, []
        top = f"sum({clip(self.root.name)})" if len(spec.roots) > 1 else clip(self.root.name)
        if spec.verdict:
            lines = paragraphs(spec.verdict)
            self._ring("grad", [(self.wrt, index)] if self.wrt and index else [])
        elif self.wrt and self.lit and index:
            lines, gradients, values = explain_entry(self.graph, top, (self.wrt, index))
            self._ring("grad", gradients)
            self._ring("value", values)
        elif self.wrt and self.lit:
            lines = explain_rules(self.graph, top, self.wrt, self.lit)
        key = []
        if spec.grads == "computed" and len(spec.roots) > 1 and not self.wrt:
            key.append(f"∇ is the gradient of {top}.")
        if any(arrow.lines for arrow in self.arrows.values()) and not spec.secret:
            key.append("On an arrow, ∇ is the gradient of the box that it points to.")
        key.append("Grey entries are negative.")
        return [*lines, ("key", "   ".join(key))]

    def _ring(self, role: str, entries: Iterable[Entry]) -> None:
        for variable, index in entries:
            if variable in self.boxes and index:
                k = int(np.ravel_multi_index(index, variable.shape))
                self.boxes[variable].ringed[role].add(k)


def _has_time_steps(nodes: list[Value]) -> bool:
    """Tell whether a recurrent layer ran here. Its story is told best by a box for each step."""
    one_of_each = {scope_of(node): node for node in nodes}
    return any(s.kind == "step" for node in one_of_each.values() for s in scopes_of(node))


def _operands(variable: Variable) -> list[Variable]:
    return [link.source for link in variable.links]


def arrays_after(graph: ArrayGraph, source: Variable) -> set[Variable]:
    """Return a variable and those that depend on it."""
    found = {source}
    for variable in graph.variables:
        if not found.isdisjoint(_operands(variable)):
            found.add(variable)
    return found


def shape_label(variable: Variable) -> str:
    """Write "2×3", or "(3,)" for a vector, or nothing for a number."""
    return shape_text(variable.shape) if len(variable.shape) > 1 else str(variable.shape or "")


def heading(name: str, source: str) -> list[Line]:
    """Write "Z = X @ W" in one line if it is short, and else the name above the rest."""
    name, source = clip(name), clip(source)
    if len(source) <= _TITLE and source.startswith(f"{name} = "):
        return [("title", source)]
    if source.startswith(f"{name} = "):
        source = source.removeprefix(f"{name} ")
    return [("title", name), *(("formula", x) for x in break_code(source, _SOURCE) if x)]


def _made_by(variable: Variable) -> str:
    """Name the call that gave an array which has no line of its own, as inside a model."""
    first = next((x for x in variable.entries.flat if isinstance(x, Value) and x.op), None)
    calls = [] if first is None else [s.name for s in scopes_of(first) if s.kind == "array"]
    return f"= {calls[0]}(…)" if calls else ""


def _birth(variable: Variable, computed: bool) -> str:
    """Write the inf or the nan that was born in this array's line, or in a rule for that line."""
    is_meant = re.search(r"\b(inf|nan)\b", variable.source)  # as in `S[mask] = -np.inf`
    operands = [link.source.values for link in variable.links]
    results = [] if is_meant else [("", variable.values, operands)]
    if computed and variable.gradient is not None:
        given = [variable.values, variable.gradient]
        passed = [link.contribution for link in variable.links if link.source.gradient is not None]
        results += [("∇ ", contribution, given) for contribution in passed]
    for prefix, result, given in results:
        if not np.isfinite(result).all() and all(np.isfinite(x).all() for x in given):
            return prefix + show(result[~np.isfinite(result)][0])
    return ""
