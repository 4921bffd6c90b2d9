"""What the user asked to see, checked."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any, TypedDict

import numpy as np
from numpy.typing import NDArray

from autograd import Value, ops
from autograd.graph import dot_parts, is_constant, refuse_twins, require_value
from autograd.text.naming import Names, caller_variables, given_names, held_gradient, known
from viz.scene.dots import open_all
from viz.scene.foreign import adopt, is_foreign
from viz.scene.numbers import MAX_VALUES, bounded_order

Entries = NDArray[np.object_]  # an array of Values


class Options(TypedDict, total=False):
    """The options of `draw` that `step` and `derivatives` take too."""

    grads: str | None
    fold: str | Iterable[str] | bool | None
    depth: int | None
    around: Value | Entries | None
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
    blamed_entries: tuple[tuple[Value, Value], ...] = ()  # or entries of a result and its operand
    verdict: str = ""
    secret: bool = False  # whether the backward rules would give away a homework's answer
    root_array: Entries | None = None  # the roots, if they came as one array
    wrt_array: Entries | None = None  # `wrt`, if it is an array
    variables: Mapping[str, object] = field(default_factory=dict)  # in which to look for arrays


def read_spec(
    roots: Iterable[Any],
    *,
    wrt: Value | Entries | None = None,
    grads: str | None = "auto",
    fold: str | Iterable[str] | bool | None = None,
    depth: int | None = None,
    around: Value | Entries | None = None,
    open_dots: bool = False,
    names: Mapping[Any, Any] | None = None,
    vertical: bool = False,
    digits: int | None = None,
) -> Spec:
    """Check `draw`'s arguments and fill in the defaults."""
    given = list(roots)
    mistake = given[0] if len(given) == 1 and hasattr(given[0], "_edges") else None
    if mistake:
        given = [mistake._root]
        if wrt is None and mistake._wrt in set(bounded_order(given)):
            wrt = mistake._wrt
    root_array = given[0] if len(given) == 1 and isinstance(given[0], np.ndarray) else None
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
    labelled: dict[str, object] = {
        str(x.label): x for x in values[:1] if x.label and not values[1:]
    }
    chosen = {"around": around, "wrt": wrt}
    centres = [_reached(x, role, nodes, found) for role, x in chosen.items() if x is not None]
    spec = Spec(
        roots=values,
        nodes=nodes,
        wrt=None if isinstance(wrt, np.ndarray) else wrt,
        root_array=root_array,
        wrt_array=wrt if isinstance(wrt, np.ndarray) else None,
        grads=grads,
        fold=_words(fold),
        depth=depth,
        centre=[*centres, values][0],
        names=found,
        variables=_variables(
            names or {}, labelled | dict(mistake._names if mistake else caller_variables())
        ),
        vertical=vertical,
        digits=digits,
        holds={node: held for node in nodes if (held := held_gradient(node)) is not None},
        originals={},
    )
    if mistake:
        spec = replace(spec, blamed=frozenset(mistake._edges), blamed_entries=mistake._links)
        spec = replace(spec, verdict=mistake._text, secret=not mistake._answer)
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


def _reached(thing: Value | Entries, role: str, nodes: list[Value], names: Names) -> list[Value]:
    """List what the graph has of a value or of an array's entries, which must be something."""
    entries = list(thing.flat) if isinstance(thing, np.ndarray) else [thing]
    values = [x for x in entries if isinstance(x, Value)]
    if not values:
        kind = (
            "an array of plain numbers" if isinstance(thing, np.ndarray) else type(thing).__name__
        )
        raise TypeError(f"{role} must be a Value or an autograd.array, but got {kind}")
    if reached := list(filter(set(nodes).__contains__, values)):
        return reached
    refuse_twins(nodes, values[:1])
    name = known(values[0], names) or repr(values[0])
    raise ValueError(
        f"{role}={name if thing is values[0] else f'the array with {name}'} is not in this graph: "
        "what is drawn does not depend on it. If a notebook cell made it again, also run the "
        "cells that use it"
    )


def _variables(names: Mapping[Any, Any], found: Mapping[str, object]) -> dict[str, object]:
    """Put what `names=` gives, whichever way round, before the variables that were found."""
    given = dict((str(v), k) if isinstance(k, Value) else (str(k), v) for k, v in names.items())
    return given | {name: x for name, x in found.items() if name not in given}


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
