"""The chain rule from a root down to an array, as equations in matrices."""

import re

import numpy as np

from autograd.arrays import ArrayGraph, Link, Variable, shape_text
from autograd.support.floats import show
from autograd.text import latex
from autograd.text.equations import PLUS, Equation, Side, joined
from autograd.text.latex import Math

_MOST_ROWS, _MOST_COLUMNS = 6, 5  # a larger gradient is given by its shape alone


def matrix_rules(arrays: ArrayGraph, wrt: Variable) -> tuple[list[Equation], list[Equation]]:
    """Return the lines behind the names that were made up, and each array's gradient in turn."""
    root = arrays.variables[-1]
    users: dict[Variable, list[Link]] = {wrt: []}
    for link in reversed(arrays.links):
        if link.source in users:
            users[link.source].append(link)
            users.setdefault(link.target, [])

    def gradient(variable: Variable) -> Math:
        return latex.partial(latex.name(root.name), latex.name(variable.name))

    def contribution(link: Link) -> Side:
        upstream = gradient(link.target)
        if link.rule:
            typeset = link.rule.latex(upstream.latex, lambda name: latex.name(name).latex)
            return [Math(link.rule.text(upstream.text), typeset)]
        if link.target is root:
            slope = gradient(link.source)
            return [latex.direct(slope) if len(users[link.source]) > 1 else slope]
        entry = latex.name(link.target.name) + Math("[k]", "[k]")
        factors = (
            latex.partial(latex.name(root.name), entry),
            latex.partial(entry, latex.name(link.source.name)),
        )
        return [Math("Σₖ ", r"\sum_k ") + Math(" · ", r" \cdot ").join(factors)]

    equations = [
        Equation(gradient(x), [joined(PLUS, map(contribution, users[x])), [_numbers(x)]], [1])
        for x in reversed(arrays.variables)
        if users.get(x)
    ]
    written = " ".join(piece.text for x in equations for piece in [x.left, *x.sides[0]])
    made_up = set(re.findall(r"\bv[₀-₉]*(?!\w)", written))
    definitions = [
        Equation(latex.name(x.name), [[latex.code(x.source.partition(" = ")[2])]])
        for x in arrays.variables
        if x.name in made_up and x.source.startswith(f"{x.name} = ")
    ]
    return definitions, equations


def _numbers(variable: Variable) -> Math:
    """Write a gradient's numbers: a vector as a row, and a matrix in rows."""
    assert variable.gradient is not None
    if not variable.shape:
        return latex.typeset(show(float(variable.gradient)))
    matrix = np.atleast_2d(variable.gradient)
    if matrix.ndim > 2 or len(matrix) > _MOST_ROWS or matrix.shape[1] > _MOST_COLUMNS:
        shape = latex.typeset(shape_text(variable.shape))
        return Math("an array of shape ", r"\text{an array of shape }") + shape
    cells = [[latex.typeset(show(x)) for x in row] for row in matrix.tolist()]
    width = max(len(cell.text) for row in cells for cell in row)
    rows = [f"[{', '.join(cell.text.rjust(width) for cell in row)}]" for row in cells]
    text = rows[0] if len(variable.shape) == 1 else "[" + ",\n ".join(rows) + "]"
    body = r" \\ ".join(" & ".join(cell.latex for cell in row) for row in cells)
    columns = "r" * matrix.shape[1]
    return Math(text, rf"\left[\begin{{array}}{{{columns}}} {body} \end{{array}}\right]")
