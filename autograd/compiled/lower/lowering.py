"""Lowering: a traced graph and its gradient become instructions on numbered registers.

A reference ≥ 0 is a register, with one number per sample. A reference `~k` < 0 is scalar `k`,
which is the same for all samples: a parameter, a captured `Value` or a constant.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, NamedTuple

from autograd import ops
from autograd.compiled.run import codes as c
from autograd.compiled.trace.tracer import Trace, TraceError, refuse
from autograd.derivative import sweep
from autograd.graph import order
from autograd.op import Op
from autograd.support.floats import number
from autograd.value import Value

Refs = tuple[int, ...]
INPUT = -1  # the code of a register that is filled from the sample

_DIRECT = {
    ops.add: c.ADD,
    ops.sub: c.SUB,
    ops.mul: c.MUL,
    ops.div: c.DIV,
    ops.absolute: c.ABS,
    ops.exp: c.EXP,
    ops.log: c.LOG,
    ops.sqrt: c.SQRT,
    ops.sin: c.SIN,
    ops.cos: c.COS,
    ops.tanh: c.TANH,
    ops.sigmoid: c.SIGMOID,
    ops.log1p: c.LOG1P,
    ops.expm1: c.EXPM1,
    ops.tan: c.TAN,
    ops.sinh: c.SINH,
    ops.cosh: c.COSH,
    ops.arctan: c.ARCTAN,
    ops.erf: c.ERF,
    ops.maximum: c.MAX,
    ops.minimum: c.MIN,
    ops.where: c.WHERE,
    ops.equal: c.EQUAL,
}


class Instruction(NamedTuple):
    """How one register is computed. It can run once all lower levels have."""

    code: int
    level: int
    registers: Refs = ()
    lists: Refs = ()  # numbers of entries in `Lowered.lists`, each a list of registers
    scalars: Refs = ()  # SPLAT's scalar; or WEIGHTED's entry in `Lowered.lists`, and its bias


class _References(dict[Any, int]):
    """The reference of each node. A constant gets its scalar when it is first looked up."""

    def __init__(self, first_constant: int) -> None:
        self.first_constant = first_constant
        self.constants: list[float] = []

    def __missing__(self, x: Value | float) -> int:
        constant = x._data if isinstance(x, Value) else x  # a leaf that a custom op made
        key = constant.hex()  # tells −0.0 from 0.0
        if key not in self:
            self[key] = ~(self.first_constant + len(self.constants))
            self.constants.append(constant)
        return self[key]


class Lowered:
    """The instructions for a trace. Register `r` is the result of `instructions[r]`.

    `sums[u]` lists (x, p): the gradient of parameter p gains Σ lists[u] · lists[x], over all lanes.
    """

    def __init__(self, trace: Trace, *, gradient: bool) -> None:
        self._trace = trace
        scalars = [*trace.parameters, *trace.captured]
        self._refs = _References(len(scalars))
        self._refs.update((x, ~k) for k, x in enumerate(scalars))
        self._refs.update((x, r) for r, x in enumerate(trace.inputs))
        self.constants = self._refs.constants
        self.instructions = [Instruction(INPUT, 0)] * len(trace.inputs)
        self.lists: list[Refs] = []
        self.sums: dict[int, list[tuple[int, int]]] = defaultdict(list)
        self._emitted: dict[Instruction, int] = {}
        self._listed: dict[tuple[bool, Refs], int] = {}
        self._list_levels: list[int] = []

        with trace.recording():
            self._lower(trace.nodes)
            self.outputs = [self._register(self._refs[x]) for x in trace.outputs]
            if gradient and isinstance(loss := trace.outputs[0], Value):
                self._lower_gradient(loss)

    def _lower(self, nodes: Sequence[Value]) -> None:
        refs = self._refs
        for node in nodes:
            if node.op is None or node in refs:
                continue
            operands = tuple(map(refs.__getitem__, node.operands))
            if node.op in _DIRECT:
                refs[node] = self._emit(_DIRECT[node.op], *operands)
            elif ops.TABLE.get(node.op.name) is node.op:
                refs[node] = self._composite(node.op, operands, node)
            else:
                refs[node] = self._custom(node.op, node.operands)

    def _lower_gradient(self, loss: Value) -> None:
        """Backpropagate as `grad` does, with the same rules, and lower the nodes that it makes."""
        trace, look_up = self._trace, self._refs.__getitem__
        for node in trace.detached:
            node.op, node.operands = None, ()
        _, arriving = self._lower_call("a slope rule", sweep, order(loss), trace.parameters)
        last = ~(len(trace.parameters) - 1)
        for p, parameter in enumerate(trace.parameters):
            if parameter not in arriving:
                continue
            upstreams, locals_ = arriving.pop(parameter)
            pairs = [(tuple(map(look_up, upstreams)), tuple(map(look_up, locals_)))]
            if min(pairs[0][1]) < 0 and len(locals_) > 1:
                # A term like a penalty's λ·w is kept apart, so the rest can share their lists.
                pairs = _split(*pairs[0], lambda _, local: last <= local < 0)
            for u, x in pairs:
                if u:
                    self.sums[self._list(u)].append((self._list(x), p))

    def _custom(self, op: Op, operands: Sequence[Any]) -> int:
        """Lower a user's op as the built-in ops that its forward rule is written with."""
        result = self._lower_call(f"the forward rule of {op!r}", op.forward, *operands)
        return self._refs[result if isinstance(result, Value) else number(result)]

    def _lower_call(self, what: str, function: Callable[..., Any], *arguments: Any) -> Any:
        made, start = self._trace.made, len(self._trace.made)
        try:
            result = function(*arguments)
        except (TraceError, MemoryError):
            raise
        except Exception as error:
            refuse(f"{what} does not work on Values ({error})")
        self._lower(made[start:])
        return result

    def _composite(self, op: Op, operands: Refs, node: Value) -> int:
        """Lower a built-in op that has no instruction of its own."""
        emit, constant = self._emit, self._refs.__getitem__
        zero, one = constant(0.0), constant(1.0)
        match op.name, operands:
            case "same", (x,):
                return x
            case "neg", (x,):
                return emit(c.MUL, x, constant(-1.0))
            case "relu", (x,):
                return emit(c.MAX, x, zero)
            case "heaviside", (x,):
                return emit(c.GREATER, x, zero)
            case "sign", (x,):
                return emit(c.SUB, emit(c.GREATER, x, zero), emit(c.GREATER, zero, x))
            case "leaky_relu", (x, leak):
                return emit(c.WHERE, x, x, emit(c.MUL, leak, x))
            case "softplus", (x,):
                small = emit(c.EXP, emit(c.SUB, zero, emit(c.ABS, x)))
                return emit(c.ADD, emit(c.MAX, x, zero), emit(c.LOG1P, small))
            case "pow", (a, b):
                if ops.is_constant(node.operands[1], 2):
                    return emit(c.MUL, a, a)
                if ops.is_constant(node.operands[1], 3):
                    return emit(c.MUL, a, emit(c.MUL, a, a))
                return emit(c.POW, a, b)
            case "log_base", (a, b):
                flat = emit(c.GREATER, emit(c.EQUAL, a, zero), emit(c.GREATER, zero, b))
                return emit(c.WHERE, flat, zero, emit(c.LOG, a))
            case "gated", (gate, x):
                if getattr(node.operands[0], "op", None) is ops.heaviside:  # as behind a ReLU
                    return emit(c.WHERE, self._refs[node.operands[0].operands[0]], x, zero)
                return emit(c.GATED, gate, x)
            case "dot", _:
                n = len(operands) // 2
                return self._dot(operands[:n], operands[n:-1], operands[-1])
            case "total", _:
                return self._dot((one,) * len(operands), operands, zero)
            case "largest", _:
                return self._largest(operands)
            case "argmax", _:
                return self._add(c.ARGMAX, (), (self._list(operands),))
            case "logsumexp", _:
                top = self._largest(operands)
                top = emit(
                    c.WHERE, emit(c.GREATER, constant(math.inf), emit(c.ABS, top)), top, zero
                )
                terms = tuple(emit(c.EXP, emit(c.SUB, x, top)) for x in operands)
                return emit(c.ADD, top, emit(c.LOG, self._dot((one,) * len(terms), terms, zero)))
            case "pick", _:
                return self._add(
                    c.PICK, (self._register(operands[0]),), (self._list(operands[1:]),)
                )
        return self._custom(op, node.operands)

    def _largest(self, operands: Refs) -> int:
        return reduce(lambda a, b: self._emit(c.MAX, a, b), operands)

    def _dot(self, left: Refs, right: Refs, bias: int) -> int:
        if not left:
            return bias
        if max(left) >= 0 and max(right) < 0:
            left, right = right, left
        if max(left) < 0:
            scalars = self._list(left, registers=False), bias if bias < 0 else self._refs[0.0]
            result = self._add(c.WEIGHTED, (), (self._list(right),), scalars)
            return result if bias < 0 else self._emit(c.ADD, result, bias)
        if min(left) >= 0 and min(right) >= 0:
            result = self._add(c.DOT, (), (self._list(left), self._list(right)))
            return result if bias == self._refs[0.0] else self._emit(c.ADD, result, bias)
        (a, b), rest = _split(left, right, lambda a, b: a < 0 or b < 0)
        scalar_first = tuple(map(min, a, b)), tuple(map(max, a, b))
        return self._dot(*rest, self._dot(*scalar_first, bias))

    def _emit(self, code: int, *operands: int) -> int:
        return self._add(code, tuple(map(self._register, operands)))

    def _register(self, ref: int) -> int:
        return ref if ref >= 0 else self._add(c.SPLAT, scalars=(ref,))

    def _add(self, code: int, registers: Refs = (), lists: Refs = (), scalars: Refs = ()) -> int:
        """Add an instruction, unless the same one is there already, and return its register."""
        levels = [self.instructions[r].level for r in registers]
        levels += [self._list_levels[k] for k in lists]
        instruction = Instruction(code, max(levels, default=0) + 1, registers, lists, scalars)
        register = self._emitted.setdefault(instruction, len(self.instructions))
        if register == len(self.instructions):
            self.instructions.append(instruction)
        return register

    def _list(self, refs: Refs, registers: bool = True) -> int:
        """Number a list of operands. Equal lists get one number: that is how dots find partners."""
        known = self._listed.get((registers, refs))
        if known is None:
            items = tuple(map(self._register, refs)) if registers and min(refs) < 0 else refs
            known = self._listed[registers, refs] = len(self.lists)
            self.lists.append(items)
            levels = [self.instructions[r].level for r in items] if registers else [0]
            self._list_levels.append(max(levels))
        return known


def _split(left: Refs, right: Refs, test: Callable[[int, int], bool]) -> list[tuple[Refs, Refs]]:
    """Part the terms of a dot into those that pass `test` and the rest."""
    parts: tuple[list[tuple[int, int]], ...] = [], []
    for pair in zip(left, right, strict=True):
        parts[not test(*pair)].append(pair)
    return [(tuple(a for a, _ in part), tuple(b for _, b in part)) for part in parts]
