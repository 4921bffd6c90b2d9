"""Which boxes a drawing has: how far to fold, and the cut that `depth=` makes."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

from autograd import Value, scope
from autograd.graph import is_constant, scope_of, scopes_of
from viz.scene.folding import Group, Unit, fold_leaves, fold_scopes, fold_sums, members, reads
from viz.scene.spec import Spec

MAX_BOXES = 300
_ROOMY, _ROOMY_FOLDED = 60, 40  # how many boxes still read well on one screen

Vertex = TypeVar("Vertex", bound=Hashable)


class Partition:
    """The units that get a box, operands first, and the group of each folded node."""

    def __init__(self, spec: Spec, groups: dict[Value, Group]) -> None:
        self.groups = groups
        self.units: list[Unit] = list(dict.fromkeys(map(self.unit, reversed(spec.nodes))))[::-1]
        if spec.depth is not None:
            centre = [self.unit(node) for node in spec.centre]
            users = (
                [] if centre == self.units[-1:] and not groups else self.units
            )  # a root has none
            kept = within(spec.depth, centre, users, self.below)
            self.units = [unit for unit in self.units if unit in kept]

    def unit(self, node: Value) -> Unit:
        """Return the node's group, or the node itself if it is not folded."""
        return self.groups.get(node, node)

    def below(self, unit: Unit) -> list[Unit]:
        """List the units that hold the operands of this one's nodes."""
        operands = [x for node in members(unit) for x in node.operands if not is_constant(x)]
        return list(dict.fromkeys(map(self.groups.get, operands, operands)))

    def sort(self) -> None:
        """Put each unit after those that it reads, which folding need not have kept."""
        waiting, placed = set(self.units), []

        def place(unit: Unit) -> None:
            if unit in waiting:
                waiting.remove(unit)
                for operand in self.below(unit):
                    place(operand)
                placed.append(unit)

        for unit in self.units:
            place(unit)
        self.units = placed


def choose_partition(spec: Spec) -> Partition:
    """Fold as asked, or else as little as makes the drawing readable. Refuse one too large."""
    inner = [node for node in spec.nodes if node.op]
    tried = []
    for scopes in _levels(spec.fold, inner):
        groups = fold_scopes(spec, inner, scopes) if scopes else {}
        if scopes is not None:
            fold_sums(spec, inner, groups)
        if spec.depth is None and len(inner) - len(groups) > MAX_BOXES:
            continue
        if groups:
            fold_leaves(spec, inner, groups)
        tried.append(chosen := Partition(spec, groups))
        if len(chosen.units) <= (_ROOMY_FOLDED if groups else _ROOMY):
            break
    else:  # none is roomy, so take the finest that is not far from the smallest
        fewest = min((len(partition.units) for partition in tried), default=MAX_BOXES + 1)
        if fewest > MAX_BOXES:
            raise too_large(f"more than {MAX_BOXES} boxes")
        chosen = next(p for p in tried if len(p.units) <= min(MAX_BOXES, 1.5 * fewest))
    if chosen.groups:
        chosen.sort()
        _find_outputs(chosen, inner, spec.roots)
    return chosen


def too_large(what: str) -> ValueError:
    """Make the refusal, with the ways to narrow a drawing."""
    return ValueError(
        f"this drawing would have {what}. Narrow it with depth=2 (and around=node), or fold it: "
        'fold="layer", or fold="name" for code inside `with autograd.scope("name"):`'
    )


def within(
    depth: int,
    centre: Iterable[Vertex],
    vertices: Iterable[Vertex],
    below: Callable[[Vertex], Iterable[Vertex]],
) -> set[Vertex]:
    """Keep what is within `depth` arrows of the centre: its operands, and users in `vertices`."""
    users = defaultdict(list)
    for vertex in vertices:
        for operand in below(vertex):
            users[operand].append(vertex)
    start = set(centre)
    kept = set(start)
    for neighbours in below, users.__getitem__:
        found = frontier = start
        for _ in range(min(depth, MAX_BOXES)):
            frontier = set().union(*map(neighbours, frontier)) - found
            found = found | frontier
        kept |= found
    return kept


def _levels(fold: tuple[str, ...] | None, inner: list[Value]) -> list[set[scope] | None]:
    """List the sets of scopes to try folding, finest first. None folds nothing, not even sums."""
    paths = [scopes_of(node) for node in {scope_of(node): node for node in inner}.values()]
    scopes = {s for path in paths for s in path}
    kinds = {s.kind for s in scopes}
    # A coarse fold takes in the finer parts outside it, such as the head of a recurrent net.
    layers = {s for s in scopes if s.kind in ("neuron", "step", "layer", "loss")}
    loops = {s for path in paths for k, t in enumerate(path) if t.kind == "step" for s in path[:k]}
    by_kind = {
        "neuron": {s for s in scopes if s.kind in ("neuron", "loss")},
        "step": layers - loops,
        "layer": layers,
    }
    if fold is None:
        if {"derivative", "layer"} <= kinds:  # each neuron's weights would be drawn twice over
            kinds.discard("neuron")
        nested = {s for path in paths for s in path[1:]}
        return [None, *(by_kind[kind] for kind in by_kind if kind in kinds), nested, scopes]
    offered = {str(kind) for kind in kinds if kind} | {s.name for s in scopes}
    for word in fold:
        if word not in offered:
            listed = sorted(offered, key=lambda word: (word not in kinds, word))[:12]
            raise ValueError(
                f"fold={word!r} matches no scope in this graph, which has "
                f"{', '.join(map(repr, listed)) or 'none'}. Scopes are made by nn's modules, "
                "or by `with autograd.scope(name):`"
            )
    named = {s for s in scopes if s.name in fold or s.kind in fold}
    return [named.union(*(by_kind.get(word, ()) for word in fold)) or None]


def _find_outputs(partition: Partition, inner: list[Value], roots: list[Value]) -> None:
    """A group's outputs are its nodes that are used outside it."""
    read = reads(inner, partition.groups)
    readers = Counter([*roots, *(x for operands in read.values() for x in operands)])
    for unit in partition.units:
        if isinstance(unit, Group):
            unit.outputs = [n for n in unit.nodes if readers[n] > (n in read[unit])]
