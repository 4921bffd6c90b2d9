"""f's graph as its author thinks of it: arrays, and the single numbers that belong to none."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from autograd.arrays import ArrayGraph, Variable
from autograd.arrays.groups import Group
from autograd.arrays.variables import group_of
from autograd.testing.inputs.arguments import Shape
from autograd.testing.numerics.slopes import Slopes
from autograd.value import Value

_LONGEST = 8  # calls in a formula that is taken as one function, as 1 / (1 + exp(-z)) has four
_MOST_EDGES = 2_000  # of such a function


@dataclass(eq=False)
class Quantity:
    """An array or a number of f. Its `key` is the same at every point, even if f branches."""

    key: int
    entries: list[Value]
    shape: Shape = ()
    name: str = ""  # of the variable that holds it, if any
    variable: Variable | None = None
    origin: Hashable = None  # the expression that gave it, which a loop may run many times
    links: list["Link"] = field(default_factory=list)  # to its operands
    users: list["Quantity"] = field(default_factory=list)

    @property
    def call(self) -> Group | None:
        """The NumPy call that gave it, if one did."""
        return group_of(self.entries[0]) if self.links else None

    @cached_property
    def index(self) -> dict[Value, int]:
        return {x: i for i, x in enumerate(self.entries)}


class Edge(NamedTuple):
    """The slope of one entry for another. It has a `position` if that is a direct operand."""

    node: Value
    operand: Value
    slope: float
    position: int | None = None


@dataclass(eq=False)
class Link:
    """How one quantity depends on another: its sparse Jacobian."""

    target: Quantity
    source: Quantity
    side: Hashable  # which operand the source is, or for a formula how many calls away
    edges: list[Edge]
    is_formula: bool = False

    @property
    def is_entrywise(self) -> bool:
        return (
            len({edge.node for edge in self.edges}) == len(self.edges) == len(self.source.entries)
        )


def quantities_of(
    slopes: Slopes, calls: ArrayGraph | None, names: Mapping[str, object]
) -> list[Quantity]:
    """List f's quantities with their links, each after its operands."""
    repeats: Counter[Hashable] = Counter()

    def key(*what: Hashable) -> int:
        repeats[what] += 1
        return hash((what, repeats[what]))

    arrays: list[Quantity] = []
    owners: dict[Value, Quantity] = {}
    for v in calls.variables if calls else ():
        if v.gradient is not None and all(isinstance(x, Value) for x in v.entries.flat):
            name = v.name if v.site.target or v.name in names or not v.links else ""
            call = group_of(v.entries.flat[0]) if v.links else None
            origin = (call.name, call.site.line, call.site.operands, v.site.line) if call else name
            arrays.append(
                Quantity(key(origin, v.shape), list(v.entries.flat), v.shape, name, v, origin)
            )
            owners = dict.fromkeys(v.entries.flat, arrays[-1]) | owners

    given = {x: name for name, x in reversed(list(names.items())) if isinstance(x, Value)}
    finished: dict[Quantity, int] = {}
    nearest: dict[Value, dict[Value, float]] = {}  # for a node inside a call, its slopes
    links: dict[tuple[Quantity, Hashable], Link] = {}
    for time, node in enumerate(slopes.nodes):
        edges = [
            Edge(node, x, slope * inner, None if operand in nearest else position)
            for position, operand, slope, _ in slopes.edges.get(node, ())
            for x, inner in nearest.get(operand, {operand: 1.0}).items()
        ]
        if node not in owners and node.op and group_of(node):
            nearest[node] = {edge.operand: edge.slope for edge in _merged(edges)}
            continue
        if node not in owners:
            operands = (
                (owners[x].key, owners[x].index[x]) if x in owners else isinstance(x, Value) or x
                for x in node.operands
            )
            name = given.get(node) or str(node.label or "")
            owners[node] = Quantity(
                key(node.op or name, *operands), [node], (), name, None, node.op
            )
        target = owners[node]
        finished[target] = time
        for edge in _merged(edges) if target.variable else edges:
            source = owners[edge.operand]
            which = source if target.variable else (edge.position, source)
            if source is not target:  # as it may be in a running sum
                if (target, which) not in links:
                    side = len(target.links) if target.variable else edge.position
                    links[target, which] = Link(target, source, side, [])
                    target.links.append(links[target, which])
                    source.users.append(target)
                links[target, which].edges.append(edge)
    return sorted(finished, key=finished.__getitem__) + [x for x in arrays if x not in finished]


def formulas_of(quantities: list[Quantity]) -> list[Link]:
    """Link each quantity to those of its size that it is a function of, through several calls.

    Those are its dominators: every path from it down to an argument goes through them.
    """
    found = []
    dominators: dict[Quantity, dict[Quantity, Link]] = {}
    for q in quantities:
        ways = [[link.source, *dominators.get(link.source, ())] for link in q.links]
        common = [x for x in ways[0] if all(x in way for way in ways)] if ways else []
        dominators[q] = {}
        for distance, source in enumerate(common[:_LONGEST]):
            parts = [(x, dominators.get(x.source, {}).get(source)) for x in q.links]
            if (edges := _composed(parts)) is None:
                break
            link = dominators[q][source] = Link(q, source, ("formula", distance), edges, True)
            if q.shape == source.shape and any(inner for _, inner in parts):
                found.append(link)
    return found


def _composed(parts: list[tuple[Link, Link | None]]) -> list[Edge] | None:
    """Multiply each pair of Jacobians and add them up, unless that gives too many edges."""
    edges: list[Edge] = []
    for outer, inner in parts:
        below = defaultdict(list)
        for edge in inner.edges if inner else ():
            below[edge.node].append(edge)
        for node, middle, slope, _ in outer.edges:
            steps = below[middle] if inner else [Edge(middle, middle, 1.0)]
            edges += (Edge(node, step.operand, slope * step.slope) for step in steps)
            if len(edges) > _MOST_EDGES:
                return None
    return _merged(edges)


def _merged(edges: list[Edge]) -> list[Edge]:
    """Add up the edges that join the same two nodes."""
    merged: dict[tuple[Value, Value], Edge] = {}
    for edge in edges:
        other = merged.get(edge[:2])
        merged[edge[:2]] = Edge(*edge[:2], edge.slope + other.slope) if other else edge
    return list(merged.values())
