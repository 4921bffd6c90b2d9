"""Naming the mistake: the simplest change to backprop that gives the student's numbers.

The part of ∂f/∂x that flows through one edge is upstream × slope × tangent, where upstream is
∂f/∂node and tangent is ∂operand/∂x. So one sweep each way tells what a change to any slope would
do. A block of slopes is first boiled down to one number a point, by fixed random weights.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from autograd import ops
from autograd.floats import show
from autograd.notation import ATOM, _bracket, _name, expression, name_of, slope_text
from autograd.testing.answers import Question
from autograd.testing.problem import Array
from autograd.testing.report import Edges
from autograd.testing.rules import wrong_slopes
from autograd.testing.slopes import Slopes
from autograd.value import Value

_EVIDENCE = 3  # a change must explain this many points, or it could be chance
_FRACTIONS = dict(zip("1/2 1/3 2/3 1/4 3/4 1/5 1/6 1/8".split(), "½⅓⅔¼¾⅕⅙⅛", strict=True))


@dataclass
class Diagnosis:
    """`text` continues the sentence "∂f/∂x ...". `edges` are in the graph of sample `shown`."""

    kind: str
    text: str
    edges: Edges = ()
    shown: int | None = None


class Edge(NamedTuple):
    sample: int
    node: Value
    position: int
    slope: float
    reach: float  # upstream × tangent: what the slope is multiplied by
    tangent: float


class Detective:
    """Tries each usual mistake on the samples: pairs of the right slopes and the student's."""

    def __init__(self, question: Question, samples: list[tuple[Slopes, Array]]) -> None:
        self.question, self.samples = question, samples
        rng = np.random.default_rng(0)
        self.u, self.d = (rng.uniform(1, 2, n) ** (n > 1) for n in samples[0][1].shape)
        block = question.block
        self.right, noise, bulk = (
            np.array([self.u @ block(getattr(s, table)) @ self.d for s, _ in samples])
            for table in ("jacobian", "noise", "bulk")
        )
        self.given = np.array([self.u @ given @ self.d for _, given in samples])
        self.size = np.array([self.u @ abs(given) @ self.d for _, given in samples])
        relative = 1e-6 + 10 * np.nan_to_num(noise / bulk, posinf=1.0)
        self.tolerance = relative * self.size + 10 * noise
        self.wrong = abs(self.given - self.right) > 10 * self.tolerance

    def fits(self, predicted: Array) -> bool:
        return bool((abs(predicted - self.given) <= self.tolerance).all())

    def diagnose(self) -> Diagnosis | None:
        """Return the first mistake that fits, in the order of the kinds."""
        if self.wrong.sum() < _EVIDENCE:
            return None
        self.groups = self._groups()
        searches = self._signs, self._paths, self._factors, self._constants, self._rules
        return next((found for search in searches for found in search()), None)

    def _groups(self) -> list[list[Edge]]:
        """Gather the edges that one slip of the pen would change together, across all samples.

        First each edge alone; then those that play one role, as all the units of a layer do; then
        all those of one op. Edges are matched by what they compute, as f may branch.
        """
        levels: list[dict[Hashable, list[Edge]]] = [defaultdict(list) for _ in range(3)]
        ids: dict[Hashable, int] = defaultdict(lambda: len(ids))
        for k, (slopes, _) in enumerate(self.samples):
            upstream, tangent = self._upstreams(slopes), self._tangents(slopes, {})
            exact: dict[Any, int] = {}
            role: dict[Any, int] = {}
            repeats: Counter[int] = Counter()
            for node in slopes.nodes:
                label = str(node.label) if node.op is None else node.op
                exact[node] = ids[label, *(exact.get(x, repr(x)) for x in node.operands)]
                kind = label.split("[")[0] if isinstance(label, str) else label
                role[node] = ids["role", kind, *(role.get(x) for x in node.operands)]
                repeats[exact[node]] += 1
                for i, x, slope, _ in slopes.local.get(node, ()):
                    if x in tangent and node in upstream:
                        edge = Edge(k, node, i, slope, upstream[node] * tangent[x], tangent[x])
                        side = role[x] if len(node.operands) > 3 else i
                        levels[0][exact[node], repeats[exact[node]], i].append(edge)
                        levels[1][role[node], side].append(edge)
                        levels[2][node.op, side].append(edge)
        # From the output down, so that of two edges in a row the outer one is named.
        groups = [group for level in levels for group in reversed(level.values())]
        if self.u.size * self.d.size > 1:  # array code treats all entries alike: try roles first
            groups = [*reversed(levels[1].values()), *groups]
        return list({tuple(map(id, group)): group for group in groups}.values())

    def _upstreams(self, slopes: Slopes) -> dict[Value, float]:
        upstream: dict[Value, float] = {}
        for row, weight in zip(self.question.rows, self.u.tolist(), strict=True):
            out = slopes.run.outputs[row]
            upstream[out] = upstream.get(out, 0.0) + weight
        for node, edges in reversed(slopes.local.items()):
            for _, x, slope, _ in edges if node in upstream else ():
                upstream[x] = upstream.get(x, 0.0) + upstream[node] * slope
        return upstream

    def _tangents(self, slopes: Slopes, new: dict[tuple[Value, int], float]) -> dict[Value, float]:
        """Sweep forward from the variable, with the slopes of some edges replaced by `new`."""
        leaves = slopes.run.leaves[self.question.columns]
        tangent = dict(zip(leaves, self.d.tolist(), strict=True))
        for node, edges in slopes.local.items():
            for i, x, slope, _ in edges:
                if x in tangent:
                    tangent[node] = tangent.get(node, 0.0) + new.get((node, i), slope) * tangent[x]
        return tangent

    def _fits_with(self, group: list[Edge], slope: Callable[[Edge], float]) -> bool:
        """Tell whether these slopes, put on these edges, give the student's number everywhere."""
        by_sample: dict[int, list[Edge]] = defaultdict(list)
        for edge in group:
            by_sample[edge.sample].append(edge)
        for k in np.argsort(~self.wrong, kind="stable").tolist():  # most ideas fail at the first
            edges, slopes = by_sample[k], self.samples[k][0]
            if len(edges) <= 1:
                predicted = self.right[k] + sum(e.reach * (slope(e) - e.slope) for e in edges)
            else:  # they may lie on one path, and then their effects multiply
                tangent = self._tangents(slopes, {(e.node, e.position): slope(e) for e in edges})
                outputs = (slopes.run.outputs[row] for row in self.question.rows)
                predicted = self.u @ [tangent.get(out, 0.0) for out in outputs]
            if not abs(predicted - self.given[k]) <= self.tolerance[k]:
                return False
        return True

    def _found(self, kind: str, group: list[Edge], words: Callable[[Edge], str]) -> Diagnosis:
        """Describe a group by one of its edges, at the first point where the mistake shows."""
        shown = next(edge.sample for edge in group if self.wrong[edge.sample])
        edges = [edge for edge in group if edge.sample == shown]
        others = f" (and likewise in {len(edges) - 1} more)" if len(edges) > 1 else ""
        places = tuple((edge.node, edge.position) for edge in edges)
        return Diagnosis(kind, words(edges[0]) + others, places, shown)

    def _signs(self) -> Iterator[Diagnosis]:
        flips = (g for g in self.groups if self._fits_with(g, lambda e: -e.slope))
        if self.fits(-self.right):
            minuses = [g for g in flips if _is_minus(g[0])]
            if len(minuses) == 1:
                words = "has the wrong sign: mind the minus in {}".format
                yield self._found("sign", minuses[0], lambda e: words(expression(e.node)))
            yield Diagnosis("sign", "has the wrong sign")
        for group in sorted(flips, key=lambda group: not _is_minus(group[0])):
            yield self._found("sign", group, lambda e: f"has the wrong sign on {_route(e)}")

    def _paths(self) -> Iterator[Diagnosis]:
        if not self.size.any():
            name, variable = self.question.problem.name, self.question.key[-1]
            of = name if len(self.question.key) == 1 else "the first derivative"
            yield Diagnosis("missing-path", f"is always 0, but {of} does depend on {variable}")
        for group in self.groups:
            if self._fits_with(group, lambda e: 0.0):
                yield self._found("missing-path", group, lambda e: f"leaves out {_route(e)}")

    def _factors(self) -> Iterator[Diagnosis]:
        def words(e: Edge) -> str:
            return f"lacks the factor {slope_text(e.node, e.position)}, {_slope(e)}"

        for group in self.groups:
            if self._fits_with(group, lambda e: 1.0):
                yield self._found("missing-factor", group, words)

    def _constants(self) -> Iterator[Diagnosis]:
        factor = self._factor(self.right)
        if factor and self.fits(factor * self.right):
            yield Diagnosis("constant-factor", f"is {_neat(factor)} times what it should be")
        for group in self.groups:
            samples, parts = zip(*((e.sample, e.reach * e.slope) for e in group), strict=True)
            k = self._factor(np.bincount(samples, parts, len(self.samples)))
            if k and self._fits_with(group, lambda e, k=k: k * e.slope):  # type: ignore[misc]
                words = f"is {_neat(k)} times what it should be on {{}}".format
                yield self._found("constant-factor", group, lambda e, w=words: w(_route(e)))  # type: ignore[misc]

    def _factor(self, part: Array) -> float:
        """Find the factor on `part` that would explain the point where it is best seen, or 0."""
        k = np.argmax(np.nan_to_num(abs(part) / self.tolerance) * self.wrong)
        factor = float(1 + (self.given[k] - self.right[k]) / part[k])
        return factor if math.isfinite(factor) else 0.0

    def _rules(self) -> Iterator[Diagnosis]:
        wrong = cache(lambda node, position: dict(wrong_slopes(node, position)))
        for sign in 1, -1:
            for group in self.groups:
                for rule in wrong(group[0].node, group[0].position):

                    def slope(e: Edge, rule: str = rule, sign: int = sign) -> float:
                        return sign * wrong(e.node, e.position).get(rule, math.nan)

                    def words(e: Edge, rule: str = rule, sign: int = sign) -> str:
                        return _misrule(e, rule, sign)

                    if self._fits_with(group, slope):
                        yield self._found("wrong-rule", group, words)
        yield from self._pairs()

    def _pairs(self) -> Iterator[Diagnosis]:
        """(uv)′ taken as u′v′, and (u/v)′ as u′/v′."""
        lefts = {g[0].node: g for g in self.groups if g[0].position == 0 and _single(g)}
        for right in self.groups if self.d.size == 1 else ():
            node = right[0].node
            left = lefts.get(node, [])
            if node.op in (ops.mul, ops.div) and right[0].position and len(left) == len(right):
                power, name = (1, "multiplies") if node.op is ops.mul else (-1, "divides")
                other = {e.node: float(np.float64(e.tangent) ** power) for e in right}
                both = left + right
                if self._fits_with(both, lambda e, t=other: 0.0 if e.position else t[e.node]):  # type: ignore[misc]
                    found = self._found("wrong-rule", both, lambda e: "")
                    rule = "product" if power == 1 else "quotient"
                    found.text = (
                        f"{name} the derivatives of the two sides of "
                        f"{expression(found.edges[0][0])}, where the {rule} rule is needed"
                    )
                    yield found


