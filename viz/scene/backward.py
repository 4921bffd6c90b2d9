"""The graph of a whole array's gradient: the forward arrays, and a box for each matrix rule."""

import numpy as np

from autograd.arrays import Link, Variable, array_graph, uses_arrays
from autograd.arrays.terms import NAME
from autograd.derivative import Derivative
from autograd.graph import order, scope_of
from autograd.text.notation import partial
from viz.scene.arrays import MAX_ARRAYS, arrays_after, heading, shape_label
from viz.scene.chain import explain_rules, rule_for, uses_of
from viz.scene.diagram import ArrayArrow, ArrayBox, Diagram
from viz.scene.labels import clip
from viz.scene.scene import describe
from viz.scene.spec import Spec


def backward_diagram(spec: Spec) -> Diagram | None:
    """Return the diagram for `grad(L, W)` of an array `W`, or None if the roots are not that."""
    scope, plain = (
        scope_of(spec.roots[0]),
        not (spec.grads or spec.originals) and spec.depth is None,
    )
    if spec.root_array is None or not plain or spec.fold not in (None, ("array",)):
        return None
    if not isinstance(scope, Derivative) or not uses_arrays(order(scope.root)):
        return None
    if not all(scope_of(x) is scope and x in spec.holds for x in spec.root_array.ravel().tolist()):
        return None
    graph = array_graph(scope.root, spec.variables)
    found = graph.find(np.vectorize(spec.holds.get, otypes=[object])(spec.root_array))
    if not found or 2 * len(graph.variables) > MAX_ARRAYS:
        return None
    wrt, root = found[0], graph.variables[-1]
    lit, top = arrays_after(graph, wrt), clip(root.name)
    backward = [v for v in reversed(graph.variables) if v in lit and v is not root]
    read = {v: _read_by_rules(graph.variables, uses_of(graph, v)) for v in backward}

    needed = {x for operands in read.values() for x in operands}
    for variable in reversed(graph.variables):
        needed.update(link.source for link in variable.links if variable in needed)
    values: dict[Variable, ArrayBox] = {}
    gradients: dict[Variable, ArrayBox] = {}
    pairs = []
    for v in filter(needed.__contains__, graph.variables):
        marks = ["constant"] if v.gradient is None else [] if v.links else ["leaf"]
        lines = heading(v.name, v.source)
        values[v] = ArrayBox(f"n{len(values)}", lines, shape_label(v), {"value": v.values}, marks)
        pairs += [(values[link.source], values[v]) for link in v.links]
    for v in backward:
        assert v.gradient is not None
        lines = heading(partial(top, clip(v.name)), rule_for(graph, top, v))
        id_, grids = f"n{len(values) + len(gradients)}", {"grad": v.gradient}
        gradients[v] = ArrayBox(id_, lines, shape_label(v), grids, ["added"])
        upstream = [gradients[link.target] for link in uses_of(graph, v) if link.target is not root]
        pairs += [(box, gradients[v]) for box in upstream + [values[x] for x in read[v]]]

    boxes = [*values.values(), *gradients.values()]
    arrows = [
        ArrayArrow(f"e{k}", tail, head, [], ["added"] * ("added" in tail.marks))
        for k, (tail, head) in enumerate(pairs)
    ]
    key = "Orange boxes: added by backprop.   Grey entries are negative."
    caption = [*explain_rules(graph, top, wrt, {wrt}), ("key", key)]
    title = describe([partial(top, clip(wrt.name))], boxes, arrows)
    return Diagram(title, boxes, arrows, caption, spec.vertical, spec.digits)


def _read_by_rules(variables: list[Variable], links: list[Link]) -> list[Variable]:
    """List the arrays that these links' rules mention. One with no rule may need any operand."""
    names = set()
    for link in links:
        if link.rule:
            names |= {term.label for term in link.rule.walk() if term.form is NAME}
        else:
            names |= {each.source.name for each in link.target.links}
    return [variable for variable in variables if variable.name in names]
