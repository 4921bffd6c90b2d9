"""Folding: which nodes share a box."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache
from itertools import chain
from typing import Any

from autograd import Value, ops, scope
from autograd.derivative import Derivative
from autograd.graph import downstream
from autograd.text.naming import known
from viz.scene.spec import Spec

_FEW_INPUTS = 4  # so many keep a box each

Choice = Callable[[scope], bool]


@dataclass(eq=False)
class Group:
    """Nodes that share a box: those of a scope, or leaves that go to the same folded boxes."""

    scope: scope | None
    backprop: bool = False  # whether they are the nodes that `grad` added for that scope
    rest: bool = False  # whether they come after `wrt`, which was taken out of that scope
    nodes: list[Value] = field(default_factory=list)
    weights: list[Value] = field(default_factory=list)  # the parameters that only it uses
    outputs: list[Value] = field(default_factory=list)


Unit = Value | Group


def members(unit: Unit) -> list[Value]:
    """List the nodes in a box, but for the weights that it took in."""
    return unit.nodes if isinstance(unit, Group) else [unit]


def lineage(inner: scope | None) -> Iterator[scope]:
    """Yield a scope and those around it, from the inside out."""
    while inner:
        yield inner
        inner = getattr(inner, "_parent", None)  # a scope that was never opened has none


def is_weight(node: Value) -> bool:
    """Tell whether this is a model's parameter, which is a leaf of a class of its own."""
    return node.op is None and type(node) is not Value


def fold_scopes(spec: Spec, inner: list[Value], choice: Choice) -> dict[Value, Group]:
    """Put each inner node in the group of the outermost chosen scope around it."""

    @cache
    def outermost(innermost: scope | None) -> scope | None:
        asked = "backprop" in (spec.fold or ())
        chosen = [s for s in lineage(innermost) if choice(s)]
        return next((s for s in reversed(chosen) if asked or not isinstance(s, Derivative)), None)

    # `wrt` keeps a box of its own, so the scope that it is in has a part before it and one after.
    wrt = spec.wrt
    split = outermost(wrt._scope) if wrt is not None and wrt.op else None
    after = downstream(inner, [wrt]) if split and wrt is not None else set()
    made: dict[tuple[scope, bool, bool], Group] = {}
    groups: dict[Value, Group] = {}
    served: dict[Value, Value] = {}  # for a node that `grad` added, the forward node that it is for
    for node in reversed(inner):
        found, backprop = outermost(node._scope), False
        if found is None and isinstance(node._scope, Derivative):
            forward = spec.holds.get(node, served.get(node, node))
            served.update(dict.fromkeys(node.operands, forward))
            found, backprop = outermost(forward._scope) if forward.op else None, True
        if found and node is not spec.wrt and not (backprop and node in spec.roots):
            key = found, backprop, found is split and node in after
            if key not in made:
                made[key] = Group(*key)
            groups[node] = made[key]
            groups[node].nodes.append(node)
    for group in made.values():
        group.nodes.reverse()
    return groups


def fold_sums(spec: Spec, inner: list[Value], groups: dict[Value, Group]) -> None:
    """Fold the long chains that Python's `sum` makes, each of whose links would take a column."""
    adds = [n for n in inner if n.op is ops.add and n not in groups and n is not spec.wrt]
    uses = Counter(chain(spec.roots, *(node.operands for node in inner))) if adds else Counter()
    chains: dict[Value, list[Value]] = {}  # by their last link
    for node in adds:
        left = node.operands[0]
        linked = left in chains and uses[left] == 1 and not known(left, spec.names)
        chains[node] = chains.pop(left) if linked else []
        chains[node].append(node)
    for links in chains.values():
        if len(links) >= 3:
            groups.update(dict.fromkeys(links, Group(scope("sum"), nodes=links)))


def fold_leaves(
    spec: Spec, nodes: list[Value], inner: list[Value], groups: dict[Value, Group]
) -> None:
    """Gather the leaves that only folded boxes use, by which boxes those are."""
    read: dict[Group | None, set[Any]] = defaultdict(set)
    for node in inner:
        read[groups.get(node)].update(node.operands)
    apart = read.pop(None, set()) | {spec.wrt, *spec.roots}
    users: dict[Value, list[Any]] = {n: [] for n in nodes if n.op is None and n not in apart}
    for group, operands in read.items():
        for leaf in users.keys() & operands:
            users[leaf].append(group)
    alike: dict[tuple[Any, ...], list[Value]] = defaultdict(list)
    for leaf, boxes in users.items():
        inside = len(boxes) == 1 and leaf._scope and boxes[0].scope in lineage(leaf._scope)
        alike["weight" if is_weight(leaf) else "own" if inside else "input", *boxes].append(leaf)
    for (sort, group, *others), leaves in alike.items():
        if sort == "own":
            group.nodes[:0] = leaves
        elif sort == "weight" and not others:
            group.weights += leaves
        elif len(leaves) > (1 if sort == "weight" else _FEW_INPUTS):
            group = Group(None, nodes=leaves)
        else:
            continue
        groups.update(dict.fromkeys(leaves, group))
