"""What a drawing says: the names of its nodes and groups, and the lines in each box."""

import re
import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import count, product
from math import hypot
from string import ascii_lowercase

from autograd import Value, ops
from autograd.derivative import Derivative
from autograd.graph import dot_parts, is_constant, scope_of
from autograd.support.floats import show
from autograd.text.naming import derivative_name, known, neuron_names, spare_names, told_apart
from autograd.text.notation import counted, expression, name_of
from viz.scene.folding import Group, Unit, is_weight
from viz.scene.numbers import Numbers, closed_relu
from viz.scene.partition import Partition
from viz.scene.spec import Spec

_INLINE = 16  # a longer expression gets a name, so that its users need not repeat it
_LINE = 24  # characters in a line of a box

Line = tuple[str, str]  # its role ("title", "value", "grad", "note"...) and its text


class Labels:
    """The wording of one partition. With `named`, all that a formula may mention has a name."""

    def __init__(self, spec: Spec, partition: Partition, numbers: Numbers, named: bool) -> None:
        self.spec, self.partition, self.numbers = spec, partition, numbers
        self.names = told_apart(spec.nodes, neuron_names(spec.nodes, spec.names))
        for root in spec.roots:  # one that is called ∂f/∂x tells what to call f
            scope, match = scope_of(root), re.match("∂(.+)/∂", known(root, self.names))
            if match and isinstance(scope, Derivative) and not known(scope.root, self.names):
                self.names[scope.root] = match[1]
        self.shown = set(partition.units)
        self.titles = self._title_groups()
        dots = [node for node in spec.originals.values() or spec.nodes if node.op is ops.dot]
        self._biases = {dot_parts(dot)[2] for dot in dots}
        self._stems: dict[Group, str] = {}
        self._name_nodes(named)

    def name(self, node: Value) -> str:
        """Return what to call a node in a formula."""
        folded = self.partition.groups.get(node) in self.shown
        if node.op and folded and not known(node, self.names):
            return clip(f"{node.op.name} in {self.stop(node)}")
        return clip(name_of(node, self.names, width=_LINE))

    def formula(self, node: Value) -> str:
        """Write how a node was computed: in full if its operands are shown, and else in short."""
        whole = all(is_constant(x) or self.partition.unit(x) in self.shown for x in node.operands)
        return clip(expression(node, self.names, width=3 * _LINE if whole else _INLINE))

    def derivative(self, node: Value) -> str:
        """Write which gradient a node from `grad` holds."""
        return clip(derivative_name(self.spec.originals.get(node, node), self.names))

    def _title_groups(self) -> dict[Group, str]:
        """Call a group after its scope, and number the calls of one part of a model."""
        groups = [unit for unit in self.partition.units if isinstance(unit, Group)]
        paths = {g: (g.backprop, g.rest, *(s.name for s in g.path)) for g in groups}
        calls, so_far = Counter(paths.values()), Counter[object]()
        titles = {}
        for group, path in paths.items():
            so_far[path] += 1
            if not group.path:
                titles[group] = self._family(group.nodes)
                continue
            title = str(group.path[-1].name)
            if group.path[-1].kind == "neuron" and len(group.path) > 1:
                title = f"{group.path[-2].name} / {title}"
            title += f" #{so_far[path]}" * (calls[path] > 1)
            title = f"the rest of {title}" if group.rest else title
            titles[group] = clip(f"back through {title}" if group.backprop else title)
        # Boxes of leaves that would share a title each take that of their first leaf.
        repeated = {title for title, n in Counter(titles.values()).items() if n > 1}
        for group in groups:
            if not group.path and titles[group] in repeated:
                titles[group] = self._first_of_each(group.nodes)
        return titles

    def _first_of_each(self, nodes: list[Value]) -> str:
        """Call w0[2,0], w0[2,1]... and b0[2] "w0[2,0]…, b0[2]"."""
        arrays = defaultdict(list)
        for node in nodes:
            arrays[_stem(self.name(node))].append(self.name(node))
        return clip(", ".join(first + "…" * bool(rest) for first, *rest in arrays.values()))

    def _family(self, nodes: list[Value]) -> str:
        """Call w0[0,0], w0[0,1]... and b0[0] "w0, b0"."""
        names = [known(node, self.names) for node in nodes]
        stems = list(dict.fromkeys(map(_stem, names)))
        if all(stems) and len(stems) <= 4:
            return clip(", ".join(stems))
        return f"{clip(names[0])} … {clip(names[-1])}" if all(names) else "values"

    def _name_nodes(self, named: bool) -> None:
        names, spec, units = self.names, self.spec, self.partition.units
        plain = [unit for unit in units if not isinstance(unit, Group)]
        mentioned = {x for node in plain for x in node.operands} | set(spec.roots)
        differentiated = {spec.holds[node] for node in plain if node in spec.holds}
        spare = spare_names({known(node, names) for node in mentioned if not is_constant(node)})
        if (named or spec.wrt is not None) and len(spec.roots) == 1:
            [root] = spec.roots
            if not known(root, names) and root not in spec.holds:
                names[root] = "out"
        for unit in units:
            if isinstance(unit, Group):
                if named or not mentioned.isdisjoint(unit.outputs):
                    unnamed = [node for node in unit.outputs if not known(node, names)]
                    stem = self._stems[unit] = next(spare) if unnamed else ""
                    for node, suffix in zip(unit.outputs, _suffixes(unit), strict=False):
                        if not known(node, names):
                            names[node] = stem + suffix
                continue
            original, is_root = spec.originals.get(unit, unit), unit in spec.roots
            if known(unit, names):
                continue
            if unit in spec.holds and (is_root or len(self.derivative(unit)) <= _INLINE - 2):
                names[unit] = names[original] = self.derivative(unit)
            elif not is_root and (
                unit.op is None
                or original in differentiated
                or len(expression(unit, names, width=3 * _LINE)) > _INLINE
            ):
                names[unit] = names[original] = next(spare)

    def lines(self, unit: Unit) -> list[Line]:
        """Write the lines of a box."""
        if isinstance(unit, Group):
            lines, nodes = self._group_lines(unit), unit.weights + unit.nodes
        else:
            lines, nodes = self._node_lines(unit), [unit]
        fault = next(filter(None, map(self.numbers.fault, nodes)), "")
        return lines + [("alarm", f"⚠ {fault}")] * bool(fault)

    def _node_lines(self, node: Value) -> list[Line]:
        name, grads = clip(known(node, self.names)), self.numbers.grads
        if node in self.spec.holds and node in self.spec.roots and not name.startswith("∂"):
            name = " = ".join(dict.fromkeys([name, self.derivative(node)]))
        parts = list(dict.fromkeys(filter(None, [name, self.formula(node) if node.op else ""])))
        if len(parts) == 2 and len(" = ".join(parts)) > _INLINE:
            lines = [("title", name), *(("formula", x) for x in wrap(f"= {parts[1]}"))]
        else:
            lines = [("title", x) for x in wrap(" = ".join(parts))]
        lines.append(("value", show(self.numbers.value(node))))
        lines += [("grad", gradient_text([node], grads))] * bool(grads)
        lines += [("note", "changed between uses")] * (node in self.numbers.changed)
        return lines + [("note", "closed")] * closed_relu(node)

    def _group_lines(self, group: Group) -> list[Line]:
        outputs, grads = group.outputs, self.numbers.grads
        lines = [("title", x) for x in wrap(self.titles[group], 22, (" ",))]
        if not group.path:
            lines += [("value", x) for x in wrap(self.count(outputs), width=0)]
        elif len(outputs) == 1:
            parts = clip(known(outputs[0], self.names)), show(self.numbers.value(outputs[0]))
            result = " = ".join(filter(None, parts))
            lines += [("value", x) for x in wrap(result, 14, (" = ",))]
        else:
            stem = self._stems.get(group) or self._family(outputs)
            lines.append(("value", f"{stem}: " * (stem != "values") + f"{len(outputs):,} outputs"))
        lines += [("grad", gradient_text(outputs, grads))] * bool(grads)
        if group.weights:
            size = f", {gradient_text(group.weights, grads)}" if grads else ""
            lines.append(("weights", self.count(group.weights) + size))
        if group.path:
            closed = sum(map(closed_relu, group.nodes))
            size = counted(len(group.nodes), "node") + f", {closed:,} closed" * bool(closed)
            lines.append(("note", size))
        return lines

    def count(self, leaves: list[Value]) -> str:
        """Write "5 values", or for parameters "2 weights + 1 bias"."""
        if not is_weight(leaves[0]):
            return counted(len(leaves), "value")
        biases = len(self._biases.intersection(leaves))
        parts = [counted(len(leaves) - biases, "weight")] if biases < len(leaves) else []
        if biases:
            parts.append("1 bias" if biases == 1 else f"{biases:,} biases")
        return " + ".join(parts)

    def stop(self, node: Value) -> str:
        """Name a node on a path: by its box, and inside a folded one by its neuron too."""
        unit = self.partition.unit(node)
        if not isinstance(unit, Group):
            return self.name(node) if unit in self.shown else clip(known(node, self.names))
        if unit not in self.shown:
            return ""
        inner = scope_of(node)
        within = inner and inner.kind == "neuron" and inner not in unit.path
        return (
            clip(f"{self.titles[unit]} / {inner.name}") if inner and within else self.titles[unit]
        )


