"""The backward pass: backprop over the bundles, writing instructions in place of doing sums.

Slopes come from the ops' own rules. Each rule is run once, and lowered for a whole bundle.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from itertools import chain, compress

import numpy as np

from autograd import ops
from autograd.compiled.lower.builder import Indices, Refs
from autograd.compiled.lower.bundles import Bundle, Bundles, is_custom
from autograd.compiled.lower.forward import Bound, Forward
from autograd.compiled.lower.simplify import DETACH, GATHER, WEIGHTED, Operand
from autograd.compiled.run import codes as c
from autograd.compiled.trace.tracer import Trace
from autograd.compiled.trace.vectors import Vector
from autograd.graph import is_constant, slope_graphs
from autograd.op import Op
from autograd.support.floats import quiet
from autograd.value import Value

_NONE = np.empty(0, np.int32)
# Rows of a matrix: each neuron's weights, and the biases. A lone parameter is a bias with None.
_Rows = tuple[tuple[Vector | None, ...], tuple[Operand, ...]]
# One use of those: an upstream for each row, a slope for each column, and the time step.
_Use = tuple[Refs, Refs, int]


def lower_gradient(out: Forward, bundles: Bundles, trace: Trace) -> None:
    """Write the instructions that add the first output's gradient to that of each parameter."""
    backward = _Backward(out, bundles, trace)
    out.time = 0
    backward.deliver(trace.outputs[:1], out.constant(1.0, 1), out.constant(1.0, 1))
    for bundle in reversed(bundles.ordered):
        backward.lower(bundle)
    backward.reduce()


def _trained(bundles: Bundles, trace: Trace) -> set[Operand]:
    """Find what needs a gradient: the parameters, and each bundle or vector that reads such."""
    trained: set[Operand] = set(trace.loose)
    for op, _, results, columns in bundles.ordered:
        for column in columns if op is WEIGHTED or op is GATHER else ():
            for x in set(column) - trained:
                if isinstance(x, Vector) and (
                    x.places is not None
                    or not trained.isdisjoint(x.items)
                    or (op is GATHER and not trace.places.keys().isdisjoint(x.items))
                ):
                    trained.add(x)
        if op is not DETACH and not trained.isdisjoint(chain(*columns)):
            trained.update(results)
    return trained


