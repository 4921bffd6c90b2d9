"""The paths that make up a derivative: how many, and the largest few, without walking them all."""

from collections import Counter
from collections.abc import Callable
from math import inf, isfinite, isnan
from operator import attrgetter
from typing import NamedTuple

from autograd import Value
from autograd.graph import chain
from autograd.support.floats import show
from autograd.text.notation import signed
from viz.scene.numbers import Numbers

MAX_ON_PATHS = 25_000
_MOST_PATHS, _MOST_FACTORS = 6, 10
_MOST_STOPS = 5
_MOST_VISITS = 50_000  # of a path to a node, to tell the listed paths from all the others
_COUNTLESS = 10**300


class _Path(NamedTuple):
    """A path from a root to `node`, as its last edge and the path before that."""

    size: float
    product: float
    node: Value
    position: int
    slope: float
    before: "_Path | None"


def explain_paths(
    numbers: Numbers, wrt: Value, lit: set[Value], title: str, call: Callable[[Value], str]
) -> list[str]:
    """Write a heading, and a line for each path to `wrt`. `call` names a node along the way."""
    if len(lit) > MAX_ON_PATHS:
        raise ValueError(
            f"the paths to wrt run through {len(lit):,} values, and the limit is {MAX_ON_PATHS:,}. "
            "Take fewer samples or time steps, or use around= in place of wrt="
        )
    number, known = _search(numbers, wrt, lit, _MOST_PATHS)
    if number > _MOST_PATHS and number * len(lit) <= _MOST_VISITS:
        known = _search(numbers, wrt, lit, number)[1]
    best = known[:_MOST_PATHS]
    total = numbers.grads[wrt]
    long = any(len(_edges(path)) > _MOST_FACTORS for path in best)
    if number == 1:
        return [
            f"{title} = {show(total)},  the product along its one path",
            _product(best[0], long),
        ]
    if number > _MOST_PATHS:
        best = best[:-1]
    lines = [f"{title} = {show(total)},  the sum over {_many(number)} paths"]
    stops = [[stop for edge in _edges(path)[:-1] if (stop := call(edge.node))] for path in known]
    for k, path in enumerate(best):
        way, unique = _way(stops[k], stops[:k] + stops[k + 1 :])
        way = "directly" if len(_edges(path)) == 1 else way
        if not (unique and way and len(known) == number):  # its rank tells it from the rest
            way = f"path {k + 1}" + f" ({way})" * bool(way)
        lines.append(f"{way}:   {_product(path, long)}")
    if number > len(best):
        rest = total - sum(path.product for path in best)
        if best[-1].size == 0 or abs(rest) < 1e-13 * best[0].size:  # only rounding is left
            rest = 0.0
        amount = f":   {show(rest)} in all" if isfinite(total) else ""
        lines.append(f"the other {_many(number - len(best))} paths{amount}")
    return lines


def _search(numbers: Numbers, wrt: Value, lit: set[Value], most: int) -> tuple[int, list[_Path]]:
    """Count the paths and keep the `most` largest, by dynamic programming.

    A large path to a node is a large path to one of its users and one more edge.
    """
    counts = dict.fromkeys(lit, 0)
    paths: dict[Value, list[_Path]] = {node: [] for node in lit}
    for root in lit.intersection(numbers.roots):
        counts[root], paths[root] = 1, [_Path(1.0, 1.0, root, 0, 1.0, None)]
    for node in reversed(numbers.inner):
        if node not in lit or node is wrt:
            continue
        best = paths.pop(node)
        for i, x in enumerate(node.operands):
            if x in lit:
                counts[x] = min(counts[x] + counts[node], _COUNTLESS)
                slope, kept = numbers.slopes[node][i], paths[x]
                had = len(kept)
                floor = kept[-1].size if had == most else -1.0
                for path in best:
                    product = chain(node, i, path.product, slope)
                    size = inf if isnan(product) else abs(product)
                    if size <= floor:
                        break
                    kept.append(_Path(size, product, x, i, slope, path))
                if len(kept) > had:
                    kept.sort(key=attrgetter("size"), reverse=True)
                    del kept[most:]
    return counts[wrt], paths[wrt]


def _edges(path: _Path) -> list[_Path]:
    """List a path's edges from the root down."""
    edges = []
    while path.before:
        edges.append(path)
        path = path.before
    return edges[::-1]


def _product(path: _Path, skip_ones: bool) -> str:
    slopes = [edge.slope for edge in _edges(path)] or [1.0]
    if skip_ones:
        slopes = [slope for slope in slopes if slope != 1] or [1.0]
    factors = [show(slopes[0]), *map(signed, slopes[1:_MOST_FACTORS])]
    if len(slopes) > _MOST_FACTORS:
        factors[-3:] = [f"… {len(slopes) - _MOST_FACTORS + 2:,} more …", signed(slopes[-1])]
    return " × ".join(factors) + f" = {show(path.product)}"


def _way(stops: list[str], others: list[list[str]]) -> tuple[str, bool]:
    """Say what tells a path from the others, as "through z", and whether none of them fits that."""
    rivals = [set(other) for other in others]
    passed: list[str] = []
    skipped: list[str] = []
    while rivals and len(passed + skipped) < _MOST_STOPS:
        shared = Counter(stop for rival in rivals for stop in rival)
        rarest = min(stops, key=lambda stop: (shared[stop], len(stop)), default="")
        elsewhere = sorted(shared.keys() - stops, key=lambda stop: (-shared[stop], len(stop), stop))
        if rarest and shared[rarest] < len(rivals):
            passed.append(rarest)
            rivals = [rival for rival in rivals if rarest in rival]
        elif elsewhere:  # a short cut has no stop of its own, so it is told by one that it skips
            skipped.append(elsewhere[0])
            rivals = [rival for rival in rivals if elsewhere[0] not in rival]
        else:
            break
    through = " and ".join(sorted(passed, key=stops.index) or stops[:1])
    words = [f"through {through}", *(f"not {stop}" for stop in skipped)]
    return ", ".join(words) if through else "", not rivals


def _many(number: int) -> str:
    if number >= _COUNTLESS // 2:
        return "countless"
    return f"{number:,}" if number < 10**16 else f"about {number:.3g}"