def _stem(name: str) -> str:
    return re.split(r"[\[#]", name)[0]


def _suffixes(group: Group) -> Iterable[str]:
    """Letter a box's outputs. The graph does not record their order, so numbers would mislead."""
    letters = ("".join(word) for n in count(1) for word in product(ascii_lowercase, repeat=n))
    return letters if len(group.outputs) > 1 else [""]


def gradient_text(nodes: list[Value], grads: dict[Value, float]) -> str:
    """Write one node's gradient, or the norm of several. One that is missing counts as 0."""
    if len(nodes) == 1:
        return f"∇ {show(grads.get(nodes[0], 0.0))}"
    return f"‖∇‖ {show(hypot(*(grads.get(node, 0.0) for node in nodes)))}"


def paragraphs(text: str) -> list[Line]:
    """Break a message into the lines of a caption."""
    return [("text", x) for line in text.splitlines() for x in textwrap.wrap(line.strip(), 110)]


def clip(text: str) -> str:
    """Cut a text that is longer than any box should be."""
    return text if len(text) <= 100 else text[:99] + "…"


def wrap(text: str, width: int = _LINE, breaks: tuple[str, ...] = (" + ", " − ")) -> list[str]:
    """Break a long sum before a sign, but not inside brackets."""
    terms, depth = [""], 0
    for k, letter in enumerate(text):
        if k and depth == 0 and text.startswith(breaks, k):
            terms.append("")
        terms[-1] += letter
        depth += (letter in "([") - (letter in ")]")
    lines = terms[:1]
    for term in terms[1:]:
        if len(lines[-1] + term) <= width:
            lines[-1] += term
        else:
            lines.append(term.lstrip())
    return lines


def break_code(text: str, width: int, depth: int = 0) -> list[str]:
    """Break an expression where it holds together least, and near its middle, until it fits.

    `depth` is the number of brackets around it. Deep inside them, a long line is the lesser evil.
    """
    places = []
    for match in re.finditer(r"(?<=\S) (?=[-+−*/@⊙·] )|(?<=,) |(?<=[)\]])(?=\.)", text):
        k = match.start()
        inside = depth + sum(map(text[:k].count, "([")) - sum(map(text[:k].count, ")]"))
        tight = text[k + 1] not in "-+−" and text[k - 1] != ","
        if len(text) > width + 5 * inside and 3 < k < len(text) - 3:
            places.append((inside + tight / 2 + 5 * abs(k / len(text) - 0.5), k, inside))
    if not places:
        return [text]
    _, k, inside = min(places)
    return break_code(text[:k], width, depth) + break_code(text[k:].lstrip(), width, inside)