def _single(group: list[Edge]) -> bool:
    return len({edge.sample for edge in group}) == len(group)


def _is_minus(e: Edge) -> bool:
    return e.slope == -1 and e.node.op in (ops.sub, ops.neg)


_SIDES = {
    ops.add: ("left term", "right term"),
    ops.sub: ("left term", "right term"),
    ops.mul: ("left factor", "right factor"),
    ops.div: ("numerator", "denominator"),
    ops.power: ("base", "exponent"),
}


def _route(e: Edge) -> str:
    operand, node = name_of(e.node.operands[e.position]), name_of(e.node)
    if e.node.op in _SIDES:
        return f"the path through {operand} as the {_SIDES[e.node.op][e.position]} of {node}"
    return f"the path through {operand} in {node}"


def _slope(e: Edge) -> str:
    """Name an edge's slope, and say for which operand if both depend on the same leaf."""
    which = f" for its {_SIDES[e.node.op][e.position]}" if e.node.op in (ops.div, ops.power) else ""
    both = all(isinstance(x, Value) for x in e.node.operands)
    return f"the slope of {expression(e.node)}{which * both}"


def _misrule(e: Edge, rule: str, sign: int) -> str:
    def text(x: Any) -> str:
        return name_of(x) if isinstance(x, Value) else show(x)

    operand = e.node.operands[e.position]
    if rule.startswith("@"):
        place = e.node if rule == "@y" else operand.operands[int(rule[2])]
        minus = ", and with the wrong sign" if sign < 0 else ""
        return f"takes {_slope(e)} at {text(place)}, not at {text(operand)}{minus}"
    parts = {"x": operand, "y": e.node, "c": e.node.operands[-1 if e.position == 0 else 0]}
    written = rule.format(
        u=text(operand), **{key: _bracket(_name(text(x)), ATOM) for key, x in parts.items()}
    )
    if rule[1:-1] in parts:
        written = text(parts[rule[1]])
    if sign < 0:
        written = "−" + _bracket(_name(written), 2)
    return f"uses a wrong rule: {_slope(e)} is not {written}"


def _neat(factor: float) -> str:
    near = Fraction(abs(factor)).limit_denominator(100)
    exact = math.isclose(near, abs(factor), rel_tol=1e-6)
    return "−" * (factor < 0) + (
        _FRACTIONS.get(str(near), str(near)) if exact else show(abs(factor), 7)
    )
