"""The table of ops. Each line gives a name, the forward rule, and the slope for each operand.

Slopes at kinks and at the edges of a domain are PyTorch's; docs/conventions.md lists them.
"""

import math
import operator
from typing import Any

from autograd.op import Op, Variadic
from autograd.support.floats import lenient, show

_exp, _log = lenient("exp"), lenient("log")


# Forward rules too long for the table.


def _sigmoid(x: float) -> float:
    return 1 / (1 + _exp(-x))


def _softplus(x: float) -> float:
    return max(x, 0.0) + math.log1p(_exp(-abs(x)))  # log(1 + eˣ), which would overflow


def _dot(*xs: float) -> float:
    n = len(xs) // 2  # the operands are n weights, n inputs and the bias
    return sum(map(operator.mul, xs, xs[n:-1]), xs[-1])


def _dot_slopes(out: Any, *xs: Any) -> tuple[Any, ...]:
    n = len(xs) // 2  # a weight's slope is its input, and an input's is its weight
    return xs[n:-1] + xs[:n] + (1.0,)


def _logsumexp(*xs: float) -> float:
    top = max(xs) if math.isfinite(max(xs)) else 0.0  # taken out, so that exp cannot overflow
    return top + _log(sum(_exp(x - top) for x in xs))


def _argmax(*xs: float) -> int:
    return max(range(len(xs)), key=lambda k: (xs[k] != xs[k], xs[k]))  # a nan wins, so it shows


class PickError(IndexError, ValueError):
    """An index that is out of range, or is not a whole number."""


def _pick(i: float, *xs: float) -> float:
    if not (0 <= i < len(xs) and i == int(i)):
        raise PickError(f"index {show(i, 12)} is not a whole number from 0 to {len(xs) - 1}")
    return xs[int(i)]


def _one_hot(i: Any, n: int) -> list[Any]:
    if type(i) is float:
        return [float(i == k) for k in range(n)]
    return [equal(i, float(k)) for k in range(n)]


# Products that leave out what a person would not write, such as × 1.


def is_constant(x: Any, constant: float) -> bool:
    """Tell whether `x` is this plain number, as opposed to a `Value` that holds it."""
    return type(x) is float and x == constant


def times(a: Any, b: Any) -> Any:
    """Return a · b, with no node for a factor of 1 and a minus sign for −1."""
    for factor, other in (a, b), (b, a):
        if type(factor) is float and abs(factor) == 1:
            return other if factor == 1 else -other
    return b * a if type(b) is float else a * b


def through(gate: Any, x: Any) -> Any:
    """Return gate · x, where a gate of 0 gives 0 even if x is inf or nan."""
    if isinstance(gate, float):
        return times(gate, x) if gate else 0.0
    return gate if is_constant(x, 1) else gated(gate, x)


def _raised(a: Any, b: Any) -> Any:
    return 1.0 if is_constant(b, 0) else a if is_constant(b, 1) else a**b


# fmt: off
add = Op("add", operator.add, lambda out, a, b: 1.0, lambda out, a, b: 1.0, text="{} + {}")
sub = Op("sub", operator.sub, lambda out, a, b: 1.0, lambda out, a, b: -1.0, text="{} − {}")
mul = Op("mul", operator.mul, lambda out, a, b: b, lambda out, a, b: a, text="{}·{}")
div = Op("div", operator.truediv, lambda out, a, b: 1 / b, lambda out, a, b: -out / b, text="{}/{}")
neg = Op("neg", operator.neg, lambda out, x: -1.0, text="−{}")
power = Op("pow", operator.pow,
           lambda out, a, b: through(b, _raised(a, b - 1)),  # b·aᵇ⁻¹, and 0 for a⁰ even at a = 0
           lambda out, a, b: out * log_base(a, b), text="{}^{}")

