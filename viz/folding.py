"""Which boxes a drawing has: scopes folded into one box each, and the cut that `depth=` makes."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache
from itertools import chain
from typing import Any

from autograd import Value, ops, scope
from autograd.derivative import Derivative
from viz.naming import known
from viz.request import Request

MAX_BOXES = 300
_ROOMY, _ROOMY_FOLDED = 60, 40  # how many boxes still read well on one screen
_FEW_INPUTS = 4  # so many keep a box each

Choice = Callable[[scope], bool]


@dataclass(eq=False)
class Group:
    """Nodes that share a box: those of a scope, or leaves that go to the same folded boxes."""

    scope: scope | None
    backprop: bool = False  # whether they are the nodes that `grad` added for that scope
    nodes: list[Value] = field(default_factory=list)
    weights: list[Value] = field(default_factory=list)  # the parameters that only it uses
    outputs: list[Value] = field(default_factory=list)


Unit = Value | Group


@dataclass
class View:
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


def choose_view(request: Request, nodes: list[Value]) -> View:
    """Fold as asked, or else as little as makes the drawing readable. Refuse one too large."""
    inner = [node for node in nodes if node.op]
    scopes = {s for innermost in {node._scope for node in inner} for s in lineage(innermost)}
    views = []
    for choice in _choices(request.fold, scopes):
        groups = _fold_scopes(request, inner, choice) if choice else {}
        if groups or choice is _sums_alone:
            _fold_sums(request, inner, groups)
        if request.depth is None and len(inner) - len(groups) > MAX_BOXES:
            continue
        if groups:
            _fold_leaves(request, nodes, inner, groups)
        view = View(list(dict.fromkeys(map(groups.get, reversed(nodes), reversed(nodes)))), groups)
        view.units.reverse()
        if request.depth is not None:
            _cut(view, request.centre, request.depth)
        views.append(view)
        if len(view.units) <= (_ROOMY_FOLDED if groups else _ROOMY):
            break
    else:  # none is roomy, so take the finest that is not far from the smallest
        most = min(MAX_BOXES, 1.5 * min((len(view.units) for view in views), default=0))
        views = [view for view in views if len(view.units) <= most][:1]
    if not views:
        raise too_large(f"more than {MAX_BOXES} boxes")
    if views[-1].groups:
        _sort(views[-1])
        _find_outputs(views[-1], inner, request.roots)
    return views[-1]


def too_large(what: str) -> ValueError:
    """Make the refusal, with the ways to narrow a view."""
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


def _fold_sums(request: Request, inner: list[Value], groups: dict[Value, Group]) -> None:
    """Fold the long chains that Python's `sum` makes, each of whose links would take a column."""
    adds = [n for n in inner if n.op is ops.add and n not in groups and n is not request.wrt]
    uses = Counter(chain(request.roots, *(node.operands for node in inner))) if adds else Counter()
    chains: dict[Value, list[Value]] = {}  # by their last link
    for node in adds:
        left = node.operands[0]
        linked = left in chains and uses[left] == 1 and not known(left, request.names)
        chains[node] = chains.pop(left) if linked else []
        chains[node].append(node)
    for links in chains.values():
        if len(links) >= 3:
            groups.update(dict.fromkeys(links, Group(scope("sum"), nodes=links)))


def _fold_scopes(request: Request, inner: list[Value], choice: Choice) -> dict[Value, Group]:
    """Put each inner node in the group of the outermost chosen scope around it."""

    @cache
    def outermost(innermost: scope | None) -> scope | None:
        asked = "backprop" in (request.fold or ())
        chosen = [s for s in lineage(innermost) if choice(s)]
        return next((s for s in reversed(chosen) if asked or not isinstance(s, Derivative)), None)

    made: dict[tuple[scope, bool], Group] = {}
    groups: dict[Value, Group] = {}
    served: dict[Value, Value] = {}  # for a node that `grad` added, the forward node that it is for
    for node in reversed(inner):
        found, backprop = outermost(node._scope), False
        if found is None and isinstance(node._scope, Derivative):
            forward = request.holds.get(node, served.get(node, node))
            served.update(dict.fromkeys(node.operands, forward))
            found, backprop = outermost(forward._scope) if forward.op else None, True
        if found and node is not request.wrt and not (backprop and node in request.roots):
            if (found, backprop) not in made:
                made[found, backprop] = Group(found, backprop)
            groups[node] = made[found, backprop]
            groups[node].nodes.append(node)
    for group in made.values():
        group.nodes.reverse()
    return groups


def _fold_leaves(
    request: Request, nodes: list[Value], inner: list[Value], groups: dict[Value, Group]
) -> None:
    """Gather the leaves that only folded boxes use, by which boxes those are."""
    read: dict[Group | None, set[Any]] = defaultdict(set)
    for node in inner:
        read[groups.get(node)].update(node.operands)
    apart = read.pop(None, set()) | {request.wrt, *request.roots}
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


def _cut(view: View, centre: Iterable[Value], depth: int) -> None:
    """Keep the units within `depth` arrows of the centre: its operands, and its users."""

    start = {view.unit(node) for node in centre}
    down, up = set(start), set(start)
    lower = upper = start
    for _ in range(min(depth, MAX_BOXES + 1)):
        lower = set().union(*map(view.below, lower)) - down
        held = {node for unit in upper for node in members(unit)}
        upper = {u for u in view.units if _reads(u, held)} - up if held else set()
        down, up = down | lower, up | upper
        if len(down | up) > MAX_BOXES:
            break
    view.units = [unit for unit in view.units if unit in down or unit in up]


def _sort(view: View) -> None:
    """Put each unit after those that it reads, which folding need not have kept."""
    waiting, placed = set(view.units), []

    def place(unit: Unit) -> None:
        if unit in waiting:
            waiting.remove(unit)
            for operand in view.below(unit):
                place(operand)
            placed.append(unit)

    for unit in view.units:
        place(unit)
    view.units = placed


def _reads(unit: Unit, nodes: set[Value]) -> bool:
    if isinstance(unit, Group):
        return any(not nodes.isdisjoint(node.operands) for node in unit.nodes)
    return not nodes.isdisjoint(unit.operands)


def _find_outputs(view: View, inner: list[Value], roots: Collection[Value]) -> None:
    """A group's outputs are its nodes that are used outside it."""
    read: dict[Group | None, set[Any]] = defaultdict(set)
    for node in inner:
        read[view.groups.get(node)].update(node.operands)
    readers: Counter[Any] = Counter(roots)
    for operands in read.values():
        readers.update(operands)
    for unit in view.units:
        if isinstance(unit, Group):
            unit.outputs = [n for n in unit.nodes if readers[n] > (n in read[unit])]
