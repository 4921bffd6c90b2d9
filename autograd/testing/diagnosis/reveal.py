"""The right answer, for `reveal=True`: a number's formula, or an array's backward rules."""

from typing import Any

from autograd.derivative import grad
from autograd.graph import is_constant, order
from autograd.support.floats import show
from autograd.testing.diagnosis.evidence import Snapshot
from autograd.testing.inputs.questions import Question
from autograd.text.notation import expression, partial
from autograd.value import Value

_MOST_LINES = 40


def revealed(question: Question, snapshot: Snapshot, root: Value, leaf: Value, entry: int) -> str:
    """Return the lines that follow a message."""
    problem = question.problem
    if (
        snapshot.has_arrays
        and len(question.key) == 1
        and (rules := _rules(question, snapshot, leaf))
    ):
        return "\n  The right rules are\n    " + "\n    ".join(_cut(rules))
    formula = _in_full(grad(root, leaf))
    text = f"\n  The right formula is {question.title}{question.entry(entry)} = {formula}."
    if len(problem.graphs) > 1 or not problem.free:  # f branches, or may do so unseen
        text += f"\n  It holds on the branch that {problem.name} takes there."
    return text


def _rules(question: Question, snapshot: Snapshot, leaf: Value) -> list[str]:
    """Write the gradient of each array on the way to the variable, if all have a matrix form."""
    name = question.problem.name
    for every_call in False, True:
        graph = snapshot.graph(every_call)
        if not (found := graph.find(leaf)):
            break
        on_paths = {found[0]}
        for variable in graph.variables:
            if any(link.source in on_paths for link in variable.links):
                on_paths.add(variable)
        links = [link for link in graph.links if link.source in on_paths]
        if all(link.rule for link in links):
            terms: dict[str, list[str]] = {x.name: [] for x in reversed(graph.variables)}
            for link in links:
                assert link.rule
                terms[link.source.name].append(link.rule.text(partial(name, link.target.name)))
            return [f"{partial(name, x)} = {' + '.join(its)}" for x, its in terms.items() if its]
    return []


def _in_full(root: Value) -> str:
    """Write a formula to copy: constants keep their digits, and a long one has named parts."""
    nodes = order(root)
    constants = {x for node in nodes for x in node.operands if is_constant(x)}
    names: dict[Any, str] = {x: show(x, 12) for x in constants if float(show(x)) != x}
    if "…" not in (text := expression(root, names, width=200)):
        return text
    parts: list[str] = []
    for node in nodes[:-1]:
        if node.op and not node.label and len(text := expression(node, names, width=400)) > 30:
            names[node] = f"t{len(parts) + 1}"
            parts.append(f"{names[node]} = {text}")
    text = expression(root, names, width=400)
    return f"{text}, where\n    " + ",\n    ".join(_cut(parts)) if parts else text


def _cut(lines: list[str]) -> list[str]:
    return lines[:_MOST_LINES] + [f"and {len(lines) - _MOST_LINES} more"] * (
        len(lines) > _MOST_LINES
    )
