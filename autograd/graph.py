"""Reading a graph: the order of its nodes, their edges, and the paths between two of them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from autograd.support.floats import quiet, show
from autograd.text.notation import name_of

if TYPE_CHECKING:
    from autograd.support.scopes import scope
    from autograd.value import Value


def order(*roots: Value) -> list[Value]:
    """List the nodes behind `roots` in topological order: each one after all its operands."""
    nodes: list[Value] = []
    seen: set[Value] = set()
    stack: list[Any] = [*reversed(roots)]  # our own, as a deep graph would overflow Python's
    while stack:
        x = stack.pop()
        if x is None:  # a mark: the node below it has had all its operands listed
            nodes.append(stack.pop())
        elif x not in seen and type(x) is not float:
            seen.add(x)
            if x.operands:
                stack += x, None
                stack += x.operands[::-1]
            else:
                nodes.append(x)
    return nodes


def edges(node: Value) -> list[tuple[int, Value, float]]:
    """List (position, operand, local slope) for each operand that is not a constant."""
    if node.op is None:
        return []
    with quiet():
        pairs = zip(node.operands, node.op._locals(node), strict=True)
    return [(i, x, local) for i, (x, local) in enumerate(pairs) if type(x) is not float]


def inputs(node: Value) -> tuple[float, ...]:
    """Return the numbers that a node's operands had in the forward pass."""
    return node._inputs


def output(node: Value) -> float:
    """Return the number that the forward pass gave a node, or that a leaf holds now."""
    return node._out if node.op else node._data


def scopes_of(node: Value) -> list[scope]:
    """List the scopes that a node was made in, outermost first."""
    return node._scope._path() if node._scope else []


def downstream(nodes: list[Value], sources: Iterable[Value]) -> set[Value]:
    """Return the sources, and those of the ordered `nodes` that depend on one of them."""
    found = set(sources)
    for node in nodes:
        if not found.isdisjoint(node.operands):
            found.add(node)
    return found


def require_value(x: Any, role: str) -> None:
    """Raise a TypeError unless `x` is a `Value`."""
    if not hasattr(x, "_node"):
        raise TypeError(f"{role} must be a Value, but got {type(x).__name__}")


def refuse_twins(nodes: list[Value], variables: Iterable[Value]) -> None:
    """Raise if a variable is not among `nodes`, but a leaf with its label is."""
    reached = set(nodes)
    labels = {node.label for node in nodes if node.op is None and node.label}
    for variable in variables:
        if variable not in reached and variable.label in labels:
            raise ValueError(
                f"this {variable.label!r} is not in the graph, but another leaf with that label "
                "is. If a notebook cell made it again, also run the cells that use it"
            )


@dataclass(frozen=True)
class Path:
    """One route from the root down to a variable. The derivative is the sum of the products.

    `nodes` starts at the root. `slopes[k]` is the local slope from `nodes[k]` to `nodes[k + 1]`.
    """

    nodes: tuple[Value, ...]
    slopes: tuple[float, ...]
    product: float

    def __repr__(self) -> str:
        factors = " × ".join(map(show, self.slopes)) or "1"
        return f"{' → '.join(map(name_of, self.nodes))}:  {factors} = {show(self.product)}"


def paths(root: Value, variable: Value) -> Iterator[Path]:
    """Yield each path from `root` down to `variable`, one at a time: there may be very many."""
    require_value(root, "the root")
    require_value(variable, "the variable")
    nodes = order(root)
    refuse_twins(nodes, [variable])
    useful = downstream(nodes, [variable])
    below = {n: [e for e in edges(n) if e[1] in useful] for n in useful if n is not variable}
    return _walk(root, variable, below) if root in useful else iter(())


def _walk(
    root: Value, variable: Value, below: dict[Value, list[tuple[int, Value, float]]]
) -> Iterator[Path]:
    nodes: list[Value] = []
    slopes: list[float] = []
    stack = [(0, root, 1.0, 1.0)]
    while stack:
        depth, node, local, product = stack.pop()
        nodes[depth:], slopes[depth:] = [node], [local]
        if node is variable:
            yield Path(tuple(nodes), tuple(slopes[1:]), product)
        elif node.op:
            for _, operand, local in reversed(below[node]):
                stack.append((depth + 1, operand, local, node.op._chain(product, local)))