class _Backward:
    def __init__(self, out: Forward, bundles: Bundles, trace: Trace) -> None:
        self._out, self._times = out, bundles.times
        self._parameters: set[Operand] = set(trace.loose)  # the rest come as vectors
        self._parameter_count = len(trace.parameters)
        self._trained = _trained(bundles, trace)
        self._one = out.refs[1.0]
        # What has arrived at each node, as upstream, slope, upstream, slope and so on.
        self._arrivals: dict[Operand, list[int]] = {}
        self._uses: dict[_Rows, list[_Use]] = defaultdict(list)

    def lower(self, bundle: Bundle) -> None:
        """Pass the gradient of a bundle's results on to its operands."""
        out = self._out
        reached = list(map(self._arrivals.__contains__, bundle.results))
        if not any(reached):
            return
        if not all(reached):
            results, *columns = [
                tuple(compress(column, reached)) for column in (bundle.results, *bundle.columns)
            ]
            bundle = bundle._replace(results=results, columns=columns)
        out.time = bundle.time
        upstream = self._gradients(bundle.results)
        if bundle.op is WEIGHTED:
            self._through_weights(bundle, upstream)
        elif bundle.op is GATHER:
            if bundle.columns[0][0] in self._trained:
                reads = out.in_registers(out.refs.of(bundle.columns[1]) + upstream)
                out.add(c.SCATTER, 0, reads, out.table(bundle))
        else:
            self._through_op(bundle, upstream)

    def _gradients(self, nodes: Sequence[Operand]) -> Refs:
        """Return Σ upstream × slope over what has arrived at each node."""
        arrivals = list(map(self._arrivals.pop, nodes))
        if len(set(map(len, arrivals))) == 1:
            return self._sums(arrivals)
        by_count = defaultdict(list)
        for pairs in arrivals:
            by_count[len(pairs)].append(pairs)
        sums = {count: iter(self._sums(alike)) for count, alike in by_count.items()}
        return tuple(next(sums[len(pairs)]) for pairs in arrivals)

    def _sums(self, arrivals: list[list[int]]) -> Refs:
        """Return Σ upstream × slope for nodes that have the same number of arrivals."""
        columns = list(zip(*arrivals, strict=True))
        upstreams, slopes, emit = columns[::2], columns[1::2], self._out.emit
        if set(chain(*slopes)) == {self._one}:
            return emit(c.SUM, *upstreams) if len(upstreams) > 1 else upstreams[0]
        return emit(c.DOT if len(upstreams) > 1 else c.MUL, *upstreams, *slopes)

    def deliver(self, operands: Sequence[Operand], upstream: Refs, slopes: Refs) -> None:
        """The chain rule: note that the gradient of each operand gains upstream × slope."""
        out, trained, times = self._out, self._trained, self._times
        arrivals, parameters, time, earlier = self._arrivals, self._parameters, out.time, []
        for x, u, slope in zip(operands, upstream, slopes, strict=True):
            if x not in trained:
                continue
            if x in parameters:
                self._uses[(None,), (x,)].append(((u,), (slope,), time))
            elif time and times.get(x, 0) < time:
                earlier.append((x, u, slope))
            elif x in arrivals:
                arrivals[x] += u, slope
            else:
                arrivals[x] = [u, slope]
        if earlier:  # these also exist in rows that have ended by now, where they must gain 0
            operands, upstream, slopes = zip(*earlier, strict=True)
            if set(slopes) != {self._one}:
                upstream = out.emit(c.MUL, upstream, slopes)
            for x, u in zip(operands, out.emit(c.PRESENT, upstream), strict=True):
                arrivals.setdefault(x, []).extend((u, self._one))

    def _through_op(self, bundle: Bundle, upstream: Refs) -> None:
        out, (op, _, nodes, columns), count = self._out, bundle, len(upstream)
        assert isinstance(op, Op)
        trained = self._trained
        wanted = tuple(k for k, column in enumerate(columns) if not trained.isdisjoint(column))
        bound: Bound = {}
        if is_custom(op):
            slopes = out.run_rule("a slope rule", slope_graphs, nodes[0], wanted)
        else:
            exponent = columns[1][0] if op is ops.power and is_constant(columns[1][0]) else None
            example, slopes = _slopes(op, len(columns), wanted, exponent)
            stand_ins = zip((example, *example.operands), (nodes, *columns), strict=True)
            bound = {x: out.refs.of(column) for x, column in stand_ins if not is_constant(x)}
        for k, slope in zip(wanted, slopes, strict=True):
            if not op.gate or (is_constant(slope) and slope):
                self.deliver(columns[k], upstream, out.inline(slope, bound, count))
            elif not is_constant(slope):
                self.deliver(columns[k], self._gated(slope, bound, upstream), (self._one,) * count)

    def _gated(self, slope: Value, bound: Bound, upstream: Refs) -> Refs:
        """Return upstream × slope, and 0 behind a closed gate even if upstream is not finite."""
        out, count = self._out, len(upstream)
        if slope.op not in (ops.heaviside, ops.equal):
            return out.emit(c.GATED, out.inline(slope, bound, count), upstream)
        tested = [out.inline(x, bound, count) for x in slope.operands]  # the slope is 0 or 1
        if slope.op is ops.equal:
            return out.emit(c.IF_EQUAL, *tested, upstream)
        return out.emit(c.WHERE, *tested, upstream, out.constant(0.0, count))

    def _through_weights(self, bundle: Bundle, upstream: Refs) -> None:
        """For z = W·x + b: W gains upstream ⊗ x, b gains upstream, and x gains Wᵀ·upstream."""
        out, trained, parameters = self._out, self._trained, self._parameters
        weights, (inputs, *_), biases = bundle.columns
        upstream = out.in_registers(upstream)
        one = out.in_registers((self._one,))
        if not (trained.isdisjoint(weights) and parameters.isdisjoint(biases)):
            last = tuple([bias if bias in parameters else 0.0 for bias in biases])
            self._uses[weights, last].append((upstream, out.registers(inputs) + one, out.time))
        if not parameters.issuperset(trained.intersection(biases)):
            computed = [None if bias in parameters else bias for bias in biases]
            self.deliver(computed, upstream, (self._one,) * len(biases))
        if inputs not in trained:
            return
        if inputs.is_scalar:  # as in a penalty, dot(w, w)
            for row, u in zip(weights, upstream, strict=True):
                self._uses[(inputs,), (0.0,)].append(((u,), out.registers(row) + one, out.time))
        else:
            gains = out.weighted(weights, upstream, self._take_sums(inputs.items), transposed=True)
            self.deliver(inputs.items, gains, (self._one,) * len(gains))

    def _take_sums(self, operands: Sequence[Operand]) -> Refs:
        """Take back each operand's gradient so far, if that is one register, and else give 0.

        To go on adding to it saves memory where lists overlap, as a convolution's patches do.
        """
        arrivals, times, time = self._arrivals, self._times, self._out.time
        (zero,), sums = self._out.in_registers(self._out.constant(0.0, 1)), []
        for x in operands:
            pairs = arrivals.get(x, ())
            is_one = len(pairs) == 2 and pairs[1] == self._one and times.get(x, 0) == time
            sums.append(arrivals.pop(x)[0] if is_one else zero)
        return tuple(sums)

    def reduce(self) -> None:
        """Sum each parameter's gradient. Lists that meet the same slopes form a matrix product."""
        out = self._out
        out.time = 0
        blocks = defaultdict(list)
        for (vectors, last), uses in self._uses.items():
            upstreams, slopes, times = zip(*uses, strict=True)
            rows = [out.scalars(vector) if vector else _NONE for vector in vectors]
            targets = np.column_stack([rows, np.invert(out.refs.of(last))])
            blocks[slopes, times].append((upstreams, targets))
        for (slopes, times), parts in blocks.items():
            upstreams, matrices = zip(*parts, strict=True)
            joined = [tuple(chain(*use)) for use in zip(*upstreams, strict=True)]
            self._product(joined, slopes, times, np.concatenate(matrices))

    def _product(
        self, upstreams: Sequence[Refs], slopes: Sequence[Refs], times: Refs, scalars: Indices
    ) -> None:
        """Write one REDUCE, padded to whole tiles. The lists have an item for each use."""
        if len(scalars) > 1 and scalars[1, 0] == scalars[0, 0] + 1:
            # The weights lie column by column, as in x @ W. A tile adds fastest along a row.
            upstreams, slopes, scalars = slopes, upstreams, scalars.T
        height, width = scalars.shape
        more_rows, more_columns = -height % c.REDUCE_ROWS, -width % c.REDUCE_COLUMNS
        reads: list[int] = []
        for us, xs in zip(upstreams, slopes, strict=True):
            reads += us + us[:1] * more_rows + xs + xs[:1] * more_columns

        targets = np.full((height + more_rows, width + more_columns), c.NOWHERE, np.int32)
        targets[:height, :width] = np.where(scalars < self._parameter_count, scalars, c.NOWHERE)
        out = self._out
        # Threads may share a large matrix, unless a parameter is in it twice.
        trained = targets[targets != c.NOWHERE]
        may_share = trained.size >= c.LARGE and np.bincount(trained).max() == 1
        record = out.record([height, width, may_share], times, targets)
        out.add(c.REDUCE, 0, out.in_registers(tuple(reads)), record)
        out.work += targets.size * len(times)


@lru_cache(256)
def _slopes(
    op: Op, arity: int, wanted: Refs, exponent: float | None
) -> tuple[Value, list[Value | float]]:
    """Return a node of a built-in op, made on stand-ins, and the graphs of its wanted slopes."""
    operands: list[Value | float] = [Value(0.0) for _ in range(arity)]
    if exponent is not None:  # so that the slope of x² is 2·x, and not 2·x¹
        operands[1] = exponent
    with quiet():
        example = op(*operands)
    return example, slope_graphs(example, wanted)
