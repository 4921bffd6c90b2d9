"""`grad`: backpropagation on `Value`s in place of floats, so that a derivative is a graph too."""

from collections import defaultdict
from math import isfinite, isnan
from typing import Any, overload

from autograd import ops
from autograd.graph import downstream, is_constant, order, refuse_twins, require_value, slope_graphs
from autograd.op import Term
from autograd.support.faults import gradient_fault
from autograd.support.floats import quiet, show, warn
from autograd.support.hook import tracer
from autograd.support.scopes import scope
from autograd.support.shapes import shaped
from autograd.text.notation import name_of
from autograd.value import Value

Arrival = tuple[Term, Term]  # what an edge brings to a node: the upstream gradient and the slope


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
def grad(root: Value, wrt: list[Value] | tuple[Value, ...]) -> list[Value]: ...
@overload
def grad(root: Any, wrt: Any) -> Any: ...
def grad(root: Any, wrt: Any) -> Any:
    """Return ∂root/∂wrt as a new `Value`, which can be drawn or differentiated again.

    Given several variables, return a list. An `Array` of them gives an `Array`, and an `Array` for
    `root` gives the Jacobian, with the root's axes first. A variable that `root` does not depend
    on gives 0. `.grad` is untouched.
    """
    return shaped(_derivatives, root, wrt)


def _derivatives(root: Value, variables: list[Value]) -> list[Value]:
    require_value(root, "the root")
    for variable in variables:
        require_value(variable, "each variable")
    if trace := tracer.get():
        root, *variables = map(trace.node, (root, *variables))
    nodes = order(root)
    refuse_twins(nodes, variables)
    _refuse_changed(nodes)

    added = Derivative(root)
    with added, quiet():
        gradients = _backpropagate(nodes, variables)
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


def _backpropagate(nodes: list[Value], variables: list[Value]) -> dict[Value, Term]:
    """Return the gradient of each node on a path from the root, which is last, to a variable.

    This is `backward`'s loop, but a node gathers its terms and adds them at once, in one node.
    """
    on_paths = downstream(nodes, variables)
    arrivals: dict[Value, list[Arrival]] = defaultdict(list, {nodes[-1]: [(1.0, 1.0)]})
    gradients: dict[Value, Term] = {}
    for node in filter(on_paths.__contains__, reversed(nodes)):
        upstream = gradients[node] = _sum(arrivals.pop(node))
        positions = [k for k, x in enumerate(node.operands) if x in on_paths]
        if node.op and positions:
            for k, slope in zip(positions, slope_graphs(node, positions), strict=True):
                arrival = (
                    (_through_gate(slope, upstream), 1.0) if node.op.gate else (upstream, slope)
                )
                arrivals[node.operands[k]].append(arrival)
    return gradients


def _sum(arrivals: list[Arrival]) -> Term:
    """Return Σ upstream × slope as one `dot`, with no clutter of × 1 and + 0."""
    left: list[Term] = []
    right: list[Term] = []
    plain: list[Term] = []  # the terms that need no product node
    for upstream, slope in arrivals:
        number = slope if is_constant(slope) else slope._data
        if is_constant(upstream) and upstream == 0 and isfinite(number):
            continue
        if _is_unit(upstream) or _is_unit(slope) or (is_constant(upstream) and is_constant(slope)):
            plain.append(_product(upstream, slope))
        else:
            left.append(upstream)
            right.append(slope)

    constant = sum(filter(is_constant, plain), 0.0)
    plain = [x for x in plain if not is_constant(x)] + ([constant] if constant else [])
    if len(left) == 1:
        plain.insert(0, _product(left.pop(), right.pop()))
    return ops.dot(*left, *right, _total(plain)) if left else _total(plain)


def _product(a: Term, b: Term) -> Term:
    """Return a·b as a person writes it: the constant first, no factor of 1, and a sign for −1."""
    if _is_unit(a):
        return b if a == 1 else -b
    if _is_unit(b):
        return a if b == 1 else -a
    return b * a if is_constant(b) else a * b


def _through_gate(slope: Term, upstream: Term) -> Term:
    """Return slope · upstream, where a slope of 0 gives 0 even if upstream is inf or nan."""
    if is_constant(slope):
        return _product(slope, upstream) if slope else 0.0
    return slope if is_constant(upstream) and upstream == 1 else ops.gated(slope, upstream)


def _is_unit(x: Term) -> bool:
    return is_constant(x) and abs(x) == 1


def _total(terms: list[Term]) -> Term:
    if len(terms) <= 1:
        return terms[0] if terms else 0.0
    return terms[0] + terms[1] if len(terms) == 2 else ops.total(*terms)


def _refuse_changed(nodes: list[Value]) -> None:
    """The new graph is built on the nodes as they are now, so they must be as they were."""
    for node in nodes:
        pairs = [*zip(node.operands, node._inputs, strict=True), (node, node._out)]
        for x, seen in pairs if node.op else ():
            if not is_constant(x) and x._data != seen and not (isnan(seen) and isnan(x._data)):
                name = name_of(x) if x.op or x.label else "a leaf"
                raise ValueError(
                    f"{name} has changed since the forward pass, from {show(seen)} to "
                    f"{show(x._data)}. Compute the expression again, then take its grad"
                )
