"""The caption under a drawing of arrays: the chain of matrix rules, or the sum behind one entry."""

from collections.abc import Iterable

from autograd.arrays import ArrayGraph, Link, Variable, shape_text
from autograd.support.floats import show
from autograd.text.notation import partial, signed
from viz.scene.labels import Line, clip, wrap

Entry = tuple[Variable, tuple[int, ...]]

_MOST_RULES, _MOST_TERMS = 8, 4
_WIDTH, _LONGEST_SHAPES = 130, 30  # characters


def explain_rules(graph: ArrayGraph, top: str, wrt: Variable, lit: set[Variable]) -> list[Line]:
    """Write the rule for `wrt`, and then that for each array between it and the root."""
    between = [v for v in graph.variables if v in lit and v is not wrt and uses_of(graph, v)]
    lines = _rule(graph, top, wrt, "heading")
    for variable in between[:_MOST_RULES]:
        lines += _rule(graph, top, variable, "text")
    if len(between) > _MOST_RULES:
        lines.append(("text", f"… and {len(between) - _MOST_RULES} more, up to {top}"))
    return lines


def explain_entry(
    graph: ArrayGraph, top: str, entry: Entry
) -> tuple[list[Line], list[Entry], list[Entry]]:
    """Write the scalar sum behind an entry's gradient, and list the gradients and values in it."""
    wrt, index = entry
    symbols, numbers, gradients, values = [], [], [entry], []
    for link in uses_of(graph, wrt):
        for at, slope, factor in link.terms(index):
            assert link.target.gradient is not None
            upstream = partial(top, _name((link.target, at)))
            symbols.append(f"{_name(factor) if factor else signed(slope)} · {upstream}")
            numbers.append(f"{signed(slope)} × {signed(link.target.gradient[at])}")
            gradients.append((link.target, at))
            values += [factor] if factor else []
    assert wrt.gradient is not None
    left, total = partial(top, _name(entry)), show(wrt.gradient[index])
    lines = _rule(graph, top, wrt, "heading")
    if symbols:
        lines += [("text", f"{left} = {_sum(symbols)}"), ("text", f"= {_sum(numbers)} = {total}")]
    else:
        lines.append(("text", f"{left} = {total}"))
    return lines, gradients, values


def uses_of(graph: ArrayGraph, variable: Variable) -> list[Link]:
    """List the links that pass a gradient back to a variable."""
    return [link for link in graph.links if link.source is variable]


def rule_for(graph: ArrayGraph, top: str, variable: Variable) -> str:
    """Write a gradient as the sum of what each user passes back."""
    parts = [
        link.rule.text(partial(top, clip(link.target.name)))
        if link.rule
        else f"(what {clip(link.target.name)} passes back)"
        for link in uses_of(graph, variable)
    ]
    return f"{partial(top, clip(variable.name))} = {_sum(parts) or 1}"


def _rule(graph: ArrayGraph, top: str, variable: Variable, role: str) -> list[Line]:
    uses, text = uses_of(graph, variable), rule_for(graph, top, variable)
    shapes = uses[0].rule.shapes() if len(uses) == 1 and uses[0].rule else ""
    if "@" in shapes and len(shapes) <= _LONGEST_SHAPES:
        text += f"        ({shape_text(variable.shape)}) = {shapes}"
    return [(role, line) for line in wrap(text, _WIDTH, (" + ", " − ", "        "))]


def _sum(terms: Iterable[str]) -> str:
    listed = list(terms)
    if len(listed) > _MOST_TERMS:
        listed[2:-1] = [f"… {len(listed) - 3:,} more …"]
    return " + ".join(listed).replace(" + −", " − ")


def _name(entry: Entry) -> str:
    variable, index = entry
    return clip(variable.name) + f"[{','.join(map(str, index))}]" * bool(index)
