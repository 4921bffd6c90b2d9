"""The table of ops. Each has a name, a forward rule, and its slope for each operand.

A slope rule is given the op's result, `out`, and then the operands. At kinks and at the edges of a
domain the slopes are PyTorch's, which docs/conventions.md lists.
"""

import math
import operator
from typing import Any

from autograd.op import Op, Term, Variadic
from autograd.support.floats import PickError as PickError
from autograd.support.floats import ieee, show

# fmt: off

# Arithmetic.
add = Op("add", operator.add, lambda out, a, b: 1.0,   lambda out, a, b: 1.0,      text="{} + {}")
sub = Op("sub", operator.sub, lambda out, a, b: 1.0,   lambda out, a, b: -1.0,     text="{} − {}")
mul = Op("mul", operator.mul, lambda out, a, b: b,     lambda out, a, b: a,        text="{}·{}")
div = Op("div", operator.truediv, lambda out, a, b: 1 / b, lambda out, a, b: -out / b, text="{}/{}")
neg = Op("neg", operator.neg, lambda out, x: -1.0, text="−{}")
power = Op("pow", operator.pow,
           lambda out, a, b: _times(b, a ** (b - 1)),
           lambda out, a, b: out * log_base(a, b), text="{}^{}")

# Functions of one number.
exp      = Op("exp",  math.exp,  lambda out, x: out)
log      = Op("log",  math.log,  lambda out, x: 1 / x)
sqrt     = Op("sqrt", math.sqrt, lambda out, x: 0.5 / out)
sin      = Op("sin",  math.sin,  lambda out, x: cos(x))
cos: Op  = Op("cos",  math.cos,  lambda out, x: -sin(x))
tanh     = Op("tanh", math.tanh, lambda out, x: 1 - out**2)
absolute = Op("abs",  abs,       lambda out, x: sign(x), text="|{}|")

# Activations. The first two are written so that eˣ cannot overflow.
sigmoid = Op("sigmoid", lambda x: 0.0 if x < -709 else 1 / (1 + math.exp(-x)),
             lambda out, x: out * (1 - out), text="σ({})")
softplus = Op("softplus", lambda x: max(x, 0.0) + math.log1p(math.exp(-abs(x))),
              lambda out, x: sigmoid(x))
leaky_relu = Op("leaky_relu", lambda x, leak: x if x > 0 else leak * x,
                lambda out, x, leak: where(x, 1.0, leak),
                lambda out, x, leak: minimum(x, 0.0))

# Gates choose where the gradient goes. At a tie, maximum and minimum give each side half.
relu = Op("relu", lambda x: 0.0 if x <= 0 else x, lambda out, x: _is_positive(x), gate=True)
heaviside = Op("heaviside", lambda x: float(x > 0), lambda out, x: 0.0, text="H({})", gate=True)
maximum = Op("maximum", lambda a, b: a if a > b or math.isnan(a) else b,
             lambda out, a, b: (1 + sign(a - b)) / 2,
             lambda out, a, b: (1 + sign(b - a)) / 2, text="max({}, {})", gate=True)
minimum: Op = Op("minimum", lambda a, b: a if a < b or math.isnan(a) else b,
                 lambda out, a, b: (1 + sign(b - a)) / 2,
                 lambda out, a, b: (1 + sign(a - b)) / 2, text="min({}, {})", gate=True)
where: Op = Op("where", lambda c, a, b: a if c > 0 else b,
               lambda out, c, a, b: 0.0,
               lambda out, c, a, b: _is_positive(c),
               lambda out, c, a, b: 1 - _is_positive(c), gate=True)


# Ops on a whole list. With these, a neuron's sum is one node however many inputs it has.

def _dot(*xs: float) -> float:
    n = len(xs) // 2  # the operands are n weights, n inputs and the bias
    return sum(map(operator.mul, xs, xs[n:-1]), xs[-1])


def _dot_slopes(out: Term, *xs: Term) -> tuple[Term, ...]:
    n = len(xs) // 2  # a weight's slope is its input, and an input's is its weight
    return xs[n:-1] + xs[:n] + (1.0,)


