"""`grad`: backpropagation on `Value`s in place of floats, so that a derivative is a graph too."""

from collections.abc import Iterable
from math import isfinite
from typing import Any, overload

import numpy as np

from autograd import ops
from autograd.graph import downstream, order, refuse_twins, require_value
from autograd.support.faults import gradient_fault
from autograd.support.floats import quiet, show, warn
from autograd.support.scopes import scope
from autograd.text.notation import name_of
from autograd.value import Value

Term = Value | float
# The upstream gradient and the local slope of each edge that arrives at a node.
Arrivals = tuple[list[Term], list[Term]]


class Derivative(scope):
    """The scope of the nodes that one call of `grad` added.

    `gradient_of[added]` is the forward node whose gradient `added` holds.
    """

    __slots__ = ("gradient_of", "root")

    def __init__(self, root: Value) -> None:
        super().__init__("backprop", kind="derivative")
        self.root = root
        self.gradient_of: dict[Value, Value] = {}


@overload
def grad(root: Value, wrt: Value) -> Value: ...
@overload
def grad(root: Value, wrt: Iterable[Value]) -> list[Value]: ...
def grad(root: Value, wrt: Value | Iterable[Value]) -> Value | list[Value]:
    """Return ∂root/∂wrt as a new `Value`, which can be drawn or differentiated again.

    Given several variables, return a list, nested for a matrix. A variable that `root` does not
    depend on gives 0. `.grad` is untouched.
    """
    if not isinstance(wrt, Iterable):
        return grad(root, [wrt])[0]
    if isinstance(wrt, np.ndarray) and wrt.ndim > 1:
        return np.reshape(np.array(grad(root, wrt.ravel())), wrt.shape).tolist()
    variables = list(wrt)
    require_value(root, "the root")
    for variable in variables:
        require_value(variable, "each variable")
    nodes = order(root)
    refuse_twins(nodes, variables)
    _refuse_changed(nodes)

    added = Derivative(root)
    with added, quiet():
        gradients, at_leaves = sweep(nodes, variables)
        gradients.update((leaf, _sum(*arrivals)) for leaf, arrivals in at_leaves.items())
        results: dict[Value, Value] = {}  # each result, and its variable
        for variable in variables:
            result = gradients.get(variable, 0.0)
            if not isinstance(result, Value) or result._scope is not added or result in results:
                result = Value._node(ops.same, (result,))
            results[result] = variable
    for node, gradient in gradients.items():
        if isinstance(gradient, Value) and gradient._scope is added:
            added.gradient_of.setdefault(gradient, node)
    added.gradient_of.update(results)

    if not all(isfinite(result._data) for result in results) and (fault := gradient_fault(root)):
        warn(fault)
    return list(results)


def sweep(
    nodes: list[Value], variables: Iterable[Value]
) -> tuple[dict[Value, Term], dict[Value, Arrivals]]:
    """Backpropagate from the last of `nodes`, along the paths that lead to one of `variables`.

    Return the gradient of each inner node, and what arrives at each leaf, not yet summed.
    """
    useful = downstream(nodes, variables)
    arriving: dict[Value, Arrivals] = {node: ([], []) for node in nodes if node in useful}
    arriving[nodes[-1]] = ([1.0], [1.0])
    gradients: dict[Value, Term] = {}
    for node in reversed(nodes):
        if node.op is None or node not in useful:
            continue
        upstream = gradients[node] = _sum(*arriving.pop(node))
        operands, gate = node.operands, node.op.gate
        wanted = [i for i, x in enumerate(operands) if x in useful]
        for i, local in zip(wanted, _local_graphs(node, wanted) if wanted else (), strict=True):
            upstreams, locals_ = arriving[operands[i]]
            upstreams.append(ops.through(local, upstream) if gate else upstream)
            locals_.append(1.0 if gate else local)
    return gradients, {node: arrivals for node, arrivals in arriving.items() if node in useful}


def _local_graphs(node: Value, wanted: list[int]) -> list[Term]:
    assert node.op
    try:
        return node.op._local_graphs(node, node.operands, wanted)
    except ArithmeticError:
        # Arithmetic on a constant failed, as in x / 0. It cannot once the constants are nodes.
        operands = [Value._node(ops.same, (x,)) for x in node.operands]
        return node.op._local_graphs(node, operands, wanted)


def _sum(upstreams: list[Term], locals_: list[Term]) -> Term:
    """Return Σ upstream × local as one `dot`, with no clutter of × 1 and + 0."""
    left: list[Term] = []
    right: list[Term] = []
    plain: list[Any] = []
    for upstream, local in zip(upstreams, locals_, strict=True):
        if isinstance(upstream, Value) and isinstance(local, Value):
            left.append(upstream)
            right.append(local)
        elif ops.is_constant(upstream, 0) and isfinite(getattr(local, "_data", local)):
            continue
        elif _is_unit(upstream) or _is_unit(local) or type(upstream) is type(local):
            plain.append(ops.times(upstream, local))
        else:
            left.append(upstream)
            right.append(local)

    constant = sum((x for x in plain if type(x) is float), 0.0)
    plain = [x for x in plain if type(x) is not float] + ([constant] if constant else [])
    if len(left) == 1:
        plain.insert(0, ops.times(left.pop(), right.pop()))
    rest: Term = _total(plain)
    return ops.dot(*left, *right, rest) if left else rest


def _is_unit(x: Term) -> bool:
    return type(x) is float and abs(x) == 1


def _total(terms: list[Any]) -> Any:
    if len(terms) <= 1:
        return terms[0] if terms else 0.0
    return terms[0] + terms[1] if len(terms) == 2 else ops.total(*terms)


def _refuse_changed(nodes: list[Value]) -> None:
    """The new graph is built on the nodes as they are now, so they must be as they were."""
    for node in nodes:
        pairs = [*zip(node.operands, node._inputs, strict=True), (node, node._out)]
        for x, seen in pairs if node.op else ():
            if type(x) is not float and x._data != seen and (seen == seen or x._data == x._data):
                name = name_of(x) if x.op or x.label else "a leaf"
                raise ValueError(
                    f"{name} has changed since the forward pass, from {show(seen)} to "
                    f"{show(x._data)}. Compute the expression again, then take its grad"
                )
