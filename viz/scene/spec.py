"""What the user asked to see, checked."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, TypedDict

from autograd import Value, ops
from autograd.graph import dot_parts, is_constant, refuse_twins, require_value
from autograd.text.naming import Names, given_names, held_gradient, known
from viz.scene.dots import open_all
from viz.scene.foreign import adopt, is_foreign
from viz.scene.numbers import MAX_VALUES, bounded_order


class Options(TypedDict, total=False):
    """The options of `draw` that `step` and `derivatives` take too."""

    grads: str | None
    fold: str | Iterable[str] | bool | None
    depth: int | None
    around: Value | None
    open_dots: bool
    names: Mapping[Any, Any] | None
    vertical: bool
    digits: int | None


@dataclass(frozen=True)
class Spec:
    """A graph and how to show it."""

    roots: list[Value]
    nodes: list[Value]
    wrt: Value | None
    grads: str | None  # "computed", "stored" or None
    fold: tuple[str, ...] | None  # None leaves the choice to us
    depth: int | None
    centre: list[Value]
    names: Names
    vertical: bool
    digits: int | None
    holds: dict[Value, Value]  # for a node that `grad` made, the node whose gradient it holds
    originals: dict[Value, Value]  # for the copies that `open_dots` made
    blamed: frozenset[tuple[Value, int]] = frozenset()  # the edges at fault in a mistake
    verdict: str = ""


def read_spec(
    roots: Iterable[Any],
    *,
    wrt: Value | None = None,
    grads: str | None = "auto",
    fold: str | Iterable[str] | bool | None = None,
    depth: int | None = None,
    around: Value | None = None,
    open_dots: bool = False,
    names: Mapping[Any, Any] | None = None,
    vertical: bool = False,
    digits: int | None = None,
) -> Spec:
    """Check `draw`'s arguments and fill in the defaults."""
    given = list(roots)
    blamed, verdict = (), ""
    if len(given) == 1 and hasattr(mistake := given[0], "_edges"):
        given, blamed, verdict = [mistake._root], mistake._edges, mistake._text
        if wrt is None and mistake._wrt in set(bounded_order(given)):
            wrt = mistake._wrt
    given = list(_nested(given))
    if foreign := [root for root in given if is_foreign(root)]:
        if grads == "computed" or wrt is not None:
            raise ValueError(
                f"a {type(foreign[0]).__name__} of your own declares no slopes, so only its stored "
                "gradients can be drawn. Call backward(), and leave out wrt= and grads="
            )
        twins = adopt(foreign, names or {})
        given = [twins.get(id(root), root) for root in given]
        around, names = twins.get(id(around), around), None
        grads = grads and "stored"
    values = list(dict.fromkeys(flatten(given, "each thing to draw")))
    if not values:
        raise ValueError("there is nothing to draw: give a Value, or several")
    if depth is not None and (not isinstance(depth, Integral) or depth < 0):
        raise ValueError(f"depth must be a whole number from 0 up, but got {depth!r}")
    if grads not in ("auto", "computed", "stored", None):
        raise ValueError(f"grads must be 'auto', 'computed', 'stored' or None, but got {grads!r}")
    if grads == "auto":  # a derivative's gradients are second derivatives, which few ask for
        plain = wrt is None and all(held_gradient(root) is not None for root in values)
        grads = None if plain else "computed"
    if wrt is not None and grads != "computed":
        raise ValueError(f"wrt= works out a gradient, so it cannot go with grads={grads!r}")
    if around is not None and depth is None:
        depth = 1

    nodes, found = bounded_order(values), given_names(names)
    for role, node in ("wrt", wrt), ("around", around):
        if node is not None:
            _require_reached(node, role, nodes, found)
    centre = next(([node] for node in (around, wrt) if node is not None), values)
    holds = {n: held for n in nodes if (held := held_gradient(n)) is not None}
    spec = Spec(
        values, nodes, wrt, grads, _words(fold), depth, centre, found, vertical, digits, holds, {}
    )
    spec = replace(spec, blamed=frozenset(blamed), verdict=verdict)
    return _opened(spec) if open_dots else spec


def flatten(things: object, role: str) -> Iterator[Value]:
    """Yield the `Value`s in nested lists and arrays."""
    for thing in _nested(things):
        require_value(thing, role)
        yield thing


def _nested(things: Any) -> Iterator[Any]:
    if getattr(things, "shape", None) == ():
        things = things.item()
    if isinstance(things, Iterable) and not isinstance(things, str | bytes):
        for thing in things:
            yield from _nested(thing)
    else:
        yield things


def _require_reached(node: Value, role: str, nodes: list[Value], names: Names) -> None:
    require_value(node, role)
    if node not in set(nodes):
        refuse_twins(nodes, [node])
        raise ValueError(
            f"{role}={known(node, names) or repr(node)} is not in this graph: what is drawn does "
            "not depend on it. If a notebook cell made it again, also run the cells that use it"
        )


def _words(fold: Any) -> tuple[str, ...] | None:
    if fold is None or isinstance(fold, bool):
        return () if fold is False else None
    words = tuple(fold) if isinstance(fold, list | tuple | set) else (fold,)
    if not all(isinstance(word, str) for word in words):
        raise TypeError(
            f"fold must be 'neuron', 'layer', 'step', a scope's name or False, but got {fold!r:.60}"
        )
    return words


def _opened(spec: Spec) -> Spec:
    """Restate a spec for a copy of the graph that has products and a sum for each `dot`."""
    nodes = spec.nodes
    if sum(len(dot_parts(node)[0]) for node in nodes if node.op is ops.dot) > MAX_VALUES // 10:
        raise ValueError(
            f"open_dots would add more than {MAX_VALUES // 10:,} products. Draw one neuron or layer"
        )
    twin = open_all(nodes)
    roots = [twin[root] for root in spec.roots]
    # A factor of an opened dot now hangs from its product, so the edge to blame is that one's.
    blamed = {
        (product, k)
        for node, i in spec.blamed
        for product in ([twin[node], *twin[node].operands] if node.op is ops.dot else [twin[node]])
        if product is twin[node] or (not is_constant(product) and product.op is ops.mul)
        for k, x in enumerate(product.operands)
        if x is twin[node.operands[i]] and (node.op is ops.dot or k == i)
    }
    return replace(
        spec,
        roots=roots,
        nodes=bounded_order(roots),
        wrt=None if spec.wrt is None else twin[spec.wrt],
        centre=[twin[node] for node in spec.centre],
        names=spec.names | {twin[n]: name for n, name in spec.names.items() if n in twin},
        holds={twin[node]: held for node, held in spec.holds.items()},
        originals={copy: node for node, copy in twin.items()},
        blamed=frozenset(blamed),
    )
