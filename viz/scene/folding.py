"""Folding: which nodes share a box."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from itertools import chain

from autograd import Value, ops, scope
from autograd.derivative import Derivative
from autograd.graph import downstream, scope_of, scopes_of
from autograd.text.naming import known
from viz.scene.spec import Spec

_FEW_INPUTS = 4  # so many keep a box each

Path = tuple[scope, ...]  # a scope, after those around it


@dataclass(eq=False)
class Group:
    """Nodes that share a box: those of a scope, or leaves that go to the same folded boxes."""

    path: Path  # empty for leaves
    backprop: bool = False  # whether they are the nodes that `grad` added for that scope
    rest: bool = False  # whether they come after `wrt`, which was taken out of that scope
    nodes: list[Value] = field(default_factory=list)
    weights: list[Value] = field(default_factory=list)  # the parameters that only it uses
    outputs: list[Value] = field(default_factory=list)


Unit = Value | Group


def members(unit: Unit) -> list[Value]:
    """List the nodes in a box, but for the weights that it took in."""
    return unit.nodes if isinstance(unit, Group) else [unit]


def reads(inner: list[Value], groups: dict[Value, Group]) -> dict[Group | None, set[Value]]:
    """Collect the operands of each group's nodes, and under None those of all other nodes."""
    read: dict[Group | None, set[Value]] = defaultdict(set)
    for node in inner:
        read[groups.get(node)].update(node.operands)
    return read


def is_weight(node: Value) -> bool:
    """Tell whether this is a model's parameter, which is a leaf of a class of its own."""
    return node.op is None and type(node) is not Value


def fold_scopes(spec: Spec, inner: list[Value], chosen: set[scope]) -> dict[Value, Group]:
    """Put each inner node in the group of the outermost chosen scope around it."""
    if "backprop" not in (spec.fold or ()):
        chosen = {s for s in chosen if not isinstance(s, Derivative)}
    paths: dict[scope | None, Path] = {}

    def outermost(node: Value) -> Path:
        if (innermost := scope_of(node)) not in paths:
            path = tuple(scopes_of(node))
            paths[innermost] = path[: next((k + 1 for k, s in enumerate(path) if s in chosen), 0)]
        return paths[innermost] if node.op else ()

    # `wrt` keeps a box of its own, so the scope that it is in has a part before it and one after.
    split = () if spec.wrt is None else outermost(spec.wrt)
    after = downstream(inner, [spec.wrt]) if split and spec.wrt is not None else set()
    made: dict[tuple[Path, bool, bool], Group] = {}
    groups: dict[Value, Group] = {}
    served: dict[Value, Value] = {}  # for a node that `grad` added, the forward node that it is for
    for node in reversed(inner):
        path, backprop = outermost(node), False
        if not path and isinstance(scope_of(node), Derivative):
            forward = spec.holds.get(node, served.get(node, node))
            served.update(dict.fromkeys(node.operands, forward))
            path, backprop = outermost(forward), True
        if path and node is not spec.wrt and not (backprop and node in spec.roots):
            key = path, backprop, path == split and node in after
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
            groups.update(dict.fromkeys(links, Group((scope("sum"),), nodes=links)))


def fold_leaves(spec: Spec, inner: list[Value], groups: dict[Value, Group]) -> None:
    """Gather the leaves that only folded boxes use, by which boxes those are."""
    read = reads(inner, groups)
    apart = read.pop(None, set()) | {spec.wrt, *spec.roots}
    users: dict[Value, list[Group]] = {n: [] for n in spec.nodes if not n.op and n not in apart}
    for group, operands in read.items():
        assert group
        for leaf in users.keys() & operands:
            users[leaf].append(group)
    alike: dict[tuple[str, tuple[Group, ...]], list[Value]] = defaultdict(list)
    for leaf, boxes in users.items():
        inside = len(boxes) == 1 and boxes[0].path[-1] in scopes_of(leaf)
        sort = "weight" if is_weight(leaf) else "own" if inside else "input"
        alike[sort, tuple(boxes)].append(leaf)
    for (sort, (group, *others)), leaves in alike.items():
        if sort == "own":
            group.nodes[:0] = leaves
        elif sort == "weight" and not others:
            group.weights += leaves
        elif len(leaves) > (1 if sort == "weight" else _FEW_INPUTS):
            group = Group((), nodes=leaves)
        else:
            continue
        groups.update(dict.fromkeys(leaves, group))