absolute = Op("abs", abs, lambda out, x: sign(x), text="|{}|")
exp = Op("exp", _exp, lambda out, x: out)
log = Op("log", _log, lambda out, x: 1 / x)
sqrt = Op("sqrt", lenient("sqrt"), lambda out, x: 0.5 / out)
sin = Op("sin", lenient("sin"), lambda out, x: cos(x))
cos: Op = Op("cos", lenient("cos"), lambda out, x: -sin(x))
tanh = Op("tanh", math.tanh, lambda out, x: 1 - out**2)
sigmoid = Op("sigmoid", _sigmoid, lambda out, x: out * (1 - out), text="σ({})")
softplus = Op("softplus", _softplus, lambda out, x: sigmoid(x))
leaky_relu = Op("leaky_relu", lambda x, leak: x if x > 0 else leak * x,
                lambda out, x, leak: where(x, 1.0, leak), lambda out, x, leak: minimum(x, 0.0))

dot = Variadic("dot", _dot, _dot_slopes)
total = Variadic("total", lambda *xs: sum(xs, 0.0), lambda out, *xs: [1.0] * len(xs))
logsumexp = Variadic("logsumexp", _logsumexp, lambda out, *xs: [exp(x - out) for x in xs])

# Gates. At a tie, maximum and minimum give each side half; largest gives all to the first.
relu = Op("relu", lambda x: 0.0 if x <= 0 else x, lambda out, x: step(x), gate=True)
maximum = Op("maximum", lambda a, b: a if a > b or a != a else b,
             lambda out, a, b: (1 + sign(a - b)) / 2,
             lambda out, a, b: (1 + sign(b - a)) / 2, text="max({}, {})", gate=True)
minimum: Op = Op("minimum", lambda a, b: a if a < b or a != a else b,
             lambda out, a, b: (1 + sign(b - a)) / 2,
             lambda out, a, b: (1 + sign(a - b)) / 2, text="min({}, {})", gate=True)
where: Op = Op("where", lambda c, a, b: a if c > 0 else b, lambda out, c, a, b: 0.0,
           lambda out, c, a, b: step(c), lambda out, c, a, b: 1 - step(c), gate=True)
heaviside = Op("heaviside", lambda x: float(x > 0), lambda out, x: 0.0, text="H({})", gate=True)
largest = Variadic("largest", lambda *xs: xs[_argmax(*xs)],
                   lambda out, *xs: _one_hot(argmax(*xs), len(xs)), gate=True)
pick = Variadic("pick", _pick, lambda out, i, *xs: [0.0, *_one_hot(i, len(xs))], gate=True)

# NumPy's and SciPy's rarer functions.
log1p = Op("log1p", lenient("log1p"), lambda out, x: 1 / (1 + x))
expm1 = Op("expm1", lenient("expm1"), lambda out, x: exp(x))
tan = Op("tan", lenient("tan"), lambda out, x: 1 + out**2)
sinh = Op("sinh", lenient("sinh"), lambda out, x: cosh(x))
cosh: Op = Op("cosh", lenient("cosh"), lambda out, x: sinh(x))
arctan = Op("arctan", math.atan, lambda out, x: 1 / (1 + x**2))
erf = Op("erf", math.erf, lambda out, x: 2 / math.sqrt(math.pi) * exp(-(x**2)))

# Ops that only derivatives are made of.
sign: Op = Op("sign", lambda x: float(x > 0) - float(x < 0), lambda out, x: 0.0, gate=True)
equal = Op("equal", lambda a, b: float(a == b), lambda out, a, b: 0.0, lambda out, a, b: 0.0,
           text="[{} = {}]", gate=True)
argmax: Op = Variadic("argmax", lambda *xs: float(_argmax(*xs)),
                  lambda out, *xs: [0.0] * len(xs), gate=True)
gated = Op("gated", lambda g, x: g * x if g else 0.0,
           lambda out, g, x: x, lambda out, g, x: g, text="{}·{}", gate=True)
log_base: Op = Op("log_base", lambda a, b: _log(a) if a != 0 or b < 0 else 0.0,  # 0ᵇ is flat in b
              lambda out, a, b: 1 / a, lambda out, a, b: 0.0, text="log({0})", gate=True)
same = Op("same", lambda x: x, lambda out, x: 1.0, text="{}")
# fmt: on


def step(x: Any) -> Any:
    """Return heaviside(x), skipping the checks on a float: every ReLU's slope comes by here."""
    return float(x > 0) if type(x) is float else heaviside(x)


TABLE: dict[str, Op] = {op.name: op for op in list(globals().values()) if isinstance(op, Op)}
Op._table = TABLE