def _logsumexp(*xs: float) -> float:
    top = max(xs)  # taken out, so that exp cannot overflow
    if not math.isfinite(top):
        return xs[_argmax(*xs)]
    return top + math.log(sum(math.exp(x - top) for x in xs))


def _argmax(*xs: float) -> int:
    return max(range(len(xs)), key=lambda k: (math.isnan(xs[k]), xs[k]))  # a nan wins, so it shows


def _pick(i: float, *xs: float) -> float:
    if not (0 <= i < len(xs) and i == int(i)):
        raise PickError(f"index {show(i, 12)} is not a whole number from 0 to {len(xs) - 1}")
    return xs[int(i)]


dot = Variadic("dot", _dot, _dot_slopes)
total = Variadic("total", lambda *xs: sum(xs, 0.0), lambda out, *xs: [1.0] * len(xs))
logsumexp = Variadic("logsumexp", _logsumexp, lambda out, *xs: [exp(x - out) for x in xs])
largest = Variadic("largest", lambda *xs: xs[_argmax(*xs)],
                   lambda out, *xs: _one_hot(argmax(*xs), len(xs)), gate=True)
pick = Variadic("pick", _pick, lambda out, i, *xs: [0.0, *_one_hot(i, len(xs))], gate=True)

# NumPy's and SciPy's rarer functions.
log1p    = Op("log1p",  math.log1p, lambda out, x: 1 / (1 + x))
expm1    = Op("expm1",  math.expm1, lambda out, x: exp(x))
tan      = Op("tan",    math.tan,   lambda out, x: 1 + out**2)
sinh     = Op("sinh",   math.sinh,  lambda out, x: cosh(x))
cosh: Op = Op("cosh",   math.cosh,  lambda out, x: sinh(x))
arctan   = Op("arctan", math.atan,  lambda out, x: 1 / (1 + x**2))
erf      = Op("erf",    math.erf,   lambda out, x: 2 / math.sqrt(math.pi) * exp(-(x**2)))

# A first reader can stop here. The rest is what the slope rules above are made of: `grad` runs
# them on Values, so they are ops too.
same = Op("same", lambda x: x, lambda out, x: 1.0, text="{}")
sign: Op = Op("sign", lambda x: float(x > 0) - float(x < 0), lambda out, x: 0.0, gate=True)
equal = Op("equal", lambda a, b: float(a == b),
           lambda out, a, b: 0.0, lambda out, a, b: 0.0, text="[{} = {}]", gate=True)
argmax: Op = Variadic("argmax", lambda *xs: float(_argmax(*xs)),
                      lambda out, *xs: [0.0] * len(xs), gate=True)
gated = Op("gated", lambda g, x: g * x if g else 0.0,
           lambda out, g, x: x, lambda out, g, x: g, text="{}·{}", gate=True)
# log(a), for the slope of aᵇ in b. It is 0 at a = 0, where aᵇ does not change with b.
log_base: Op = Op("log_base", lambda a, b: ieee(math.log, a) if a != 0 or b < 0 else 0.0,
                  lambda out, a, b: 1 / a, lambda out, a, b: 0.0, text="log({0})", gate=True)

# fmt: on


def _times(n: Term, y: Any) -> Term:
    """Return n·y for the power rule. For n = 0 it is 0 even if y is inf: x⁰ is flat at 0 too."""
    if not isinstance(n, float):
        return gated(n, y)
    if n in (0, 1):
        return n  # x⁰ and x¹
    if n == 2 and hasattr(y, "operands"):
        return n * y.operands[0]  # so that `grad` writes 2·x, not 2·x¹
    return -y if n == -1 else n * y


def _is_positive(x: Term) -> Any:
    return float(x > 0) if isinstance(x, float) else heaviside(x)


def _one_hot(i: Term, n: int) -> list[Term]:
    if isinstance(i, float):
        return [float(i == k) for k in range(n)]
    return [equal(i, float(k)) for k in range(n)]


TABLE: dict[str, Op] = {op.name: op for op in list(globals().values()) if isinstance(op, Op)}
Op._table = TABLE
