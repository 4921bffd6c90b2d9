"""Which boxes a drawing has: how far to fold, and the cut that `depth=` makes."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from typing import Any

from autograd import Value, scope
from viz.scene.folding import (
    Choice,
    Group,
    Unit,
    fold_leaves,
    fold_scopes,
    fold_sums,
    lineage,
    members,
)
from viz.scene.spec import Spec

MAX_BOXES = 300
_ROOMY, _ROOMY_FOLDED = 60, 40  # how many boxes still read well on one screen


@dataclass
class Partition:
    """The units that get a box, operands first, and the group of each folded node."""

    units: list[Unit]
    groups: dict[Value, Group]

    def unit(self, node: Value) -> Unit:
        """Return the node's group, or the node itself if it is not folded."""
        return self.groups.get(node, node)

    def below(self, unit: Unit) -> list[Unit]:
        """List the units that hold the operands of this one's nodes."""
        operands = [x for node in members(unit) for x in node.operands if type(x) is not float]
        return list(dict.fromkeys(map(self.groups.get, operands, operands)))


def choose_partition(spec: Spec, nodes: list[Value]) -> Partition:
    """Fold as asked, or else as little as makes the drawing readable. Refuse one too large."""
    inner = [node for node in nodes if node.op]
    scopes = {s for innermost in {node._scope for node in inner} for s in lineage(innermost)}
    partitions = []
    for choice in _choices(spec.fold, scopes):
        groups = fold_scopes(spec, inner, choice) if choice else {}
        if groups or choice is _sums_alone:
            fold_sums(spec, inner, groups)
        if spec.depth is None and len(inner) - len(groups) > MAX_BOXES:
            continue
        if groups:
            fold_leaves(spec, nodes, inner, groups)
        partition = Partition(
            list(dict.fromkeys(map(groups.get, reversed(nodes), reversed(nodes)))), groups
        )
        partition.units.reverse()
        if spec.depth is not None:
            _cut(partition, spec.centre, spec.depth)
        partitions.append(partition)
        if len(partition.units) <= (_ROOMY_FOLDED if groups else _ROOMY):
            break
    else:  # none is roomy, so take the finest that is not far from the smallest
        most = min(
            MAX_BOXES, 1.5 * min((len(partition.units) for partition in partitions), default=0)
        )
        partitions = [partition for partition in partitions if len(partition.units) <= most][:1]
    if not partitions:
        raise too_large(f"more than {MAX_BOXES} boxes")
    if partitions[-1].groups:
        _sort(partitions[-1])
        _find_outputs(partitions[-1], inner, spec.roots)
    return partitions[-1]


def too_large(what: str) -> ValueError:
    """Make the refusal, with the ways to narrow a drawing."""
    return ValueError(
        f"this drawing would have {what}. Narrow it with depth=2 (and around=node), or fold it: "
        'fold="layer", or fold="name" for code inside `with autograd.scope("name"):`'
    )


def _choices(fold: tuple[str, ...] | None, scopes: set[scope]) -> list[Choice | None]:
    kinds = {s.kind for s in scopes}
    around_steps = {outer for s in scopes if s.kind == "step" for outer in lineage(s._parent)}
    # A coarse fold takes in the finer parts outside it, such as the head of a recurrent net.
    by_kind: dict[str, Choice] = {
        "neuron": lambda s: s.kind == "neuron",
        "step": lambda s: s.kind in ("neuron", "step", "layer") and s not in around_steps,
        "layer": lambda s: s.kind in ("neuron", "step", "layer"),
    }
    if fold is None:
        if {"derivative", "layer"} <= kinds:  # each neuron's weights would be drawn twice over
            kinds.discard("neuron")
        ladder = [choice for kind, choice in by_kind.items() if kind in kinds]
        own: list[Choice] = [lambda s: s._parent is not None, lambda s: True]
        return [None, *ladder, *(own if scopes else [_sums_alone])]
    offered = {str(word) for word in kinds if word} | {s.name for s in scopes}
    for word in fold:
        if word not in offered:
            listed = sorted(offered, key=lambda word: (word not in kinds, word))[:12]
            raise ValueError(
                f"fold={word!r} matches no scope in this graph, which has "
                f"{', '.join(map(repr, listed)) or 'none'}. Scopes are made by nn's modules, "
                "or by `with autograd.scope(name):`"
            )
    tests = [by_kind[word] for word in fold if word in by_kind]
    return [
        (lambda s: s.name in fold or s.kind in fold or any(t(s) for t in tests)) if fold else None
    ]


def _sums_alone(_: scope) -> bool:
    return False


def _cut(partition: Partition, centre: Iterable[Value], depth: int) -> None:
    """Keep the units within `depth` arrows of the centre: its operands, and its users."""

    start = {partition.unit(node) for node in centre}
    kept = _spread(start, partition.below, depth)
    if (
        not start <= {partition.units[-1]} or partition.groups
    ):  # else it is the root, which has no users
        users: dict[Unit, list[Unit]] = defaultdict(list)
        for unit in partition.units:
            for node in members(unit):
                for x in node.operands:
                    users[partition.groups.get(x, x)].append(unit)
        kept |= _spread(start, users.__getitem__, depth)
    partition.units = [unit for unit in partition.units if unit in kept]


def _spread(start: set[Unit], neighbours: Callable[[Unit], list[Unit]], depth: int) -> set[Unit]:
    found, edge = set(start), start
    while edge and depth and len(found) <= MAX_BOXES:
        edge, depth = set().union(*map(neighbours, edge)) - found, depth - 1
        found |= edge
    return found


def _sort(partition: Partition) -> None:
    """Put each unit after those that it reads, which folding need not have kept."""
    waiting, placed = set(partition.units), []

    def place(unit: Unit) -> None:
        if unit in waiting:
            waiting.remove(unit)
            for operand in partition.below(unit):
                place(operand)
            placed.append(unit)

    for unit in partition.units:
        place(unit)
    partition.units = placed


def _find_outputs(partition: Partition, inner: list[Value], roots: Collection[Value]) -> None:
    """A group's outputs are its nodes that are used outside it."""
    read: dict[Group | None, set[Any]] = defaultdict(set)
    for node in inner:
        read[partition.groups.get(node)].update(node.operands)
    readers: Counter[Any] = Counter(roots)
    for operands in read.values():
        readers.update(operands)
    for unit in partition.units:
        if isinstance(unit, Group):
            unit.outputs = [n for n in unit.nodes if readers[n] > (n in read[unit])]
