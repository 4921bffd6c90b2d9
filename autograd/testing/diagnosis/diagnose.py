"""Naming the mistake: the simplest change to backprop that gives the student's numbers.

The part of ∂f/∂x that flows through one edge is upstream × slope × tangent, where upstream is
∂f/∂node and tangent is ∂operand/∂x. So one sweep each way tells what a change to any slope would
do. A block of slopes is first boiled down to one number a point, by random weights.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from autograd import ops
from autograd.support.floats import show
from autograd.testing.diagnosis.rules import wrong_slopes
from autograd.testing.diagnosis.words import Words, fraction
from autograd.testing.inputs.arguments import Floats
from autograd.testing.inputs.questions import Question
from autograd.testing.numerics.slopes import Slopes
from autograd.testing.report import Edges
from autograd.text.notation import counted
from autograd.value import Value

_EVIDENCE = 3  # a change must explain this many points, or it could be chance
_PAIRS = {ops.mul: ("multiplies", "product", 1), ops.div: ("divides", "quotient", -1)}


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

    def __init__(
        self, question: Question, samples: list[tuple[Slopes, Floats]], reveal: bool
    ) -> None:
        self.question, self.samples, self.reveal = question, samples, reveal
        # Weights for the rows and the columns, fresh at each point so that nothing fits by chance.
        rng = np.random.default_rng(0)
        self.u, self.d = (
            rng.uniform(1, 2 if n > 1 else 1, (len(samples), n)) for n in samples[0][1].shape
        )

        def boiled(blocks: list[Floats]) -> Floats:
            return np.einsum("ki,kij,kj->k", self.u, np.array(blocks), self.d)

        self.right = boiled([question.block(slopes.jacobian) for slopes, _ in samples])
        noise = boiled([question.block(slopes.noise) for slopes, _ in samples])
        bulk = boiled([question.block(slopes.magnitude) for slopes, _ in samples])
        self.given = boiled([given for _, given in samples])
        self.size = boiled([abs(given) for _, given in samples])
        relative = 1e-6 + 10 * np.nan_to_num(noise / bulk, posinf=1.0)
        self.tolerance = relative * self.size + 10 * noise
        self.wrong = abs(self.given - self.right) > 10 * self.tolerance

    def fits(self, predicted: Floats) -> bool:
        return bool((abs(predicted - self.given) <= self.tolerance).all())

    def diagnose(self) -> Diagnosis | None:
        """Return the first mistake that fits, in the order of the kinds."""
        if self.wrong.sum() < _EVIDENCE:
            return None
        self.groups = self._groups()
        searches = self._signs, self._paths, self._factors, self._constants, self._rules
        return next((found for search in (*searches, self._pairs) for found in search()), None)

    def _groups(self) -> list[list[Edge]]:
        """Gather the edges that one slip of the pen would change together, across all samples.

        First each edge alone; then those that play one role, as all the units of a layer do; then
        all those of one op. Edges are matched by what they compute, as f may branch.
        """
        levels: list[dict[Hashable, list[Edge]]] = [defaultdict(list) for _ in range(3)]
        ids: dict[Hashable, int] = defaultdict(lambda: len(ids))
        for k, (slopes, _) in enumerate(self.samples):
            upstream, tangent = self._upstreams(k), self._tangents(k, {})
            exact: dict[Any, int] = {}
            role: dict[Any, int] = {}
            repeats: Counter[int] = Counter()
            for node in slopes.nodes:
                # Nodes share `exact` if they compute the same, and `role` if only indices differ.
                label = str(node.label) if node.op is None else node.op
                exact[node] = ids[label, *(exact.get(x, repr(x)) for x in node.operands)]
                kind = label.split("[")[0] if isinstance(label, str) else label
                role[node] = ids["role", kind, *(role.get(x) for x in node.operands)]
                repeats[exact[node]] += 1
                for i, x, slope, _ in slopes.edges.get(node, ()):
                    if x in tangent and node in upstream:
                        edge = Edge(k, node, i, slope, upstream[node] * tangent[x], tangent[x])
                        side = role[x] if len(node.operands) > 3 else i
                        levels[0][exact[node], repeats[exact[node]], i].append(edge)
                        levels[1][role[node], side].append(edge)
                        levels[2][node.op, side].append(edge)
        # From the output down, so that of two edges in a row the outer one is named.
        groups = [group for level in levels for group in reversed(level.values())]
        if self.samples[0][1].size > 1:  # array code treats all entries alike: try roles first
            groups = [*reversed(levels[1].values()), *groups]
        return list({tuple(map(id, group)): group for group in groups}.values())

    def _upstreams(self, k: int) -> dict[Value, float]:
        """Sweep backward from the outputs, at sample `k`."""
        slopes = self.samples[k][0]
        upstream: dict[Value, float] = {}
        for row, weight in zip(self.question.rows, self.u[k].tolist(), strict=True):
            out = slopes.run.outputs[row]
            upstream[out] = upstream.get(out, 0.0) + weight
        for node, edges in reversed(slopes.edges.items()):
            for _, x, slope, _ in edges if node in upstream else ():
                upstream[x] = upstream.get(x, 0.0) + upstream[node] * slope
        return upstream

    def _tangents(self, k: int, new: dict[tuple[Value, int], float]) -> dict[Value, float]:
        """Sweep forward from the variable, with the slopes of some edges replaced by `new`."""
        slopes = self.samples[k][0]
        leaves = slopes.run.leaves[self.question.columns]
        tangent = dict(zip(leaves, self.d[k].tolist(), strict=True))
        for node, edges in slopes.edges.items():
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
                tangent = self._tangents(k, {(e.node, e.position): slope(e) for e in edges})
                outputs = (slopes.run.outputs[row] for row in self.question.rows)
                predicted = self.u[k] @ [tangent.get(out, 0.0) for out in outputs]
            if not abs(predicted - self.given[k]) <= self.tolerance[k]:
                return False
        return True

    def _shown(self, group: list[Edge]) -> list[Edge]:
        """Return a group's edges at the first point where the mistake shows."""
        shown = next(edge.sample for edge in group if self.wrong[edge.sample])
        return [edge for edge in group if edge.sample == shown]

    def _words(self, group: list[Edge]) -> Words:
        edge = self._shown(group)[0]
        return Words(edge.node, edge.position)

    def _found(self, kind: str, group: list[Edge], text: str) -> Diagnosis:
        edges = self._shown(group)
        if (others := len({edge.node for edge in edges}) - 1) > 0:
            text += f" (and likewise in {counted(others, 'more place')})"
        return Diagnosis(kind, text, tuple((e.node, e.position) for e in edges), edges[0].sample)

    def _signs(self) -> Iterator[Diagnosis]:
        # Flipping one edge of w·w cancels the other, and that is a term left out, not a sign.
        groups = [g for g in self.groups if not _has_twin(g[0])]
        flips = [group for group in groups if self._fits_with(group, partial(_scaled, -1))]
        minuses = [group for group in flips if _is_minus(group[0])]
        if self.fits(-self.right):
            if len(minuses) == 1:
                text = f"has the wrong sign: mind the minus in {self._words(minuses[0]).whole}"
                yield self._found("sign", minuses[0], text)
            yield Diagnosis("sign", "has the wrong sign")
        for group in minuses + flips:
            yield self._found("sign", group, f"has the wrong sign on {self._words(group).path()}")

    def _paths(self) -> Iterator[Diagnosis]:
        if not self.size.any():
            name, variable = self.question.problem.name, self.question.key[-1]
            of = name if len(self.question.key) == 1 else "the first derivative"
            yield Diagnosis("missing-path", f"is always 0, but {of} does depend on {variable}")
        for group in self.groups:
            if self._fits_with(group, lambda e: 0.0):
                yield self._found("missing-path", group, f"leaves out {self._words(group).path()}")

    def _factors(self) -> Iterator[Diagnosis]:
        # If all else is constant, the factor is the answer: `return 1` must not be a way to get it.
        answers = {f"{x:.9g}" for _, given in self.samples for x in given.flat if x}
        secret = len(answers) <= 1 and not self.reveal
        for group in self.groups:
            if self._fits_with(group, lambda e: 1.0):
                words = self._words(group)
                factor = "a factor:" if secret else words.factor()
                yield self._found("missing-factor", group, f"lacks {factor} {words.slope()}")

    def _constants(self) -> Iterator[Diagnosis]:
        factor = self._factor(self.right)
        if factor and self.fits(factor * self.right):
            text = _times(factor)
            if abs(factor - 1) < 0.01:
                text += ": is a constant rounded?"
            elif not fraction(factor) and (rule := next(self._rules(), None)):
                text += f", as it {rule.text}"  # 1.442695 says less than "the slope of 2^x"
            yield Diagnosis("constant-factor", text)
        for group in self.groups:
            samples, parts = zip(*((e.sample, e.reach * e.slope) for e in group), strict=True)
            factor = self._factor(np.bincount(samples, parts, len(self.samples)))
            if factor and self._fits_with(group, partial(_scaled, factor)):
                text = f"{_times(factor)} on {self._words(group).path()}"
                yield self._found("constant-factor", group, text)

    def _factor(self, part: Floats) -> float:
        """Find the factor on `part` that would explain the point where it is best seen, or 0."""
        k = np.argmax(np.nan_to_num(abs(part) / self.tolerance) * self.wrong)
        factor = float(1 + (self.given[k] - self.right[k]) / part[k])
        return factor if math.isfinite(factor) else 0.0

    def _rules(self) -> Iterator[Diagnosis]:
        wrong = cache(lambda node, position: dict(wrong_slopes(node, position)))

        def slope(rule: str, sign: int, e: Edge) -> float:
            return sign * wrong(e.node, e.position).get(rule, math.nan)

        for sign in 1, -1:
            for group in self.groups:
                for rule in wrong(group[0].node, group[0].position):
                    if self._fits_with(group, partial(slope, rule, sign)):
                        text = self._words(group).misrule(rule, sign)
                        yield self._found("wrong-rule", group, text)

    def _pairs(self) -> Iterator[Diagnosis]:
        """(uv)′ taken as u′v′, and (u/v)′ as u′/v′."""
        if self.d.shape[1] > 1:  # u′ and v′ mean something only for a single variable
            return
        lefts = {group[0].node: group for group in self.groups if group[0].position == 0}
        for right in self.groups:
            node = right[0].node
            left = lefts.get(node, [])
            if node.op in (ops.mul, ops.div) and right[0].position and len(left) == len(right):
                verb, rule, power = _PAIRS[node.op]
                others = {e.node: float(np.float64(e.tangent) ** power) for e in right}
                if self._fits_with(left + right, partial(_paired, others)):
                    text = f"{verb} the derivatives of the two sides of {self._words(left).whole}"
                    yield self._found("wrong-rule", left + right, f"{text}: use the {rule} rule")


def _scaled(factor: float, e: Edge) -> float:
    return factor * e.slope


def _paired(others: dict[Value, float], e: Edge) -> float:
    return 0.0 if e.position else others.get(e.node, math.nan)


def _has_twin(e: Edge) -> bool:
    operand = e.node.operands[e.position]
    return e.node.op in (ops.mul, ops.dot) and sum(x is operand for x in e.node.operands) > 1


def _is_minus(e: Edge) -> bool:
    return e.slope == -1 and e.node.op in (ops.sub, ops.neg)


def _times(factor: float) -> str:
    return f"is {fraction(factor) or show(factor, 7)} times what it should be"
